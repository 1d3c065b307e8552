//! Folding what follows a layer into its weights and bias: batch norm, bias and scale.

use litesmith_ir::TypeKind;
use litesmith_ops::Binary;
use litesmith_ops::folding::ChannelOp;
use litesmith_tensor::{Granularity, Quantization};

use crate::passes::support::*;

pub static REWRITES: &[Rewrite] = rewrites![
    fold_add_into_bias: [ADD, SUB],
    fold_scale_into_weights: [MUL, DIV],
    move_constant_op_to_layer: [ADD, SUB, MUL, DIV],
];

/// The layer in front of `op`, and what the op does to that layer's channels.
fn layer_and_channel_op(ir: &Rewriter, op: Op) -> Match<(Linear, ChannelOp)> {
    let (value, constant) = with_constant(ir, op)?;
    let linear = Linear::open_at(ir, value)?;
    let vector = per_channel(ir, constant)?;
    require(vector.len() == 1 || vector.len() == linear.channels(ir)?, "the constant widens the result")?;
    let Binary { function, .. } = ir.op(op).means().or_skip()?;
    Ok((linear, ChannelOp::new(function, vector)?))
}

/// Makes the layer do the work of `op`, with these new operands. A constant of higher rank leaves a reshape.
fn absorb(ir: &mut Rewriter, op: Op, linear: Linear, changes: &[(usize, Value)]) -> Match {
    let (activation, mut result) = (same_activation(ir, op), ir.result(linear.op));
    require(!ir.is(linear.op, &CONV_3D_TRANSPOSE) || is_bare(ir, op), "the layer fuses no activation")?;
    let rank = ir.shape(with_constant(ir, op)?.1)?.len();
    if rank > ir.ty(result).rank().unwrap_or(1) {
        let shape = with_rank(ir.shape(result)?, rank);
        ir.place = Place::Before(op);
        result = reshape(ir, result, &shape)?;
    }
    ir.replace(op, result)?;
    changes.iter().for_each(|&(index, value)| ir.set_operand(linear.op, index, value));
    ir.attrs_mut(linear.op).extend(activation);
    Ok(())
}

/// conv(x, w, b) + c  =>  conv(x, w, b + c)
fn fold_add_into_bias(ir: &mut Rewriter, op: Op) -> Match {
    let (linear, shift) = layer_and_channel_op(ir, op)?;
    let bias = shift.fold_into_bias(linear.constant_bias(ir)?.as_ref(), linear.channels(ir)?)?;
    ir.place = Place::Before(linear.op);
    let bias = ir.make_constant(bias);
    absorb(ir, op, linear, &[(linear.bias, bias)])
}

/// conv(x, w, b) * c  =>  conv(x, w * c, b * c)
fn fold_scale_into_weights(ir: &mut Rewriter, op: Op) -> Match {
    let (linear, scale) = layer_and_channel_op(ir, op)?;
    ir.place = Place::Before(linear.op);
    let filter = ir.operand(linear.op, FILTER);
    let filter = if ir.constant(filter).is_some() {
        let scaled = scale.fold_into_weights(&linear.own_filter(ir)?, linear.output_axis)?;
        ir.make_constant(scaled)
    } else if let Ok((source, order)) = transposed_from(ir, filter) {
        let scaled = scale_trained_weights(ir, &scale, source, *order.get(linear.output_axis).or_skip()?)?;
        transpose(ir, scaled, &order)?
    } else {
        scale_trained_weights(ir, &scale, filter, linear.output_axis)?
    };
    let mut changes = vec![(FILTER, filter)];
    if let Some(bias) = linear.constant_bias(ir)? {
        let scaled = scale.fold_into_bias(Some(&bias), bias.len())?;
        changes.push((linear.bias, ir.make_constant(scaled)));
    }
    absorb(ir, op, linear, &changes)
}

