//! Activation functions, as nodes and as the names that recurrent and fused nodes take.

use litesmith_lower::toolkit::activation::{self as toolkit, clip, elu, relu};
use litesmith_lower::toolkit::sort::{Extreme, arg_extremum};

use super::prelude::*;

pub static OPERATORS: &[Operator] = &[
    one("Relu", named),
    one("Sigmoid", named),
    one("Tanh", named),
    one("LeakyRelu", named),
    one("ThresholdedRelu", named),
    one("HardSigmoid", named),
    one("Elu", named),
    one("Softsign", named),
    one("Softplus", named),
    one("HardSwish", |n| Ok(n.x()?.unary(&tfl::HARD_SWISH))),
    one("Mish", |n| Ok(toolkit::mish(n.x()?))),
    one("Selu", |n| Ok(elu(n.x()?, n.float("alpha", 1.673_263_2)?, 1.0)? * n.float("gamma", 1.050_701)?)),
    one("Celu", |n| n.float("alpha", 1.0).and_then(|alpha| elu(n.x()?, alpha, alpha.recip()))),
    one("PRelu", |n| match (n.x()?, n.term(1)?) {
        _ if n.opset < 7 => None.or_miss("before opset 7, its slopes did not broadcast as they do now"),
        (x, slopes) if x.dtype.is_float() && slopes.rank()? <= x.rank()? => toolkit::prelu(x, slopes),
        (x, slopes) => Ok(x.when(x.ge(0), x * slopes)),
    }),
    one("Gelu", gelu),
    one("GeGLU", |n| Ok(gelu(n)? * n.term(1)?)),
    one("Swish", |n| swish(n, 1.0)),
    one("SwiGLU", |n| Ok(swish(n, 1.0)? * n.term(1)?)),
    one("Shrink", |n| {
        let (x, bias, limit) = (n.x()?, n.float("bias", 0.0)?, n.float("lambd", 0.5)?);
        let real = x.cast(DType::F32);
        Ok((real + bias).when(real.lt(-limit), (real - bias).when(real.gt(limit), 0.0)).cast(x.dtype))
    }),
    one("Softmax", |n| over_rows(n, n.opset, toolkit::softmax)),
    one("LogSoftmax", |n| over_rows(n, n.opset, toolkit::log_softmax)),
    one("Hardmax", |n| {
        over_rows(n, n.opset, |x, axis| {
            let best = arg_extremum(x, axis, Extreme::Largest)?.with_axis(axis)?;
            Ok(x.e.count(x.dim(axis)?, axis, x.rank()?)?.eq(best).cast(x.dtype))
        })
    }),
    many("Dropout", |n| {
        let (x, _ratio) = (n.x()?, (n.item(1), n.attr("ratio")));
        let is_training = n.constant(2)?.is_some_and(|mode| mode.uniform_value() != Some(0.0));
        require(!is_training, "the model was exported in training mode")?;
        let kept = n.e.integer(if n.opset < 10 { x.dtype } else { DType::Bool }, 1);
        Ok(if n.wants(1) { vec![x, kept.broadcast(&x.dims()?)?] } else { vec![x] })
    }),
];

/// A function that takes up to two numbers.
#[derive(Clone, Copy)]
pub enum Activation {
    Relu,
    Sigmoid,
    Tanh,
    Softsign,
    Softplus,
    LeakyRelu(f64),
    ThresholdedRelu(f64),
    Elu(f64),
    Affine(f64, f64),
    ScaledTanh(f64, f64),
    HardSigmoid(f64, f64),
    Clip(f64, f64),
}

/// Gives the next `alpha` or `beta`, or else the default that it is passed.
pub type Parameter<'a> = &'a mut dyn FnMut(f64) -> Match<f64>;

impl Activation {
    pub fn named(name: &str, alpha: Parameter, beta: Parameter) -> Match<Self> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "relu" => Self::Relu,
            "sigmoid" => Self::Sigmoid,
            "tanh" => Self::Tanh,
            "softsign" => Self::Softsign,
            "softplus" => Self::Softplus,
            "leakyrelu" => Self::LeakyRelu(alpha(0.01)?),
            "thresholdedrelu" => Self::ThresholdedRelu(alpha(1.0)?),
            "elu" => Self::Elu(alpha(1.0)?),
            "affine" => Self::Affine(alpha(1.0)?, beta(0.0)?),
            "scaledtanh" => Self::ScaledTanh(alpha(1.0)?, beta(1.0)?),
            "hardsigmoid" => Self::HardSigmoid(alpha(0.2)?, beta(0.5)?),
            "clip" => Self::Clip(alpha(f64::NEG_INFINITY)?, beta(f64::INFINITY)?),
            _ => return None.or_miss("its activation is not one that litesmith knows"),
        })
    }

    pub fn apply(self, x: Term) -> Match<Term> {
        Ok(match self {
            Self::Relu => relu(x),
            Self::Sigmoid => x.unary(&tfl::LOGISTIC),
            Self::Tanh => x.tanh(),
            Self::Softsign => x / (x.abs() + 1.0),
            Self::Softplus => toolkit::softplus(x)?,
            Self::LeakyRelu(slope) => toolkit::leaky_relu(x, slope)?,
            Self::ThresholdedRelu(threshold) => x.when(x.gt(threshold), 0.0),
            Self::Elu(alpha) => elu(x, alpha, 1.0)?,
            Self::Affine(factor, shift) => x * factor + shift,
            Self::ScaledTanh(outer, inner) => (x * inner).tanh() * outer,
            Self::HardSigmoid(slope, shift) => clip(x * slope + shift, 0.0, 1.0),
            Self::Clip(low, high) => clip(x, low, high),
        })
    }
}

fn named<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    Activation::named(n.operator, &mut |usual| n.float("alpha", usual), &mut |usual| n.float("beta", usual))?
        .apply(n.x()?)
}

fn gelu<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    match n.text("approximate", "none")? {
        "none" => toolkit::gelu(n.x()?, false),
        "tanh" => toolkit::gelu(n.x()?, true),
        _ => n.unsupported("approximate"),
    }
}

pub fn swish<'e>(n: &Node<'e>, usual_slope: f64) -> Match<Term<'e>> {
    let (x, slope) = (n.x()?, n.float("alpha", usual_slope)?);
    Ok(if slope == 1.0 { toolkit::silu(x) } else { x * (x * slope).unary(&tfl::LOGISTIC) })
}

/// Before opset 13, all axes from `axis` on make one row.
pub fn over_rows<'e>(
    n: &Node<'e>,
    opset: i64,
    apply: fn(Term<'e>, usize) -> Match<Term<'e>>,
) -> Match<Term<'e>> {
    let (x, axis) = n.along(if opset < 13 { 1 } else { -1 })?;
    if opset >= 13 || axis + 1 == x.rank()? {
        return apply(x, axis);
    }
    let dims = x.dims()?;
    apply(x.reshape(&[product(&dims[..axis]), product(&dims[axis..])])?, 1)?.reshape(&dims)
}
