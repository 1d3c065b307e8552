//! Activations, by name and as layers.

use litesmith_ir::DYNAMIC;
use litesmith_ir::rewrite::{Match, Miss, OrMiss, require};
use litesmith_lower::toolkit::term::{Size, Term, product};
use litesmith_lower::toolkit::{activation, slicing, sort};
use litesmith_ops::movement::data::{inverse, other_axes};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use crate::call::{Arguments, Call, axis_of};
use crate::item::Item;
use crate::version::Version;

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;
/// What Keras gives a masked score.
pub const MASKED_SCORE: f64 = -1e9;

/// Applies the activation that the layer has under `key`: a name, a function or a layer.
pub fn apply<'e>(call: &Call<'_, 'e>, key: &'static str, x: Term<'e>) -> Match<Term<'e>> {
    if let Ok(layer) = call.part(key) {
        return Ok(call.call_part(layer, Arguments::of(x))?.first().or_skip()?.term);
    }
    let setting = call.get(key);
    let is_built_in = |function: &Item<_>| {
        let module =
            function.get("module").and_then(Item::as_text).and_then(|module| module.split('.').next());
        matches!(module, Some("keras" | "tf_keras" | "tensorflow"))
    };
    let (name, is_built_in) = match setting.item {
        Item::None => return Ok(x),
        Item::Text(name) => (name.as_str(), true),
        function => {
            (function.get("config").and_then(Item::as_text).unwrap_or("lambda"), is_built_in(function))
        }
    };
    let result = if is_built_in { named(name, x, call.version())? } else { None };
    result.ok_or_else(|| {
        Miss::because(format!(
            "its activation `{}` is Python code, which litesmith never runs",
            name.escape_debug()
        ))
    })
}

/// `None` for a name that Keras does not have.
pub fn named<'e>(name: &str, x: Term<'e>, version: Version) -> Match<Option<Term<'e>>> {
    let last = || axis_of(-1, x.rank()?);
    Ok(Some(match name {
        "linear" => x,
        "relu" => activation::relu(x),
        "relu6" => activation::clip(x, 0.0, 6.0),
        "leaky_relu" => activation::leaky_relu(x, 0.2)?,
        "elu" | "celu" => activation::elu(x, 1.0, 1.0)?,
        "selu" => activation::elu(x, SELU_ALPHA, 1.0)? * SELU_SCALE,
        "gelu" => activation::gelu(x, false)?,
        "silu" | "swish" => activation::silu(x),
        "hard_silu" | "hard_swish" => x.unary(&tfl::HARD_SWISH),
        "mish" => activation::mish(x),
        "sigmoid" => x.unary(&tfl::LOGISTIC),
        "hard_sigmoid" if version.is_keras_2() => activation::clip(x * 0.2 + 0.5, 0.0, 1.0),
        "hard_sigmoid" => activation::clip(x + 3.0, 0.0, 6.0) * (1.0 / 6.0),
        "sparse_sigmoid" => activation::clip(x * 0.5 + 0.5, 0.0, 1.0),
        "log_sigmoid" => -activation::softplus(-x)?,
        "tanh" => x.tanh(),
        "hard_tanh" => activation::clip(x, -1.0, 1.0),
        "tanh_shrink" => x - x.tanh(),
        "soft_shrink" => soft_shrink(x, 0.5),
        "hard_shrink" => hard_shrink(x, 0.5),
        "softplus" => activation::softplus(x)?,
        "sparse_plus" => {
            let middle = activation::clip(x, -1.0, 1.0) + 1.0;
            middle * middle * 0.25 + activation::relu(x - 1.0)
        }
        "squareplus" => squareplus(x, 4.0),
        "softsign" => x / (x.abs() + 1.0),
        "exponential" => x.exp(),
        "glu" => glu(x, last()?)?,
        // Keras 2 knows TensorFlow's functions by these names.
        "softmax" | "softmax_v2" => activation::softmax(x, last()?)?,
        "log_softmax" | "log_softmax_v2" => activation::log_softmax(x, last()?)?,
        "sparsemax" => sparsemax(x, last()?)?,
        _ => return Ok(None),
    }))
}

pub fn soft_shrink(x: Term, threshold: f64) -> Term {
    x - activation::clip(x, -threshold, threshold)
}

pub fn hard_shrink(x: Term, threshold: f64) -> Term {
    x.when(x.abs().gt(threshold), 0.0)
}

