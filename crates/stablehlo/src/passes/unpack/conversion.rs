//! The arithmetic between real numbers and stored integers.

use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Attrs, OpDef, Result, Type, Value};
use litesmith_tensor::{DType, Granularity, Quantization, Tensor};

use crate::builder::{add, apply, apply_along, convert};
use crate::ops::*;
use crate::spot::is_symmetric;

/// `value` combined with one of `numbers`, or with one for each index along the quantized axis.
fn apply_each(
    ir: &mut Rewriter,
    def: &'static OpDef,
    value: Value,
    numbers: &[f64],
    params: &Quantization,
) -> Result<Value> {
    let axes = if let Granularity::Axis(axis) = params.granularity { vec![axis] } else { Vec::new() };
    let dtype = ir.ty(value).dtype().unwrap_or(DType::F32);
    let data = Tensor::from_f64s(dtype, &vec![numbers.len(); axes.len()], numbers)?;
    Ok(apply_along(ir, def, value, data, &axes))
}

/// Adds or subtracts the zero points.
pub(super) fn shift(
    ir: &mut Rewriter,
    def: &'static OpDef,
    value: Value,
    params: &Quantization,
) -> Result<Value> {
    if is_symmetric(params) {
        return Ok(value);
    }
    apply_each(ir, def, value, &Vec::from_iter(params.zero_points.iter().map(|&zero| zero as f64)), params)
}

/// Half floats have too few digits for the levels.
fn working_type(real: Type) -> DType {
    if real.dtype() == Some(DType::F64) { DType::F64 } else { DType::F32 }
}

pub(super) fn quantize(ir: &mut Rewriter, real: Value, params: &Quantization) -> Result<Value> {
    let dtype = working_type(ir.ty(real));
    let real = convert(ir, real, dtype);
    let steps = apply_each(ir, &DIVIDE, real, &params.scales, params)?;
    let level = shift(ir, &ADD, steps, params)?;
    let (min, max) =
        (Tensor::full(dtype, &[], params.min as f64)?, Tensor::full(dtype, &[], params.max as f64)?);
    let (operands, ty) = ([ir.make_constant(min), level, ir.make_constant(max)], ir.ty(level));
    let clamped = add(ir, &CLAMP, &operands, Attrs::new(), ty);
    let rounded = apply(ir, &ROUND_NEAREST_EVEN, &[clamped]);
    Ok(convert(ir, rounded, params.storage()))
}

pub(super) fn dequantize(
    ir: &mut Rewriter,
    mut stored: Value,
    params: &Quantization,
    element: Type,
) -> Result<Value> {
    if ir.constant(stored).is_some() {
        // XLA would otherwise fold the weights back to float as it compiles.
        stored = apply(ir, &OPTIMIZATION_BARRIER, &[stored]);
    }
    let level = convert(ir, stored, working_type(element));
    let steps = shift(ir, &SUBTRACT, level, params)?;
    let real = apply_each(ir, &MULTIPLY, steps, &params.scales, params)?;
    Ok(convert(ir, real, element))
}
