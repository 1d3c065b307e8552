//! Reading and writing the elements that integer tensors name. Indices lie inside their axes, and count from the start.

use litesmith_ir::Attrs;
use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_ops::movement::data::{inverse, other_axes, pick};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::scatter::{Scatter, Update};
use super::slicing::{overwrite, part};
use super::term::{Size, Term, product};

/// As int32, with those that count from the end of an axis of this length made to count from its start.
pub fn from_start<'e>(indices: Term<'e>, len: Size<'e>) -> Term<'e> {
    let indices = indices.cast(DType::I32);
    let is_negative = indices.lt(0);
    if is_negative.uniform() == Some(0.0) {
        return indices;
    }
    indices.unless(is_negative, indices + len.term(indices.e))
}

/// The indices of `x[:, …, indices]`, for [`take`] and [`put`].
pub fn only_along(axis: usize, indices: Term) -> Vec<Option<Term>> {
    (0..=axis).map(|other| (other == axis).then_some(indices)).collect()
}

/// A row of int32 coordinates for each element that is not zero.
pub fn nonzero(x: Term) -> Match<Term> {
    Ok(x.e.build(&tfl::WHERE, &[x.cast(DType::Bool)], Attrs::new())?.cast(DType::I32))
}

/// Several axes as one, and the positions in that which NumPy's advanced indices name.
struct Merged<'e> {
    axes: Vec<usize>,
    others: Vec<usize>,
    len: Size<'e>,
    positions: Term<'e>,
    /// Where the axes of the indices come in the result: in place of neighbours, and otherwise first.
    place: usize,
}

impl<'e> Merged<'e> {
    fn new(x: Term<'e>, indices: &[Option<Term<'e>>]) -> Match<Self> {
        let dims = x.dims()?;
        require(indices.len() <= dims.len(), "it has more indices than axes")?;
        let axes: Vec<usize> = (0..indices.len()).filter(|&axis| indices[axis].is_some()).collect();
        let mut given = indices.iter().flatten().map(|index| index.cast(DType::I32));
        let first = given.next().or_miss("it has no index")?;
        let positions =
            given.zip(&axes[1..]).fold(first, |sum, (index, &axis)| sum * dims[axis].term(x.e) + index);
        let are_neighbours = axes[axes.len() - 1] - axes[0] < axes.len();
        let place = if are_neighbours { axes[0] } else { 0 };
        Ok(Self {
            others: other_axes(dims.len(), &axes)?,
            len: product(&pick(&dims, &axes)),
            axes,
            positions,
            place,
        })
    }
}

/// NumPy's `x[indices]`, where `None` takes all of an axis. The indices broadcast against each other.
pub fn take<'e>(x: Term<'e>, indices: &[Option<Term<'e>>]) -> Match<Term<'e>> {
    let Merged { axes, others, len, positions, place } = Merged::new(x, indices)?;
    if let [axis] = axes[..] {
        return x.gather(axis, positions, 0);
    }
    let mut dims = pick(&x.dims()?, &others);
    dims.insert(place, len);
    let ordered = x.transpose(&[&others[..place], &axes, &others[place..]].concat())?;
    ordered.reshape(&dims)?.gather(place, positions, 0)
}

/// NumPy's `base[indices] = values`, or another `update`. The values broadcast to what [`take`] would give.
pub fn put<'e>(
    base: Term<'e>,
    indices: &[Option<Term<'e>>],
    values: Term<'e>,
    update: Update,
) -> Match<Term<'e>> {
    let Merged { axes, others, len, positions, place } = Merged::new(base, indices)?;
    let (dims, batch) = (base.dims()?, positions.dims()?);
    let rest = pick(&dims, &others);
    let taken = [&rest[..place], &batch, &rest[place..]].concat();
    // Further axes in front have size 1.
    let spare = values.rank()?.saturating_sub(taken.len());
    let values = values.without_axes(&Vec::from_iter(0..spare))?.broadcast(&taken)?;
    if let ([axis], Update::Replace, true) = (&axes[..], update, product(&batch).is(1)) {
        let mut block = dims;
        block[*axis] = Size::Known(1);
        return overwrite(base, *axis, Size::of(positions.reshape(&[])?), values.reshape(&block)?);
    }
    let batch_axes = Vec::from_iter(place..place + batch.len());
    let values = values.transpose(&[batch_axes.clone(), other_axes(taken.len(), &batch_axes)?].concat())?;
    let (order, run) = ([axes, others].concat(), product(&rest));
    let rows = base.transpose(&order)?.reshape(&[len, run])?;
    let updated = update_rows(rows, positions, values.reshape(&[product(&batch), run])?, update)?;
    updated.reshape(&pick(&dims, &order))?.transpose(&inverse(&order))
}

/// Updates the matrix `rows` with one row of `values` for each of `positions`.
fn update_rows<'e>(rows: Term<'e>, positions: Term<'e>, values: Term<'e>, update: Update) -> Match<Term<'e>> {
    let positions = positions.flatten()?.with_axis(1)?;
    let scatter = Scatter::new(rows.dims()?, positions, values.widened(), true)?;
    Ok(scatter.apply(rows.widened(), update)?.cast(rows.dtype))
}

/// The position in the flattened `x` of each element that `indices` names along `axis`.
fn flat_positions<'e>(x: Term<'e>, axis: usize, indices: Term<'e>) -> Match<Term<'e>> {
    let (dims, own) = (x.dims()?, indices.dims()?);
    require(dims.len() == own.len() && axis < dims.len(), "its indices do not suit its input")?;
    let stride = |axis: usize| product(&dims[axis + 1..]).term(x.e);
    let mut positions = indices.cast(DType::I32) * stride(axis);
    for other in (0..dims.len()).filter(|&other| other != axis && !own[other].is(1)) {
        positions = positions + x.e.count(own[other], other, dims.len())? * stride(other);
    }
    Ok(positions)
}

/// For each of `indices`, the element of `x` at the same place, but at that index along `axis`.
pub fn take_along<'e>(x: Term<'e>, axis: usize, indices: Term<'e>) -> Match<Term<'e>> {
    let (shape, own) = (x.shape()?, indices.shape()?);
    let is_last = axis + 1 == shape.len() && own.len() == shape.len();
    if is_last && shape[..axis] == own[..axis] && shape[..axis].iter().all(|&size| size >= 0) {
        return x.gather(axis, indices, axis);
    }
    x.flatten()?.gather(0, flat_positions(x, axis, indices)?, 0)
}

/// Updates the elements that [`take_along`] would read. `values` is a scalar, or at least as large as `indices`.
pub fn put_along<'e>(
    base: Term<'e>,
    axis: usize,
    indices: Term<'e>,
    values: Term<'e>,
    update: Update,
) -> Match<Term<'e>> {
    let own = indices.dims()?;
    let values = match values.rank()? {
        0 => values.broadcast(&own)?,
        _ => own
            .iter()
            .enumerate()
            .try_fold(values, |values, (axis, &len)| part(values, axis, Size::Known(0), len))?,
    };
    let positions = flat_positions(base, axis, indices)?;
    let updated =
        update_rows(base.flatten()?.with_axis(1)?, positions, values.flatten()?.with_axis(1)?, update)?;
    updated.reshape(&base.dims()?)
}
