//! Ops that change a tensor's shape, the order of its axes, or how often its elements appear.

use litesmith_ir::DYNAMIC;
use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::slicing::{roll, tile};
use litesmith_lower::toolkit::term::{Size, Term, broadcast_together, product, sizes};
use litesmith_ops::movement::data::other_axes;

use super::call::{Call, axes_of, axis_of};
use super::table::{Row, many, one};

/// Their result has the elements of their input, in the same order.
#[rustfmt::skip]
pub const KEEPING_ORDER: &[&str] = &[
    "_reshape_alias", "alias", "alpha_dropout", "atleast_1d", "atleast_2d", "atleast_3d", "contiguous", "detach", "dropout",
    "feature_alpha_dropout", "feature_dropout", "flatten", "lift_fresh", "positive", "ravel", "requires_grad", "reshape",
    "reshape_as", "squeeze", "to", "type_as", "unflatten", "unsqueeze", "view", "view_as",
];
pub const TRANSPOSES: &[&str] = &[
    "adjoint",
    "matrix_H",
    "mH",
    "moveaxis",
    "movedim",
    "mT",
    "numpy_T",
    "permute",
    "swapaxes",
    "swapdims",
    "t",
    "transpose",
];

pub static ROWS: &[Row] = &[
    one(&["view", "_unsafe_view", "reshape", "_reshape_alias"], view),
    one(&["view_as", "reshape_as"], |c| c.x()?.reshape(&c.tensor("other")?.dims()?)),
    one(&["ravel"], |c| c.x()?.flatten()),
    one(&["flatten"], |c| {
        let (x, rank) = (c.x()?.with_rank(1)?, c.x()?.rank()?);
        let (first, last, dims) = (c.axis("start_dim", 0, rank)?, c.axis("end_dim", -1, rank)?, x.dims()?);
        require(first <= last, "its axes are out of order")?;
        x.reshape(&[&dims[..first], &[product(&dims[first..=last])], &dims[last + 1..]].concat())
    }),
    one(&["unflatten"], |c| {
        let ((x, axis), parts) = (c.along(None)?, c.sizes("sizes")?);
        let dims = x.dims()?;
        reshape(c, x, [&dims[..axis], &parts, &dims[axis + 1..]].concat())
    }),
    one(&["squeeze"], |c| c.x()?.without_axes(&axes_of(&c.ints("dim")?, c.x()?.rank()?)?)),
    one(&["unsqueeze"], |c| c.x()?.with_axis(c.axis("dim", None, c.x()?.rank()? + 1)?)),
    many(&["atleast_1d", "atleast_2d", "atleast_3d"], |c| {
        let all = if c.has("tensors") { c.tensors("tensors")? } else { vec![c.x()?] };
        all.into_iter().map(|x| at_least(x, c.spatial_rank()?)).collect()
    }),
    one(TRANSPOSES, |c| {
        require(
            !c.x()?.dtype.is_complex() || !["adjoint", "matrix_H", "mH"].contains(&c.function()),
            "it conjugates",
        )?;
        c.x()?.transpose(&permutation(c)?)
    }),
    one(&["expand", "broadcast_to"], |c| expand(c.x()?, c.sizes("size")?)),
    one(&["expand_as"], |c| expand(c.x()?, c.tensor("other")?.dims()?)),
    many(&["broadcast_tensors"], |c| broadcast_together(&c.tensors("tensors")?)),
    one(&["repeat", "tile"], |c| {
        let repeats = c.dims(c.either(&["repeats", "dims"]))?;
        let x = c.x()?.with_rank(repeats.len())?;
        tile(x, &[sizes(&vec![1; x.rank()? - repeats.len()]), repeats].concat())
    }),
    one(&["flip"], |c| c.x()?.reverse(&axes_of(&c.ints("dims")?, c.x()?.rank()?)?)),
    one(&["flipud"], |c| c.x()?.reverse(&axes_of(&[0], c.x()?.rank()?)?)),
    one(&["fliplr"], |c| c.x()?.reverse(&axes_of(&[1], c.x()?.rank()?)?)),
    one(&["rot90"], rotate),
    one(&["roll"], |c| {
        let (x, distances, axes) = (c.x()?, c.sizes("shifts")?, c.ints("dims")?);
        if axes.is_empty() {
            return roll(x.flatten()?, 0, *distances.first().or_skip()?)?.reshape(&x.dims()?);
        }
        axes.iter()
            .zip(distances)
            .try_fold(x, |x, (&axis, distance)| roll(x, axis_of(axis, x.rank()?)?, distance))
    }),
];

