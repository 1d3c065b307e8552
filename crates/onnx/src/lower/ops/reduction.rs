//! Reductions, and running totals.

use std::f64::consts::LN_2;

use litesmith_ir::OpDef;
use litesmith_lower::toolkit::running::{running_total, shifted};
use litesmith_lower::toolkit::sort::{Extreme, arg_extremum};
use litesmith_lower::toolkit::{scalar, statistics};
use litesmith_ops::{BinaryFn, Unary};

use super::prelude::*;

pub static OPERATORS: &[Operator] = &[
    one("ReduceSum", |n| Reduction::of(n)?.by(&tfl::SUM, 0.0)),
    one("ReduceProd", |n| Reduction::of(n)?.by(&tfl::REDUCE_PROD, 1.0)),
    one("ReduceMean", |n| Reduction::of(n)?.by(&tfl::MEAN, f64::NAN)),
    one("ReduceMax", |n| Reduction::of(n)?.by(&tfl::REDUCE_MAX, f64::NEG_INFINITY)),
    one("ReduceMin", |n| Reduction::of(n)?.by(&tfl::REDUCE_MIN, f64::INFINITY)),
    one("ReduceL1", |n| Reduction::of(n)?.sum_of(Term::abs)),
    one("ReduceSumSquare", |n| Reduction::of(n)?.sum_of(|x| x * x)),
    one("ReduceL2", |n| in_float(n, |all| Ok(all.sum_of(|x| x * x)?.sqrt()))),
    one("ReduceLogSum", |n| in_float(n, |all| Ok(all.by(&tfl::SUM, 0.0)?.log()))),
    one("ReduceLogSumExp", |n| {
        in_float(n, |all| match all.of_nothing(f64::NEG_INFINITY)? {
            Some(result) => Ok(result),
            None => statistics::log_sum_exp(all.x, &all.axes, all.keeps_axes),
        })
    }),
    one("ArgMax", |n| position_of(n, Extreme::Largest)),
    one("ArgMin", |n| position_of(n, Extreme::Smallest)),
    one("CumSum", |n| cumulative(n, BinaryFn::Add, 0.0)),
    one("CumProd", |n| cumulative(n, BinaryFn::Mul, 1.0)),
    one("LogCumSumExp", log_cumulative_sum),
];

struct Reduction<'e> {
    x: Term<'e>,
    axes: Vec<usize>,
    keeps_axes: bool,
}

impl<'e> Reduction<'e> {
    fn of(n: &Node<'e>) -> Match<Self> {
        let (x, listed) = (n.x()?, n.list("axes", 1)?.unwrap_or_default());
        let takes_all = !n.flag("noop_with_empty_axes", false)? && listed.is_empty();
        let mut axes = if takes_all { Vec::from_iter(0..x.rank()?) } else { axes_among(&listed, x.rank()?)? };
        axes.sort_unstable();
        Ok(Self { x, axes, keeps_axes: n.flag("keepdims", true)? })
    }

    /// `identity` in the result's shape, if no element goes into it.
    fn of_nothing(&self, identity: f64) -> Match<Option<Term<'e>>> {
        let mut dims = self.x.dims()?;
        if !self.axes.iter().any(|&axis| dims[axis].is(0)) {
            return Ok(None);
        }
        self.axes.iter().for_each(|&axis| dims[axis] = Size::Known(1));
        let identity = if self.x.dtype == DType::Bool { f64::from(identity > 0.0) } else { identity };
        let filled = self.x.e.number(self.x.dtype, identity).broadcast(&dims)?;
        if self.keeps_axes { Ok(filled) } else { filled.without_axes(&self.axes) }.map(Some)
    }

    fn by(&self, kernel: &'static OpDef, identity: f64) -> Match<Term<'e>> {
        self.of_nothing(identity)?.map_or_else(|| self.x.reduce_over(kernel, &self.axes, self.keeps_axes), Ok)
    }

    fn sum_of(self, function: fn(Term<'e>) -> Term<'e>) -> Match<Term<'e>> {
        Self { x: function(self.x), ..self }.by(&tfl::SUM, 0.0)
    }
}

fn in_float<'e>(n: &Node<'e>, reduce: fn(Reduction<'e>) -> Match<Term<'e>>) -> Match<Term<'e>> {
    let all = Reduction::of(n)?;
    let dtype = all.x.dtype;
    Ok(reduce(Reduction { x: all.x.cast(DType::F32), ..all })?.cast(dtype))
}

fn position_of<'e>(n: &Node<'e>, extreme: Extreme) -> Match<Term<'e>> {
    let (x, axis) = n.along(0)?;
    let position = match n.flag("select_last_index", false)? {
        true => x.dim(axis)?.term(n.e) - 1 - arg_extremum(x.reverse(&[axis])?, axis, extreme)?,
        false => arg_extremum(x, axis, extreme)?,
    };
    Ok(if n.flag("keepdims", true)? { position.with_axis(axis)? } else { position }.cast(DType::I64))
}

fn cumulative<'e>(n: &Node<'e>, function: BinaryFn, identity: f64) -> Match<Term<'e>> {
    let (mut x, is_reversed) = (n.x()?, n.flag("reverse", false)?);
    let axis = axis_among(n.constant(1)?.or_miss("it lacks its axis")?.to_i64()?, x.rank()?)?;
    let identity = n.e.number(x.dtype, identity);
    if n.flag("exclusive", false)? {
        x = shifted(x, identity, axis, if is_reversed { -1 } else { 1 })?;
    }
    Ok(running_total(function, x, identity, axis, is_reversed)?.cast(x.dtype))
}

/// Each round doubles the run of elements that a total covers. One peak for all would lose the early, small ones.
fn log_cumulative_sum<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let (x, axis) = n.along(0)?;
    let (len, nothing) = (x.len(axis)?, n.e.number(x.dtype, f64::NEG_INFINITY));
    let mut distances = (0..i32::BITS).map(|bit| 1i64 << bit).take_while(|&distance| distance < len);
    distances.try_fold(x, |totals, distance| {
        let earlier = shifted(totals, nothing, axis, distance)?;
        let gain = scalar::unary(Unary::Log1p, (-(totals - earlier).abs()).exp())?;
        // Equal infinities have no difference.
        let sum = totals.max(earlier) + gain.unless(totals.eq(earlier), LN_2);
        Ok(sum.unless(totals.is_nan() | earlier.is_nan(), f64::NAN))
    })
}
