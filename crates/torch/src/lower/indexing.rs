//! Reading elements by integer indices and by masks.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::indexing::{from_start, nonzero, only_along, put, take, take_along};
use litesmith_lower::toolkit::scatter::Update;
use litesmith_lower::toolkit::slicing::{part, select};
use litesmith_lower::toolkit::statistics::norm;
use litesmith_lower::toolkit::term::{Size, Term, broadcast_dims, broadcast_together};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::call::Call;
use super::ordering::{Side, search};
use super::table::{Row, many, one};

pub static ROWS: &[Row] = &[
    one(&["index", "_unsafe_index"], |c| take(c.x()?, &advanced_indices(c)?)),
    one(&["index_select"], |c| {
        let (x, axis) = c.along(None)?;
        c.like_input(x.gather(axis, indices(c, "index")?.flatten()?, 0)?)
    }),
    one(&["gather"], |c| {
        let ((x, axis), index) = (c.along(None)?, indices(c, "index")?);
        let taken = take_along(x, axis, index.with_rank(1)?)?;
        if index.rank()? == 0 { taken.reshape(&[]) } else { Ok(taken) }
    }),
    one(&["take"], |c| {
        let x = c.x()?.flatten()?;
        x.gather(0, from_start(indices(c, "index")?, x.dim(0)?), 0)
    }),
    one(&["take_along_dim"], take_along_dim),
    one(&["embedding"], |c| {
        // Only the gradient passes over the padding's row.
        c.ignore(&["padding_idx"]);
        c.tensor("weight")?.gather(0, indices(c, "indices")?, 0)
    }),
    one(&["embedding_renorm"], |c| {
        let (table, rows) = (c.input()?, indices(c, "indices")?.flatten()?);
        let limited = limit_norms(
            table.gather(0, rows, 0)?,
            0,
            c.float("norm_type", None)?,
            c.float("max_norm", None)?,
        )?;
        put(table, &[Some(rows)], limited, Update::Replace)
    }),
    one(&["renorm"], |c| {
        limit_norms(c.input()?, c.along(None)?.1, c.float("p", None)?, c.float("maxnorm", None)?)
    }),
    one(&["embedding_bag", "_embedding_bag", "_embedding_bag_forward_only"], embedding_bag),
    one(&["masked_select"], |c| {
        let both = broadcast_together(&[c.x()?, c.tensor("mask")?])?;
        both[0].flatten()?.gather(0, nonzero_columns(both[1].flatten()?)?[0], 0)
    }),
    one(&["nonzero", "argwhere"], |c| nonzero(c.x()?)),
    many(&["nonzero_numpy"], |c| nonzero_columns(c.x()?)),
    one(&["nonzero_static"], |c| {
        let (len, zero) = (c.size("size")?, Size::Known(0));
        let filler = c.e.integer(DType::I32, c.int("fill_value", -1)?);
        part(nonzero(c.x()?)?.surround(&[[zero, len], [zero; 2]], filler)?, 0, zero, len)
    }),
    one(&["repeat_interleave"], repeat_interleave),
];

pub fn indices<'e>(c: &Call<'e>, name: &'static str) -> Match<Term<'e>> {
    require(c.tensor(name)?.dtype.is_integer(), "its indices are not integers")?;
    c.term_as(name, DType::I32)
}

/// For each axis, the positions of the elements that are not zero.
pub fn nonzero_columns(x: Term) -> Match<Vec<Term>> {
    let x = x.with_rank(1)?;
    let rows = nonzero(x)?;
    (0..x.rank()?).map(|axis| select(rows, 1, Size::Known(axis as i64))).collect()
}

/// The argument `indices`, with each mask as the positions of its true elements.
pub fn advanced_indices<'e>(c: &Call<'e>) -> Match<Vec<Option<Term<'e>>>> {
    let (x, mut all) = (c.x()?, Vec::new());
    for given in c.optional_tensors("indices")? {
        match given {
            None => all.push(None),
            Some(mask) if matches!(mask.dtype, DType::Bool | DType::U8) => {
                require(mask.rank()? > 0, "its mask is a scalar")?;
                all.extend(nonzero_columns(mask)?.into_iter().map(Some));
            }
            Some(index) => all.push(Some(from_start(super::call::narrowed(index), x.dim(all.len())?))),
        }
    }
    Ok(all)
}

