//! A tensor with some of its elements changed: scatters, and writes to its views.

use litesmith_ir::Attr;
use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::indexing::{from_start, only_along, put, put_along};
use litesmith_lower::toolkit::scatter::Update;
use litesmith_lower::toolkit::slicing::{Span, position_from_start, replace_slice};
use litesmith_lower::toolkit::term::{Size, Term, broadcast_together, product};
use litesmith_ops::movement::data::inverse;
use litesmith_tensor::DType;

use super::arithmetic::{floor_divide, scaled};
use super::call::Call;
use super::indexing::{advanced_indices, indices};
use super::series::running_sum;
use super::shape::{KEEPING_ORDER, TRANSPOSES, permutation};
use super::slicing::span;
use super::table::{self, Row, one};
use crate::dialect::{VIEW, VIEW_RESULT, VIEW_RESULTS, pure_op};

pub static ROWS: &[Row] = &[
    one(&["write_to_view"], write_to_view),
    one(&["slice_scatter"], |c| {
        replace_slice(c.x()?, c.along(0)?.1, span(c)?, c.term_as("src", c.x()?.dtype)?)
    }),
    one(&["select_scatter"], |c| replace_selected(c, c.term_as("src", c.x()?.dtype)?)),
    one(&["index_put", "_unsafe_index_put"], index_put),
    one(&["index_copy"], |c| along_index(c, |x, at| put(x, at, c.term("source")?, Update::Replace))),
    one(&["index_fill"], |c| along_index(c, |x, at| put(x, at, c.term("value")?, Update::Replace))),
    one(&["index_add"], |c| {
        along_index(c, |x, at| put(x, at, scaled(c, c.term("source")?, "alpha")?, Update::Add))
    }),
    one(&["index_reduce"], |c| {
        along_index(c, |x, at| {
            reduce_into(c, x, c.term("source")?, &|base, values, update| put(base, at, values, update))
        })
    }),
    one(&["scatter", "scatter_add", "scatter_reduce"], |c| {
        let (x, axis) = (c.input()?.with_rank(1)?, c.along(None)?.1);
        let (index, values) = (indices(c, "index")?.with_rank(1)?, c.term(c.either(&["src", "value"]))?);
        c.like_input(reduce_into(c, x, values, &|base, values, update| {
            put_along(base, axis, index, values, update)
        })?)
    }),
    one(&["put"], |c| {
        let flat = c.input()?.flatten()?;
        let positions = from_start(indices(c, "index")?.flatten()?, flat.dim(0)?);
        put(flat, &[Some(positions)], c.term("source")?.flatten()?, accumulation(c)?)?
            .reshape(&c.x()?.dims()?)
    }),
    one(&["masked_scatter"], |c| {
        let both = broadcast_together(&[c.input()?, c.term_as("mask", DType::Bool)?])?;
        let (x, mask) = (both[0], both[1]);
        let positions = (running_sum(mask.flatten()?.cast(DType::I32), 0)? - 1).max(0);
        // A spare element keeps the gather inside where the mask is all false.
        let source = c.term("source")?.flatten()?.pad(&[[0, 1, 0]], c.e.number(x.dtype, 0.0))?;
        Ok(x.unless(mask, source.gather(0, positions.reshape(&x.dims()?)?, 0)?))
    }),
];

fn accumulation(c: &Call) -> Match<Update> {
    Ok(if c.flag("accumulate", false)? { Update::Add } else { Update::Replace })
}

fn index_put<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (x, values, update) = (c.input()?, c.term("values")?, accumulation(c)?);
    let given = c.optional_tensors("indices")?;
    // One value for all of a mask needs no positions, whose number would depend on the data.
    if let ([before @ .., Some(mask)], Some(1)) = (&given[..], values.ty().element_count())
        && mask.dtype == DType::Bool
        && before.iter().all(Option::is_none)
    {
        let (value, own) = (values.reshape(&[])?, mask.rank()?);
        let rank = x
            .rank()?
            .checked_sub(before.len())
            .filter(|&rank| rank >= own)
            .or_miss("its mask has too many axes")?;
        let mask = mask.spread(&Vec::from_iter(0..own), rank)?;
        return Ok(x.unless(mask, if update == Update::Add { x + value } else { value }));
    }
    put(x, &advanced_indices(c)?, values, update)
}

/// Calls `change` with the first argument, and with the argument `index` as indices along the axis `dim`.
fn along_index<'e>(
    c: &Call<'e>,
    change: impl FnOnce(Term<'e>, &[Option<Term<'e>>]) -> Match<Term<'e>>,
) -> Match<Term<'e>> {
    let (x, axis) = (c.input()?.with_rank(1)?, c.along(None)?.1);
    let positions = from_start(indices(c, "index")?.flatten()?, x.dim(axis)?);
    c.like_input(change(x, &only_along(axis, positions))?)
}

