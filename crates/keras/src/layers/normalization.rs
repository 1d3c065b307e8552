//! Normalization and rescaling.

use litesmith_ir::rewrite::{Match, require};
use litesmith_lower::toolkit::norm::{BatchNorm, moments, rms_normalize, standardize, standardize_groups};
use litesmith_lower::toolkit::statistics::variance;
use litesmith_lower::toolkit::term::{Term, sizes};
use litesmith_ops::movement::data::pick;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::core::last_size;
use crate::call::Call;

/// `keras.backend.epsilon()`
pub const EPSILON: f64 = 1e-7;
/// That of the normalization layers.
const LAYER_EPSILON: f64 = 1e-3;
/// The least square sum that TensorFlow divides by.
pub const MIN_SQUARE_SUM: f64 = 1e-12;

/// `values`, which have a size for each of `axes`, shaped to broadcast against a tensor of `rank`.
pub fn along<'e>(values: Term<'e>, axes: &[usize], rank: usize) -> Match<Term<'e>> {
    require(values.rank()? == axes.len(), "a weight has the wrong rank")?;
    let first = axes.first().copied().unwrap_or(rank);
    values.spread(&Vec::from_iter(axes.iter().map(|axis| axis - first)), rank - first)
}

/// The weight `name`, if the layer has it, with an element for each position along `axes` of `x`.
fn weight_along<'e>(call: &Call<'_, 'e>, name: &str, x: Term<'e>, axes: &[usize]) -> Match<Option<Term<'e>>> {
    let weight = call.weight_in("", name, &pick(x.shape()?, axes))?;
    weight.map(|weight| along(weight, axes, x.rank()?)).transpose()
}

fn scale_and_shift<'e>(call: &Call<'_, 'e>, x: Term<'e>, axes: &[usize]) -> Match<Term<'e>> {
    call.ignore(&["scale"]);
    let scaled = weight_along(call, "gamma", x, axes)?.map_or(x, |gamma| x * gamma);
    Ok(weight_along(call, "beta", x, axes)?.map_or(scaled, |beta| scaled + beta))
}

pub fn batch<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.floats()?;
    let (rank, epsilon) = (x.rank()?, call.get("epsilon").number_or(LAYER_EPSILON)?);
    let axes = call.get("axis").axes_or_last(rank)?;
    call.ignore(&[
        "scale",
        "momentum",
        "synchronized",
        "renorm",
        "renorm_clipping",
        "renorm_momentum",
        "fused",
    ]);
    // With several axes, Keras 2 stores the weights ready to broadcast.
    let own = x.shape()?;
    let (shape, axis) = match axes[..] {
        [axis] => (vec![own[axis]], axis),
        _ => ((0..rank).map(|axis| if axes.contains(&axis) { own[axis] } else { 1 }).collect(), rank - 1),
    };
    let weight_or = |name, default| {
        Match::Ok(call.weight_in("", name, &shape)?.unwrap_or_else(|| x.e.number(DType::F32, default)))
    };
    let norm =
        BatchNorm { scale: weight_or("gamma", 1.0)?, offset: weight_or("beta", 0.0)?, epsilon, axis, rank };
    let (mean, variance) = (call.weight("moving_mean", &shape)?, call.weight("moving_variance", &shape)?);
    if !call.learns() {
        return norm.with_statistics(x, mean, variance);
    }
    // As in a pix2pix generator, the batch's own statistics count, and the stored ones never reach an output.
    require(
        axes.len() == 1 && !call.get("renorm").flag()?,
        "in training mode, it must have one axis and no `renorm`",
    )?;
    norm.with_moments(&moments(x, axis, rank)?)
}

pub fn layer<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.floats()?;
    let (axes, epsilon) =
        (call.get("axis").axes_or_last(x.rank()?)?, call.get("epsilon").number_or(LAYER_EPSILON)?);
    scale_and_shift(call, layer_core(x, &axes, epsilon, call.get("rms_scaling").flag()?)?, &axes)
}

/// Despite its name, `rms_scaling` divides by the standard deviation. It only leaves the mean in.
pub fn layer_core<'e>(x: Term<'e>, axes: &[usize], epsilon: f64, keeps_mean: bool) -> Match<Term<'e>> {
    match keeps_mean {
        true => Ok(x * (variance(x, axes, 0.0, true)? + epsilon).unary(&tfl::RSQRT)),
        false => standardize(x, axes, epsilon),
    }
}

pub fn group<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.floats()?;
    let (rank, epsilon) = (x.rank()?, call.get("epsilon").number_or(LAYER_EPSILON)?);
    let declared = call.get("axis").int_or(-1)?;
    // Keras makes its groups along another axis than the one that it is told, unless that is one of these.
    require(declared == -1 || declared > 0, "its `axis` must be -1 or positive")?;
    require(
        !(call.version().is_keras_2() && call.mask().is_some()),
        "litesmith does not convert it with a mask",
    )?;
    x.along_last(call.get("axis").axis_or(-1, rank)?, |x| {
        let groups = Some(call.get("groups").int()?).filter(|&groups| groups != -1).unwrap_or(last_size(x)?);
        scale_and_shift(call, standardize_groups(x, groups, epsilon)?, &[rank - 1])
    })
}

pub fn rms<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.floats()?;
    let (axes, epsilon) = (call.get("axis").axes_or_last(x.rank()?)?, call.get("epsilon").number_or(1e-6)?);
    // Keras lines the scale up with the last axes, whichever are normalized.
    Ok(rms_normalize(x, &axes, epsilon)? * call.weight("scale", &pick(x.shape()?, &axes))?)
}

pub fn unit<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.floats()?;
    let min_square_sum = if call.version().is_keras_2() { MIN_SQUARE_SUM } else { MIN_SQUARE_SUM.powi(2) };
    to_unit_length(x, &call.get("axis").axes(x.rank()?)?, min_square_sum)
}

pub fn to_unit_length<'e>(x: Term<'e>, axes: &[usize], min_square_sum: f64) -> Match<Term<'e>> {
    Ok(x * (x * x).reduce_over(&tfl::SUM, axes, true)?.max(min_square_sum).unary(&tfl::RSQRT))
}

/// The preprocessing layer, whose mean and variance are given or adapted.
pub fn features<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.floats()?;
    let rank = x.rank()?;
    let axes = call.get("axis").optional(|axes| axes.axes(rank))?.unwrap_or_default();
    let shape = pick(x.shape()?, &axes);
    let statistic = |name| match call.get(name).optional(|given| given.floats())? {
        Some(given) if given.shape()?.iter().all(|&size| size == 1) => given.reshape(&[]),
        Some(given) if given.rank()? == axes.len() => along(given, &axes, rank),
        Some(given) => along(given.broadcast(&sizes(&shape))?, &axes, rank),
        None => along(call.weight(name, &shape)?, &axes, rank),
    };
    let (mean, deviation) = (statistic("mean")?, statistic("variance")?.sqrt().max(EPSILON));
    Ok(if call.get("invert").flag()? { x * deviation + mean } else { (x - mean) / deviation })
}

pub fn rescaling<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (x, scale) = (call.floats()?, call.get("scale").floats()?);
    // Keras then goes by a global setting, which the file does not hold.
    if let (&[len @ (2..)], &[_, channels, _, last]) = (scale.shape()?, x.shape()?)
        && channels == len
        && last != len
    {
        return Ok(x * along(scale, &[1], 4)? + call.get("offset").floats()?);
    }
    Ok(x * scale + call.get("offset").floats()?)
}
