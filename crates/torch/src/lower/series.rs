//! Running totals, differences and integrals along one axis.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::running::{running_total, shifted};
use litesmith_lower::toolkit::slicing::{Span, slice};
use litesmith_lower::toolkit::term::{Size, Term};
use litesmith_ops::BinaryFn;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::arithmetic::log_add_exp;
use super::call::{Call, axis_of};
use super::table::{Row, many, one};

/// The highest order of a difference, each of which takes three ops.
const MAX_ORDER: i64 = 256;

pub static ROWS: &[Row] = &[
    one(&["cumsum"], |c| c.like_input(running_sum(c.input()?.with_rank(1)?, c.along(None)?.1)?)),
    one(&["cumprod"], |c| {
        let x = c.input()?.with_rank(1)?;
        c.like_input(running_total(BinaryFn::Mul, x, c.e.number(x.dtype, 1.0), c.along(None)?.1, false)?)
    }),
    many(&["cummax"], |c| running_extremum(c, BinaryFn::Max)),
    many(&["cummin"], |c| running_extremum(c, BinaryFn::Min)),
    one(&["logcumsumexp"], |c| {
        let (mut totals, axis) = (c.input()?.with_rank(1)?, c.along(None)?.1);
        let (len, nothing) = (totals.len(axis)?, c.e.number(totals.dtype, f64::NEG_INFINITY));
        // Each round doubles the run of elements that a total covers.
        for distance in (0..i32::BITS).map(|bit| 1 << bit).take_while(|&distance| distance < len) {
            totals = log_add_exp(totals, shifted(totals, nothing, axis, distance)?)?;
        }
        c.like_input(totals)
    }),
    one(&["diff"], difference),
    one(&["trapezoid", "trapz"], |c| {
        trapezoids(c).and_then(|(areas, axis)| areas.reduce(&tfl::SUM, &[axis]))
    }),
    one(&["cumulative_trapezoid"], |c| trapezoids(c).and_then(|(areas, axis)| running_sum(areas, axis))),
    many(&["gradient"], gradients),
];

pub fn running_sum(x: Term, axis: usize) -> Match<Term> {
    running_total(BinaryFn::Add, x, x.e.number(x.dtype, 0.0), axis, false)
}

/// With the position of the latest element that reaches it.
fn running_extremum<'e>(c: &Call<'e>, function: BinaryFn) -> Match<Vec<Term<'e>>> {
    let (x, axis) = c.along(None)?;
    let (x, is_max) = (x.widened(), function == BinaryFn::Max);
    let identity = match x.dtype {
        DType::I32 => c.e.integer(x.dtype, if is_max { i32::MIN } else { i32::MAX }.into()),
        DType::I64 => c.e.integer(x.dtype, if is_max { i64::MIN } else { i64::MAX }),
        _ => c.e.number(x.dtype, if is_max { f64::NEG_INFINITY } else { f64::INFINITY }),
    };
    let values = running_total(function, x, identity, axis, false)?;
    let records = c.e.count(x.dim(axis)?, axis, x.rank()?)?.when(x.eq(values), 0);
    let positions = running_total(BinaryFn::Max, records, c.e.integer(DType::I32, 0), axis, false)?;
    Ok(vec![c.like_input(values)?, c.like_input(positions)?])
}

/// Python's `x[start:end]` along `axis`, where an `end` of 0 stands for none.
pub fn between(x: Term, axis: usize, start: i64, end: i64) -> Match<Term> {
    slice(x, axis, Span { start: Size::Known(start), end: (end != 0).then_some(Size::Known(end)), step: 1 })
}

fn steps(x: Term, axis: usize) -> Match<Term> {
    let (later, earlier) = (between(x, axis, 1, 0)?, between(x, axis, 0, -1)?);
    Ok(if x.dtype == DType::Bool { later.ne(earlier) } else { later - earlier })
}

fn difference<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (axis, order) = (c.along(-1)?.1, c.int("n", 1)?);
    require(order <= MAX_ORDER, "its order is too high")?;
    let parts = [c.maybe_term("prepend")?, Some(c.input()?), c.maybe_term("append")?];
    if order == 0 {
        return c.input();
    }
    (0..order)
        .try_fold(c.e.concat(&parts.into_iter().flatten().collect::<Vec<_>>(), axis)?, |x, _| steps(x, axis))
}

/// The area under each pair of neighbours, and the axis that they lie along.
fn trapezoids<'e>(c: &Call<'e>) -> Match<(Term<'e>, usize)> {
    let y = c.term("y")?;
    let (rank, axis) = (y.rank()?, c.axis("dim", -1, y.rank()?)?);
    let widths = match c.maybe_term("x")? {
        Some(x) if x.rank()? == 1 => steps(x, 0)?.spread(&[axis], rank.max(1))?,
        Some(x) => steps(x.with_rank(rank)?, axis)?,
        None => c.maybe_term("dx")?.unwrap_or(c.e.number(y.dtype, 1.0)),
    };
    Ok(((between(y, axis, 1, 0)? + between(y, axis, 0, -1)?) * widths * 0.5, axis))
}

fn gradients<'e>(c: &Call<'e>) -> Match<Vec<Term<'e>>> {
    let (x, spacings, rank) = (c.input()?, c.terms("spacing")?, c.x()?.rank()?);
    let axes = if c.has("dim") { c.ints("dim")? } else { (0..rank as i64).collect() };
    let along = |(index, &axis): (usize, &i64)| {
        let axis = axis_of(axis, rank)?;
        let given = spacings.get(if c.is_list("spacing") { index } else { 0 }).copied();
        let widths = match given.unwrap_or(c.e.number(x.dtype, 1.0)) {
            width if width.rank()? == 0 => width.broadcast(&[x.dim(axis)? - Size::Known(1)])?,
            coordinates => steps(coordinates, 0)?,
        };
        gradient(c, x, axis, widths.spread(&[axis], rank)?)
    };
    require(rank > 0, "its input is a scalar")?;
    axes.iter().enumerate().map(along).collect()
}

/// The slope of the parabola through each element and its neighbours.
fn gradient<'e>(c: &Call<'e>, x: Term<'e>, axis: usize, widths: Term<'e>) -> Match<Term<'e>> {
    let slopes = steps(x, axis)? / widths;
    let (before, after) = (between(widths, axis, 0, -1)?, between(widths, axis, 1, 0)?);
    // Half of the second derivative, at each inner element.
    let bends = steps(slopes, axis)? / (before + after);
    let inner = between(slopes, axis, 0, -1)? + bends * before;
    let ends = |term: Term<'e>| Match::Ok([between(term, axis, 0, 1)?, between(term, axis, -1, 0)?]);
    let [mut first, mut last] = ends(slopes)?;
    match c.int("edge_order", 1)? {
        1 => {}
        2 => {
            let ([first_bend, last_bend], [first_width, last_width]) = (ends(bends)?, ends(widths)?);
            (first, last) = (first - first_bend * first_width, last + last_bend * last_width);
        }
        _ => return None.or_miss("its `edge_order` is neither 1 nor 2"),
    }
    c.e.concat(&[first, inner, last], axis)
}