/// Updates the elements of a tensor at places that it knows, with values or with a scalar for all.
type Writer<'a, 'e> = &'a dyn Fn(Term<'e>, Term<'e>, Update) -> Match<Term<'e>>;

/// Combines `values` with the elements at their places, as the arguments `reduce` and `include_self` say.
fn reduce_into<'e>(c: &Call<'e>, x: Term<'e>, values: Term<'e>, write: Writer<'_, 'e>) -> Match<Term<'e>> {
    let reduction = c.text("reduce", if c.function() == "scatter_add" { "add" } else { "replace" })?;
    let (update, identity) = match reduction {
        "replace" => (Update::Replace, 0.0),
        "add" | "sum" | "mean" => (Update::Add, 0.0),
        "multiply" | "prod" => (Update::Multiply, 1.0),
        "amax" => (Update::Max, f64::NEG_INFINITY),
        "amin" => (Update::Min, f64::INFINITY),
        _ => return c.unsupported("reduce"),
    };
    let includes_self = c.flag("include_self", true)?;
    // Any of the values at a place is as good a start for their extremum.
    let start = if identity.is_finite() { c.e.number(x.dtype, identity) } else { values };
    let base = if includes_self { x } else { write(x, start, Update::Replace)? };
    let total = write(base, values, update)?;
    if reduction != "mean" {
        return Ok(total);
    }
    let counts = write(x.filled_with(includes_self.into())?, c.e.number(x.dtype, 1.0), Update::Add)?.max(1);
    if x.dtype.is_float() { Ok(total / counts) } else { floor_divide(total, counts) }
}

fn replace_selected<'e>(c: &Call<'e>, values: Term<'e>) -> Match<Term<'e>> {
    let (x, axis) = c.along(None)?;
    require(values.rank()? + 1 == x.rank()?, "the new values have another rank")?;
    replace_part(x, axis, c.size("index")?, values.with_axis(axis)?)
}

fn replace_part<'e>(x: Term<'e>, axis: usize, start: Size<'e>, values: Term<'e>) -> Match<Term<'e>> {
    let start = position_from_start(start, x.dim(axis)?);
    replace_slice(x, axis, Span::between(start, start + values.dim(axis)?), values)
}

/// `base` with `values` in the places that `view` picks, for any view: it is applied to the elements' positions.
pub fn write_through<'e>(
    base: Term<'e>,
    values: Term<'e>,
    view: impl FnOnce(Term<'e>) -> Match<Term<'e>>,
) -> Match<Term<'e>> {
    let dims = base.dims()?;
    let positions = view(base.e.count(product(&dims), 0, 1)?.reshape(&dims)?)?;
    require(positions.dtype == DType::I32, "it writes to a view of another type")?;
    put(base.flatten()?, &[Some(positions)], values, Update::Replace)?.reshape(&dims)
}

fn write_to_view<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let name = c.attr(VIEW).and_then(Attr::as_str).or_skip()?;
    let mut view = c.of_op(pure_op(name).name, c.int(VIEW_RESULTS, None)? as usize);
    let values = view.operands.pop().or_skip()?;
    require(view.has("self") || view.has("input"), "it writes to a view that cannot be written to")?;
    let base = view.x()?;
    require(values.dtype == base.dtype, "it writes to a view of another type")?;
    let written = match view.function() {
        function if KEEPING_ORDER.contains(&function) => {
            view.read_all();
            values.reshape(&base.dims()?)
        }
        function if TRANSPOSES.contains(&function) => {
            require(
                values.rank()? == base.rank()? && !base.dtype.is_complex(),
                "the new values do not suit the view",
            )?;
            values.transpose(&inverse(&permutation(&view)?))
        }
        "slice" => replace_slice(base, view.along(0)?.1, span(&view)?, values),
        "select" => replace_selected(&view, values),
        "narrow" => view
            .size("length")
            .and_then(|_| replace_part(base, view.along(None)?.1, view.size("start")?, values)),
        function => {
            let lower = table::find(function).filter(|_| function != "write_to_view").or_skip()?;
            let result = c.attr(VIEW_RESULT).and_then(Attr::as_int).or_skip()? as usize;
            write_through(base, values, |positions| {
                view.operands[0] = positions;
                view.emit(lower)?.get(result).copied().or_skip()
            })
        }
    };
    view.check_all_read()?;
    c.read_all();
    written
}