/// For weights that were trained quantized: scaling their steps alike keeps the stored integers.
fn scale_trained_weights(ir: &mut Rewriter, scale: &ChannelOp, filter: Value, axis: usize) -> Match<Value> {
    let not_constant = |_| Miss::because("the weights are not a float constant");
    let stored = ir.operand(ir.producer(filter, &DEQUANTIZE).map_err(not_constant)?, 0);
    let quantize = ir.producer(stored, &QUANTIZE).map_err(not_constant)?;
    let weights = ir.tensor(ir.operand(quantize, 0)).map_err(not_constant)?;
    require(ir.has_one_use(filter), "other layers share the weights")?;
    let TypeKind::Quantized { parameters, expressed } = ir.ty(stored).element().kind() else {
        return Err(Miss::OTHER_PATTERN);
    };
    let parameters = scaled_parameters(parameters, &scale.factors()?, axis)?;
    let ty = ir.ty(stored).with_element(Type::new(TypeKind::Quantized { parameters, expressed: *expressed }));
    let float = ir.ty(filter);
    let scaled = ir.make_constant(scale.fold_into_weights(&weights, axis)?);
    let stored = ir.build_as(&QUANTIZE, &[scaled], attrs!["qtype" => ty], ty)?;
    ir.build_as(&DEQUANTIZE, &[stored], attrs![], float)
}

fn scaled_parameters(old: &Quantization, factors: &[f64], axis: usize) -> Match<Quantization> {
    let is_centred = old.zero_points.iter().all(|&zero| zero == 0);
    let keeps_levels = |&factor: &f64| factor > 0.0 || (factor < 0.0 && is_centred && old.min == -old.max);
    require(factors.iter().all(keeps_levels), "a factor would change the quantized weights")?;
    let mut new = old.clone();
    if factors.iter().any(|&factor| factor != factors[0]) {
        let suits = old.granularity == Granularity::Axis(axis)
            || (old.granularity == Granularity::Tensor && old.signed && is_centred);
        require(suits, "the weights cannot have a scale for each channel")?;
        new.granularity = Granularity::Axis(axis);
        new.scales.resize(factors.len(), old.scales[0]);
        new.zero_points.resize(factors.len(), old.zero_points[0]);
    }
    new.scales.iter_mut().zip(factors.iter().cycle()).for_each(|(scale, factor)| *scale *= factor.abs());
    Ok(new)
}

/// reshape(conv(x)) + c  =>  reshape(conv(x) + c), and likewise for a transpose, so that it can be folded
fn move_constant_op_to_layer(ir: &mut Rewriter, op: Op) -> Match {
    let (moved, constant) = with_constant(ir, op)?;
    let mover = ir
        .defining_op(moved)
        .filter(|&mover| ir.is(mover, &RESHAPE) || ir.is(mover, &TRANSPOSE))
        .or_skip()?;
    let [source, parameter] = ir.inputs(mover)?;
    let channels = Linear::open_at(ir, source)?.channels(ir)? as i64;
    used_once(ir, moved)?;
    let (tensor, target) = (ir.tensor(constant)?, ir.shape(moved)?);
    require(stays_within(ir, constant, moved), "the constant widens the result")?;
    let shape = with_rank(ir.shape(constant)?, target.len());
    let follows_channels = match transposition(ir, mover) {
        Ok((_, order)) if ir.is(mover, &TRANSPOSE) => {
            permuted(&shape, &inverse(&order)).last() == Some(&channels)
        }
        _ => {
            ir.is(mover, &RESHAPE)
                && shape.iter().zip(target).skip_while(|&(&size, _)| size == 1).all(|(size, own)| size == own)
        }
    };
    require(
        tensor.len() == 1 || (follows_channels && count(&shape) == channels),
        "the constant is not per channel",
    )?;
    let (vector, source_shape) = (ir.make_constant(tensor.reshaped(&[tensor.len()])?), ir.shape(source)?);
    let early = rebuild(ir, op, &[source, vector], source_shape)?;
    let late = rebuild(ir, mover, &[early, parameter], target)?;
    ir.replace(op, late)
}
