//! Activation functions: LiteRT's kernel where there is one, and else a formula that keeps float32's digits.

use litesmith_ir::rewrite::Match;
use litesmith_ir::{Attrs, OpDef, attrs};
use litesmith_ops::Unary;
use litesmith_tfl::ops as tfl;

use super::scalar;
use super::term::Term;

pub fn relu(x: Term) -> Term {
    if x.dtype.is_float() { x.unary(&tfl::RELU) } else { x.max(0) }
}

/// Between fixed bounds. Where those cross, the upper one wins.
pub fn clip(x: Term, low: f64, high: f64) -> Term {
    match (low, high) {
        (0.0, 6.0) if x.dtype.is_float() => x.unary(&tfl::RELU6),
        (-1.0, 1.0) if x.dtype.is_float() => x.unary(&tfl::RELU_N1_TO_1),
        _ => x.max(low).min(high),
    }
}

pub fn leaky_relu(x: Term, slope: f64) -> Match<Term> {
    x.e.build(&tfl::LEAKY_RELU, &[x.widened()], attrs!["alpha" => slope as f32])
}

/// `slopes` broadcasts to `x`.
pub fn prelu<'e>(x: Term<'e>, slopes: Term<'e>) -> Match<Term<'e>> {
    match slopes.uniform() {
        Some(slope) => leaky_relu(x, slope),
        None => Ok(x.binary(&tfl::PRELU, slopes)),
    }
}

pub fn gelu(x: Term, uses_tanh: bool) -> Match<Term> {
    x.e.build(&tfl::GELU, &[x.widened()], attrs!["approximate" => uses_tanh])
}

/// `x` above zero, and `alpha * (exp(x * rate) - 1)` below.
pub fn elu(x: Term, alpha: f64, rate: f64) -> Match<Term> {
    if (alpha, rate) == (1.0, 1.0) {
        return Ok(x.unary(&tfl::ELU));
    }
    Ok(relu(x) + (x.min(0.0) * rate).unary(&tfl::ELU) * alpha)
}

pub fn silu(x: Term) -> Term {
    x * x.unary(&tfl::LOGISTIC)
}

/// `log(1 + exp(x))`, which does not overflow.
pub fn softplus(x: Term) -> Match<Term> {
    Ok(relu(x) + scalar::unary(Unary::Log1p, (-x.abs()).exp())?)
}

/// `x * tanh(softplus(x))`, with the tanh as `n / (n + 2)` for `n = exp(x) * (exp(x) + 2)`.
pub fn mish(x: Term) -> Term {
    // From here on, the quotient is 1 in float32.
    const SATURATION: f64 = 20.0;
    let power = x.min(SATURATION).exp();
    let numerator = power * (power + 2.0);
    x * (numerator / (numerator + 2.0))
}

pub fn softmax(x: Term, axis: usize) -> Match<Term> {
    along_axis(&tfl::SOFTMAX, x, axis)
}

pub fn log_softmax(x: Term, axis: usize) -> Match<Term> {
    along_axis(&tfl::LOG_SOFTMAX, x, axis)
}

fn along_axis<'e>(def: &'static OpDef, x: Term<'e>, axis: usize) -> Match<Term<'e>> {
    if x.rank()? == 0 {
        return along_axis(def, x.with_rank(1)?, 0)?.reshape(&[]);
    }
    x.widened().along_last(axis, |rows| x.e.build(def, &[rows], Attrs::new()))
}
