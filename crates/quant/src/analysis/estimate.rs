//! What rounding costs at each place in a model, from the statistics alone.
//!
//! Each figure takes all else to be exact, so the model as a whole is no better than its worst place.

use litesmith_ir::def::QuantRule;
use litesmith_ir::{Dataflow, Module, Op, Result, Signature, Value};
use litesmith_kernels::statistics::bin_bounds;
use litesmith_tfl::ops::{CONCATENATION, LOG};
use rustc_hash::FxHashSet;

use super::Cause;
use crate::calibration::{Activation, Statistics, activations};
use crate::layer::Layer;
use crate::pairs::float_constant;
use crate::params::Range;
use crate::precision::{Precision, is_layer};
use crate::quality::{Axis, OutputKind, Totals};
use crate::repair::{Sensitivity, rounding_noise, weight_noise};

/// Rounding at one place.
#[derive(Clone, Debug)]
pub struct Loss {
    /// The input or the layer, as messages name it.
    pub place: String,
    pub cause: Cause,
    pub snr_db: f64,
}

struct Estimator<'a> {
    module: &'a Module,
    statistics: &'a Statistics,
    sensitivity: Sensitivity,
    /// The precision of the ops that have none of their own.
    usual: Precision,
    losses: Vec<Loss>,
}

/// The losses in a float module whose precisions are planned: those of activations first, in order.
pub fn estimate_losses(module: &Module, statistics: &Statistics, usual: Precision) -> Result<Vec<Loss>> {
    let sensitivity = Sensitivity::new(module, statistics)?;
    let mut estimator = Estimator { module, statistics, sensitivity, usual, losses: Vec::new() };
    for value in activations(module) {
        estimator.add_activation(value);
    }
    for op in module.all_ops() {
        estimator.add_weights(op)?;
        estimator.add_logarithm(op);
    }
    let flow = Dataflow::new(module);
    for signature in Signature::all(module) {
        let outputs = module.body(signature.function).map_or(&[][..], |body| module.yielded(body));
        outputs.iter().for_each(|&output| estimator.add_output(&flow, output));
    }
    let mut losses = estimator.losses;
    losses.retain(|loss| loss.snr_db.is_finite());
    Ok(losses)
}

