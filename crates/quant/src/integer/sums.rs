//! Keeping the sums of layers and reductions within the 32 bits that most kernels have for them.

use litesmith_ir::def::QuantRule;
use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, expect, require};
use litesmith_ir::{Module, Op, OpRef, Result, Type};
use litesmith_tensor::{DType, Quantization, Tensor};
use litesmith_tfl::ops::*;

use crate::pairs::{self, params_after, params_before};
use crate::params::{Range, for_sums};

/// Half of the range. The rest is for a bias, or for inputs that reach further than the samples.
pub(super) const LARGEST_SUM: f64 = (1u32 << 30) as f64;
pub(super) const INT32_RANGE: f64 = i32::MAX as f64;

/// How many steps from zero the stored values reach.
pub(super) fn largest_level(params: &Quantization) -> f64 {
    let reach = |&zero_point: &i64| (params.max - zero_point).max(zero_point - params.min);
    params.zero_points.iter().map(reach).max().unwrap_or(0) as f64
}

/// The axis of a layer's weights along which its output channels lie.
fn channel_axis(op: OpRef, rank: usize) -> usize {
    match op.def().quant {
        QuantRule::Affine { axis: Some(axis), .. } => axis,
        _ if op.view::<BatchMatMulOp>().is_some_and(|product| product.adj_y) => rank.saturating_sub(2),
        _ => rank.saturating_sub(1),
    }
}

/// How many terms one result of a layer, a sum, a mean or an average has, if that is known.
pub(super) fn term_count(op: OpRef) -> Option<f64> {
    let product = |shape: &[i64], counts: &dyn Fn(usize) -> bool| {
        let sizes = shape.iter().enumerate().filter(|&(axis, _)| counts(axis));
        sizes.map(|(_, &size)| (size >= 0).then_some(size as f64)).product::<Option<f64>>()
    };
    if let QuantRule::Affine { weights, axis, .. } = op.def().quant {
        let shape = op.operand_type(weights).shape()?;
        let batch_axes = if axis.is_none() { shape.len().saturating_sub(2) } else { 0 };
        return product(shape, &|axis| axis >= batch_axes && axis != channel_axis(op, shape.len()));
    }
    if let Some(pool) = op.view::<PoolOp>() {
        return Some(pool.filter_height as f64 * pool.filter_width as f64);
    }
    let (shape, axes) = (op.operand_type(0).shape()?, op.constant_operand(1)?.to_i64s().ok()?);
    product(shape, &|axis| axes.iter().any(|own| own.rem_euclid(shape.len() as i64) == axis as i64))
}

/// For each output channel, the largest magnitude that any input gives the sum of `weights` times its steps.
pub(super) fn largest_sums(op: OpRef, weights: &Tensor, input: &Quantization) -> Result<Vec<f64>> {
    let axis = channel_axis(op, weights.rank());
    let channels = weights.shape().get(axis).copied().unwrap_or(1);
    let run: usize = weights.shape().iter().skip(axis + 1).product();
    let mut totals = vec![(0.0, 0.0); channels];
    for (values, channel) in weights.values::<f32>()?.chunks(run.max(1)).zip((0..channels).cycle()) {
        let (positive, negative) = &mut totals[channel];
        for &value in values {
            *positive += f64::from(value.max(0.0));
            *negative -= f64::from(value.min(0.0));
        }
    }
    weights.release_pages();
    let above = (input.max - input.zero_points[0]) as f64;
    let below = (input.zero_points[0] - input.min) as f64;
    let largest = |(positive, negative): (f64, f64)| {
        f64::max(positive * above + negative * below, positive * below + negative * above)
    };
    Ok(totals.into_iter().map(largest).collect())
}

/// A bound on the sums of a quantized layer, without its bias. Only one above `enough` is made tight.
pub(super) fn bound_on_sums(op: OpRef, enough: f64) -> Option<f64> {
    let QuantRule::Affine { input, weights, .. } = op.def().quant else { return None };
    let (input, own) = (op.operand_type(input).quantization()?, op.operand_type(weights).quantization()?);
    let rough = term_count(op)? * largest_level(input) * largest_level(own);
    let Some(stored) = op.constant_operand(weights).filter(|_| rough > enough) else { return Some(rough) };
    let unscaled = Quantization { scales: vec![1.0; own.scales.len()], ..own.clone() };
    let steps = unscaled.dequantize(&stored.reinterpreted(own.storage(), stored.shape()).ok()?).ok()?;
    Some(largest_sums(op, &steps, input).ok()?.into_iter().fold(0.0, f64::max).min(rough))
}

