//! The `integer` hooks of rows: which kernel LiteRT's reference picks for an op's quantized types.
//!
//! Where it picks none of these, the op is computed in float and rounded once.

use litesmith_ir::eval::simulated;
use litesmith_ops::quantized::{
    Arithmetic, AveragePool, Bilinear, Comparison, Curve, Hybrid, L2Normalization, NonNegative, Params,
    Piecewise, Product, ReduceProduct, Rounding, RowProduct, Sum, WideSoftmax, WideningSoftmax,
};
use litesmith_tensor::{Granularity, Tensor};

use super::prelude::*;

fn params(ty: litesmith_ir::Type) -> Option<Params> {
    Params::new(ty.quantization()?).ok()
}

/// The scales of these operands and of the result, if all are quantized with one scale.
fn params_of<const N: usize>(op: OpRef, operands: [usize; N]) -> Option<([Params; N], Params)> {
    let inputs: Vec<_> =
        operands.into_iter().map(|index| params(op.operand_type(index))).collect::<Option<_>>()?;
    let activation = fused(op).unwrap_or(Activation::NONE);
    Some((inputs.try_into().ok()?, params(op.result_type(0).ok()?)?.clamped(activation)))
}

pub fn arithmetic(op: OpRef, function: BinaryFn) -> Meant {
    params_of(op, [0, 1])
        .map_or_else(|| simulated(op), |(operands, output)| is(Arithmetic { function, operands, output }))
}

/// A change of scale, with `slope` below zero, and then the bounds of `clamp`.
pub fn piecewise(op: OpRef, slope: f32, clamp: Option<Unary>) -> Meant {
    let Some(([input], output)) = params_of(op, [0]) else { return simulated(op) };
    is(Piecewise { input, output: output.clamped(Activation(clamp)), slope })
}

/// A function that the kernel may look up in a table or compute in fixed point.
pub fn curve(op: OpRef, function: Unary) -> Meant {
    let Some(([input], output)) = params_of(op, [0]) else { return simulated(op) };
    Curve::new(function, input, output)?.map_or_else(|| simulated(op), is)
}

/// A curve whose kernel stops the model at a negative input.
pub fn root(op: OpRef, function: Unary) -> Meant {
    let Some(input) = params(op.operand_type(0)) else { return simulated(op) };
    is(NonNegative { input, function: curve(op, function)? })
}

pub fn comparison(op: OpRef, relation: Relation) -> Meant {
    match [0, 1].map(|index| params(op.operand_type(index))) {
        [Some(left), Some(right)] if !left.is_wide() => {
            is(Comparison { compare: Compare::new(relation), operands: [left, right] })
        }
        _ => simulated(op),
    }
}

pub fn softmax(op: OpRef) -> Meant {
    let beta = op.float("beta")? as f32;
    match params_of(op, [0]) {
        Some(([input], output)) if input.is_wide() => is(WideSoftmax::new(beta, input, output)),
        Some(([input], output)) if output.is_wide() => is(WideningSoftmax { beta, input, output }),
        _ => simulated(op),
    }
}

pub fn l2_normalization(op: OpRef) -> Meant {
    params_of(op, [0])
        .map_or_else(|| simulated(op), |([input], output)| is(L2Normalization { input, output }))
}

/// The kernel for uint8 computes in float.
pub fn bilinear(op: OpRef, resize: Resize) -> Meant {
    if params(op.operand_type(0)).is_some_and(Params::is_signed) {
        is(Bilinear(resize))
    } else {
        simulated(op)
    }
}

pub fn reduce_product(op: OpRef) -> Meant {
    let Some(([input], output)) = params_of(op, [0]) else { return simulated(op) };
    is(ReduceProduct { keep_dims: op.bool("keep_dims")?, input, output })
}

pub fn sum(op: OpRef, is_mean: bool) -> Meant {
    let Some(([input], output)) = params_of(op, [0]) else { return simulated(op) };
    is(Sum { is_mean, keep_dims: op.bool("keep_dims")?, input, output })
}

pub fn average_pool(op: OpRef, pool: Pool) -> Meant {
    params_of(op, [0]).map_or_else(|| simulated(op), |(_, output)| is(AveragePool::new(pool, output)))
}