pub fn squareplus(x: Term, smoothness: f64) -> Term {
    (x + (x * x + smoothness).sqrt()) * 0.5
}

pub fn glu(x: Term, axis: usize) -> Match<Term> {
    let len = x.len(axis)?;
    require(len % 2 == 0, "its input does not divide into halves")?;
    let halves = slicing::split(x, axis, &[Size::Known(len / 2); 2])?;
    Ok(halves[0] * halves[1].unary(&tfl::LOGISTIC))
}

/// The threshold is the greatest of `(sum of the k largest - 1) / k`.
pub fn sparsemax(x: Term, axis: usize) -> Match<Term> {
    let (e, len) = (x.e, x.dim(axis)?);
    let [sorted, _] = sort::top_k(x, axis, len, sort::Extreme::Largest)?;
    let sums = e.build(&tfl::CUMSUM, &[sorted, e.integer(DType::I32, axis as i64)], Default::default())?;
    let counts = (e.count(len, axis, x.rank()?)? + 1).cast(x.dtype);
    Ok(activation::relu(x - ((sums - 1.0) / counts).reduce_over(&tfl::REDUCE_MAX, &[axis], true)?))
}

pub fn relu<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.floats()?;
    let (slope, threshold) =
        (call.get("negative_slope").number_or(0.0)?, call.get("threshold").number_or(0.0)?);
    let limit = call.get("max_value").number_or(f64::INFINITY)?;
    let upper = match (threshold, limit) {
        (0.0, f64::INFINITY) if slope != 0.0 => return activation::leaky_relu(x, slope),
        (0.0, f64::INFINITY) => activation::relu(x),
        (0.0, _) => activation::clip(x, 0.0, limit),
        (_, f64::INFINITY) => x.when(x.gt(threshold), 0.0),
        _ => activation::clip(x.when(x.gt(threshold), 0.0), 0.0, limit),
    };
    Ok(if slope == 0.0 { upper } else { upper - activation::relu(threshold - x) * slope })
}

pub fn leaky_relu<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    activation::leaky_relu(call.floats()?, call.any(&["negative_slope", "alpha"]).number()?)
}

pub fn prelu<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.floats()?;
    let mut shape = x.shape()?.get(1..).or_miss("its input is a scalar")?.to_vec();
    let shared = call.get("shared_axes").optional(|axes| axes.each(|axis| axis.int()))?;
    for axis in shared.into_iter().flatten() {
        let axis = axis_of(axis - 1, shape.len())?;
        shape[axis] = 1;
    }
    let slopes = call.weight("alpha", &vec![DYNAMIC; shape.len()])?;
    let fits = |(&own, &wanted): (&i64, &i64)| own == wanted || own == 1 || wanted == DYNAMIC;
    require(slopes.shape()?.iter().zip(&shape).all(fits), "its weight `alpha` does not fit its input")?;
    activation::prelu(x, slopes)
}

pub fn elu<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    activation::elu(call.floats()?, call.get("alpha").number_or(1.0)?, 1.0)
}

pub fn thresholded_relu<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.floats()?;
    Ok(x.when(x.gt(call.get("theta").number()?), 0.0))
}

pub fn softmax<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.floats()?;
    let axes = call.get("axis").axes_or_last(x.rank()?)?;
    call.ignore(&["robust_masking"]);
    let mask = match call.argument(1, &["mask"]).optional(|mask| mask.term())? {
        Some(mask) if mask.dtype != DType::Bool => Some(mask.cast(DType::F32).gt(0.5)),
        given => given.or(call.mask()),
    };
    let Some(mask) = mask else { return softmax_over(x, &axes) };
    let shares = softmax_over(x.when(mask, MASKED_SCORE), &axes)?;
    Ok(if call.version().softmax_zeroes_masked() { shares.when(mask, 0.0) } else { shares })
}

/// Along all of `axes` at once.
fn softmax_over<'e>(x: Term<'e>, axes: &[usize]) -> Match<Term<'e>> {
    if let &[axis] = axes {
        return activation::softmax(x, axis);
    }
    let others = other_axes(x.rank()?, axes)?;
    let order = [&others, axes].concat();
    let ordered = x.transpose(&order)?;
    let dims = ordered.dims()?;
    let rows = ordered.reshape(&[product(&dims[..others.len()]), product(&dims[others.len()..])])?;
    activation::softmax(rows, 1)?.reshape(&dims)?.transpose(&inverse(&order))
}
