//! Element-wise functions of one operand.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use litesmith_ir::rewrite::{Match, expect};
use litesmith_lower::toolkit::erf::erf;
use litesmith_lower::toolkit::scalar::{self, from_parts, parts};
use litesmith_lower::toolkit::term::Term;
use litesmith_ops::{BinaryFn, Unary};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::call::{Call, computing};
use super::table::{Row, one};

pub static ROWS: &[Row] = &[
    one(&["abs", "absolute"], |c| scalar::unary(Unary::Abs, c.x()?)),
    one(&["neg", "negative"], |c| apply(c, Unary::Neg)),
    one(&["sign", "sgn"], |c| if c.dtype()? == DType::Bool { c.x() } else { apply(c, Unary::Sign) }),
    one(&["square"], |c| scalar::binary(BinaryFn::Mul, c.input()?, c.input()?)),
    one(&["reciprocal"], |c| scalar::binary(BinaryFn::Div, c.e.number(c.dtype()?, 1.0), c.input()?)),
    one(&["sqrt"], |c| apply(c, Unary::Sqrt)),
    one(&["rsqrt"], |c| apply(c, Unary::Rsqrt)),
    one(&["exp"], |c| apply(c, Unary::Exp)),
    one(&["exp2", "special_exp2"], |c| Ok(c.e.number(c.dtype()?, 2.0).pow(c.input()?))),
    one(&["expm1", "special_expm1"], |c| apply(c, Unary::Expm1)),
    one(&["log"], |c| apply(c, Unary::Log)),
    one(&["log1p", "special_log1p"], |c| apply(c, Unary::Log1p)),
    one(&["log2"], |c| Ok(logarithm(c.input()?, 2.0))),
    one(&["log10"], |c| Ok(logarithm(c.input()?, 10.0))),
    one(&["sigmoid", "special_expit"], |c| apply(c, Unary::Logistic)),
    one(&["logit", "special_logit"], |c| {
        let x = c.input()?;
        let x = c
            .maybe_float("eps")?
            .filter(|&eps| eps >= 0.0)
            .map_or(x, |eps| x.min(1.0 - eps).unless(x.lt(eps), eps));
        Ok((x / (1.0 - x)).log())
    }),
    one(&["sin"], |c| apply(c, Unary::Sin)),
    one(&["cos"], |c| apply(c, Unary::Cos)),
    one(&["tan"], |c| apply(c, Unary::Tan)),
    one(&["asin", "arcsin"], |c| apply(c, Unary::Asin)),
    one(&["acos", "arccos"], |c| apply(c, Unary::Acos)),
    one(&["atan", "arctan"], |c| apply(c, Unary::Atan)),
    one(&["sinh"], |c| apply(c, Unary::Sinh)),
    one(&["cosh"], |c| apply(c, Unary::Cosh)),
    one(&["tanh"], |c| apply(c, Unary::Tanh)),
    one(&["asinh", "arcsinh"], |c| apply(c, Unary::Asinh)),
    one(&["acosh", "arccosh"], |c| apply(c, Unary::Acosh)),
    one(&["atanh", "arctanh"], |c| apply(c, Unary::Atanh)),
    one(&["sinc", "special_sinc"], |c| {
        let angle = c.input()? * PI;
        Ok((angle.sin() / angle).unless(angle.eq(0.0), 1.0))
    }),
    one(&["deg2rad"], |c| Ok(c.input()? * (PI / 180.0))),
    one(&["rad2deg"], |c| Ok(c.input()? * (180.0 / PI))),
    one(&["erf", "special_erf"], |c| erf(c.input()?)),
    one(&["erfc", "special_erfc"], |c| apply(c, Unary::Erfc)),
    one(&["erfinv", "special_erfinv"], |c| apply(c, Unary::ErfInv)),
    one(&["special_ndtr"], |c| Ok(scalar::unary(Unary::Erfc, c.input()? * -FRAC_1_SQRT_2)? * 0.5)),
    one(&["lgamma", "special_gammaln"], |c| apply(c, Unary::Lgamma)),
    one(&["digamma", "special_digamma", "special_psi"], |c| apply(c, Unary::Digamma)),
    one(&["floor"], |c| rounded(c, Term::floor)),
    one(&["ceil"], |c| rounded(c, Term::ceil)),
    one(&["trunc", "fix"], |c| rounded(c, truncate)),
    one(&["round", "special_round"], round),
    one(&["frac"], |c| Ok(c.input()? - truncate(c.input()?))),
    one(&["nan_to_num"], nan_to_num),
    one(&["real"], |c| if c.x()?.dtype.is_complex() { Ok(parts(c.x()?)?[0]) } else { c.x() }),
    one(&["imag"], |c| Ok(parts(c.x()?)?[1])),
    one(&["conj", "_conj", "conj_physical", "_conj_physical"], |c| {
        if c.x()?.dtype.is_complex() { apply(c, Unary::Conj) } else { c.x() }
    }),
    one(&["angle"], |c| match c.x()? {
        z if z.dtype.is_complex() => scalar::binary(BinaryFn::Atan2, parts(z)?[1], parts(z)?[0]),
        _ => Ok((c.input()?.lt(0.0).cast(c.dtype()?) * PI).unless(c.input()?.is_nan(), f64::NAN)),
    }),
    one(&["complex"], |c| from_parts(c.tensor("real")?, c.tensor("imag")?)),
    one(&["polar"], |c| {
        let (length, angle) = (c.tensor("abs")?, c.tensor("angle")?);
        from_parts(length * angle.cos(), length * angle.sin())
    }),
    one(&["view_as_real"], |c| c.x()?.bitcast(DType::F32)),
    one(&["view_as_complex"], |c| {
        expect(c.x()?.dtype == DType::F32 && c.x()?.shape()?.last() == Some(&2))?;
        c.x()?.bitcast(DType::C64)
    }),
];

