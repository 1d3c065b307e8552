//! Recurrent loops in integers. An error in a state grows from step to step, so 8 bits do not serve there.
//!
//! An LSTM becomes LiteRT's fused kernel, which has 16-bit gates inside. Other loops get the same from single ops.

use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Attr, Block, Module, Op, Origin, Value};
use litesmith_tfl::ops::{LOGISTIC, TANH, WHILE};
use litesmith_tfl::passes::{OUTPUT_RANGE, lstm_step_output};
use rustc_hash::FxHashSet;

use crate::Range;
use crate::calibration::{Activation, Statistics, computes_in_float};
use crate::pairs::{self, is_float};
use crate::precision::{Precision, has_kernel, is_layer};

/// Gives each LSTM loop the range of its output, which the fused op needs. Returns whether there is any.
pub fn mark_lstm_loops(module: &mut Module, statistics: &Statistics) -> bool {
    let mut has_lstm = false;
    for op in loops(module) {
        let output = lstm_step_output(&Rewriter::before(module, op), op);
        if let Some(Range { min, max }) = output.and_then(|output| statistics.range(output)) {
            module.set_attr(op, OUTPUT_RANGE, Attr::array([min as f32, max as f32]));
            has_lstm = true;
        }
    }
    has_lstm
}

fn loops(module: &Module) -> Vec<Op> {
    module.all_ops().into_iter().filter(|&op| module.is(op, &WHILE)).collect()
}

/// Gives fused LSTMs the statistics of their loops, and the gates of the loops that remain 16 bits.
pub(crate) fn plan(module: &mut Module, statistics: &mut Statistics, bits: u32) {
    for op in module.all_ops().into_iter().filter(|&op| !module.is(op, &WHILE)) {
        let Some(bounds) = module.attrs(op).get(OUTPUT_RANGE).and_then(Attr::as_array) else { continue };
        let bounds: Vec<f32> = bounds.iter().filter_map(Attr::as_float).map(|bound| bound as f32).collect();
        for &result in module.results(op) {
            statistics.activations.entry(result).or_insert_with(|| Activation::of(&bounds, 1, false));
        }
    }
    let bodies: Vec<Block> = loops(module).into_iter().filter_map(|op| module.entry(op, 1)).collect();
    for body in bodies.into_iter().filter(|_| bits == 8) {
        for op in gate_ops(module, body) {
            if Precision::of(module, op).is_none() && has_kernel(module, op, 16) {
                Precision::Int16.set(module, op);
            }
        }
    }
}

/// The ops between a recurrent cell's matrix products: its gates, and the arithmetic on its states.
fn gate_ops(module: &Module, body: Block) -> Vec<Op> {
    let flow = Flow { module, body };
    let layers: Vec<Op> = module.ops_in(body).filter(|&op| is_layer(module, op)).collect();
    let after_layers = reach(&layers, |op| flow.users(op));
    let before_layers = reach(&layers, |op| flow.producers(op));
    // What only prepares a step's input, or collects its output, does not feed back.
    let feeds_back =
        |op: &Op| after_layers.contains(op) && before_layers.contains(op) && !is_layer(module, *op);
    let (mut seen, mut chosen) = (FxHashSet::default(), Vec::new());
    for gate in module.ops_in(body).filter(|&op| module.is(op, &LOGISTIC) || module.is(op, &TANH)) {
        if !feeds_back(&gate) || seen.contains(&gate) {
            continue;
        }
        let neighbours =
            |op| [flow.users(op), flow.producers(op)].concat().into_iter().filter(feeds_back).collect();
        let region = reach(&[gate], neighbours);
        // A decoder's loop also has activations between its layers, which hold no state.
        if region
            .iter()
            .any(|&op| module.results(op).iter().any(|result| module.yielded(body).contains(result)))
        {
            chosen.extend(region.iter().copied().filter(|&op| computes_in_float(module, op)));
        }
        seen.extend(region);
    }
    chosen
}

/// The ops at `starts`, and all that `next` leads to from them.
fn reach(starts: &[Op], next: impl Fn(Op) -> Vec<Op>) -> FxHashSet<Op> {
    let mut reached: FxHashSet<Op> = starts.iter().copied().collect();
    let mut pending = starts.to_vec();
    while let Some(op) = pending.pop() {
        pending.extend(next(op).into_iter().filter(|&other| reached.insert(other)));
    }
    reached
}

/// How float values pass between the ops of a loop's body, within a step and on to the next.
struct Flow<'m> {
    module: &'m Module,
    body: Block,
}

impl Flow<'_> {
    fn users(&self, op: Op) -> Vec<Op> {
        let Self { module, body } = *self;
        let mut values: Vec<Value> = pairs::float_results(module, op);
        let carried = module.yielded(body).iter().zip(module.arguments(body));
        let next_step: Vec<Value> =
            carried.filter(|(yielded, _)| values.contains(yielded)).map(|(_, &argument)| argument).collect();
        values.extend(next_step);
        let is_step =
            |&user: &Op| module.block_of(user) == Some(body) && Some(user) != module.terminator(body);
        values.into_iter().flat_map(|value| module.users(value)).filter(is_step).collect()
    }

    fn producers(&self, op: Op) -> Vec<Op> {
        let Self { module, body } = *self;
        let producer = |&value: &Value| match module.origin(value) {
            Origin::Argument(block, index) if block == body => {
                module.defining_op(*module.yielded(body).get(index)?)
            }
            _ => module.defining_op(value),
        };
        let floats = module.operands(op).iter().filter(|&&value| is_float(module, value));
        floats.filter_map(producer).filter(|&producer| module.block_of(producer) == Some(body)).collect()
    }
}
