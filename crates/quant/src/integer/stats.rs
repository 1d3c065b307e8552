//! Turning ranges into scales, with one scale for all values that kernels want to share one.

use litesmith_ir::def::QuantRule;
use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Module, Op, Result, Value};
use litesmith_tensor::{Granularity, Quantization};
use litesmith_tfl::ops::{MAXIMUM, MINIMUM};
use rustc_hash::FxHashMap;

use super::prepare::Settings;
use super::{propagate, recurrent};
use crate::constants;
use crate::groups::Groups;
use crate::pairs::{self, float_constant, float_operands, float_results};
use crate::params::{Format, Range};
use crate::precision::{Precision, wants_integers};
use crate::stats_op::{self, STATS};

/// The `quantfork.stats` ops that have one range, in groups that will share a scale.
struct Shared {
    ranges: FxHashMap<Op, Range>,
    groups: Groups,
}

pub(super) fn to_pairs(module: &mut Module, settings: Settings) -> Result<()> {
    drop_overruled(module);
    let mut shared = Shared { ranges: FxHashMap::default(), groups: Groups::new(module.op_capacity()) };
    let all: Vec<Op> = module.all_ops().into_iter().filter(|&op| module.is(op, &STATS)).collect();
    for &op in &all {
        if let (ranges, None) = stats_op::ranges(module.op(op))? {
            shared.ranges.insert(op, ranges[0].union(Range::ZERO));
        }
    }
    for op in module.all_ops() {
        shared.join_around(module, op)?;
    }
    let mut of_group: FxHashMap<usize, Range> = FxHashMap::default();
    for (op, &range) in &shared.ranges {
        let total = of_group.entry(shared.groups.leader(op.index())).or_insert(range);
        *total = total.union(range);
    }
    for op in all {
        let (own, axis) = stats_op::ranges(module.op(op))?;
        let ranges = of_group.get(&shared.groups.leader(op.index())).map_or(own, |&range| vec![range]);
        let (value, usual) = (module.operand(op, 0), params(module, op, &ranges, axis, settings));
        let state = recurrent::state_params(module, module.result(op), ranges[0]);
        let ir = &mut Rewriter::before(module, op);
        let rounded = match state {
            _ if !pairs::is_float(ir, value) => value,
            Some(state) => {
                let quantized = pairs::quantize(ir, value, state);
                pairs::dequantize(ir, quantized)
            }
            None => pairs::round(ir, value, usual),
        };
        module.replace_op(op, &[rounded]);
    }
    Ok(())
}

fn params(
    module: &Module,
    stats: Op,
    ranges: &[Range],
    axis: Option<usize>,
    settings: Settings,
) -> Quantization {
    let bits = Precision::of(module, stats).and_then(Precision::bits).unwrap_or(settings.activations.bits);
    let format = Format::activations(bits, settings.activations.signed);
    let ranges: Vec<Range> = ranges.iter().map(|range| range.padded()).collect();
    let mut params = format.per_group(&ranges, axis.map_or(Granularity::Tensor, Granularity::Axis));
    if settings.float_scales && !format.symmetric {
        for ((scale, zero), &range) in params.scales.iter_mut().zip(&mut params.zero_points).zip(&ranges) {
            *scale = f64::from(*scale as f32);
            *zero = ((params.min as f32 - range.min as f32 / *scale as f32).round() as i64)
                .clamp(params.min, params.max);
        }
    }
    params
}

/// The `quantfork.stats` that is all that uses `value`.
fn stats_after(module: &Module, value: Value) -> Option<Op> {
    module.only_user(value).filter(|&op| module.is(op, &STATS))
}

fn stats_before(module: &Module, value: Value) -> Option<Op> {
    module.defining_op(value).filter(|&op| module.is(op, &STATS))
}

/// Drops the ranges of values whose scale is dictated by a kernel or by the model, or is passed on from one.
fn drop_overruled(module: &mut Module) {
    let mut dictated = vec![false; module.value_capacity()];
    for op in module.all_ops() {
        if module.is_erased(op) || !wants_integers(module, op) {
            continue;
        }
        let is_dictated = |value: Value| dictated[value.index()] || pairs::source(module, value).is_some();
        let passes_on = propagate::shares_params(module, op)
            && matches!(float_operands(module, op)[..], [only] if is_dictated(module.operand(op, only)));
        if passes_on || matches!(module.def(op).quant, QuantRule::Fixed(_)) {
            for result in float_results(module, op) {
                dictated[result.index()] = true;
                stats_after(module, result).into_iter().for_each(|stats| module.replace_op(stats, &[result]));
            }
        }
    }
}

impl Shared {
    fn join_around(&mut self, module: &Module, op: Op) -> Result<()> {
        let operands = match recurrent::output_state(module, op) {
            Some(state) => vec![state],
            None if propagate::shares_params(module, op) => float_operands(module, op),
            None => return Ok(()),
        };
        let known = |stats: Option<Op>| stats.filter(|stats| self.ranges.contains_key(stats));
        let results: Vec<Op> = float_results(module, op)
            .into_iter()
            .filter_map(|result| known(stats_after(module, result)))
            .collect();
        let Some(&first) = results.first() else { return Ok(()) };
        let (mut members, mut range) = (results.clone(), self.ranges[&first]);
        for value in operands.iter().map(|&index| module.operand(op, index)) {
            if let Some(stats) = known(stats_before(module, value)) {
                // Sharing saves a conversion, unless it costs the value's other users more than a bit.
                let harmless = operands.len() == 1
                    || module.has_one_use(value)
                    || 2.0 * self.ranges[&stats].width() >= self.ranges[&first].width();
                members.extend(harmless.then_some(stats));
            } else if let Some(data) = float_constant(module, value)
                && !module.is(op, &MAXIMUM)
                && !module.is(op, &MINIMUM)
            {
                // The samples may not have touched every row of a table. A bound, though, may saturate.
                range = range.union(constants::range(&data)?.0);
            }
        }
        self.ranges.insert(first, range);
        members.iter().for_each(|member| self.groups.join(first.index(), member.index()));
        Ok(())
    }
}
