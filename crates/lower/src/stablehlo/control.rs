//! Loops and branches.

use litesmith_ir::Op;
use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, expect};

/// The ops in the region of a reduction, a scatter or a sort are lowered with it, for whole tensors.
pub(super) fn check_lowerable(ir: &Rewriter, op: Op) -> Match {
    let parent = ir.def(ir.parent(op).or_skip()?);
    expect(parent.dialect() != "stablehlo" || parent.control.is_some())
}

pub(super) fn lower_while(ir: &mut Rewriter, op: Op) -> Match {
    check_lowerable(ir, op).and_then(|()| crate::control::lower_while(ir, op))
}

pub(super) fn lower_branches(ir: &mut Rewriter, op: Op) -> Match {
    check_lowerable(ir, op).and_then(|()| crate::control::lower_branches(ir, op))
}
