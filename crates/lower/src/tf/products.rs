//! Matrix products and `Einsum`.

use litesmith_ir::rewrite::{Match, Rewriter, expect};
use litesmith_ir::{Attrs, Op};
use litesmith_tensor::DType;
use litesmith_tf::ops as tf;
use litesmith_tfl::ops as tfl;

use crate::toolkit;
use crate::toolkit::term::{Emitter, Term};

/// a @ b  =>  fully_connected(a, transpose(b))
pub(super) fn matmul_to_fully_connected(ir: &mut Rewriter, op: Op) -> Match {
    let [a, b] = ir.inputs(op)?;
    // LiteRT cannot cut an input without elements into rows.
    expect(ir.dtype(a)? == DType::F32 && ir.ty(b).element_count() != Some(0))?;
    let flips = [ir.op(op).bool("transpose_a")?, !ir.op(op).bool("transpose_b")?];
    let (mut operands, swap) = (vec![a, b], ir.make_i32s(&[1, 0])?);
    for (operand, _) in operands.iter_mut().zip(flips).filter(|(_, flips)| *flips) {
        *operand = ir.build(&tfl::TRANSPOSE, &[*operand, swap], Attrs::new())?;
    }
    operands.push(tfl::no_value(ir));
    ir.replace_with(op, &tfl::FULLY_CONNECTED, &operands, Attrs::new())
}

/// The products that LiteRT's kernels do not take, for their type or their rank.
pub(super) fn matmul<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let names = if e.def() == &tf::MAT_MUL { ["transpose_a", "transpose_b"] } else { ["adj_x", "adj_y"] };
    let [left, right] = names.map(|name| e.read(|op| op.bool(name)));
    expect(!e.result_dtype()?.is_complex())?;
    contract(
        e,
        &format!("...{},...{}->...ik", if left? { "ji" } else { "ij" }, if right? { "kj" } else { "jk" }),
    )
}

pub(super) fn einsum<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    contract(e, &e.read(|op| op.str("equation").map(str::to_owned))?)
}

pub(crate) fn contract<'e>(e: &'e Emitter<'e>, equation: &str) -> Match<Term<'e>> {
    toolkit::einsum::einsum(equation, &e.all_operands()?, e.result_dtype()?)
}
