//! Counting the multiply-accumulates of one call of a model.

use litesmith_ir::def::{QuantRule, View};
use litesmith_ir::{Module, Op, OpRef};
use litesmith_tfl::builtin::Builtin;
use litesmith_tfl::ops::limits::memory::elements;
use litesmith_tfl::ops::{BatchMatMulOp, IF, TRANSPOSE_CONV, WHILE};
use rustc_hash::FxHashMap;

use crate::counting::{Count, MAX_STEPS};
use crate::memory::subgraphs::Subgraphs;

/// Those of convolutions, matrix products and recurrent layers. A branch counts as its larger side, and a loop
/// whose length depends on the inputs as one step. `None` for a model with custom ops.
pub fn multiply_accumulates(module: &Module) -> Option<u64> {
    let subgraphs = Subgraphs::of(module)?;
    let mut counter = Counter { subgraphs: &subgraphs, counts: FxHashMap::default(), steps_left: MAX_STEPS };
    Some(counter.subgraph(0))
}

pub(crate) fn layer_macs(op: OpRef) -> u64 {
    let shape = |operand: usize| op.operand_type(operand).shape().unwrap_or_default();
    let results = op.result_type(0).map_or(0, elements);
    if let Some(product) = BatchMatMulOp::of(op) {
        let summed = shape(0).iter().rev().nth(usize::from(product.adj_x));
        return results.saturating_mul(summed.map_or(0, |len| len.unsigned_abs()));
    }
    let per_position = |operand: usize, axis: Option<&i64>| {
        elements(op.operand_type(operand)) / axis.map_or(1, |len| len.unsigned_abs().max(1))
    };
    match op.def().quant {
        QuantRule::Affine { input, weights, .. } if op.def() == &TRANSPOSE_CONV => {
            per_position(input, shape(input).last()).saturating_mul(elements(op.operand_type(weights)))
        }
        QuantRule::Affine { weights, axis: Some(axis), bias: Some(_), .. } => {
            results.saturating_mul(per_position(weights, shape(weights).get(axis)))
        }
        // Each time step multiplies by each matrix once.
        _ if !Builtin::states_of(op.def()).is_empty() => {
            let states = Builtin::states_of(op.def());
            let matrices =
                (1..op.operands().len()).filter(|own| !states.contains(own) && shape(*own).len() == 2);
            let weights: u64 = matrices.map(|operand| elements(op.operand_type(operand))).sum();
            per_position(0, shape(0).last()).saturating_mul(weights)
        }
        _ => 0,
    }
}

struct Counter<'a> {
    subgraphs: &'a Subgraphs<'a>,
    counts: FxHashMap<usize, u64>,
    /// Bounds the time for a model with many long loops.
    steps_left: u64,
}

impl Counter<'_> {
    fn subgraph(&mut self, index: usize) -> u64 {
        if let Some(&count) = self.counts.get(&index) {
            return count;
        }
        // This ends the count of a subgraph that calls itself.
        self.counts.insert(index, 0);
        let subgraphs = self.subgraphs;
        let count = subgraphs.all[index].operators.iter().map(|&op| self.op(op)).fold(0, u64::saturating_add);
        self.counts.insert(index, count);
        count
    }

    fn op(&mut self, op: Op) -> u64 {
        let module = self.subgraphs.module;
        match self.subgraphs.called_by(op)[..] {
            [first, second] if module.is(op, &IF) => self.subgraph(first).max(self.subgraph(second)),
            [condition, body] if module.is(op, &WHILE) => {
                let blocks = [condition, body].map(|index| self.subgraphs.all[index].body);
                let steps = Count::of(module, op, blocks, self.steps_left).map_or(1, |count| count.steps);
                self.steps_left = self.steps_left.saturating_sub(steps);
                self.subgraph(condition).saturating_add(self.subgraph(body)).saturating_mul(steps)
            }
            _ => layer_macs(module.op(op)),
        }
    }
}
