//! A quantizable spot: a product or a convolution, with the bias and the activation that follow it.

use litesmith_ir::{Module, Op, Value, verify};
use litesmith_tensor::{Granularity, Quantization};

use crate::meaning::{convolution, dot};
use crate::ops::*;

/// Fewer weights save less as integers than their scales and conversions take.
pub const MIN_WEIGHTS: usize = 1024;

pub struct Spot {
    pub core: Op,
    pub bias: Option<Bias>,
    pub activation: Option<Activation>,
}

#[derive(Clone, Copy)]
pub struct Bias {
    pub add: Op,
    /// The bias before its broadcast, and its axis that goes along the channels.
    pub source: Value,
    pub axis: usize,
    pub broadcast: Option<Op>,
}

/// A ReLU, which may have an upper bound of 6.
#[derive(Clone, Copy)]
pub struct Activation {
    pub op: Op,
    pub limit: f64,
}

/// The axis of a layer's output channels.
#[derive(Clone, Copy)]
pub struct Channels {
    pub of_weights: usize,
    pub of_result: usize,
    pub count: usize,
}

impl Channels {
    /// `None` unless `core` is a well-formed product or convolution whose second operand has such an axis.
    pub fn of(module: &Module, core: Op) -> Option<Self> {
        let op = Some(module.op(core)).filter(|_| is_layer(module, core))?;
        let (of_weights, of_result) = if module.is(core, &CONVOLUTION) {
            let conv = convolution(op).ok()?;
            (*conv.filter.order.first()?, *conv.output.order.last()?)
        } else {
            let dot = dot(op).ok()?;
            let is_free =
                |&axis: &usize| !dot.batch[1].iter().chain(&dot.contracted[1]).any(|&own| own == axis as i64);
            ((0..op.operand_type(1).rank()?).rfind(is_free)?, op.result_type(0).ok()?.rank()?.checked_sub(1)?)
        };
        let count = usize::try_from(*op.operand_type(1).shape()?.get(of_weights)?).ok()?;
        Some(Self { of_weights, of_result, count })
    }

    /// Their axis in a value that `broadcast`, if there is one, gives the result's shape.
    pub fn axis_before(self, module: &Module, broadcast: Option<Op>) -> Option<usize> {
        let Some(op) = broadcast else { return Some(self.of_result) };
        module.op(op).sizes("broadcast_dimensions").ok()?.iter().position(|&axis| axis == self.of_result)
    }
}

/// Whether `op` is a product or a convolution, with known ranks and shapes that suit it.
pub fn is_layer(module: &Module, op: Op) -> bool {
    [&DOT, &DOT_GENERAL, &CONVOLUTION].contains(&module.def(op))
        && module
            .operands(op)
            .iter()
            .chain(module.results(op))
            .all(|&value| module.ty(value).rank().is_some())
        && verify::shapes(module.op(op)).is_ok()
}

pub fn is_symmetric(params: &Quantization) -> bool {
    params.zero_points.iter().all(|&zero| zero == 0)
}

/// The 32-bit parameters of the layer's sums, unless the scales of its operands vary within a sum.
pub fn sums_params(module: &Module, core: Op, [input, weights]: [&Quantization; 2]) -> Option<Quantization> {
    let granularity = match (input.granularity, weights.granularity) {
        (Granularity::Tensor, Granularity::Tensor) => Granularity::Tensor,
        (Granularity::Tensor, Granularity::Axis(axis)) => {
            let fits = |own: &Channels| (own.of_weights, own.count) == (axis, weights.scales.len());
            Granularity::Axis(Channels::of(module, core).filter(fits)?.of_result)
        }
        _ => return None,
    };
    let scales: Vec<f64> = weights.scales.iter().map(|scale| input.scales[0] * scale).collect();
    let zero_points = vec![0; scales.len()];
    Some(Quantization { granularity, scales, zero_points, ..Quantization::per_tensor(32, true, 1.0, 0) })
}

impl Spot {
    /// The largest spot that starts at the layer `core`, and whose inner values nothing else uses.
    pub fn at(module: &Module, core: Op, may_be_bias: &dyn Fn(Value) -> bool) -> Self {
        let mut spot = Self { core, bias: None, activation: None };
        spot.bias = bias_after(module, core, may_be_bias);
        if !spot.is_closed(module) {
            spot.bias = None;
        }
        spot.activation = activation_after(module, module.result(spot.last()));
        if !spot.is_closed(module) {
            spot.activation = None;
        }
        spot
    }

    pub fn last(&self) -> Op {
        self.activation
            .map(|activation| activation.op)
            .or(self.bias.map(|bias| bias.add))
            .unwrap_or(self.core)
    }

    /// The values that it takes from outside.
    pub fn inputs(&self, module: &Module) -> Vec<Value> {
        module.operands(self.core).iter().copied().chain(self.bias.map(|bias| bias.source)).collect()
    }

    /// Its ops, with its own constants and shape arithmetic. Those that are furthest from the result come first.
    pub fn ops(&self, module: &Module) -> Vec<Op> {
        let (mut visits, mut next) = (vec![self.last()], 0);
        while let Some(&op) = visits.get(next) {
            let is_inner = |&&value: &&Value| op != self.core && !self.takes_bias(op, value);
            visits.extend(
                module.operands(op).iter().filter(is_inner).filter_map(|&value| module.defining_op(value)),
            );
            next += 1;
        }
        let mut ops = Vec::new();
        for op in visits.into_iter().rev() {
            if !ops.contains(&op) {
                ops.push(op);
            }
        }
        ops
    }

