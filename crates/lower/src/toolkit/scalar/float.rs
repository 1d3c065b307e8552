//! Functions of floats.

use std::f64::consts::LN_2;

use litesmith_ir::rewrite::{Match, require};
use litesmith_ops::{BinaryFn, Unary};
use litesmith_stablehlo::meaning::ReducePrecision;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::{complex, lacks, special};
use crate::toolkit::term::Term;

pub(super) fn unary(function: Unary, x: Term) -> Match<Term> {
    Ok(match function {
        Unary::Abs => x.abs(),
        Unary::Neg => -x,
        Unary::Square => x * x,
        Unary::Sign => x.unless(x.gt(0.0), 1.0).unless(x.lt(0.0), -1.0),
        Unary::Sqrt => x.sqrt(),
        Unary::Rsqrt => x.unary(&tfl::RSQRT),
        Unary::Cbrt => with_sign_of(x, x.abs().pow(1.0 / 3.0)),
        Unary::Exp => x.exp(),
        Unary::Expm1 => expm1(x),
        Unary::Log => x.log(),
        Unary::Log1p => log1p(x),
        Unary::Logistic => x.unary(&tfl::LOGISTIC),
        Unary::Sin => x.sin(),
        Unary::Cos => x.cos(),
        Unary::Tan => x.sin() / x.cos(),
        Unary::Asin => atan2(x, ((1.0 - x) * (x + 1.0)).sqrt())?,
        Unary::Acos => atan2(((1.0 - x) * (x + 1.0)).sqrt(), x)?,
        Unary::Atan => atan2(x, x.e.number(x.dtype, 1.0))?,
        Unary::Tanh => x.tanh(),
        // Halving inside the exponential keeps the largest finite results finite.
        Unary::Cosh => (x - LN_2).exp() + (-x - LN_2).exp(),
        Unary::Sinh => x.tanh() * unary(Unary::Cosh, x)?,
        Unary::Asinh => {
            with_sign_of(x, log_of_large(x.abs(), |a| log1p(a + a * a / ((a * a + 1.0).sqrt() + 1.0))))
        }
        Unary::Acosh => log_of_large(x, |x| log1p((x - 1.0).sqrt() * ((x - 1.0).sqrt() + (x + 1.0).sqrt()))),
        Unary::Atanh => (log1p(x) - log1p(-x)) * 0.5,
        Unary::Erf => special::erf(x),
        Unary::Erfc => special::erfc(x),
        Unary::ErfInv => special::erf_inv(x),
        Unary::BesselI1e => special::bessel_i1e(x),
        Unary::Lgamma => special::lgamma(x),
        Unary::Digamma => special::digamma(x),
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::RoundEven => x.unary(&tfl::ROUND),
        Unary::RoundAway => {
            with_sign_of(x, x.abs().floor() + (x.abs() - x.abs().floor()).ge(0.5).cast(x.dtype))
        }
        Unary::IsFinite => x.abs().lt(f64::INFINITY),
        Unary::IsInf => x.abs().eq(f64::INFINITY),
        Unary::IsPosInf => x.eq(f64::INFINITY),
        Unary::IsNegInf => x.eq(f64::NEG_INFINITY),
        Unary::Real | Unary::Conj => x,
        Unary::Imag => x.e.number(x.dtype, 0.0).broadcast(&x.dims()?)?,
        _ => return lacks(x.dtype),
    })
}

pub(super) fn binary<'e>(function: BinaryFn, a: Term<'e>, b: Term<'e>) -> Match<Term<'e>> {
    Ok(match function {
        BinaryFn::Div => a / b,
        BinaryFn::Rem => with_sign_of(a, a.abs().floor_mod(b.abs())),
        BinaryFn::Pow => a.pow(b),
        BinaryFn::Atan2 => atan2(a, b)?,
        BinaryFn::NextAfter => next_after(a, b)?,
        BinaryFn::Complex => complex::from_parts(a, b)?,
        _ => return lacks(a.dtype),
    })
}

