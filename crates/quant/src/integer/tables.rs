//! Judging LiteRT's 16-bit lookup tables on the values that calibration saw.
//!
//! A table has 512 intervals over the whole range of its input, so a function that bends within one, as
//! `log` does near zero, is far off there.

use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Attrs, Meaning, Module, Op, Result, Type, Value};
use litesmith_kernels::statistics::bin_bounds;
use litesmith_kernels::tables::Softmax;
use litesmith_ops::Unary;
use litesmith_ops::quantized::{Curve, Params};
use litesmith_tensor::{Quantization, Tensor};
use litesmith_tfl::ops::{EXP, GELU, LOG, LOGISTIC, MAXIMUM, RSQRT, SOFTMAX, TANH, gelu};

use crate::calibration::{Activation, Statistics};
use crate::pairs::{self, params_after, params_before};
use crate::params::{Format, Range};
use crate::precision::{Precision, wants_integers};

/// From here on, `logistic` and `tanh` are flat in 16 bits.
const SATURATED: f64 = 12.0;
/// Their 16-bit kernels overflow on a step of the input above 5.3, and tflite-micro's 8-bit ones from 8.
const COARSEST_SIGMOID_INPUT: f64 = 4.0;
/// A table for `exp` whose range is this many times too wide is worth a conversion.
const WASTEFUL_RANGE: f64 = 2.0;
/// What the least entry of the softmax's table adds to the sum, of which the largest logit gives 1.
const MIN_TERM: f64 = 2.0 / 32768.0;
/// How many values stand in for a histogram that was not collected.
const ASSUMED_VALUES: u32 = 256;

/// The signal-to-noise ratio of the op's table, in decibels. `None` if it has none, or its values are not known.
pub(super) fn snr(module: &Module, op: Op, statistics: &Statistics) -> Result<Option<f64>> {
    let Some((input, output)) = wide_params(module, op) else { return Ok(None) };
    let seen = |value: Value| statistics.activations.get(&value).filter(|seen| seen.count > 0.0);
    let noise = if module.is(op, &SOFTMAX) {
        seen(module.result(op)).map(|probabilities| softmax_noise(probabilities, output))
    } else if let Some(function) = tabulated_function(module, op)?
        && let Some(seen) = seen(unrounded(module, module.operand(op, 0)))
    {
        let narrowed = narrowed_input(module, op).and_then(|params| Type::quantized(params).quantization());
        curve_noise(function, seen, narrowed.unwrap_or(input), output)?
    } else {
        None
    };
    Ok(noise.map(|noise| -10.0 * noise.log10()))
}

/// The scales of the first operand and of the only result, if they have 16 bits.
fn wide_params(module: &Module, op: Op) -> Option<(&'static Quantization, &'static Quantization)> {
    let (&input, &[result]) = (module.operands(op).first()?, module.results(op)) else { return None };
    let params = params_before(module, input).zip(params_after(module, result));
    params.filter(|(input, output)| {
        [input, output].iter().all(|params| params.bits == 16 && params.scales.len() == 1)
    })
}

fn tabulated_function(module: &Module, op: Op) -> Result<Option<Unary>> {
    if module.is(op, &GELU) {
        return gelu(module.op(op)).map(Some);
    }
    let functions = [
        (&EXP, Unary::Exp),
        (&LOG, Unary::Log),
        (&RSQRT, Unary::Rsqrt),
        (&LOGISTIC, Unary::Logistic),
        (&TANH, Unary::Tanh),
    ];
    Ok(functions.into_iter().find(|(def, _)| module.is(op, def)).map(|(_, function)| function))
}

/// The value that calibration saw, before the marks on it.
fn unrounded(module: &Module, mut value: Value) -> Value {
    while let Some(quantize) = pairs::source(module, value).and_then(|source| module.defining_op(source))
        && pairs::is_quantize(module, quantize)
    {
        value = module.operand(quantize, 0);
    }
    value
}

/// Values that stand for all that were seen, each with its weight.
fn typical_values(seen: &Activation) -> Vec<(f32, f64)> {
    let min = seen.channels.min.iter().copied().fold(f32::INFINITY, f32::min);
    let max = seen.channels.max.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    if seen.histogram.is_empty() {
        let spread = |index: u32| min + (max - min) * index as f32 / ASSUMED_VALUES as f32;
        return (0..=ASSUMED_VALUES).map(|index| (spread(index), 1.0)).collect();
    }
    let in_bin = |&(bin, count): &(u16, f32)| {
        let (inner, outer) = bin_bounds(bin.into());
        [0.0, 0.25, 0.5, 0.75]
            .map(|share| ((inner + (outer - inner) * share).max(min).min(max), f64::from(count)))
    };
    seen.histogram.iter().flat_map(in_bin).collect()
}

