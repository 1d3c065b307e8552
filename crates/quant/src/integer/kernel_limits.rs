//! Fitting integer ops to what their kernels take. Calibration gives any scales, as for a layer that is always zero.

use litesmith_ir::def::QuantRule;
use litesmith_ir::rewrite::{Match, OrMiss, Rewrite, Rewriter, expect, require};
use litesmith_ir::{Op, Place, Type, Value, attrs, rewrites};
use litesmith_ops::quantized::Comparison;
use litesmith_tensor::{DType, Quantization, Tensor};
use litesmith_tfl::ops::*;

use super::resize::resize_by_products;
use super::sums::{add_wide_bias, bound_on_sums, largest_level, term_count};
use crate::pairs;

pub(super) const FITTINGS: &[Rewrite] = rewrites![
    coarsen_result: [],
    drop_unreachable_bound: [AVERAGE_POOL_2D, MAX_POOL_2D],
    add_wide_bias: [FULLY_CONNECTED],
    resize_by_products: [RESIZE_BILINEAR],
    rescale_in_general: [ADD, SUB],
    match_rank_of_number: [ADD, SUB, MUL, MAXIMUM, MINIMUM, SQUARED_DIFFERENCE],
    magnify_compared_values: [EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL],
    clamp_before_root: [SQRT, RSQRT],
];

/// Kernels abort or refuse at a factor of 256. Steps that fine hold nothing but the operands' rounding.
const LARGEST_RESCALING: f64 = 128.0;
/// A kernel scales a result in 32 bits before it clamps it, and needs two of them to spare.
const LARGEST_UNCLAMPED: f64 = (1 << 29) as f64;
/// The optimized kernels for 8-bit arithmetic add the zero point in 16 bits, before they clamp.
const LARGEST_UNCLAMPED_IN_VECTORS: f64 = (i16::MAX - 256) as f64;

/// The finest step that the op's kernel can give its result.
pub(super) fn least_scale(ir: &Rewriter, op: Op) -> f64 {
    let params = |index: usize| ir.operands(op).get(index).and_then(|&value| ir.ty(value).quantization());
    let step =
        |index: usize| params(index).map_or(0.0, |params| params.scales.iter().copied().fold(0.0, f64::max));
    let magnitude = |index: usize| step(index) * params(index).map_or(0.0, largest_level);
    let def = ir.def(op);
    let computed_step = match def.quant {
        QuantRule::Affine { input, weights, .. } => step(input) * step(weights),
        _ if def == &ADD || def == &SUB => step(0).max(step(1)),
        _ if def == &MUL => step(0) * step(1),
        _ if def == &SQUARED_DIFFERENCE => step(0).max(step(1)).powi(2),
        // tflite-micro fills its table with `exp(x) - 1` in float32, which resolves no finer step.
        _ if def == &ELU => LARGEST_RESCALING * f64::from(f32::EPSILON),
        // This kernel refuses a factor of 128.
        _ if def == &HARD_SWISH => 2.0 * step(0),
        _ => 0.0,
    };
    let unclamped = match def.quant {
        QuantRule::Affine { bias, .. } => largest_result_of_layer(ir, op, computed_step, bias),
        _ if def == &ADD || def == &SUB => magnitude(0) + magnitude(1),
        _ if def == &MUL => magnitude(0) * magnitude(1),
        _ if def == &PRELU => magnitude(0) * magnitude(1).max(1.0),
        _ if def == &LEAKY_RELU => {
            magnitude(0) * ir.view::<LeakyReluOp>(op).map_or(1.0, |own| own.alpha.abs().max(1.0))
        }
        _ if def == &SUM => magnitude(0) * term_count(ir.op(op)).unwrap_or(1.0),
        _ if [&RELU, &RELU6, &RELU_N1_TO_1, &RELU_0_TO_1, &ABS, &MEAN, &QUANTIZE].contains(&def) => {
            magnitude(0)
        }
        _ if computed_step == 0.0 => return 0.0,
        _ => 0.0,
    };
    // The level of an activation's bound has to fit too.
    let is_bounded = matches!(Fused::of(ir.op(op)), Fused::Relu6 | Fused::ReluN1To1)
        || [&RELU6, &RELU_N1_TO_1, &RELU_0_TO_1].contains(&def);
    let bound = if is_bounded { 6.0 } else { 0.0 };
    let is_vectorized = [&ADD, &SUB, &MUL].contains(&def) && params(0).is_some_and(|params| params.bits == 8);
    let most_steps = if is_vectorized { LARGEST_UNCLAMPED_IN_VECTORS } else { LARGEST_UNCLAMPED };
    (computed_step / LARGEST_RESCALING).max(unclamped / most_steps).max(bound / LARGEST_UNCLAMPED)
}

