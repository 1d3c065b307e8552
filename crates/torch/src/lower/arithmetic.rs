//! Element-wise arithmetic on two or more operands, which are promoted to the type of the result.

use std::f64::consts::LN_2;

use litesmith_ir::rewrite::Match;
use litesmith_lower::toolkit::activation::clip;
use litesmith_lower::toolkit::scalar::{self, binary};
use litesmith_lower::toolkit::term::Term;
use litesmith_ops::{BinaryFn, Unary};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::call::{Call, narrowed};
use super::math::{has_sign_bit, truncate};
use super::table::{Row, one};

pub static ROWS: &[Row] = &[
    one(&["add"], |c| binary(BinaryFn::Add, c.input()?, scaled(c, c.term("other")?, "alpha")?)),
    one(&["sub", "subtract"], |c| binary(BinaryFn::Sub, c.input()?, scaled(c, c.term("other")?, "alpha")?)),
    one(&["rsub"], |c| binary(BinaryFn::Sub, c.term("other")?, scaled(c, c.input()?, "alpha")?)),
    one(&["mul", "multiply"], |c| apply(c, BinaryFn::Mul)),
    one(&["div", "divide", "true_divide"], divide),
    one(&["floor_divide"], |c| floor_divide(c.input()?, c.term("other")?)),
    one(&["remainder"], |c| Ok(c.input()?.floor_mod(c.term("other")?))),
    one(&["fmod"], |c| apply(c, BinaryFn::Rem)),
    one(&["pow", "float_power"], power),
    one(&["maximum"], |c| apply(c, BinaryFn::Max)),
    one(&["minimum"], |c| apply(c, BinaryFn::Min)),
    one(&["fmax"], |c| skipping_nan(c, BinaryFn::Max)),
    one(&["fmin"], |c| skipping_nan(c, BinaryFn::Min)),
    one(&["clamp", "clip", "clamp_min", "clamp_max"], clamp),
    one(&["atan2", "arctan2"], |c| apply(c, BinaryFn::Atan2)),
    one(&["hypot"], |c| {
        let (a, b) = (c.input()?.abs(), c.term("other")?.abs());
        // Dividing by the larger keeps the squares from overflowing.
        let (larger, ratio) = (a.max(b), a.min(b) / a.max(b));
        Ok(larger * (ratio * ratio + 1.0).sqrt().unless(a.eq(b), std::f64::consts::SQRT_2))
    }),
    one(&["copysign"], |c| Ok(c.input()?.abs().unless(has_sign_bit(c.term("other")?)?, -c.input()?.abs()))),
    one(&["heaviside"], |c| {
        Ok(c.input()?.gt(0).cast(c.dtype()?).unless(c.input()?.eq(0), c.term("values")?))
    }),
    one(&["ldexp"], |c| Ok(c.input()? * c.e.number(c.dtype()?, 2.0).pow(c.term("other")?))),
    one(&["logaddexp"], |c| log_add_exp(c.input()?, c.term("other")?)),
    one(&["logaddexp2"], |c| Ok(log_add_exp(c.input()? * LN_2, c.term("other")? * LN_2)? / LN_2)),
    one(&["xlogy", "special_xlogy"], |c| {
        let (x, y) = (c.input()?, c.term("other")?);
        Ok((x * y.log()).unless(x.eq(0.0) & !y.is_nan(), 0.0))
    }),
    one(&["lerp"], |c| {
        let (start, end, weight) = (c.input()?, c.term("end")?, c.term("weight")?);
        Ok(start + weight * (end - start))
    }),
    one(&["addcmul"], |c| Ok(c.input()? + scaled(c, c.term("tensor1")?, "value")? * c.term("tensor2")?)),
    one(&["addcdiv"], |c| Ok(c.input()? + scaled(c, c.term("tensor1")?, "value")? / c.term("tensor2")?)),
];

pub fn apply<'e>(c: &Call<'e>, function: BinaryFn) -> Match<Term<'e>> {
    binary(function, c.input()?, c.term("other")?)
}

/// `x` times the argument `factor`, which is 1 unless it is given.
pub fn scaled<'e>(c: &Call<'e>, x: Term<'e>, factor: &'static str) -> Match<Term<'e>> {
    if !c.has(factor) || c.known(factor) == Some(1.0) {
        return Ok(x);
    }
    binary(BinaryFn::Mul, x, c.term_as(factor, x.dtype)?)
}

fn divide<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (a, b) = (c.input()?, c.term("other")?);
    match c.text("rounding_mode", "")? {
        "" => binary(BinaryFn::Div, a, b),
        "floor" => floor_divide(a, b),
        "trunc" if a.dtype.is_float() => Ok(truncate(a / b)),
        "trunc" => {
            let (a, b) = narrowed_for_division(a, b);
            binary(BinaryFn::Div, a, b)
        }
        _ => c.unsupported("rounding_mode"),
    }
}

/// Both as int32 where the quotient is then the same, as LiteRT has no kernel that divides int64.
fn narrowed_for_division<'e>(a: Term<'e>, b: Term<'e>) -> (Term<'e>, Term<'e>) {
    let is_small = |divisor: f64| (1.0..=f64::from(i32::MAX)).contains(&divisor);
    match narrowed(a) {
        a if a.dtype == DType::I32 && b.uniform().is_some_and(is_small) => (a, b.cast(DType::I32)),
        _ => (a, b),
    }
}

pub fn floor_divide<'e>(a: Term<'e>, b: Term<'e>) -> Match<Term<'e>> {
    let (a, b) = narrowed_for_division(a, b);
    if a.dtype == DType::I64 {
        binary(BinaryFn::Div, a - a.floor_mod(b), b)
    } else {
        Ok(a.binary(&tfl::FLOOR_DIV, b))
    }
}

fn power<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let base = c.input()?;
    let times = |a, b| binary(BinaryFn::Mul, a, b);
    match c.known("exponent") {
        Some(1.0) => Ok(base),
        Some(2.0) => times(base, base),
        Some(3.0) => times(times(base, base)?, base),
        Some(0.5) if base.dtype.is_float() => Ok(base.sqrt()),
        Some(-0.5) if base.dtype.is_float() => Ok(base.unary(&tfl::RSQRT)),
        Some(-1.0) if base.dtype.is_float() => Ok(1.0 / base),
        _ => binary(BinaryFn::Pow, base, c.term("exponent")?),
    }
}

fn skipping_nan<'e>(c: &Call<'e>, function: BinaryFn) -> Match<Term<'e>> {
    let (a, b) = (c.input()?, c.term("other")?);
    Ok(binary(function, a, b)?.unless(a.is_nan(), b).unless(b.is_nan(), a))
}

fn clamp<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let mut x = c.input()?;
    if let (Some(low), Some(high), true) = (c.known("min"), c.known("max"), x.dtype.is_float()) {
        return Ok(clip(x, low, high));
    }
    for (bound, function) in [("min", BinaryFn::Max), ("max", BinaryFn::Min)] {
        if let Some(bound) = c.maybe_term(bound)? {
            x = binary(function, x, bound)?;
        }
    }
    Ok(x)
}

pub fn log_add_exp<'e>(a: Term<'e>, b: Term<'e>) -> Match<Term<'e>> {
    // Two equal infinities have no difference.
    let distance = (a - b).abs().unless(a.eq(b), 0.0);
    Ok(a.max(b) + scalar::unary(Unary::Log1p, (-distance).exp())?)
}