fn view<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (x, to) = (c.x()?, c.e.result_dtype()?);
    if c.name.ends_with(".dtype") {
        require(x.dtype.size() == to.size(), "the new type has another width")?;
        return x.bitcast(to);
    }
    c.ignore(&["stride"]);
    reshape(c, x, c.sizes(c.either(&["size", "shape"]))?)
}

/// One of `dims` may be -1, which LiteRT works out where the program does not say what it is.
fn reshape<'e>(c: &Call<'e>, x: Term<'e>, mut dims: Vec<Size<'e>>) -> Match<Term<'e>> {
    require(dims.iter().all(|size| size.known().is_none_or(|size| size >= -1)), "a size is negative")?;
    if let Some(open) = dims.iter().position(|size| size.is(-1)) {
        let others = product(&[&dims[..open], &dims[open + 1..]].concat());
        let quotient =
            product(&x.dims()?).known().zip(others.known()).and_then(|(all, others)| all.checked_div(others));
        let declared = c.e.result_shape()?.get(open).copied();
        dims[open] = Size::Known(quotient.or(declared).unwrap_or(DYNAMIC));
    }
    x.reshape(&dims)
}

pub fn at_least(x: Term, rank: usize) -> Match<Term> {
    match (x.rank()?, rank) {
        (1 | 2, 3) => x.with_rank(2)?.with_axis(2),
        _ => x.with_rank(rank),
    }
}

/// The order of axes that one of [`TRANSPOSES`] gives.
pub fn permutation(c: &Call) -> Match<Vec<usize>> {
    let rank = c.x()?.rank()?;
    let mut order: Vec<usize> = (0..rank).collect();
    match c.function() {
        "permute" => order = axes_of(&c.ints("dims")?, rank)?,
        "movedim" | "moveaxis" => {
            let (from, to) = (axes_of(&c.ints("source")?, rank)?, axes_of(&c.ints("destination")?, rank)?);
            require(from.len() == to.len(), "its sources and destinations differ in number")?;
            for (from, to) in [(other_axes(rank, &from)?, other_axes(rank, &to)?), (from, to)] {
                from.into_iter().zip(to).for_each(|(from, to)| order[to] = from);
            }
        }
        "transpose" | "swapdims" | "swapaxes" => {
            let first = c.axis(c.either(&["dim0", "axis0"]), None, rank)?;
            let second = c.axis(c.either(&["dim1", "axis1"]), None, rank)?;
            if rank > 0 {
                order.swap(first, second);
            }
        }
        "numpy_T" => order.reverse(),
        _ => order[rank.saturating_sub(2)..].reverse(),
    }
    require(order.len() == rank, "it does not order each axis")?;
    Ok(order)
}

/// The exporter has made sure that only the axes of a fixed size 1 grow.
pub fn expand<'e>(x: Term<'e>, wanted: Vec<Size<'e>>) -> Match<Term<'e>> {
    require(x.rank()? <= wanted.len(), "it has fewer axes than its input")?;
    let x = x.with_rank(wanted.len())?;
    let (mut dims, mut grows) = (x.dims()?, false);
    for (own, wanted) in dims.iter_mut().zip(wanted) {
        if own.is(1) && wanted.known().is_none_or(|size| size == 0 || size > 1) {
            (*own, grows) = (wanted, true);
        }
    }
    if grows { x.broadcast(&dims) } else { Ok(x) }
}

fn rotate<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (x, plane) = (c.x()?, if c.has("dims") { c.ints("dims")? } else { vec![0, 1] });
    let [first, second] = axes_of(&plane, x.rank()?)?[..] else {
        return None.or_miss("it does not name a plane");
    };
    let mut swapped: Vec<usize> = (0..x.rank()?).collect();
    swapped.swap(first, second);
    match c.int("k", 1)?.rem_euclid(4) {
        0 => Ok(x),
        1 => x.reverse(&[second])?.transpose(&swapped),
        2 => x.reverse(&[first, second]),
        _ => x.reverse(&[first])?.transpose(&swapped),
    }
}
