//! Batch norm as the scale and the shift that it amounts to.

use litesmith_ir::rewrite::{Match, Rewrite, Rewriter};
use litesmith_ir::{Attrs, Op, OpDef, Pass, Type, TypeKind, Value, attrs, rewrites, verify};

use crate::attrs::sizes;
use crate::ops::shape::SHAPE_OF;
use crate::ops::{
    ADD, BATCH_NORM_INFERENCE, BROADCAST_IN_DIM, DYNAMIC_BROADCAST_IN_DIM, MULTIPLY, RSQRT, SUBTRACT,
};

pub const UNFUSING: &[Rewrite] = rewrites![unfuse_batch_norm: [BATCH_NORM_INFERENCE]];

pub static UNFUSE_BATCH_NORM: Pass =
    Pass { rewrites: &[UNFUSING], ..Pass::new("Turn batch norm into a product and a sum", super::rewrite) };

fn unfuse_batch_norm(ir: &mut Rewriter, op: Op) -> Match {
    verify::shapes(ir.op(op))?;
    let [input, scale, offset, mean, variance] = ir.inputs(op)?;
    let (axis, epsilon, dtype) =
        (ir.op(op).size("feature_index")?, ir.op(op).float("epsilon")?, ir.dtype(variance)?);
    let epsilon = ir.make_scalar(dtype, epsilon)?;
    let epsilon = broadcast_like(ir, epsilon, &[], variance)?;
    let padded = compute(ir, &ADD, &[variance, epsilon])?;
    let inverse_deviation = compute(ir, &RSQRT, &[padded])?;
    let factor = compute(ir, &MULTIPLY, &[inverse_deviation, scale])?;
    let scaled_mean = compute(ir, &MULTIPLY, &[factor, mean])?;
    let shift = compute(ir, &SUBTRACT, &[offset, scaled_mean])?;
    let factor = broadcast_like(ir, factor, &[axis], input)?;
    let scaled = compute(ir, &MULTIPLY, &[input, factor])?;
    let shift = broadcast_like(ir, shift, &[axis], input)?;
    ir.replace_with(op, &ADD, &[scaled, shift], Attrs::new())
}

fn compute(ir: &mut Rewriter, def: &'static OpDef, operands: &[Value]) -> Match<Value> {
    let ty = ir.ty(operands[0]);
    ir.build_as(def, operands, Attrs::new(), ty)
}

fn broadcast_like(ir: &mut Rewriter, value: Value, axes: &[usize], like: Value) -> Match<Value> {
    let (ty, attrs) = (ir.ty(like), attrs!["broadcast_dimensions" => sizes(axes)]);
    if ty.static_shape().is_some() {
        return ir.build_as(&BROADCAST_IN_DIM, &[value], attrs, ty);
    }
    let list = Type::tensor(Type::new(TypeKind::Index), &[ir.shape(like)?.len() as i64]);
    let shape = ir.build_as(&SHAPE_OF, &[like], Attrs::new(), list)?;
    ir.build_as(&DYNAMIC_BROADCAST_IN_DIM, &[value, shape], attrs, ty)
}
