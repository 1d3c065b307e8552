//! Spreading scales through the ops whose kernels share or dictate them.

use std::collections::VecDeque;

use litesmith_ir::def::QuantRule;
use litesmith_ir::{Module, Op, Value};
use litesmith_tensor::{Granularity, Quantization};
use litesmith_tfl::ops::{CONCATENATION, QUANTIZE, SHAPE};
use litesmith_tfl::rounded::moved_params;

use super::prepare::Settings;
use crate::constants;
use crate::pairs::{self, float_operands, float_results, params_after, params_before};
use crate::params::Format;
use crate::precision::wants_integers;

pub(super) fn shares_params(module: &Module, op: Op) -> bool {
    matches!(module.def(op).quant, QuantRule::SameScale | QuantRule::Lookup { .. })
        && wants_integers(module, op)
}

pub(super) fn spread(module: &mut Module, settings: Settings) {
    let ops: Vec<Op> = module.all_ops().into_iter().filter(|&op| wants_integers(module, op)).collect();
    let mut queue: VecDeque<Op> = ops.iter().copied().collect();
    while let Some(op) = queue.pop_front() {
        let Some(params) = params_of_results(module, op, settings) else { continue };
        for index in float_operands(module, op) {
            let value = module.operand(op, index);
            if params_before(module, value).is_some() || !shares_params(module, op) {
                continue;
            }
            let is_shared = module.users(value).any(|user| user != op && !module.is(user, &SHAPE));
            if module.constant(value).is_some() || settings.keeps_unrounded_uses && is_shared {
                pairs::attach_to_operand(module, op, index, params.clone());
            } else {
                queue.extend(module.defining_op(value));
                attach(module, value, &params, &mut queue);
            }
        }
        for result in float_results(module, op) {
            if module.is_used(result) && module.users(result).all(|user| !module.is(user, &QUANTIZE)) {
                attach(module, result, &params, &mut queue);
            }
        }
    }
    ops.into_iter().for_each(|op| reconcile(module, op, settings));
}

/// Marks `value`, and looks at its users again. Float ops keep the exact result of another float op.
fn attach(module: &mut Module, value: Value, params: &Quantization, queue: &mut VecDeque<Op>) {
    let is_rounded = module.defining_op(value).is_some_and(|op| wants_integers(module, op));
    let rounded = pairs::attach(module, value, params.clone(), |module, user| {
        is_rounded || wants_integers(module, user)
    });
    queue.extend(module.users(rounded));
}

/// The parameters that the op's kernel gives its results, if it has a say and enough is known.
fn params_of_results(module: &Module, op: Op, settings: Settings) -> Option<Quantization> {
    let operands = float_operands(module, op);
    let mut before = operands.iter().filter_map(|&index| params_before(module, module.operand(op, index)));
    if let QuantRule::Fixed(range) = module.def(op).quant {
        return Some(
            Format::of(before.next().filter(|_| settings.infers_ranges && wants_integers(module, op))?)
                .fixed(range),
        );
    }
    if !shares_params(module, op) {
        return None;
    }
    let after = float_results(module, op).into_iter().find_map(|result| params_after(module, result));
    let span = |params: &Quantization| {
        params.scales.first().map_or(0.0, |scale| scale * (params.max - params.min) as f64)
    };
    let params = match operands[..] {
        [_] => before.next().or(after),
        _ => after.or_else(|| before.rev().max_by(|a, b| span(a).total_cmp(&span(b)))),
    };
    match params {
        Some(params) if params.granularity == Granularity::Tensor => Some(params.clone()),
        Some(params) => moved_params(
            module,
            op,
            params_before(module, module.operand(op, 0)).filter(|own| *own == params)?,
        ),
        None => table_params(module, op, settings),
    }
}

/// The parameters of a constant table whose rows have no range of their own.
fn table_params(module: &Module, op: Op, settings: Settings) -> Option<Quantization> {
    let QuantRule::Lookup { table } = module.def(op).quant else { return None };
    let data = pairs::float_constant(module, module.operand(op, table)).filter(|_| settings.infers_ranges)?;
    constants::fit(&data, settings.activations, Granularity::Tensor).ok()
}

/// Converts between scales where an operand or a result has another one than the kernel wants.
fn reconcile(module: &mut Module, op: Op, settings: Settings) {
    let Some(params) = params_of_results(module, op, settings) else { return };
    // LiteRT's unsigned concatenation rescales its operands itself.
    let rescales = module.is(op, &CONCATENATION) && !params.signed;
    if shares_params(module, op) && !rescales && params.granularity == Granularity::Tensor {
        for index in float_operands(module, op) {
            if params_before(module, module.operand(op, index)) != Some(&params) {
                pairs::convert_operand(module, op, index, params.clone());
            }
        }
    }
    for result in float_results(module, op) {
        if module.is_used(result) && params_after(module, result) != Some(&params) {
            pairs::attach(module, result, params.clone(), |_, _| true);
        }
    }
}