fn with_sign_of<'e>(x: Term<'e>, magnitude: Term<'e>) -> Term<'e> {
    magnitude.unless(x.lt(0.0), -magnitude)
}

/// Unlike `exp(x) - 1`, this keeps its digits near zero.
fn expm1(x: Term) -> Term {
    (x * 0.5).tanh() * (x.exp() + 1.0)
}

/// Near zero, where `1 + x` loses digits, this is the series of 2 · atanh(x / (2 + x)).
pub(super) fn log1p(x: Term) -> Term {
    let (far, ratio) = ((x + 1.0).log(), x / (x + 2.0));
    let square = ratio * ratio;
    far.unless(x.abs().lt(0.125), ratio * ((square * 0.4 + 2.0 / 3.0) * square + 2.0))
}

/// `small(x)`, or `log(2x)` where a square would overflow and the two agree.
fn log_of_large<'e>(x: Term<'e>, small: fn(Term<'e>) -> Term<'e>) -> Term<'e> {
    small(x).unless(x.gt(1e9), x.log() + LN_2)
}

/// Both, in the shape that they broadcast to, for kernels that do not broadcast.
pub(super) fn same_shape<'e>(a: Term<'e>, b: Term<'e>) -> Match<[Term<'e>; 2]> {
    if a.static_shape().is_ok_and(|shape| b.ty().shape() == Some(shape)) {
        return Ok([a, b]);
    }
    let dims = (a + b).dims()?;
    Ok([a.broadcast(&dims)?, b.broadcast(&dims)?])
}

fn atan2<'e>(y: Term<'e>, x: Term<'e>) -> Match<Term<'e>> {
    let [y, x] = same_shape(y, x)?;
    Ok(y.binary(&tfl::ATAN2, x))
}

/// Integers in the total order of the floats.
pub fn order_key(x: Term) -> Match<Term> {
    require(x.widened().dtype == DType::F32, "LiteRT cannot order float64 totally")?;
    let bits = x.widened().bitcast(DType::I32)?;
    Ok(bits.unless(bits.lt(0), bits.binary(&tfl::BITWISE_XOR, x.e.integer(DType::I32, i32::MAX.into()))))
}

fn next_after<'e>(x: Term<'e>, target: Term<'e>) -> Match<Term<'e>> {
    let is_single = x.e.read(|op| op.operand_type(0).dtype()) == Some(DType::F32);
    require(is_single, "only float32 has its neighbours computed")?;
    let bits = x.bitcast(DType::I32)?;
    let grows = x.lt(target).eq(x.gt(0.0));
    let least = x.e.integer(DType::I32, 1).unless(target.lt(0.0), i64::from(i32::MIN) + 1);
    let next = (bits + 1).when(grows, bits - 1).unless(x.eq(0.0), least).bitcast(DType::F32)?;
    Ok(next.unless(x.eq(target) | target.is_nan(), target).unless(x.is_nan(), x))
}

pub fn reduce_precision(x: Term, format: ReducePrecision) -> Match<Term> {
    let x = x.widened();
    require(x.dtype == DType::F32, "only float32 has its precision reduced")?;
    let mut rounded = x;
    if let dropped @ 1.. = 23 - i64::from(format.mantissa_bits) {
        let bits = x.bitcast(DType::I32)?;
        let is_odd = bits.binary(&tfl::RIGHT_SHIFT, x.e.integer(DType::I32, dropped)).floor_mod(2);
        let raised = bits + is_odd + ((1 << (dropped - 1)) - 1);
        rounded = (raised - raised.floor_mod(1 << dropped)).bitcast(DType::F32)?.unless(x.is_nan(), x);
    }
    if format.exponent_bits >= 8 {
        return Ok(rounded);
    }
    let (least, too_large) = format.range();
    Ok(rounded
        .unless(rounded.abs().ge(too_large), x * f64::INFINITY)
        .unless(rounded.abs().lt(least), x * 0.0))
}
