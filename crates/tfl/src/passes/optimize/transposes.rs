//! Transposes that meet other transposes and reshapes.

use crate::passes::support::*;

pub static MERGING: &[Rewrite] = rewrites![merge_transposes: [TRANSPOSE]];
pub static OTHERS: &[Rewrite] = rewrites![
    transpose_as_reshape: [TRANSPOSE],
    merge_transposes_round_reshape: [TRANSPOSE],
    squeeze_before_transpose: [SQUEEZE],
];

fn merge_transposes(ir: &mut Rewriter, op: Op) -> Match {
    let (input, second) = transposition(ir, op)?;
    let (source, first) = transposed_from(ir, input)?;
    expect(first.len() == second.len())?;
    let moved = transpose(ir, source, &permuted(&first, &second))?;
    ir.replace(op, moved)
}

fn transpose_as_reshape(ir: &mut Rewriter, op: Op) -> Match {
    let (input, order) = transposition(ir, op)?;
    expect(keeps_order(ir.shape(input)?, &order))?;
    let shape = permuted(ir.shape(input)?, &order);
    let reshaped = reshape(ir, input, &shape)?;
    ir.replace(op, reshaped)
}

/// transpose(reshape(transpose(x), `shape`), `order`), with the reshape first and one transpose.
fn reshape_first(ir: &mut Rewriter, moved: Value, shape: &[i64], order: &[usize]) -> Match<Value> {
    let (source, first) = transposed_from(ir, moved)?;
    used_once(ir, moved)?;
    let mut held = held_order(ir.shape(source)?, &first, shape)?;
    held.extend((0..shape.len()).filter(|&axis| shape[axis] == 1));
    let (held_shape, last) = (permuted(shape, &held), permuted(&inverse(&held), order));
    if keeps_order(&held_shape, &last) {
        return reshape(ir, source, &permuted(shape, order));
    }
    let reshaped = reshape(ir, source, &held_shape)?;
    transpose(ir, reshaped, &last)
}

fn merge_transposes_round_reshape(ir: &mut Rewriter, op: Op) -> Match {
    let (input, order) = transposition(ir, op)?;
    let [moved] = consumed(ir, input, &RESHAPE)?;
    let merged = reshape_first(ir, moved, ir.shape(input)?, &order)?;
    ir.replace(op, merged)
}

/// squeeze(transpose(x))  =>  transpose(squeeze(x)), which has fewer axes to move
fn squeeze_before_transpose(ir: &mut Rewriter, op: Op) -> Match {
    let shape = ir.shape(ir.result(op))?;
    let merged = reshape_first(ir, ir.operand(op, 0), shape, &Vec::from_iter(0..shape.len()))?;
    ir.replace(op, merged)
}
