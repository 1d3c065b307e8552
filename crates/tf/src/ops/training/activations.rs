//! The gradients of activations.

use litesmith_ir::rewrite::Match;

use crate::ops::prelude::*;

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_SCALED_ALPHA: f64 = 1.758_099_340_847_376_8;

/// A gradient that is one expression of its two operands.
macro_rules! gradient {
    ($name:ident($first:ident, $second:ident) -> $output:ident = $gradient:expr) => {
        tf!($name($first, $second) -> $output: T | float32).formula(|f| expand(f, |g| {
            let [$first, $second] = g.operands()?;
            Ok(vec![$gradient])
        }))
    };
}

rows! {
    RELU_GRAD = gradient!(ReluGrad(dy, x) -> backprops = dy.when(x.gt(0.0), 0.0));
    RELU6_GRAD = gradient!(Relu6Grad(dy, x) -> backprops = dy.when(x.gt(0.0) & x.lt(6.0), 0.0));
    LEAKY_RELU_GRAD = gradient!(LeakyReluGrad(dy, x) -> backprops = dy.when(x.gt(0.0), dy * x.g.read(|op| op.float("alpha"))?))
        .attrs(&[float("alpha", 0.2)]);
    ELU_GRAD = gradient!(EluGrad(dy, y) -> backprops = dy.unless(y.lt(0.0), dy * (y + 1.0)));
    SELU_GRAD = gradient!(SeluGrad(dy, y) -> backprops = dy * (y + SELU_SCALED_ALPHA).when(y.lt(0.0), SELU_SCALE));
    SOFTPLUS_GRAD = gradient!(SoftplusGrad(dy, x) -> backprops = dy * x.sigmoid());
    SOFTSIGN_GRAD = gradient!(SoftsignGrad(dy, x) -> backprops = dy / (x.abs() + 1.0).square());
    SIGMOID_GRAD = gradient!(SigmoidGrad(y, dy) -> z = dy * real(y)? * (1.0 - y));
    TANH_GRAD = gradient!(TanhGrad(y, dy) -> z = dy * (1.0 - real(y)?.square()));
    SQRT_GRAD = gradient!(SqrtGrad(y, dy) -> z = dy * 0.5 / real(y)?);
    RSQRT_GRAD = gradient!(RsqrtGrad(y, dy) -> z = dy * real(y)? * y.square() * -0.5);
    RECIPROCAL_GRAD = gradient!(ReciprocalGrad(y, dy) -> z = -dy * real(y)?.square());
    INV_GRAD = gradient!(InvGrad(y, dy) -> z = -dy * real(y)?.square());
}

/// The gradients of complex numbers are conjugated, which these formulas leave out.
fn real(y: Expr) -> Match<Expr> {
    require(!y.dtype().is_complex(), "its numbers are complex").map(|()| y)
}
