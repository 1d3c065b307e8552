//! The stretches between layers that get more than 8 bits: normalizations with their residual streams, and the
//! activations that follow them.

use litesmith_ir::def::QuantRule;
use litesmith_ir::def::types::QI16;
use litesmith_ir::{Module, Op, Value};
use litesmith_tfl::builtin::Devices;
use litesmith_tfl::ops::*;
use rustc_hash::FxHashSet;

use super::{Statistics, computes_in_float};
use crate::groups::Groups;
use crate::pairs::{float_operands, float_results};
use crate::precision::{Precision, Wide, has_kernel, is_layer, wants_integers};

/// An activation that 8 bits leave this signal-to-noise ratio, in decibels, keeps them. A bell curve gets 40.
const ENOUGH_DB: f64 = 32.0;
const LEVELS: f64 = 255.0;

pub(super) struct Widening<'a> {
    pub wide: Wide,
    /// Whether only the 16-bit kernels of microcontrollers count.
    pub for_micro: bool,
    /// The ops whose precision a recipe or an earlier pass has chosen.
    pub chosen: &'a FxHashSet<Op>,
}

impl Widening<'_> {
    /// Returns the ops of the regions that normalize.
    pub fn widen_normalizations(&self, module: &mut Module, regions: &[Vec<Op>]) -> FxHashSet<Op> {
        let normalizes = |op: &Op| module.is(*op, &RSQRT) || module.is(*op, &SQRT);
        let members: Vec<Op> =
            regions.iter().filter(|region| region.iter().any(normalizes)).flatten().copied().collect();
        self.widen(module, &members, "it normalizes, or is tied to a normalization, which 8 bits ruin");
        members.into_iter().collect()
    }

    /// A few channels of a feed-forward block's activation dwarf the others. Scales for each channel cure that, but
    /// cannot pass through a curve, so they are applied next to it, with more bits.
    pub fn widen_activations(
        &self,
        module: &mut Module,
        statistics: &Statistics,
        regions: &[Vec<Op>],
        normalizing: &FxHashSet<Op>,
    ) {
        for region in regions {
            let is_curve = |op: &Op| [&GELU, &LOGISTIC, &TANH].contains(&module.def(*op));
            let producers =
                |op: Op| module.operands(op).iter().filter_map(|&value| module.defining_op(value));
            let mut writers = region.iter().flat_map(|&op| producers(op)).filter(|&op| is_layer(module, op));
            let feeds_forward = writers.any(|layer| producers(layer).any(|op| normalizing.contains(&op)));
            let is_read = |value: &Value| module.users(*value).any(|user| is_layer(module, user));
            let mut results = region.iter().flat_map(|&op| float_results(module, op)).filter(is_read);
            if feeds_forward
                && region.iter().any(is_curve)
                && results.any(|value| has_outliers(statistics, value))
            {
                self.widen(module, region, "a few of its channels dwarf the others");
            }
        }
    }

    fn widen(&self, module: &mut Module, ops: &[Op], reason: &str) {
        for &op in ops {
            let may_change = match self.wide {
                Wide::Float => wants_integers(module, op),
                Wide::Int16 => !self.chosen.contains(&op) && self.takes_16_bits(module, op),
            };
            if may_change {
                self.wide.set(module, op, reason);
            }
        }
    }

    fn takes_16_bits(&self, module: &Module, op: Op) -> bool {
        let reads_table = matches!(module.def(op).quant, QuantRule::Lookup { table } if module.op(op).constant_operand(table).is_some());
        let micro = Devices::of(module.op(op)).micro.filter(|_| self.for_micro);
        Precision::of(module, op) == Some(Precision::Int8)
            && has_kernel(module, op, 16)
            && !reads_table
            && micro.is_none_or(|kernel| kernel.types & QI16 != 0)
    }
}

fn has_outliers(statistics: &Statistics, value: Value) -> bool {
    let Some(seen) = statistics.activations.get(&value).filter(|seen| seen.len() > 1) else { return false };
    let variance = (0..seen.len()).map(|channel| seen.moments(channel).1).sum::<f64>() / seen.len() as f64;
    let noise = (seen.range().width() / LEVELS).powi(2) / 12.0;
    10.0 * (variance / noise).log10() < ENOUGH_DB
}

/// The connected sets of those `ops` between layers whose precision `is_member` picks.
pub(super) fn regions(
    module: &Module,
    ops: &[Op],
    is_member: impl Fn(Option<Precision>) -> bool,
) -> Vec<Vec<Op>> {
    let belongs = |op: Op| {
        computes_in_float(module, op) && !is_layer(module, op) && is_member(Precision::of(module, op))
    };
    let mut members: Vec<Op> = ops.iter().copied().filter(|&op| belongs(op)).collect();
    let mut groups = Groups::new(module.op_capacity());
    for &op in &members {
        for index in float_operands(module, op) {
            if let Some(producer) = module.defining_op(module.operand(op, index)).filter(|&own| belongs(own))
            {
                groups.join(op.index(), producer.index());
            }
        }
    }
    let leaders: Vec<usize> = (0..module.op_capacity()).map(|index| groups.leader(index)).collect();
    members.sort_by_key(|op| leaders[op.index()]);
    members.chunk_by(|a, b| leaders[a.index()] == leaders[b.index()]).map(<[Op]>::to_vec).collect()
}