/// A 16-bit dense layer sums in 64 bits only if its bias has them. Without the need, 32 bits are faster.
pub(super) fn add_wide_bias(ir: &mut Rewriter, op: Op) -> Match {
    let [input, weights, _] = ir.inputs(op)?;
    let (input, own) = ir.ty(input).quantization().zip(ir.ty(weights).quantization()).or_skip()?;
    let layer = ir.op(op);
    expect(input.bits == 16 && !layer.has_operand(2) && layer.attr("quantized_bias_type").is_none())?;
    require(
        bound_on_sums(layer, INT32_RANGE).is_none_or(|bound| bound > INT32_RANGE),
        "its sums fit in 32 bits",
    )?;
    let channels = usize::try_from(*ir.shape(weights)?.first().or_skip()?).ok().or_skip()?;
    let scales = own.scales.iter().map(|scale| scale * input.scales[0]).collect();
    let ty = Type::static_tensor(Type::quantized(for_sums(64, scales)), &[channels]);
    let zeros = pairs::quantized_constant(ir, ty, Tensor::full(DType::I64, &[channels], 0.0)?)?;
    ir.set_operand(op, 2, zeros);
    Ok(())
}

/// Rounds the terms of a long reduction to fewer bits. Their errors average out.
pub(super) fn coarsen_terms(module: &mut Module, op: Op) {
    if ![&SUM, &MEAN, &AVERAGE_POOL_2D].contains(&module.def(op)) {
        return;
    }
    let result = module.result(op);
    let Some((input, output)) =
        params_before(module, module.operand(op, 0)).zip(params_after(module, result))
    else {
        return;
    };
    let largest_sum = match term_count(module.op(op)) {
        Some(count) => count * largest_level(input),
        None if module.is(op, &SUM) => Range::of(output).magnitude() / input.scales[0],
        None => return,
    };
    if largest_sum <= INT32_RANGE {
        return;
    }
    let scale = input.scales[0] * largest_sum / LARGEST_SUM;
    // Pooling sums the stored integers, to which a zero point would add.
    let zero_point = if input.signed { 0 } else { input.zero_points[0] };
    let coarse = Quantization::per_tensor(input.bits, input.signed, scale, zero_point);
    pairs::convert_operand(module, op, 0, coarse.clone());
    if module.is(op, &AVERAGE_POOL_2D) {
        pairs::attach(module, result, coarse, |_, _| true);
    }
}

/// The same for the factors of an 8-bit product of two activations.
pub(super) fn coarsen_factors(module: &mut Module, op: Op) {
    let Some(largest_sum) = largest_computed_sum(module, op).filter(|_| module.is(op, &BATCH_MATMUL)) else {
        return;
    };
    if largest_sum <= INT32_RANGE || largest_sum.is_infinite() {
        return;
    }
    let factor = (largest_sum / LARGEST_SUM).sqrt();
    for index in [0, 1] {
        let Some(fine) = params_before(module, module.operand(op, index)) else { continue };
        let coarse = Quantization { scales: vec![fine.scales[0] * factor], ..fine.clone() };
        pairs::convert_operand(module, op, index, coarse);
    }
}

/// A bound on the sums of a marked 8-bit layer whose weights are computed. A dynamic depth makes it infinite.
fn largest_computed_sum(module: &Module, op: Op) -> Option<f64> {
    let QuantRule::Affine { input, weights, .. } = module.def(op).quant else { return None };
    let (input, weights) = (module.operand(op, input), module.operand(op, weights));
    let (input_params, weights_params) = (params_before(module, input)?, params_before(module, weights)?);
    let count = term_count(module.op(op)).unwrap_or(f64::INFINITY);
    let is_computed = pairs::rounded_constant(module, weights).is_none();
    (input_params.bits <= 8 && is_computed)
        .then(|| count * largest_level(input_params) * largest_level(weights_params))
}

/// Whether `op` is a 16-bit mean of an unknown number of elements.
pub(super) fn is_unbounded_mean(module: &Module, op: Op) -> bool {
    let is_wide = params_before(module, module.operand(op, 0)).is_some_and(|params| params.bits > 8);
    is_wide && term_count(module.op(op)).is_none()
}

/// Whether the op's sums can overflow, and neither coarser terms nor coarser weights are an option.
pub(super) fn must_overflow(module: &Module, op: Op) -> bool {
    let params = |index: usize| params_before(module, module.operand(op, index));
    if let QuantRule::Affine { input, weights, .. } = module.def(op).quant {
        return match largest_computed_sum(module, op) {
            // The range of the result then says how large the sums were.
            Some(f64::INFINITY) => {
                let step = |index: usize| params(index).map_or(1.0, |params| params.scales[0]);
                let output = module.results(op).first().and_then(|&result| params_after(module, result));
                output.is_some_and(|output| {
                    Range::of(output).magnitude() > LARGEST_SUM * step(input) * step(weights)
                })
            }
            Some(largest_sum) => largest_sum > INT32_RANGE && !module.is(op, &BATCH_MATMUL),
            None => false,
        };
    }
    let row = module.op(op).operand_type(0).shape().and_then(<[i64]>::last);
    let Some((&row, input)) = row.zip(params(0)) else { return false };
    let largest_term = match module.def(op) {
        def if def == &L2_NORMALIZATION => largest_level(input).powi(2),
        def if def == &SOFTMAX && input.bits > 8 => f64::from(i16::MAX),
        _ => 0.0,
    };
    row as f64 * largest_term > INT32_RANGE
}
