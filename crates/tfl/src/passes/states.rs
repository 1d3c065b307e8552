//! Giving each state that a kernel overwrites a tensor of its own.

use litesmith_ir::def::Effect;
use litesmith_ir::{Module, Op, Pass, Place, ValueMap};

use crate::builtin::Builtin;
use crate::ops;

pub static SPLIT_MERGED_OPERANDS: Pass =
    Pass::new("Give each state of a recurrent op its own tensor", |module, _, _| {
        // Backwards, so that the first user is left with the original.
        for op in module.all_ops().into_iter().rev() {
            let states = Builtin::states_of(module.def(op));
            states.iter().rev().fold(op, |next, &state| separate(module, op, state, next));
        }
        Ok(())
    });

/// Repeats, before `next`, the op that gives the operand, if others use its result too. A variable is
/// shared on purpose. Gives the first of the new ops, or else `next`.
fn separate(module: &mut Module, user: Op, index: usize, next: Op) -> Op {
    let value = module.operand(user, index);
    let can_repeat = |&op: &Op| module.effect(op) == Effect::Pure && module.results(op).len() == 1;
    let Some(producer) = module.defining_op(value).filter(can_repeat).filter(|_| !module.has_one_use(value))
    else {
        return next;
    };
    let copy = module.clone_op(producer, Place::Before(next), &mut ValueMap::default());
    module.set_operand(user, index, module.result(copy));
    if module.is(copy, &ops::DEQUANTIZE) { separate(module, copy, 0, copy) } else { copy }
}