impl Estimator<'_> {
    fn precision(&self, op: Op) -> Option<Precision> {
        Precision::of(self.module, op).or(is_layer(self.module, op).then_some(self.usual))
    }

    /// The step that `value` is rounded to, if it is rounded.
    fn step(&self, value: Value) -> Option<f64> {
        let (module, activation) = (self.module, self.statistics.activations.get(&value)?);
        // The layers of other dialects give float results.
        let producer = module.defining_op(value).filter(|&op| module.def(op).dialect() == "tfl");
        let ops = producer.into_iter().chain(module.users(value));
        let Some(bits) = ops.filter_map(|op| self.precision(op)?.bits()).min() else {
            let rounds_rows = |op| is_layer(module, op) && self.precision(op) == Some(Precision::Dynamic);
            return module.users(value).any(rounds_rows).then(|| usual_row(activation).width() / 256.0);
        };
        let is_fixed = producer.is_some_and(|op| {
            matches!(module.def(op).quant, QuantRule::Fixed(_))
                && self.precision(op).and_then(Precision::bits).is_some()
        });
        let width = activation.range().width();
        Some(if is_fixed { width.max(1.0) } else { width } / f64::from(bits).exp2())
    }

    fn add(&mut self, value: Value, cause: Cause, signal: f64, noise: f64) {
        let snr_db = 10.0 * (signal / noise).log10();
        self.losses.push(Loss { place: place_of(self.module, value), cause, snr_db });
    }

    fn add_activation(&mut self, value: Value) {
        let Some(step) = self.step(value) else { return };
        let activation = &self.statistics.activations[&value];
        let (mut signal, mut noise) = (0.0, 0.0);
        for (channel, gain) in (0..activation.len()).zip(self.sensitivity.of(value).iter().cycle()) {
            let variance = activation.variance(channel);
            signal += gain * variance;
            noise += gain * rounding_noise(step).min(variance);
        }
        self.add(value, Cause::of_values(activation), signal, noise);
    }

    fn add_weights(&mut self, op: Op) -> Result<()> {
        let module = self.module;
        let is_rounded = self.precision(op).is_some_and(|precision| precision != Precision::Float);
        for layer in Layer::all_of(module, op).into_iter().filter(|_| is_rounded) {
            let input = self.statistics.activations.get(&module.operand(op, layer.input));
            let input = input.filter(|own| own.len() == layer.channels());
            let Some((input, weights)) = input.zip(float_constant(module, module.operand(op, layer.weights)))
            else {
                continue;
            };
            let variances: Vec<f64> = (0..input.len()).map(|channel| input.variance(channel)).collect();
            let (signal, noise) = weight_noise(&layer, &layer.matrix(&weights)?, &variances)?;
            let cause = if Cause::of_values(input) == Cause::UnevenChannels {
                Cause::UnevenChannels
            } else {
                Cause::Weights
            };
            self.add(module.result(op), cause, signal, noise.min(signal));
        }
        Ok(())
    }

    /// A logarithm has lost all of a value that is below one step.
    fn add_logarithm(&mut self, op: Op) {
        if !self.module.is(op, &LOG) {
            return;
        }
        let operand = self.module.operand(op, 0);
        let Some(step) = self.step(operand) else { return };
        let bins = &self.statistics.activations[&operand].histogram;
        let is_lost = |bin: u16| f64::from(bin_bounds(bin.into()).1).abs() < step;
        let all: f32 = bins.iter().map(|&(_, count)| count).sum();
        let lost: f32 = bins.iter().filter(|&&(bin, _)| is_lost(bin)).map(|&(_, count)| count).sum();
        self.add(operand, Cause::Outliers, all.into(), lost.into());
    }

    /// Each quantity counts on its own in what becomes an output, however small it is beside the others.
    fn add_output(&mut self, flow: &Dataflow, output: Value) {
        let module = self.module;
        let kind = OutputKind::of(module, flow, output);
        let moved = flow.upstream([output], |value| {
            module.defining_op(value).is_some_and(|op| module.def(op).quant == QuantRule::SameScale)
        });
        let mut concatenations: Vec<Op> =
            moved.iter().filter_map(|&value| module.defining_op(value)).collect();
        concatenations.retain(|&op| module.is(op, &CONCATENATION));
        concatenations.sort_unstable();
        for op in concatenations {
            let Some(step) = self.step(module.result(op)) else { continue };
            let parts: FxHashSet<Value> = module.operands(op).iter().copied().collect();
            let parts = parts.iter().filter_map(|part| self.statistics.activations.get(part));
            let columns = parts.map(|part| totals(&part.whole(), 0, step)).collect();
            self.add_quantities(module.result(op), Axis(columns), kind);
        }
        if let Some(step) = self.step(output) {
            let activation = &self.statistics.activations[&output];
            let columns = (0..activation.len()).map(|channel| totals(activation, channel, step)).collect();
            self.add_quantities(output, Axis(columns), kind);
        }
    }

    fn add_quantities(&mut self, value: Value, axis: Axis, kind: OutputKind) {
        let Some(activation) = self.statistics.activations.get(&value) else { return };
        for quantity in axis.quantities(0, kind) {
            let cause =
                if quantity.is_whole() { Cause::of_values(activation) } else { Cause::UnevenChannels };
            self.losses.push(Loss { place: place_of(self.module, value), cause, snr_db: quantity.snr_db });
        }
    }
}

/// The range of an ordinary row, which is what a layer that rounds its input as it runs divides into steps.
fn usual_row(activation: &Activation) -> Range {
    let usual = |channel: usize| {
        let (mean, deviation) = (activation.moments(channel).0, activation.variance(channel).sqrt());
        Range { min: mean - deviation, max: mean + deviation }
    };
    (0..activation.len()).map(usual).fold(Range::ZERO, Range::union)
}

fn totals(activation: &Activation, channel: usize, step: f64) -> Totals {
    let (count, mean, variance) =
        (activation.count, activation.moments(channel).0, activation.variance(channel));
    let range = activation.channel_range(channel);
    Totals {
        count,
        // A channel that starts at zero and deviates by more than its mean is taken for a sparse one.
        zeros: if range.min == 0.0 && variance > mean * mean { count } else { 0.0 },
        sum: count * mean,
        squares: count * (variance + mean * mean),
        range,
        error: count * rounding_noise(step).min(variance),
    }
}

/// The input that `value` is, or that was only rearranged to give it; or else the op that computes it.
fn place_of(module: &Module, value: Value) -> String {
    let mut source = value;
    while let Some(op) = module.defining_op(source) {
        if module.def(op).quant != QuantRule::SameScale || module.is(op, &CONCATENATION) {
            return crate::describe(module, op);
        }
        source = module.operand(op, 0);
    }
    let named = Signature::all(module).into_iter().find_map(|signature| {
        let position =
            module.arguments(module.body(signature.function)?).iter().position(|&own| own == source)?;
        Some(format!("the input `{}`", signature.inputs[position].name(position)))
    });
    let user =
        || module.users(source).next().map(|op| format!("the input of {}", crate::describe(module, op)));
    named.or_else(user).unwrap_or_default()
}