/// The power of the kernel's error, as a share of the power of the exact results.
fn curve_noise(
    function: Unary,
    seen: &Activation,
    input: &'static Quantization,
    output: &'static Quantization,
) -> Result<Option<f64>> {
    let Some(kernel) = Curve::new(function, Params::new(input)?, Params::new(output)?)? else {
        return Ok(None);
    };
    let (values, weights): (Vec<f32>, Vec<f64>) = typical_values(seen).into_iter().unzip();
    let values = Tensor::new(&[values.len()], values)?;
    let looked_up = kernel.eval(&[input.quantize(&values)?])?.remove(0);
    let actual = output.dequantize(&looked_up)?.to_f64s()?;
    let exact = function.eval(&[values])?.remove(0).to_f64s()?;
    let (mut signal, mut noise) = (f64::MIN_POSITIVE, 0.0);
    for ((exact, actual), weight) in exact.into_iter().zip(actual).zip(weights) {
        signal += weight * exact.powi(2);
        noise += weight * (exact - actual).powi(2);
    }
    Ok(Some(noise / signal))
}

/// As [`curve_noise`]. Each logit beyond the table's reach adds to the sum, and so shrinks all results.
fn softmax_noise(probabilities: &Activation, output: &Quantization) -> f64 {
    let elements = probabilities.count * probabilities.len() as f64;
    let mean = |totals: &[f32]| totals.iter().map(|&total| f64::from(total)).sum::<f64>() / elements;
    let classes = mean(&probabilities.channels.sums).recip();
    let values = typical_values(probabilities);
    let is_beyond = |&&(probability, _): &&(f32, f64)| f64::from(probability) < (-Softmax::REACH).exp();
    let beyond: f64 = values.iter().filter(is_beyond).map(|(_, weight)| weight).sum();
    let share_beyond = match probabilities.histogram.is_empty() {
        true => f64::from(beyond > 0.0),
        false => beyond / values.iter().map(|(_, weight)| weight).sum::<f64>(),
    };
    let rounding = output.scales[0].powi(2) / 12.0 / mean(&probabilities.channels.squares);
    (classes * share_beyond * MIN_TERM).powi(2) + rounding
}

/// A finer scale for the input, where its range reaches far beyond what changes the result.
fn narrowed_input(module: &Module, op: Op) -> Option<Quantization> {
    let input = params_before(module, *module.operands(op).first()?)?;
    let magnitude = if module.is(op, &EXP) {
        let (_, output) = wide_params(module, op)?;
        let rounds_to_zero = (output.scales[0] / 2.0).ln();
        let saturates = Range::of(output).max.ln();
        let magnitude = rounds_to_zero.abs().max(saturates.abs());
        (Range::of(input).magnitude() > WASTEFUL_RANGE * magnitude).then_some(magnitude)?
    } else {
        let is_sigmoid = module.is(op, &LOGISTIC) || module.is(op, &TANH);
        (is_sigmoid && input.scales[0] > COARSEST_SIGMOID_INPUT).then_some(SATURATED)?
    };
    Some(Format::of(input).params(Range::around_zero(magnitude)))
}

pub(super) fn narrow_input(module: &mut Module, op: Op) {
    if let Some(params) = narrowed_input(module, op) {
        pairs::convert_operand(module, op, 0, params);
    }
}

/// An integer op rounds small positive values to zero, at which `log` and `rsqrt` in float are infinite.
pub(super) fn keep_off_zero(module: &mut Module, op: Op, reason: &str) {
    let Some((input, _)) = wide_params(module, op) else { return };
    let value = module.operand(op, 0);
    let producer = module.defining_op(unrounded(module, value));
    let is_rounded = producer.is_some_and(|producer| wants_integers(module, producer));
    if !is_rounded || !(module.is(op, &LOG) || module.is(op, &RSQRT)) {
        return;
    }
    // The middle of the positive values that round to zero.
    let least = Tensor::scalar((input.scales[0] / 4.0) as f32);
    let ir = &mut Rewriter::before(module, op);
    let (least, ty) = (ir.make_constant(least), ir.ty(value));
    let maximum = ir.add_op(&MAXIMUM, &[value, least], &[ty], Attrs::new());
    Precision::Dynamic.set_because(module, maximum, reason);
    module.set_operand(op, 0, module.result(maximum));
}
