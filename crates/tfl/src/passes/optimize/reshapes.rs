//! Ops that only change a shape, and reshapes that other ops do not need.

use crate::passes::broadcasts::{broadcasting_form, on_some_operand};
use crate::passes::canonical::whole_unpack;
use crate::passes::support::*;

pub static REWRITES: &[Rewrite] = rewrites![
    spell_as_reshape: [SQUEEZE, EXPAND_DIMS],
    drop_lone_part: [CONCATENATION, SPLIT, SPLIT_V, UNPACK],
    drop_unpack_and_concatenation: [CONCATENATION],
    drop_reshape_for_broadcast: [ADD, SUB, MUL, DIV, MAXIMUM, MINIMUM, SQUARED_DIFFERENCE],
    share_reshape_of_operands: [ADD, SUB, MUL, DIV, MAXIMUM, MINIMUM, SQUARED_DIFFERENCE],
    drop_unit_axes_of_broadcast: [RESHAPE],
];

/// Reshapes merge, and every delegate takes them.
fn spell_as_reshape(ir: &mut Rewriter, op: Op) -> Match {
    replace_reshaped(ir, op, ir.operand(op, 0))
}

/// Joining or splitting into one part.
fn drop_lone_part(ir: &mut Rewriter, op: Op) -> Match {
    expect(
        ir.results(op).len() == 1
            && (ir.operands(op).len() == 1 || !ir.is(op, &CONCATENATION))
            && activation_of(ir, op) == Fused::None,
    )?;
    let input = ir.operand(op, usize::from(ir.is(op, &SPLIT)));
    if ir.is(op, &UNPACK) { replace_reshaped(ir, op, input) } else { ir.replace(op, input) }
}

/// concatenation(unpack(x))  =>  reshape(x), where the parts are joined along the axis after their own
fn drop_unpack_and_concatenation(ir: &mut Rewriter, op: Op) -> Match {
    let (source, from) = whole_unpack(ir, op)?;
    let axis = axis_index(ir.view::<JoinOp>(op)?.axis, ir.shape(ir.result(op))?.len());
    require(axis == Some(from) && activation_of(ir, op) == Fused::None, "the elements change their order")?;
    ir.constant_op = &PSEUDO_CONST;
    replace_reshaped(ir, op, source)
}

/// x + reshape(y, [1, 1, n])  =>  x + y
fn drop_reshape_for_broadcast(ir: &mut Rewriter, op: Op) -> Match {
    on_some_operand(ir, op, |ir, index| {
        let mut operands: [Value; 2] = ir.inputs(op)?;
        let widened = operands[index];
        [operands[index]] = operands_of(ir, widened, &RESHAPE)?;
        let (from, to) = (ir.shape(operands[index])?, ir.shape(widened)?);
        expect(
            can_be_spelled(to)
                && with_rank(from, to.len()) == to
                && ir.shape(operands[1 - index])?.len() >= to.len(),
        )?;
        let is_spare =
            ir.users(widened).take(MAX_CHECKED_USERS).all(|user| broadcasting_form(ir, user).is_ok());
        require(is_spare, "the reshape is needed elsewhere")?;
        change_operands(ir, op, ir.def(op), &operands)
    })
}

const MAX_CHECKED_USERS: usize = 8;

/// reshape(x) + reshape(y)  =>  reshape(x + y)
fn share_reshape_of_operands(ir: &mut Rewriter, op: Op) -> Match {
    let [left, right] = ir.inputs(op)?;
    let ([x, spelled], [y]) = (consumed(ir, left, &RESHAPE)?, consumed(ir, right, &RESHAPE)?);
    let (from, to) = (ir.shape(x)?, ir.shape(left)?);
    expect(is_static(from) && ir.shape(y)? == from && ir.shape(right)? == to && is_static(to))?;
    let early = rebuild(ir, op, &[x, y], from)?;
    ir.replace_with(op, &RESHAPE, &[early, spelled], attrs![])
}

/// Between two reshapes, a broadcast needs only its axes that are larger than 1. This is how `repeat` comes.
fn drop_unit_axes_of_broadcast(ir: &mut Rewriter, op: Op) -> Match {
    let wide = ir.operand(op, 0);
    let [narrow] = consumed(ir, wide, &BROADCAST_TO)?;
    ir.producer(narrow, &RESHAPE)?;
    let target = ir.shape(wide)?;
    let kept: Vec<_> = (0..target.len()).filter(|&axis| target[axis] != 1).collect();
    expect(is_static(target) && kept.len() < target.len() && !kept.is_empty())?;
    let (from, to) = (permuted(&with_rank(ir.shape(narrow)?, target.len()), &kept), permuted(target, &kept));
    let (narrow, spelled) = (reshape_source(ir, narrow, &from)?, ir.make_i32s(&to)?);
    let wide = rebuild(ir, ir.producer(wide, &BROADCAST_TO)?, &[narrow, spelled], &to)?;
    ir.set_operand(op, 0, wide);
    Ok(())
}
