//! What the ops after a model's last layers say about how to judge an output.

use litesmith_ir::{Dataflow, Module, Op, OpDef, Value};
use litesmith_stablehlo::ops as hlo;
use litesmith_tf::ops as tf;
use litesmith_tfl::ops as tfl;

use crate::integer::recurrent;
use crate::params::Range;
use crate::precision::is_layer;

const PROBABILITY: Range = Range { min: 0.0, max: 1.0 };
const SIGNED_UNIT: Range = Range { min: -1.0, max: 1.0 };
const LOG_PROBABILITY: Range = Range { min: f64::NEG_INFINITY, max: 0.0 };

/// The functions that saturate, with the range of their results. StableHLO spells a softmax with `exponential`.
static SATURATING: &[(&[&OpDef], Range)] = &[
    (&[&tfl::SOFTMAX, &tfl::LOGISTIC, &tfl::EXP, &tfl::RELU_0_TO_1], PROBABILITY),
    (&[&tf::SOFTMAX, &tf::SIGMOID, &hlo::EXPONENTIAL, &hlo::LOGISTIC], PROBABILITY),
    (&[&tfl::TANH, &tf::TANH, &hlo::TANH], SIGNED_UNIT),
    (&[&tfl::LOG_SOFTMAX, &tf::LOG_SOFTMAX], LOG_PROBABILITY),
];

static RANKING: &[&OpDef] = &[
    &tfl::TOPK_V2,
    &tfl::NON_MAX_SUPPRESSION_V4,
    &tfl::NON_MAX_SUPPRESSION_V5,
    &tfl::WHERE,
    &tfl::CUSTOM,
    &tf::TOP_K_V2,
    &hlo::SORT,
];

#[derive(Clone, Copy, Debug, Default)]
pub struct OutputKind {
    /// The range of the saturating functions that lead to it. All that stays within it is one quantity.
    pub(super) bounds: Option<Range>,
    /// Whether its rows are picked by their rank or by a threshold.
    pub(super) is_selection: bool,
    pub(super) has_dynamic_size: bool,
}

impl OutputKind {
    /// One for each result of `function`.
    pub fn of_results(module: &Module, flow: &Dataflow, function: Op) -> Vec<Self> {
        let results = module.body(function).map_or(&[][..], |body| module.yielded(body));
        results.iter().map(|&result| Self::of(module, flow, result)).collect()
    }

    pub(crate) fn of(module: &Module, flow: &Dataflow, output: Value) -> Self {
        let is_behind_layers = |value| {
            module.defining_op(value).is_none_or(|op| !is_layer(module, op) && !module.is(op, &tfl::SHAPE))
        };
        let tail = flow.upstream([output], is_behind_layers);
        let ops: Vec<Op> = tail.iter().filter_map(|&value| module.defining_op(value)).collect();
        let bounds_of = |&op: &Op| {
            let listed = SATURATING.iter().find(|(defs, _)| defs.contains(&module.def(op)));
            listed.map(|&(_, range)| range)
        };
        let sources = ops.iter().flat_map(|&op| module.operands(op)).chain([&output]);
        let follows_lstm =
            sources.filter_map(|&value| module.defining_op(value)).any(|op| recurrent::is_lstm(module, op));
        Self {
            bounds: ops
                .iter()
                .filter_map(bounds_of)
                .chain(follows_lstm.then_some(SIGNED_UNIT))
                .reduce(Range::union),
            is_selection: ops.iter().any(|&op| RANKING.contains(&module.def(op))),
            has_dynamic_size: module.ty(output).static_shape().is_none(),
        }
    }
}
