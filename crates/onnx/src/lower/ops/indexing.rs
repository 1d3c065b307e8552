//! Reading and writing the elements that indices name. A negative index counts from the end.

use litesmith_lower::toolkit::indexing::{from_start, nonzero, put, put_along, take, take_along};
use litesmith_lower::toolkit::scatter::Update;
use litesmith_lower::toolkit::slicing::select;

use super::prelude::*;

pub static OPERATORS: &[Operator] = &[
    one("Gather", |n| {
        let (x, axis) = n.along(0)?;
        let indices = inside(n.term(1)?, x.dim(axis)?)?;
        match Size::of(indices) {
            position @ Size::Known(_) if indices.rank()? == 0 && x.dtype.is_float() => {
                select(x, axis, position)
            }
            _ => x.gather(axis, indices, 0),
        }
    }),
    one("GatherElements", |n| {
        let (x, axis) = n.along(0)?;
        take_along(x, axis, inside(n.term(1)?, x.dim(axis)?)?)
    }),
    one("GatherND", |n| {
        let batch_axes = usize::try_from(n.int("batch_dims", 0)?).ok().or_skip()?;
        take(n.x()?, &coordinates(n.x()?, n.term(1)?, batch_axes)?)
    }),
    one("Scatter", scatter_elements),
    one("ScatterElements", scatter_elements),
    one("ScatterND", |n| put(n.x()?, &coordinates(n.x()?, n.term(1)?, 0)?, n.term(2)?, update(n)?)),
    one("TensorScatter", |n| {
        let (cache, axis) = n.along(-2)?;
        let starts = n.optional(2)?.unwrap_or(n.e.list(&[0]));
        match n.text("mode", "linear")? {
            "linear" => write_rows(cache, n.term(1)?, axis, starts, false),
            "circular" => write_rows(cache, n.term(1)?, axis, starts, true),
            _ => n.unsupported("mode"),
        }
    }),
    one("OneHot", |n| {
        let (indices, values) = (n.x()?, n.term(2)?);
        let (depth, rank) = (Size::of(n.term(1)?.cast(DType::I32).reshape(&[])?), indices.rank()? + 1);
        let axis = axis_among(n.int("axis", -1)?, rank)?;
        let is_on = n.e.count(depth, axis, rank)?.eq(from_start(indices, depth).with_axis(axis)?);
        Ok(select(values, 0, Size::Known(1))?.when(is_on, select(values, 0, Size::Known(0))?))
    }),
    one("NonZero", |n| Ok(nonzero(n.x()?.with_rank(1)?)?.transpose(&[1, 0])?.cast(DType::I64))),
    one("Compress", |n| {
        let (x, axis) = if n.attr("axis").is_some() { n.along(0)? } else { (n.x()?.flatten()?, 0) };
        dims_of::<1>(n.term(1)?)?;
        x.gather(axis, nonzero(n.term(1)?)?.without_axes(&[1])?, 0)
    }),
    one("ReverseSequence", |n| {
        let (x, rank) = (n.x()?, n.x()?.rank()?);
        let [batch_axis, time_axis] =
            axes_among(&[n.int("batch_axis", 1)?, n.int("time_axis", 0)?], rank)?[..]
        else {
            return None.or_skip();
        };
        dims_of::<1>(n.term(1)?)?;
        let lengths = n.term(1)?.cast(DType::I32).spread(&[batch_axis], rank)?;
        let times = n.e.count(x.dim(time_axis)?, time_axis, rank)?;
        take_along(x, time_axis, (lengths - 1 - times).when(times.lt(lengths), times).broadcast(&x.dims()?)?)
    }),
];

/// As int32, counted from the start of an axis of this length.
fn inside<'e>(indices: Term<'e>, len: Size<'e>) -> Match<Term<'e>> {
    let Some(data) = indices.data() else { return Ok(from_start(indices, len)) };
    let mut positions = data.to_i64s()?;
    let Some(known) = len.known() else { return Ok(from_start(indices, len)) };
    require(positions.iter().all(|position| (-known..known).contains(position)), "an index is out of range")?;
    positions.iter_mut().for_each(|position| *position = position.rem_euclid(known));
    Ok(indices.e.constant(Tensor::from_i64s(DType::I32, data.shape(), &positions)))
}

/// An index for each of the first axes of `x`, from the rows of `indices`. The first `batch_axes` of both go in step.
fn coordinates<'e>(x: Term<'e>, indices: Term<'e>, batch_axes: usize) -> Match<Vec<Option<Term<'e>>>> {
    let last = indices
        .rank()?
        .checked_sub(1)
        .filter(|&last| last >= batch_axes)
        .or_miss("its indices have too few axes")?;
    let depth = indices.len(last)? as usize;
    require(depth > 0 && batch_axes + depth <= x.rank()?, "its indices do not suit its input")?;
    let in_step = (0..batch_axes).map(|axis| x.e.count(indices.dim(axis)?, axis, last));
    let listed = (0..depth)
        .map(|index| inside(select(indices, last, Size::Known(index as i64))?, x.dim(batch_axes + index)?));
    in_step.chain(listed).map(|index| index.map(Some)).collect()
}

fn update(n: &Node) -> Match<Update> {
    match n.text("reduction", "none")? {
        "none" => Ok(Update::Replace),
        "add" => Ok(Update::Add),
        "mul" => Ok(Update::Multiply),
        "max" => Ok(Update::Max),
        "min" => Ok(Update::Min),
        _ => n.unsupported("reduction"),
    }
}

fn scatter_elements<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let (x, axis) = n.along(0)?;
    put_along(x, axis, inside(n.term(1)?, x.dim(axis)?)?, n.term(2)?, update(n)?)
}

/// `cache` with `rows` along `axis`, from a start for each item of the batch.
pub fn write_rows<'e>(
    cache: Term<'e>,
    rows: Term<'e>,
    axis: usize,
    starts: Term<'e>,
    wraps: bool,
) -> Match<Term<'e>> {
    let (e, rank, len, count) = (cache.e, cache.rank()?, cache.dim(axis)?, rows.dim(axis)?.term(cache.e));
    require(axis > 0 && rows.rank()? == rank && starts.rank()? == 1, "its update does not suit its cache")?;
    let mut sources = e.count(len, 1, 2)? - starts.cast(DType::I32).with_axis(1)?;
    if wraps {
        sources = sources.floor_mod(len.term(e));
    }
    let sources = sources.broadcast(&[cache.dim(0)?, len])?;
    let moved = rows.gather(axis, sources.max(0).min(count - 1), 1)?;
    Ok(moved.when((sources.ge(0) & sources.lt(count)).spread(&[0, axis], rank)?, cache))
}
