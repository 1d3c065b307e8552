//! Activation functions, softmax and dropout.

use litesmith_ir::rewrite::{Match, require};
use litesmith_lower::toolkit::activation::{self, clip, elu, relu, softplus};
use litesmith_lower::toolkit::slicing::split;
use litesmith_lower::toolkit::term::{Size, Term};
use litesmith_tfl::ops as tfl;

use super::TRAINING_MODE;
use super::call::Call;
use super::table::{Row, one};

const SELU_ALPHA: f64 = 1.6732632423543772;
const SELU_SCALE: f64 = 1.0507009873554805;

pub static ROWS: &[Row] = &[
    one(&["relu"], |c| Ok(relu(c.input()?))),
    one(&["relu6"], |c| Ok(clip(c.input()?, 0.0, 6.0))),
    one(&["hardtanh"], |c| Ok(clip(c.input()?, c.float("min_val", -1.0)?, c.float("max_val", 1.0)?))),
    one(&["hardsigmoid"], |c| Ok(clip(c.input()? + 3.0, 0.0, 6.0) * (1.0 / 6.0))),
    one(&["hardswish"], |c| Ok(c.input()?.unary(&tfl::HARD_SWISH))),
    one(&["leaky_relu"], |c| activation::leaky_relu(c.input()?, c.float("negative_slope", 0.01)?)),
    one(&["rrelu"], |c| {
        require(!c.flag("training", false)?, TRAINING_MODE)?;
        activation::leaky_relu(
            c.input()?,
            (c.float("lower", 1.0 / 8.0)? + c.float("upper", 1.0 / 3.0)?) / 2.0,
        )
    }),
    one(&["prelu"], prelu),
    one(&["_prelu_kernel"], |c| activation::prelu(c.input()?, c.term("weight")?)),
    one(&["elu"], |c| {
        let unscaled = elu(c.input()?, c.float("alpha", 1.0)?, c.float("input_scale", 1.0)?)?;
        Ok(unscaled * c.float("scale", 1.0)?)
    }),
    one(&["celu"], |c| elu(c.input()?, c.float("alpha", 1.0)?, c.float("alpha", 1.0)?.recip())),
    one(&["selu"], |c| Ok(elu(c.input()?, SELU_ALPHA, 1.0)? * SELU_SCALE)),
    one(&["gelu"], |c| match c.text("approximate", "none")? {
        "none" => activation::gelu(c.input()?, false),
        "tanh" => activation::gelu(c.input()?, true),
        _ => c.unsupported("approximate"),
    }),
    one(&["silu"], |c| Ok(activation::silu(c.input()?))),
    one(&["mish"], |c| Ok(activation::mish(c.input()?))),
    one(&["softplus"], |c| {
        let (x, beta) = (c.input()?, c.float("beta", 1.0)?);
        Ok((softplus(x * beta)? / beta).unless((x * beta).gt(c.float("threshold", 20.0)?), x))
    }),
    one(&["log_sigmoid"], |c| Ok(-softplus(-c.input()?)?)),
    one(&["threshold"], |c| Ok(c.input()?.unless(c.input()?.le(c.term("threshold")?), c.term("value")?))),
    one(&["hardshrink"], |c| Ok(c.input()?.unless(c.input()?.abs().le(c.float("lambd", 0.5)?), 0.0))),
    one(&["softshrink"], |c| {
        let (x, limit) = (c.input()?, c.float("lambd", 0.5)?);
        Ok(x - clip(x, -limit, limit))
    }),
    one(&["glu"], |c| {
        let (x, axis) = c.along(-1)?;
        let half = x.dim(axis)?.floor_div(Size::Known(2));
        let parts = split(x.widened(), axis, &[half, half])?;
        Ok(parts[0] * parts[1].unary(&tfl::LOGISTIC))
    }),
    one(&["softmax", "_softmax", "special_softmax"], |c| activation::softmax(c.input()?, c.along(None)?.1)),
    one(&["log_softmax", "_log_softmax", "special_log_softmax"], |c| {
        activation::log_softmax(c.input()?, c.along(None)?.1)
    }),
    one(&["_safe_softmax"], |c| {
        let (x, axis) = (c.input()?.with_rank(1)?, c.along(None)?.1);
        let has_weight = x.gt(f64::NEG_INFINITY).reduce_over(&tfl::REDUCE_ANY, &[axis], true)?;
        c.like_input(activation::softmax(x.max(f64::from(f32::MIN)), axis)? * has_weight.cast(x.dtype))
    }),
    one(&["dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout", "native_dropout"], |c| {
        let drops = c.float("p", None)? != 0.0;
        require(!(c.flag("train", true)? && drops), TRAINING_MODE)?;
        c.x()
    }),
];

fn prelu<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (x, slopes) = (c.input()?, c.term("weight")?);
    if x.rank()? < 2 || slopes.ty().element_count() == Some(1) {
        return activation::prelu(x, slopes.reshape(&[])?);
    }
    // The kernel is fast only with a slope for each index of the last axis.
    x.along_last(1, |x| activation::prelu(x, slopes))
}
