//! Finding the sets of activations whose channels can be scaled together without changing any result.
//!
//! A positive factor for each channel passes through ReLU, pooling, padding, sums and reshapes. Layers
//! and products with constants can put it in or take it out.

use litesmith_ir::{Module, Op, Use, Value};
use litesmith_tfl::ops::*;

use crate::calibration::Statistics;
use crate::groups::Groups;
use crate::layer::{Layer, channel_count};
use crate::pairs::{float_constant, is_float};
use crate::precision::{Precision, Wide};

/// Activations that are scaled as one. Channel `c` of each takes factor number `c % period`.
#[derive(Default)]
pub struct Space {
    pub values: Vec<Value>,
    pub period: usize,
    /// The layers that make the values, and those that read them.
    pub writers: Vec<Layer>,
    pub readers: Vec<Layer>,
    /// The constant operands that take the factors, and those that take their inverses.
    pub scaled: Vec<(Op, usize)>,
    pub unscaled: Vec<(Op, usize)>,
    /// The values that wide ops make, and the uses by wide ops. A wide product is added at each.
    pub entries: Vec<Value>,
    pub exits: Vec<Use>,
}

/// Whether the op's activation, if it has one, commutes with a positive factor.
fn is_homogeneous(module: &Module, op: Op) -> bool {
    Fused::of(module.op(op)).commutes_with_scaling()
}

/// Whether each channel of the result comes from the same channel of the first operand, and scales with it.
pub fn keeps_channels(module: &Module, op: Op) -> bool {
    let (def, Some(&input), &[result]) = (module.def(op), module.operands(op).first(), module.results(op))
    else {
        return false;
    };
    let (rank, ints) =
        (module.ty(input).rank().unwrap_or(0) as i64, || module.op(op).constant_operand(1)?.to_i64s().ok());
    let same_count = channel_count(module, input) == channel_count(module, result);
    match def {
        _ if [&RESHAPE, &SQUEEZE, &EXPAND_DIMS].contains(&def) => true,
        _ if [&RELU, &LEAKY_RELU, &PRELU, &RESIZE_BILINEAR, &RESIZE_NEAREST_NEIGHBOR].contains(&def) => {
            same_count
        }
        _ if [&PAD, &MIRROR_PAD, &MAX_POOL_2D, &AVERAGE_POOL_2D].contains(&def) => {
            same_count && is_homogeneous(module, op)
        }
        _ if [&MEAN, &SUM, &REDUCE_MAX, &REDUCE_MIN].contains(&def) => {
            ints().is_some_and(|axes| !axes.contains(&-1) && !axes.contains(&(rank - 1)))
        }
        _ if def == &TRANSPOSE => ints().is_some_and(|order| order.last() == Some(&(rank - 1))),
        _ => false,
    }
}

/// Whether the op computes in the integers of the layers.
pub fn is_narrow(module: &Module, op: Op) -> bool {
    Precision::of(module, op).is_some() && Wide::of(module, op).is_none()
}

/// The constant operand of a product or a sum, which can take a factor for each channel.
fn constant_operand(module: &Module, op: Op) -> Option<usize> {
    (0..2).find(|&index| float_constant(module, module.operand(op, index)).is_some())
}

/// The operands whose factors pass on to the op's result.
fn carried(module: &Module, op: Op) -> Vec<usize> {
    let is_binary = [&ADD, &SUB, &MUL].contains(&module.def(op)) && is_homogeneous(module, op);
    match module.def(op) {
        _ if !is_narrow(module, op) => Vec::new(),
        _ if keeps_channels(module, op) => vec![0],
        _ if !is_binary => Vec::new(),
        def if def != &MUL => (0..2).filter(|&index| Some(index) != constant_operand(module, op)).collect(),
        _ if constant_operand(module, op).is_some() || module.operand(op, 0) == module.operand(op, 1) => {
            Vec::new()
        }
        // Of a tensor and its gate, the tensor.
        _ => (0..2)
            .find(|&index| module.ty(module.operand(op, index)) == module.ty(module.result(op)))
            .into_iter()
            .collect(),
    }
}

pub fn spaces(module: &Module, statistics: &Statistics) -> Vec<Space> {
    let mut groups = Groups::new(module.value_capacity());
    for op in module.all_ops() {
        for index in carried(module, op) {
            groups.join(module.operand(op, index).index(), module.result(op).index());
        }
    }
    let mut values: Vec<Value> = module
        .all_ops()
        .into_iter()
        .flat_map(|op| module.operands(op).iter().chain(module.results(op)))
        .copied()
        .collect();
    values.retain(|&value| is_float(module, value));
    let mut values: Vec<(usize, Value)> =
        values.into_iter().map(|value| (groups.leader(value.index()), value)).collect();
    values.sort_by_key(|&(leader, value)| (leader, value.index()));
    values.dedup();
    let space = |members: &[(usize, Value)]| {
        let mut space = Space::default();
        members.iter().try_for_each(|&(_, value)| space.add(module, value, statistics))?;
        Some(space).filter(|space| space.period > 1)
    };
    values.chunk_by(|a, b| a.0 == b.0).filter_map(space).collect()
}

impl Space {
    /// `None` if `value` cannot be scaled.
    fn add(&mut self, module: &Module, value: Value, statistics: &Statistics) -> Option<()> {
        let (producer, channels) = (module.defining_op(value)?, channel_count(module, value)?);
        statistics.activations.get(&value).filter(|own| own.len() == channels && !own.has_extremes)?;
        (self.period, _) = (greatest_common_divisor(self.period, channels), self.values.push(value));
        let layer = |op| {
            Layer::of(module, op)
                .filter(|layer| float_constant(module, module.operand(op, layer.weights)).is_some())
        };
        let factor = |op| module.is(op, &MUL).then(|| constant_operand(module, op)).flatten();
        Precision::of(module, producer)?;
        if !is_narrow(module, producer) {
            module.users(value).any(|user| is_narrow(module, user)).then(|| self.entries.push(value))?;
        } else if !carried(module, producer).is_empty() {
            let is_sum = module.is(producer, &ADD) || module.is(producer, &SUB);
            self.scaled.extend(
                is_sum.then(|| constant_operand(module, producer)).flatten().map(|index| (producer, index)),
            );
        } else if !is_homogeneous(module, producer) {
            return None;
        } else if let Some(index) = factor(producer) {
            self.scaled.push((producer, index));
        } else {
            let has_bias = |layer: &Layer| {
                !module.op(producer).has_operand(layer.bias)
                    || module.op(producer).constant_operand(layer.bias).is_some()
            };
            self.writers.push(layer(producer).filter(has_bias)?);
        }
        for used in module.uses(value).filter(|used| !module.is(used.op, &SHAPE)) {
            Precision::of(module, used.op)?;
            if !is_narrow(module, used.op) {
                self.exits.extend(is_narrow(module, producer).then_some(used));
            } else if let Some(index) = factor(used.op) {
                self.unscaled.push((used.op, index));
            } else if !carried(module, used.op).contains(&used.index()) {
                let reader = layer(used.op).filter(|layer| layer.input == used.index())?;
                self.period = greatest_common_divisor(self.period, reader.channels());
                self.readers.push(reader);
            }
        }
        Some(())
    }
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