fn apply<'e>(c: &Call<'e>, function: Unary) -> Match<Term<'e>> {
    scalar::unary(function, c.input()?)
}

fn rounded<'e>(c: &Call<'e>, round: fn(Term<'e>) -> Term<'e>) -> Match<Term<'e>> {
    if c.dtype()?.is_float() { Ok(round(c.input()?)) } else { c.x() }
}

pub fn truncate(x: Term) -> Term {
    x.floor().unless(x.lt(0.0), x.ceil())
}

fn round<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (x, decimals) = (c.input()?, c.int("decimals", 0)?);
    let factor = 10f64.powi(decimals.abs() as i32);
    match decimals {
        0 => rounded(c, |x| x.unary(&tfl::ROUND)),
        _ if !x.dtype.is_float() => c.unsupported("decimals"),
        1.. => Ok((x * factor).unary(&tfl::ROUND) / factor),
        _ => Ok((x / factor).unary(&tfl::ROUND) * factor),
    }
}

/// Exact for the powers of `base`, as models round it to choose a level or a bucket.
fn logarithm(x: Term, base: f64) -> Term {
    let near = x.log() * base.ln().recip();
    let whole = near.unary(&tfl::ROUND);
    near.unless(x.e.number(x.dtype, base).pow(whole).eq(x), whole)
}

/// Unlike `x < 0`, this holds for minus zero too.
pub fn has_sign_bit(x: Term) -> Match<Term> {
    let x = x.cast(computing(x.dtype));
    Ok(if x.dtype == DType::F32 { x.bitcast(DType::I32)?.lt(0) } else { x.lt(0) })
}

fn nan_to_num<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let largest = match c.e.result_dtype()? {
        DType::F16 => f64::from(litesmith_tensor::f16::MAX),
        DType::BF16 => f64::from(litesmith_tensor::bf16::MAX),
        _ => f64::from(f32::MAX),
    };
    let (x, nan, high, low) =
        (c.input()?, c.float("nan", 0.0)?, c.float("posinf", largest)?, c.float("neginf", -largest)?);
    if !x.dtype.is_float() {
        return Ok(x);
    }
    Ok(x.unless(x.is_nan(), nan).unless(x.eq(f64::INFINITY), high).unless(x.eq(f64::NEG_INFINITY), low))
}
