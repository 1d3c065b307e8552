//! Estimating the harm of every op at once.
//!
//! The model runs twice on each sample: exactly, and with all ops rounding. That shows, for each value, how much of
//! its error it has inherited from its operands and how much its own op has added. The noise at the outputs is then
//! handed back along the graph: each op keeps the share that it added, and passes the rest on to its operands. No op
//! needs a derivative for this. It takes an op's fresh error to travel as the error that was there already does.

use std::collections::VecDeque;

use litesmith_ir::eval::State;
use litesmith_ir::{Dataflow, Module, OpDef, Result, Value};
use litesmith_kernels::copy;
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;
use rustc_hash::FxHashMap;

use super::bench::{Bench, Finding};
use super::rounding::{Rounder, Suspect, energy, squared_distance};

/// Stands for the noise of an output that has lost everything, as by a NaN.
pub(super) const MAX_NOISE: f64 = 1e6;
/// The exact values that are kept from one call. Of a larger model, every so manyth is kept.
const MAX_KEPT_ELEMENTS: usize = 1 << 24;
const MIN_KEPT_OF_A_TENSOR: usize = 1 << 12;
/// A value in a loop is compared in this many of the first turns.
const MAX_TURNS_KEPT: usize = 256;
/// Blame goes round a loop, or through a variable, this often.
const MAX_ROUNDS: usize = 16;

/// The ops whose result has the errors of the operands themselves, and not errors in proportion to its size.
static ADDITIVE: &[&OpDef] =
    &[&tfl::ADD, &tfl::ADD_N, &tfl::SUB, &tfl::SQUARED_DIFFERENCE, &tfl::MAXIMUM, &tfl::MINIMUM];

/// What the two runs show of one value, as sums of squares over `count` elements.
#[derive(Default)]
struct Totals {
    signal: f64,
    inherited_error: f64,
    count: usize,
}

/// The mean squares of one value.
#[derive(Clone, Copy, Default)]
struct Powers {
    signal: f64,
    inherited_error: f64,
    own_error: f64,
}

/// One finding for each of `suspects`. Their noise adds up to that of all outputs together.
pub(super) fn estimate(bench: &Bench, suspects: &[Suspect]) -> Result<Vec<Finding>> {
    let mut rounder = Rounder::new(bench.module, suspects)?;
    let mut tracker = Tracker::new(bench.elements_in_a_call);
    let (mut exact_state, mut rounded_state) = (State::default(), State::default());
    let mut results = Vec::new();
    for inputs in bench.calls {
        tracker.exact.clear();
        bench.call(inputs, &mut exact_state, &mut |value, tensor| tracker.keep(value, tensor))?;
        results.push(bench.call(inputs, &mut rounded_state, &mut |value, tensor| {
            tracker.compare(value, tensor)?;
            rounder.observe(value, tensor)
        })?);
    }
    let powers_of = |(&value, totals): (&Value, &Totals)| {
        let count = totals.count.max(1) as f64;
        let (signal, inherited_error) = (totals.signal / count, totals.inherited_error / count);
        (value, Powers { signal, inherited_error, own_error: rounder.own_error(value).power() })
    };
    let trail = Trail {
        module: bench.module,
        flow: Dataflow::new(bench.module),
        powers: tracker.totals.iter().map(powers_of).collect(),
    };
    let outputs = bench.module.body(bench.function).map_or(&[][..], |body| bench.module.yielded(body));
    let noise = outputs.iter().copied().zip(bench.noise_at_outputs(&results)?);
    let kept = trail.hand_back(&tracker.order, noise);
    let finding = |suspect: &Suspect| Finding {
        noise: kept[suspect.result.index()],
        is_estimate: true,
        own_error: rounder.own_error(suspect.result),
    };
    Ok(suspects.iter().map(finding).collect())
}

/// Compares each value of a run with the same value of the exact run before it.
struct Tracker {
    step: usize,
    /// For each time that the value was computed, and is still to be compared.
    exact: FxHashMap<Value, VecDeque<Tensor>>,
    /// For every value that was computed. Those that are no floats have nothing in theirs.
    totals: FxHashMap<Value, Totals>,
    /// The values, as they were first computed.
    order: Vec<Value>,
}

impl Tracker {
    fn new(elements_in_a_call: usize) -> Self {
        let step = elements_in_a_call.div_ceil(MAX_KEPT_ELEMENTS);
        Self { step, exact: FxHashMap::default(), totals: FxHashMap::default(), order: Vec::new() }
    }

