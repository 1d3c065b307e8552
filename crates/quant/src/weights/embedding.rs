//! Reading tables with `tfl.embedding_lookup`, the one kernel that takes a scale for each row.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, expect, require};
use litesmith_ir::{DYNAMIC, Op, Pass, Value, attrs, rewrites};
use litesmith_tensor::DType;
use litesmith_tfl::ops::{
    CAST, CONCATENATION, EMBEDDING_LOOKUP, GATHER, GATHER_ND, GatherOp, RESHAPE, SHAPE, SLICE,
};

use crate::pairs::float_constant;
use crate::precision::{self, Precision};

pub static USE_EMBEDDING_LOOKUP: Pass = Pass::rewriting(
    "Read large float tables with the kernel that takes quantized rows",
    &[rewrites![look_up_rows: [GATHER, GATHER_ND]]],
);

/// Smaller tables save less than the reshapes cost.
const MIN_ELEMENTS: usize = 4096;

/// gather(table, ids)  =>  reshape(embedding_lookup(flatten(ids), table))
fn look_up_rows(ir: &mut Rewriter, op: Op) -> Match {
    let [table, ids] = ir.inputs(op)?;
    let data =
        float_constant(ir, table).filter(|data| data.rank() == 2 && data.len() >= MIN_ELEMENTS).or_skip()?;
    let takes_rows = match ir.is(op, &GATHER) {
        true => matches!(ir.view(op)?, GatherOp { axis: 0 | -2, batch_dims: 0, .. }),
        false => ir.shape(ids)?.last() == Some(&1),
    };
    require(takes_rows, "it does not take whole rows")?;
    expect(Precision::of(ir, op) != Some(Precision::Float))?;
    let (ty, dims) = (ir.ty(ir.result(op)), ir.shape(ir.result(op))?);
    let mut flat = ids;
    if ir.dtype(ids)? != DType::I32 {
        let narrow = ir.ty(ids).with_element(DType::I32);
        flat = ir.build_as(&CAST, &[ids], attrs![], narrow)?;
    }
    if ir.shape(ids)?.len() != 1 {
        let all = ir.make_i32s(&[-1])?;
        flat = ir.build(&RESHAPE, &[flat, all], attrs![])?;
    }
    let rows = ir.build(&EMBEDDING_LOOKUP, &[flat, table], attrs![])?;
    let mut result = rows;
    if dims.len() != 2 {
        let shape = result_shape(ir, ids, dims, data.shape()[1])?;
        result = ir.build_as(&RESHAPE, &[rows, shape], attrs![], ty)?;
    }
    for new in [rows, result] {
        ir.defining_op(new).into_iter().for_each(|new| precision::inherit(ir, op, new));
    }
    ir.replace(op, result)
}

/// The leading sizes of `ids`, and then the width of a row.
fn result_shape(ir: &mut Rewriter, ids: Value, dims: &[i64], width: usize) -> Match<Value> {
    if dims.iter().filter(|&&dim| dim == DYNAMIC).count() <= 1 {
        return ir.make_i32s(dims);
    }
    let (all, start, len) =
        (ir.build(&SHAPE, &[ids], attrs![])?, ir.make_i32s(&[0])?, ir.make_i32s(&[dims.len() as i64 - 1])?);
    let (leading, width) = (ir.build(&SLICE, &[all, start, len], attrs![])?, ir.make_i32s(&[width as i64])?);
    ir.build(&CONCATENATION, &[leading, width], attrs!["axis" => 0])
}