    /// Whether `op` reads `value` as the bias. The same constant may also be a bound of the activation.
    pub fn takes_bias(&self, op: Op, value: Value) -> bool {
        self.bias.is_some_and(|bias| value == bias.source && op == bias.broadcast.unwrap_or(bias.add))
    }

    fn is_closed(&self, module: &Module) -> bool {
        let ops = self.ops(module);
        let mut dependent = vec![module.result(self.core)];
        for &op in &ops {
            if module.operands(op).iter().any(|value| dependent.contains(value)) {
                dependent.push(module.result(op));
            }
        }
        dependent.retain(|&value| value != module.result(self.last()));
        dependent.into_iter().all(|value| module.users(value).all(|user| ops.contains(&user)))
    }
}

fn asks_shape(module: &Module, op: Op) -> bool {
    module.is(op, &shape::SHAPE_OF) || module.is(op, &GET_DIMENSION_SIZE)
}

/// The one op, in the same block, that reads more of `value` than its shape.
pub fn only_reader(module: &Module, value: Value) -> Option<Op> {
    let mut readers = module.users(value).filter(|&user| !asks_shape(module, user));
    readers
        .next()
        .filter(|&reader| readers.next().is_none() && module.block_of(reader) == module.home_of(value))
}

/// The operand of the binary `op` that is not `value`.
pub fn other_operand(module: &Module, op: Op, value: Value) -> Option<Value> {
    module.operands(op).iter().copied().find(|&own| own != value)
}

/// The broadcast that gives `value`.
pub fn broadcast_of(module: &Module, value: Value) -> Option<Op> {
    let is_broadcast =
        |&op: &Op| module.is(op, &BROADCAST_IN_DIM) || module.is(op, &DYNAMIC_BROADCAST_IN_DIM);
    module.defining_op(value).filter(is_broadcast)
}

/// What `value` repeats, or else `value`. A dynamic broadcast must take its shape from `like` alone.
fn unspread(module: &Module, value: Value, like: Value) -> Option<(Value, Option<Op>)> {
    let Some(broadcast) = broadcast_of(module, value) else { return Some((value, None)) };
    let is_own = module.operands(broadcast).get(1).is_none_or(|&shape| is_shape_of(module, shape, like, 3));
    is_own.then_some((module.operand(broadcast, 0), Some(broadcast)))
}

/// Whether `shape` is put together from constants and the sizes of `like`, by at most `depth` ops in a row.
fn is_shape_of(module: &Module, shape: Value, like: Value, depth: usize) -> bool {
    let Some(op) = module.defining_op(shape) else { return false };
    match module.operands(op) {
        [] => module.is(op, &CONSTANT),
        &[asked] if asks_shape(module, op) => asked == like,
        parts => {
            (module.is(op, &RESHAPE) || module.is(op, &CONCATENATE))
                && depth > 1
                && parts.iter().all(|&part| is_shape_of(module, part, like, depth - 1))
        }
    }
}

fn bias_after(module: &Module, core: Op, may_be_bias: &dyn Fn(Value) -> bool) -> Option<Bias> {
    let (sums, channels) = (module.result(core), Channels::of(module, core)?);
    let add = only_reader(module, sums).filter(|&op| module.is(op, &ADD))?;
    let (source, broadcast) = unspread(module, other_operand(module, add, sums)?, sums)?;
    let axis = channels.axis_before(module, broadcast)?;
    let fits = module.ty(source).shape()?.get(axis) == Some(&(channels.count as i64));
    (fits && may_be_bias(source)).then_some(Bias { add, source, axis, broadcast })
}

fn activation_after(module: &Module, value: Value) -> Option<Activation> {
    let op = only_reader(module, value)?;
    let number = |bound: Value| {
        let (source, _) = unspread(module, bound, value)?;
        module.constant(source).filter(|_| module.ty(source).dtype().is_some())?.uniform_value()
    };
    let limit = match *module.operands(op) {
        [_, _] if module.is(op, &MAXIMUM) && number(other_operand(module, op, value)?)? == 0.0 => {
            f64::INFINITY
        }
        [low, _, high] if module.is(op, &CLAMP) && (number(low)?, number(high)?) == (0.0, 6.0) => 6.0,
        _ => return None,
    };
    Some(Activation { op, limit })
}

/// Whether each float or quantized element of the op's result is one of its operands' elements.
pub fn moves_values(module: &Module, op: Op) -> bool {
    let picks = || match module.entry(op, 0).map(|body| (body, module.ops_in(body).collect::<Vec<_>>())) {
        Some((body, ops)) if ops.len() == 2 && module.results(op).len() == 1 => {
            (module.is(ops[0], &MAXIMUM) || module.is(ops[0], &MINIMUM))
                && module.operands(ops[0]).iter().all(|value| module.arguments(body).contains(value))
        }
        _ => false,
    };
    let movers = [
        &BROADCAST_IN_DIM,
        &CONCATENATE,
        &DYNAMIC_BROADCAST_IN_DIM,
        &DYNAMIC_RESHAPE,
        &DYNAMIC_SLICE,
        &GATHER,
        &PAD,
        &RESHAPE,
        &REVERSE,
        &SELECT,
        &SLICE,
        &TRANSPOSE,
    ];
    movers.contains(&module.def(op)) || module.is(op, &REDUCE_WINDOW) && picks()
}