    fn keep(&mut self, value: Value, tensor: &Tensor) -> Result<()> {
        let turns = self.exact.entry(value).or_default();
        if tensor.dtype() == DType::F32 && !tensor.is_empty() && turns.len() < MAX_TURNS_KEPT {
            turns.push_back(thinned(tensor, self.step)?);
        }
        Ok(())
    }

    fn compare(&mut self, value: Value, tensor: &Tensor) -> Result<()> {
        let totals = self.totals.entry(value).or_insert_with(|| {
            self.order.push(value);
            Totals::default()
        });
        let Some(exact) = self.exact.get_mut(&value).and_then(VecDeque::pop_front) else { return Ok(()) };
        let rounded = thinned(tensor, self.step)?;
        // Rounding may change a size that the data decides.
        if rounded.shape() == exact.shape() {
            totals.signal += energy(&exact)?;
            totals.inherited_error += squared_distance(&exact, &rounded)?;
            totals.count += exact.len();
        }
        Ok(())
    }
}

/// About every `step`th element, from all channels alike.
fn thinned(tensor: &Tensor, step: usize) -> Result<Tensor> {
    let step = step.min(tensor.len() / MIN_KEPT_OF_A_TENSOR);
    if step <= 1 {
        return Ok(tensor.clone());
    }
    let shares_no_factor =
        |&step: &usize| (2..=step).all(|factor| step % factor != 0 || !tensor.len().is_multiple_of(factor));
    let step = (step..).find(shares_no_factor).unwrap_or(step);
    let (source, shape) = (tensor.blob()?, [tensor.len() / step]);
    let fill =
        |target: &mut [u8]| copy::strided(DType::F32.size(), &source, 0, &[step as isize], &shape, target);
    Ok(Tensor::build_bytes(DType::F32, &shape, fill)?)
}

/// The way back from the outputs.
struct Trail<'a> {
    module: &'a Module,
    flow: Dataflow,
    /// Of each value that was computed.
    powers: FxHashMap<Value, Powers>,
}

impl Trail<'_> {
    /// The part of the outputs' `noise` that the op of each value keeps, by [`Value::index`].
    fn hand_back(&self, order: &[Value], noise: impl Iterator<Item = (Value, f64)>) -> Vec<f64> {
        let mut kept = vec![0.0; self.module.value_capacity()];
        let mut pending = kept.clone();
        for (output, noise) in noise {
            pending[output.index()] += noise.min(MAX_NOISE);
        }
        for _ in 0..MAX_ROUNDS {
            for &value in order.iter().rev() {
                let blame = std::mem::take(&mut pending[value.index()]);
                if blame == 0.0 {
                    continue;
                }
                let powers = self.powers[&value];
                let own_share = if powers.own_error > 0.0 { powers.own_error / powers.error() } else { 0.0 };
                kept[value.index()] += blame * own_share;
                for (source, share) in self.shares_of_sources(value) {
                    pending[source.index()] += blame * (1.0 - own_share) * share;
                }
            }
        }
        kept
    }

    /// How much of the error that `value` inherits comes from each of its sources.
    fn shares_of_sources(&self, value: Value) -> Vec<(Value, f64)> {
        let is_additive =
            self.module.defining_op(value).is_some_and(|op| ADDITIVE.contains(&self.module.def(op)));
        let computed = self.flow.sources(value).iter().filter_map(|source| self.powers.get_key_value(source));
        let weight = |(&source, powers): (&Value, &Powers)| {
            (source, if is_additive { powers.error() } else { powers.relative_error() })
        };
        let mut weights: Vec<(Value, f64)> = computed.map(weight).collect();
        // The error then comes by way of indices, flags or a variable, where it is not measured.
        if weights.iter().all(|&(_, weight)| weight == 0.0) {
            for (source, weight) in &mut weights {
                *weight = f64::from(self.module.ty(*source).dtype() != Some(DType::F32));
            }
        }
        weights.retain(|&(_, weight)| weight > 0.0);
        let total: f64 = weights.iter().map(|&(_, weight)| weight).sum();
        weights.into_iter().map(|(source, weight)| (source, weight / total)).collect()
    }
}

impl Powers {
    fn error(&self) -> f64 {
        self.inherited_error + self.own_error
    }

    /// From 0 to 1.
    fn relative_error(&self) -> f64 {
        if self.error() > 0.0 { self.error() / (self.signal + self.error()) } else { 0.0 }
    }
}
