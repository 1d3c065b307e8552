//! Ops that only move quantized values. They are lowered as for floats, and their conversions then cancel.

use litesmith_ir::rewrite::{Match, Miss, OrMiss, Rewrite, Rewriter, expect, require};
use litesmith_ir::{Op, OpDef, Type, Value, rewrites};
use litesmith_stablehlo::spot::moves_values;
use litesmith_tensor::{DType, Granularity, Quantization};
use litesmith_tfl::ops::*;

use super::{is_activation, params_of, quantized_constant};
use crate::stablehlo::LOWERINGS;

pub(super) const MOVERS: &[Rewrite] = rewrites![lower_quantized_mover: []];
pub(super) const WITH_SHARED_PARAMS: &[Rewrite] = rewrites![move_stored_values: [QUANTIZE]];

const KEEP_VALUES: [&OpDef; 15] = [
    &BROADCAST_TO,
    &CONCATENATION,
    &DILATE,
    &EXPAND_DIMS,
    &GATHER,
    &GATHER_ND,
    &PAD,
    &PADV2,
    &RESHAPE,
    &REVERSE_V2,
    &SELECT,
    &SELECT_V2,
    &SLICE,
    &STRIDED_SLICE,
    &TRANSPOSE,
];

/// No op is lowered to more movers in a row than this.
const LONGEST_CHAIN: usize = 8;

fn lower_quantized_mover(ir: &mut Rewriter, op: Op) -> Match {
    expect(moves_values(ir, op) && ir.regions(op).is_empty())?;
    let params = params_of(ir, ir.result(op))?;
    require(
        is_activation(params) && params.granularity == Granularity::Tensor,
        "its result is not an activation with one scale",
    )?;
    let lowering = LOWERINGS.iter().find(|rewrite| rewrite.roots.contains(&ir.def(op)));
    (lowering.or_skip()?.apply)(ir, op)
}

/// quantize(move(dequantize(x)))  =>  move(x), on one scale
fn move_stored_values(ir: &mut Rewriter, op: Op) -> Match {
    let ([real], params) = (ir.inputs(op)?, params_of(ir, ir.result(op))?);
    expect(params.granularity == Granularity::Tensor && ir.constant(real).is_none())?;
    let stored = rounded(ir, real, params, LONGEST_CHAIN)?;
    ir.replace(op, stored)
}

fn rounded(ir: &mut Rewriter, real: Value, params: &Quantization, steps: usize) -> Match<Value> {
    let op = ir.defining_op(real).or_skip()?;
    if ir.is(op, &DEQUANTIZE) {
        return Some(ir.operand(op, 0))
            .filter(|&stored| ir.ty(stored).quantization() == Some(params))
            .or_miss("the scales differ");
    }
    if let Ok(data) = ir.tensor(real) {
        return quantized_constant(ir, params.quantize(&data)?, params.clone());
    }
    if steps == 0 || !KEEP_VALUES.contains(&ir.def(op)) || !ir.has_one_use(real) {
        return Err(Miss::OTHER_PATTERN);
    }
    let mut operands = ir.operands(op).to_vec();
    for operand in &mut operands {
        if ir.ty(*operand).dtype() == Some(DType::F32) {
            *operand = rounded(ir, *operand, params, steps - 1)?;
        }
    }
    let (def, attrs, ty) = (ir.def(op), ir.attrs(op).clone(), ir.ty(real));
    ir.build_as(def, &operands, attrs, ty.with_element(Type::quantized(params.clone())))
}