fn take_along_dim<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (x, index) = (c.x()?, indices(c, "indices")?);
    if !c.has("dim") {
        return x.flatten()?.gather(0, index.flatten()?, 0);
    }
    let axis = c.along(None)?.1;
    require(x.rank()? == index.rank()? && axis < x.rank()?, "its indices do not suit its input")?;
    let (own, index_dims) = (x.dims()?, index.dims()?);
    let common = broadcast_dims(&[own.clone(), index_dims.clone()]);
    let widen = |term: Term<'e>, dims: &[Size<'e>]| {
        term.broadcast(&[&common[..axis], &dims[axis..=axis], &common[axis + 1..]].concat())
    };
    take_along(widen(x, &own)?, axis, widen(from_start(index, own[axis]), &index_dims)?)
}

/// Scales down each slice along `axis` whose norm is above `limit`.
fn limit_norms(x: Term, axis: usize, order: f64, limit: f64) -> Match<Term> {
    const EPSILON: f64 = 1e-7;
    let others: Vec<usize> = (0..x.rank()?).filter(|&other| other != axis).collect();
    let norms = norm(x, &others, order, true)?;
    Ok(x * (limit / (norms + EPSILON)).when(norms.gt(limit), 1.0))
}

fn embedding_bag<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (table, rows, starts) =
        (c.term("weight")?, indices(c, "indices")?.flatten()?, indices(c, "offsets")?.flatten()?);
    let bags = starts.dim(0)? - Size::Known(c.flag("include_last_offset", false)?.into());
    let mut bag_of_row = search(starts, c.e.count(rows.dim(0)?, 0, 1)?, Side::Right)? - 1;
    // What belongs to no bag goes to a spare one at the end.
    if let Some(padding) =
        c.maybe_int("padding_idx")?.filter(|&padding| padding >= 0 || !c.function().starts_with('_'))
    {
        let padding = from_start(c.e.integer(DType::I32, padding), table.dim(0)?);
        bag_of_row = bag_of_row.unless(rows.eq(padding), bags.term(c.e));
    }
    let mut values = table.gather(0, rows, 0)?;
    if let Some(weights) = c.maybe_term("per_sample_weights")? {
        values = values * weights.flatten()?.with_axis(1)?;
    }
    let collect = |values: Term<'e>, width: Size<'e>, start: f64, update: Update| {
        let empty = c.e.number(table.dtype, start).broadcast(&[bags + Size::Known(1), width])?;
        part(put(empty, &only_along(0, bag_of_row), values, update)?, 0, Size::Known(0), bags)
    };
    let counts = || collect(c.e.number(table.dtype, 1.0), Size::Known(1), 0.0, Update::Add);
    match c.int("mode", 0)? {
        0 => collect(values, table.dim(1)?, 0.0, Update::Add),
        1 => Ok(collect(values, table.dim(1)?, 0.0, Update::Add)? / counts()?.max(1.0)),
        2 => Ok(collect(values, table.dim(1)?, f64::NEG_INFINITY, Update::Max)?.when(counts()?.gt(0.0), 0.0)),
        _ => c.unsupported("mode"),
    }
}

fn repeat_interleave<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let total = c.maybe_size("output_size")?;
    let Some(x) = c.maybe_tensor("self")? else { return repeated_positions(indices(c, "repeats")?, total) };
    let (x, axis) = if c.has("dim") { c.along(None)? } else { (x.flatten()?, 0) };
    let len = x.dim(axis)?;
    let positions = if c.is_tensor("repeats") {
        repeated_positions(indices(c, "repeats")?.broadcast(&[len])?, total)?
    } else {
        let times = c.dims("repeats")?.pop().or_skip()?;
        c.e.count(len * times, 0, 1)?.binary(&tfl::FLOOR_DIV, times.term(c.e))
    };
    x.gather(axis, positions, 0)
}

/// 0, 1, …, each as often as `counts` says.
fn repeated_positions<'e>(counts: Term<'e>, total: Option<Size<'e>>) -> Match<Term<'e>> {
    let total = total.map_or_else(|| counts.reduce(&tfl::SUM, &[0]).map(Size::of), Ok)?;
    search(super::series::running_sum(counts, 0)?, counts.e.count(total, 0, 1)?, Side::Right)
}
