//! Reductions that LiteRT has no single kernel for.

use litesmith_ir::rewrite::Match;
use litesmith_ops::movement::data::pick;
use litesmith_tfl::ops as tfl;

use super::term::{Term, product};

/// How many elements each result of a reduction over `axes` comes from, as a scalar of the type of `x`.
pub fn count<'e>(x: Term<'e>, axes: &[usize]) -> Match<Term<'e>> {
    Ok(product(&pick(&x.dims()?, axes)).term(x.e).cast(x.dtype))
}

/// The sum of squared deviations, over their number less `correction`.
pub fn variance<'e>(x: Term<'e>, axes: &[usize], correction: f64, keeps_axes: bool) -> Match<Term<'e>> {
    let squares = x.binary(&tfl::SQUARED_DIFFERENCE, x.reduce_over(&tfl::MEAN, axes, true)?);
    if correction == 0.0 {
        return squares.reduce_over(&tfl::MEAN, axes, keeps_axes);
    }
    Ok(squares.reduce_over(&tfl::SUM, axes, keeps_axes)? / (count(x, axes)? - correction).max(0.0))
}

pub fn log_sum_exp<'e>(x: Term<'e>, axes: &[usize], keeps_axes: bool) -> Match<Term<'e>> {
    // An infinite peak would make NaN of the difference.
    let peak = x.reduce_over(&tfl::REDUCE_MAX, axes, true)?.max(f64::from(f32::MIN)).min(f64::from(f32::MAX));
    let total = (x - peak).exp().reduce_over(&tfl::SUM, axes, true)?.log() + peak;
    if keeps_axes { Ok(total) } else { total.without_axes(axes) }
}

/// The vector norm of this `order`. That of order 0 counts the elements that are not zero.
pub fn norm<'e>(x: Term<'e>, axes: &[usize], order: f64, keeps_axes: bool) -> Match<Term<'e>> {
    let sum = |terms: Term<'e>| terms.reduce_over(&tfl::SUM, axes, keeps_axes);
    match order {
        0.0 => sum(x.ne(0.0).cast(x.dtype)),
        1.0 => sum(x.abs()),
        2.0 => Ok(sum(x * x)?.sqrt()),
        f64::INFINITY => x.abs().reduce_over(&tfl::REDUCE_MAX, axes, keeps_axes),
        f64::NEG_INFINITY => x.abs().reduce_over(&tfl::REDUCE_MIN, axes, keeps_axes),
        0.0.. => Ok(sum(x.abs().pow(order))?.pow(order.recip())),
        // A zero makes the norm zero. The kernels that small powers become make NaN of it.
        _ => {
            let has_zero = x.eq(0.0).reduce_over(&tfl::REDUCE_ANY, axes, keeps_axes)?;
            Ok(sum(x.abs().pow(order))?.pow(order.recip()).unless(has_zero, 0.0))
        }
    }
}