/// `sums` is the op's meaning without its activation.
pub fn product(op: OpRef, sums: impl Meaning + 'static) -> Meant {
    let QuantRule::Affine { input, weights, axis, .. } = op.def().quant else { return simulated(op) };
    let Some(parameters) = op.operand_type(weights).quantization() else { return simulated(op) };
    if op.operand_type(input).dtype() == Some(DType::F32) {
        return hybrid(op, input, parameters.granularity);
    }
    let has_channels_last = parameters.granularity == Granularity::Tensor
        || Some(parameters.granularity) == axis.map(Granularity::Axis);
    let Some(([params], output)) = params_of(op, [input]).filter(|_| has_channels_last) else {
        return simulated(op);
    };
    let channel_axis: fn(usize) -> usize = match axis {
        Some(0) => |_| 0,
        None if op.bool("adj_y")? => |rank| rank.saturating_sub(2),
        _ => |rank| rank.saturating_sub(1),
    };
    let rounding = match (op.def() == &super::FULLY_CONNECTED, sums_in_64_bits(op)) {
        (true, true) => Rounding::Real,
        (true, false) => Rounding::NarrowReal,
        (false, true) => Rounding::WideFixedPoint,
        (false, false) => Rounding::FixedPoint,
    };
    is(Product::new(Box::new(sums), (input, weights), channel_axis, (params, parameters, output), rounding))
}

/// Whether the kernel of a quantized layer has an accumulator of 64 bits rather than 32.
fn sums_in_64_bits(op: OpRef) -> bool {
    let QuantRule::Affine { input, bias, .. } = op.def().quant else { return false };
    let bias = bias.filter(|&bias| op.has_operand(bias)).map(|bias| op.operand_type(bias));
    let accumulator = bias.or_else(|| op.type_attr("quantized_bias_type").ok());
    let is_wide = match accumulator.and_then(|ty| ty.storage()) {
        Some(DType::I64) => true,
        Some(DType::I32) => false,
        // Only the reference kernel gives a dense layer without a bias 64 bits, and users run the default one.
        _ => op.def() != &super::FULLY_CONNECTED,
    };
    is_wide && In(input, QI16).holds(op)
}

/// Products of matrices round each row by itself, and convolutions each image.
fn hybrid(op: OpRef, input: usize, weights: Granularity) -> Meant {
    fn last(tensor: &Tensor) -> usize {
        tensor.shape().last().copied().unwrap_or(1)
    }
    fn image(tensor: &Tensor) -> usize {
        tensor.shape().iter().skip(1).product()
    }
    let asked = op.bool("asymmetric_quantize_inputs").unwrap_or(false);
    let (part, asymmetric): (fn(&[Tensor]) -> usize, _) = match op.name() {
        "tfl.fully_connected" => {
            (|inputs| last(&inputs[1]), asked || matches!(weights, Granularity::Blocks(_)))
        }
        "tfl.batch_matmul" if op.bool("adj_x")? => return simulated(op),
        "tfl.batch_matmul" => (|inputs| last(&inputs[0]), asked),
        "tfl.transpose_conv" => (|inputs| image(&inputs[2]), true),
        name => (|inputs| image(&inputs[0]), name != "tfl.conv_2d" || weights != Granularity::Tensor),
    };
    let in_float = single_row(op)?.map_or_else(|| simulated(op), is)?;
    is(Hybrid { in_float, input, part, asymmetric })
}

/// For a dense layer on one row, whose weights have a scale for each row or block.
fn single_row(op: OpRef) -> Result<Option<RowProduct>> {
    let Some(parameters) = op.operand_type(1).quantization().filter(|_| op.def() == &super::FULLY_CONNECTED)
    else {
        return Ok(None);
    };
    let depth =
        op.operand_type(1).static_shape().and_then(|shape| shape.get(1).copied()).filter(|&depth| depth > 0);
    let has_runs_in_rows = match parameters.granularity {
        Granularity::Axis(axis) => axis == 0,
        Granularity::Blocks(size) => depth.is_some_and(|depth| depth.is_multiple_of(size)),
        Granularity::Tensor => false,
    };
    let is_plain =
        parameters.storage() == DType::I8 && parameters.zero_points.iter().all(|&point| point == 0);
    let has_float_bias = !op.has_operand(2) || op.operand_type(2).dtype() == Some(DType::F32);
    let is_one_row = depth.is_some() && op.operand_type(0).element_count() == depth;
    if !(has_runs_in_rows && is_plain && has_float_bias && is_one_row) {
        return Ok(None);
    }
    Ok(Some(RowProduct::new(super::linear::fully_connected(op, fused(op)?)?, parameters)))
}
