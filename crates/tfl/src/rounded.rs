//! Constants behind a `tfl.quantize` and a `tfl.dequantize`, as training for integers leaves weights.

use litesmith_ir::rewrite::{Match, OrMiss, Rewrite, Rewriter, expect};
use litesmith_ir::{Dim, Fact, Module, Op, Type, attrs, rewrites};
use litesmith_tensor::{DType, Granularity, Quantization};

use crate::ops::{DEQUANTIZE, PSEUDO_CONST, QUANTIZE};

/// Kernels take integer weights only straight from a constant. It serves the ops of tf and of tfl.
pub static MOVE_ROUNDED_CONSTANTS: &[Rewrite] = rewrites![move_rounded_constant: []];

fn is_transpose(module: &Module, op: Op) -> bool {
    matches!(module.def(op).name, "tfl.transpose" | "tf.Transpose")
}

fn is_reshape(module: &Module, op: Op) -> bool {
    matches!(module.def(op).name, "tfl.reshape" | "tfl.expand_dims" | "tfl.squeeze" | "tf.Reshape")
}

fn is_reversal(module: &Module, op: Op) -> bool {
    module.def(op).name == "tfl.reverse_v2"
}

/// The parameters of the result of a transpose, a reversal or a reshape, if its input has `params`.
pub fn moved_params(module: &Module, op: Op, params: &Quantization) -> Option<Quantization> {
    let axis = match params.granularity {
        Granularity::Tensor => return Some(params.clone()),
        Granularity::Axis(axis) => axis,
        Granularity::Blocks(_) => return None,
    };
    if is_reversal(module, op) {
        let rank = module.ty(module.result(op)).rank().filter(|&rank| rank > 0)? as i64;
        let axes = module.constant(module.operand(op, 1))?.to_i64s().ok()?;
        return axes.iter().all(|own| own.rem_euclid(rank) != axis as i64).then(|| params.clone());
    }
    if is_transpose(module, op) {
        let moved = module
            .constant(module.operand(op, 1))?
            .to_i64s()
            .ok()?
            .iter()
            .position(|&from| from == axis as i64)?;
        return Some(Quantization { granularity: Granularity::Axis(moved), ..params.clone() });
    }
    let dims = |value| Fact::of_type(module.ty(value)).shape.filter(|_| is_reshape(module, op));
    let (from, to) = (dims(module.operand(op, 0))?, dims(module.result(op))?);
    let inner = Dim::product(from.get(axis + 1..)?);
    // An axis that has swallowed those before it repeats the scales.
    let repeats = |own: usize| {
        to[own].exact_div(from[axis]).known().filter(|_| Dim::product(&to[own + 1..]).is_same(inner))
    };
    let (moved, repeats) = (0..to.len()).find_map(|own| Some((own, usize::try_from(repeats(own)?).ok()?)))?;
    let (scales, zero_points) = (params.scales.repeat(repeats), params.zero_points.repeat(repeats));
    Some(Quantization { granularity: Granularity::Axis(moved), scales, zero_points, ..params.clone() })
}

/// transpose(dequantize(quantize(w)))  =>  dequantize(quantize(transpose(w))), and likewise the others
fn move_rounded_constant(ir: &mut Rewriter, op: Op) -> Match {
    expect(is_transpose(ir, op) || is_reversal(ir, op) || is_reshape(ir, op))?;
    let stored = ir.operand(ir.producer(ir.operand(op, 0), &DEQUANTIZE)?, 0);
    let mut operands = vec![ir.tensor(ir.operand(ir.producer(stored, &QUANTIZE)?, 0))?];
    for &value in &ir.operands(op)[1..] {
        operands.push(ir.tensor(value)?);
    }
    let moved = ir.op(op).meaning()?.eval(&operands)?.swap_remove(0);
    let ty = Type::static_tensor(DType::F32, moved.shape());
    expect(ty.shape_is_compatible_with(ir.ty(ir.result(op))))?;
    let params = moved_params(ir, op, ir.ty(stored).quantization().or_skip()?)
        .or_miss("the axis of the scales is broken up")?;
    ir.constant_op = &PSEUDO_CONST;
    let (constant, quantized) = (ir.make_constant(moved), ty.with_element(Type::quantized(params)));
    let quantize = ir.add_op(&QUANTIZE, &[constant], &[quantized], attrs!["qtype" => quantized]);
    let stored = ir.result(quantize);
    let dequantize = ir.add_op(&DEQUANTIZE, &[stored], &[ty], attrs![]);
    let real = ir.result(dequantize);
    ir.replace(op, real)
}