/// A bound on the real results of a layer whose sums have the scale `step`, before its activation.
fn largest_result_of_layer(ir: &Rewriter, op: Op, step: f64, bias: Option<usize>) -> f64 {
    let Some(output) = ir.results(op).first().and_then(|&result| ir.ty(result).quantization()) else {
        return 0.0;
    };
    let harmless_sum = output.scales[0] * LARGEST_UNCLAMPED / step / 2.0;
    let largest_bias = bias.filter(|&bias| ir.op(op).has_operand(bias)).and_then(|bias| {
        let real = ir
            .op(op)
            .operand_type(bias)
            .quantization()?
            .dequantize(ir.op(op).constant_operand(bias)?)
            .ok()?;
        Some(real.to_f64s().ok()?.into_iter().map(f64::abs).fold(0.0, f64::max))
    });
    step * bound_on_sums(ir.op(op), harmless_sum).unwrap_or(0.0) + largest_bias.unwrap_or(0.0)
}

/// The users that need the finer scale get it from a conversion.
fn coarsen_result(ir: &mut Rewriter, op: Op) -> Match {
    let &result = ir.results(op).first().or_skip()?;
    let (fine, least) = (ir.ty(result).quantization().or_skip()?, least_scale(ir, op));
    expect(fine.bits <= 16 && matches!(fine.scales[..], [scale] if scale < least))?;
    let uses: Vec<_> = ir.uses(result).filter(|used| !ir.is(used.op, &DEQUANTIZE)).collect();
    let coarse = pairs::quantized_type(ir, result, Quantization { scales: vec![least], ..fine.clone() });
    ir.set_type(result, coarse);
    if ir.is(op, &QUANTIZE) {
        ir.set_attr(op, "qtype", coarse);
    }
    ir.place = Place::After(op);
    let converted = pairs::quantize(ir, result, fine.clone());
    uses.into_iter().for_each(|used| ir.set_operand(used.op, used.index(), converted));
    Ok(())
}

/// A pool has its input's scale, on which the level of an activation's bound may not fit in 32 bits.
fn drop_unreachable_bound(ir: &mut Rewriter, op: Op) -> Match {
    let params = ir.ty(ir.result(op)).quantization().or_skip()?;
    let (bound, unbounded) = match Fused::of(ir.op(op)) {
        Fused::Relu6 => (6.0, Fused::Relu),
        Fused::ReluN1To1 => (1.0, Fused::None),
        _ => return expect(false),
    };
    require(bound / params.scales[0] > LARGEST_UNCLAMPED, "the kernel can hold the bound")?;
    ir.set_attr(op, ACTIVATION, unbounded);
    Ok(())
}

/// Where all scales are near powers of two, a 16-bit kernel only shifts unless told otherwise, and then refuses most.
fn rescale_in_general(ir: &mut Rewriter, op: Op) -> Match {
    let is_near_power = |ty: &Type| {
        let exponent =
            ty.quantization().filter(|params| params.bits == 16).map(|params| params.scales[0].log2());
        exponent.is_some_and(|exponent| (exponent - exponent.round()).abs() < 2e-3)
    };
    let types = ir.types(&[ir.operands(op), ir.results(op)].concat());
    expect(types.iter().all(is_near_power) && ir.op(op).bool("pot_scale_int16")?)?;
    ir.set_attr(op, "pot_scale_int16", false);
    Ok(())
}

