//! Loops whose values change their size from turn to turn.
//!
//! LiteRT decides once whether a loop resizes, by the shapes before and after its first turn. It takes a first axis that
//! goes from 0 to 1, or from 1 to 0, for a scalar, and the loop then fails.

use litesmith_ir::Block;
use rustc_hash::FxHashSet;

use super::support::*;

/// The flag's length before the first turn, and after each. LiteRT mistakes neither for a scalar.
const FLAG_LENGTHS: [i64; 2] = [2, 3];

/// Adds a value to the loop that does nothing but change its size.
pub(super) fn flag_resizing_loop(ir: &mut Rewriter, op: Op) -> Match {
    let [condition, body] = [ir.entry(op, 0).or_skip()?, ir.entry(op, 1).or_skip()?];
    let end = ir.terminator(body).or_skip()?;
    let is_flag = |(&first, &next): (&Value, &Value)| {
        [first, next].map(|value| first_size(ir, value)) == FLAG_LENGTHS.map(Some)
    };
    expect(!ir.operands(op).iter().zip(ir.operands(end)).any(is_flag))?;
    expect((0..ir.operands(op).len()).any(|index| may_resize(ir, op, index)))?;

    let (ty, location) = (Type::tensor(DType::I32, &[DYNAMIC]), ir.location(op).clone());
    for (user, length) in [op, end].into_iter().zip(FLAG_LENGTHS) {
        ir.place = Place::Before(user);
        let flag = ir.make_i32s(&vec![0; length as usize])?;
        let operands = [ir.operands(user), &[flag]].concat();
        ir.set_operands(user, &operands);
    }
    for block in [condition, body] {
        ir.add_argument(block, ty, location.clone());
    }
    ir.add_result(op, ty);
    Ok(())
}

/// Whether a turn may change the first axis of the loop's value at `index`.
pub(super) fn may_resize(ir: &Rewriter, op: Op, index: usize) -> bool {
    let Some(body) = ir.entry(op, 1) else { return false };
    let (Some(&argument), Some(&next)) = (ir.arguments(body).get(index), ir.yielded(body).get(index)) else {
        return false;
    };
    first_size(ir, argument) == Some(DYNAMIC) && !keeps_first_size(ir, body, next)
}

/// Whether the value has the first size of one of the loop's values, as the state of a recurrent layer has the batch's.
fn keeps_first_size(ir: &Rewriter, body: Block, value: Value) -> bool {
    let (mut waiting, mut seen) = (vec![value], FxHashSet::default());
    while let Some(value) = waiting.pop() {
        if first_size(ir, value) != Some(DYNAMIC) || !seen.insert(value) {
            continue;
        }
        match ir.defining_op(value) {
            None if ir.arguments(body).contains(&value) => return true,
            Some(op) if ir.def(op).has(traits::ELEMENTWISE) => waiting.extend(ir.operands(op)),
            Some(op) if KEEPS_FIRST_SIZE.contains(&ir.def(op)) => waiting.push(ir.operand(op, 0)),
            _ => {}
        }
    }
    false
}

/// These give their result the first size of their first operand.
static KEEPS_FIRST_SIZE: [&OpDef; 6] =
    [&FULLY_CONNECTED, &CONV_2D, &DEPTHWISE_CONV_2D, &DYNAMIC_UPDATE_SLICE, &QUANTIZE, &DEQUANTIZE];

fn first_size(ir: &Rewriter, value: Value) -> Option<i64> {
    ir.ty(value).shape()?.first().copied()
}
