//! Spreading grids through the ops whose kernels share or dictate them.

use std::collections::VecDeque;

use litesmith_ir::def::QuantRule;
use litesmith_ir::{Module, Op, Value};
use litesmith_tensor::{Granularity, Quantization};
use litesmith_tfl::ops::{CONCATENATION, QUANTIZE};
use litesmith_tfl::rounded::moved_grid;

use super::prepare::Settings;
use crate::constants;
use crate::grid::Format;
use crate::pairs::{self, float_operands, float_results, grid_after, grid_before};
use crate::precision::wants_integers;

pub(super) fn shares_one_grid(module: &Module, op: Op) -> bool {
    matches!(module.def(op).quant, QuantRule::SameScale | QuantRule::Lookup { .. })
        && wants_integers(module, op)
}

pub(super) fn spread(module: &mut Module, settings: Settings) {
    let ops: Vec<Op> = module.all_ops().into_iter().filter(|&op| wants_integers(module, op)).collect();
    let mut queue: VecDeque<Op> = ops.iter().copied().collect();
    while let Some(op) = queue.pop_front() {
        let Some(grid) = grid_of_results(module, op, settings) else { continue };
        for index in float_operands(module, op) {
            let value = module.operand(op, index);
            if grid_before(module, value).is_some() || !shares_one_grid(module, op) {
                continue;
            }
            if module.constant(value).is_some() {
                pairs::attach_to_operand(module, op, index, grid.clone());
            } else {
                queue.extend(module.defining_op(value));
                attach(module, value, &grid, &mut queue);
            }
        }
        for result in float_results(module, op) {
            if module.is_used(result) && module.users(result).all(|user| !module.is(user, &QUANTIZE)) {
                attach(module, result, &grid, &mut queue);
            }
        }
    }
    ops.into_iter().for_each(|op| reconcile(module, op, settings));
}

/// Marks `value`, and looks at its users again. Float ops keep the exact result of another float op.
fn attach(module: &mut Module, value: Value, grid: &Quantization, queue: &mut VecDeque<Op>) {
    let is_rounded = module.defining_op(value).is_some_and(|op| wants_integers(module, op));
    let rounded =
        pairs::attach(module, value, grid.clone(), |module, user| is_rounded || wants_integers(module, user));
    queue.extend(module.users(rounded));
}

/// The grid that the op's kernel gives its results, if it has a say and enough is known.
fn grid_of_results(module: &Module, op: Op, settings: Settings) -> Option<Quantization> {
    let operands = float_operands(module, op);
    let mut before = operands.iter().filter_map(|&index| grid_before(module, module.operand(op, index)));
    if let QuantRule::Fixed(range) = module.def(op).quant {
        return Some(
            Format::of(before.next().filter(|_| settings.infers_ranges && wants_integers(module, op))?)
                .fixed(range),
        );
    }
    if !shares_one_grid(module, op) {
        return None;
    }
    let after = float_results(module, op).into_iter().find_map(|result| grid_after(module, result));
    let span =
        |grid: &Quantization| grid.scales.first().map_or(0.0, |scale| scale * (grid.max - grid.min) as f64);
    let grid = match operands[..] {
        [_] => before.next().or(after),
        _ => after.or_else(|| before.rev().max_by(|a, b| span(a).total_cmp(&span(b)))),
    };
    match grid {
        Some(grid) if grid.granularity == Granularity::Tensor => Some(grid.clone()),
        Some(grid) => {
            moved_grid(module, op, grid_before(module, module.operand(op, 0)).filter(|own| *own == grid)?)
        }
        None => table_grid(module, op, settings),
    }
}

/// The grid of a constant table whose rows have no range of their own.
fn table_grid(module: &Module, op: Op, settings: Settings) -> Option<Quantization> {
    let QuantRule::Lookup { table } = module.def(op).quant else { return None };
    let data = pairs::float_constant(module, module.operand(op, table)).filter(|_| settings.infers_ranges)?;
    constants::fit(&data, settings.activations, Granularity::Tensor).ok()
}

/// Converts between grids where an operand or a result has another one than the kernel wants.
fn reconcile(module: &mut Module, op: Op, settings: Settings) {
    let Some(grid) = grid_of_results(module, op, settings) else { return };
    // LiteRT's unsigned concatenation rescales its operands itself.
    let rescales = module.is(op, &CONCATENATION) && !grid.signed;
    if shares_one_grid(module, op) && !rescales && grid.granularity == Granularity::Tensor {
        for index in float_operands(module, op) {
            if grid_before(module, module.operand(op, index)) != Some(&grid) {
                pairs::convert_operand(module, op, index, grid.clone());
            }
        }
    }
    for result in float_results(module, op) {
        if module.is_used(result) && grid_after(module, result) != Some(&grid) {
            pairs::attach(module, result, grid.clone(), |_, _| true);
        }
    }
}