/// XNNPACK forgets the axes of a quantized constant that holds one number, so the other operand must have them.
fn match_rank_of_number(ir: &mut Rewriter, op: Op) -> Match {
    let operands: [_; 2] = ir.inputs(op)?;
    let is_number = |&index: &usize| ir.constant(operands[index]).is_some_and(|data| data.len() == 1);
    let other = 1 - (0..2).find(is_number).or_skip()?;
    let (value, shape) = (operands[other], ir.shape(operands[other])?);
    expect(ir.op(op).is_quantized() && shape.len() < ir.shape(operands[1 - other])?.len())?;
    let (axis, ty) = (ir.make_scalar(DType::I32, 0.0)?, ir.ty(value).with_shape(&[&[1], shape].concat()));
    let wider = ir.build_as(&EXPAND_DIMS, &[value, axis], attrs![], ty)?;
    ir.set_operand(op, other, wider);
    Ok(())
}

/// The 8-bit kernels take values for equal that are within 1/256, whatever their scales. So both operands are
/// multiplied by one factor, which changes their scales and not their integers.
fn magnify_compared_values(ir: &mut Rewriter, op: Op) -> Match {
    let operands: [Value; 2] = ir.inputs(op)?;
    let scale = |value: Value| {
        ir.ty(value).quantization().filter(|params| params.bits == 8).map(|params| params.scales[0])
    };
    let coarser = scale(operands[0]).or_skip()?.max(scale(operands[1]).or_skip()?);
    require(coarser < Comparison::RESOLUTION, "the kernel tells its steps apart")?;
    // The kernels take only scales below 1.
    let factor = 0.5 / coarser;
    for (index, operand) in operands.into_iter().enumerate() {
        let magnified = magnified(ir, operand, factor)?;
        ir.set_operand(op, index, magnified);
    }
    Ok(())
}

fn magnified(ir: &mut Rewriter, value: Value, factor: f64) -> Match<Value> {
    let params = ir.ty(value).quantization().or_skip()?;
    let ty = pairs::quantized_type(
        ir,
        value,
        Quantization { scales: vec![params.scales[0] * factor], ..params.clone() },
    );
    if let Some(stored) = ir.constant(value).cloned() {
        return Ok(pairs::quantized_constant(ir, ty, stored)?);
    }
    let one_step = Type::quantized(Quantization::per_tensor(params.bits, params.signed, factor, 0));
    let factor = pairs::quantized_constant(
        ir,
        Type::tensor(one_step, &[]),
        Tensor::full(params.storage(), &[], 1.0)?,
    )?;
    ir.build_as(&MUL, &[value, factor], attrs![], ty)
}

/// These kernels stop the model at a negative input, which rounding can make of a small positive one.
fn clamp_before_root(ir: &mut Rewriter, op: Op) -> Match {
    let [input] = ir.inputs(op)?;
    let (ty, producer) = (ir.ty(input), ir.defining_op(input));
    let params = ty.quantization().or_skip()?;
    require(params.zero_points[0] > params.min, "its input has no negative values")?;
    let activation = producer.map(|producer| Fused::of(ir.op(producer)));
    let is_clamped = matches!(activation, Some(Fused::Relu | Fused::Relu6))
        || producer.is_some_and(|producer| [&RELU, &RELU6, &ABS].contains(&ir.def(producer)));
    require(!is_clamped, "its input is never negative")?;
    let can_fuse = activation == Some(Fused::None) && ir.has_one_use(input);
    if let Some(producer) = producer.filter(|&own| can_fuse && [&ADD, &SUB, &MUL].contains(&ir.def(own))) {
        ir.set_attr(producer, ACTIVATION, Fused::Relu);
    } else {
        let clamped = ir.build_as(&RELU, &[input], attrs![], ty)?;
        ir.set_operand(op, 0, clamped);
    }
    Ok(())
}
