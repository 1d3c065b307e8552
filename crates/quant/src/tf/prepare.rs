//! Folding the scales and shifts that follow a layer, such as a batch norm's, into its weights and its bias.

use litesmith_ir::rewrite::{Driver, Match, Miss, OrMiss, Rewrite, Rewriter, expect, require};
use litesmith_ir::{Attrs, Op, Pass, Place, Value, rewrites};
use litesmith_ops::BinaryFn;
use litesmith_ops::folding::ChannelOp;
use litesmith_tensor::{DType, Tensor};
use litesmith_tf::ops::*;
use litesmith_tf::passes::{CONTROL_FLOW, HARMLESS};

use super::spot::layer_kind;
use crate::pairs::float_constant;

pub static PREPARE_LIFTING: Pass = Pass {
    rewrites: &[HARMLESS, CONTROL_FLOW, FOLDS],
    ..Pass::new(
        "Drop identities, and fold batch norms, scales and shifts into layers",
        |module, config, session| {
            Driver::new(config.rewrites).with_constants(&CONST).without_folding().run(module, session)
        },
    )
};

static FOLDS: &[Rewrite] = rewrites![
    unfuse_batch_norm_of_layer: [FUSED_BATCH_NORM, FUSED_BATCH_NORM_V2, FUSED_BATCH_NORM_V3],
    fold_scale_into_layer: [MUL],
    fold_shift_into_layer: [ADD, ADD_V2, SUB],
];

/// A layer whose channels come last in its result, with the addition of its bias.
struct Biased {
    layer: Op,
    weights: Tensor,
    bias: Option<(Op, Tensor)>,
    channels: usize,
}

impl Biased {
    /// The one that gives `value`, which has one use.
    fn of(ir: &Rewriter, value: Value) -> Match<Self> {
        let add = ir.producer(value, &BIAS_ADD).ok();
        let sums = add.map_or(value, |add| ir.operand(add, 0));
        let layer = ir.defining_op(sums).filter(|&op| layer_kind(ir, op).is_some()).or_skip()?;
        expect(!ir.is(layer, &EINSUM))?;
        let weights = float_constant(ir, ir.operand(layer, 1)).or_skip()?;
        let is_alone = [value, sums, ir.operand(layer, 1)].into_iter().all(|value| ir.has_one_use(value));
        require(is_alone, "the layer's result or its weights are used elsewhere")?;
        let is_set = |name| ir.op(layer).bool(name).unwrap_or(false);
        let is_first = |op| is_channels_first(ir.op(op)).unwrap_or(false);
        let is_turned =
            is_set("transpose_b") || is_set("adj_y") || is_first(layer) || add.is_some_and(is_first);
        require(!is_turned, "the channels do not come last")?;
        let channels = match *weights.shape() {
            [_, _, inputs, multiplier] if ir.is(layer, &DEPTHWISE_CONV_2D_NATIVE) => inputs * multiplier,
            [.., _, outputs] => outputs,
            _ => return Err(Miss::OTHER_PATTERN),
        };
        let bias =
            add.map(|add| Match::Ok((add, float_constant(ir, ir.operand(add, 1)).or_skip()?))).transpose()?;
        Ok(Self { layer, weights, bias, channels })
    }

    /// A constant as one finite number for each channel.
    fn per_channel(&self, ir: &Rewriter, value: Value) -> Match<Tensor> {
        let data = float_constant(ir, value).or_skip()?;
        let fits =
            data.len() == 1 || data.len() == self.channels && data.shape().last() == Some(&self.channels);
        let rank = ir.ty(ir.result(self.layer)).rank().unwrap_or(2);
        require(fits && data.rank() <= rank, "the constant is not one number for each channel")?;
        require(data.to_f64s()?.iter().all(|number| number.is_finite()), "the constant is not finite")?;
        Ok(if data.len() == 1 { data.splat_to(&[self.channels]) } else { data.reshaped(&[self.channels]) }?)
    }
}

/// Gives `op` a new constant, under the name of the old one.
fn set_constant(ir: &mut Rewriter, op: Op, data: Tensor) {
    let location = ir.value_location(ir.operand(op, 1)).clone();
    let constant = builder(ir, Place::Before(op), location).make_constant(data);
    ir.set_operand(op, 1, constant);
}

/// batch_norm(layer)  =>  layer * scale + shift
fn unfuse_batch_norm_of_layer(ir: &mut Rewriter, op: Op) -> Match {
    let ([x, statistics @ ..], view) = (ir.inputs::<5>(op)?, ir.op(op));
    let biased = Biased::of(ir, x)?;
    require(!view.bool("is_training")? && !is_channels_first(view)?, "it trains, or has its channels first")?;
    require(!view.results()[1..].iter().any(|&result| ir.is_used(result)), "its statistics are used")?;
    let [gain, offset, mean, variance] =
        statistics.map(|value| Match::Ok(biased.per_channel(ir, value)?.to_f64s()?));
    let (gain, offset, mean, variance, epsilon) = (gain?, offset?, mean?, variance?, view.float("epsilon")?);
    let scale: Vec<_> =
        gain.iter().zip(variance).map(|(gain, variance)| gain / (variance + epsilon).sqrt()).collect();
    let shift = (0..scale.len()).map(|channel| offset[channel] - mean[channel] * scale[channel]).collect();
    let mut value = x;
    for (def, numbers) in [(&MUL, scale), (&ADD_V2, shift)] {
        let constant = ir.make_constant(Tensor::from_f64s(DType::F32, &[numbers.len()], &numbers)?);
        value = ir.build(def, &[value, constant], Attrs::new())?;
    }
    let normalized = ir.result(op);
    ir.replace_uses(normalized, value);
    ir.erase(op);
    Ok(())
}

/// (layer(x, w) + b) * c  =>  layer(x, w * c) + b * c
fn fold_scale_into_layer(ir: &mut Rewriter, op: Op) -> Match {
    let (value, Biased { layer, weights, bias, channels }, scale) = channel_op(ir, op, BinaryFn::Mul)?;
    let matrix = weights.reshaped(&[weights.len().checked_div(channels).or_skip()?, channels])?;
    let scaled = scale.fold_into_weights(&matrix, 1)?.reshaped(weights.shape())?;
    if let Some((add, bias)) = bias {
        set_constant(ir, add, scale.fold_into_bias(Some(&bias), channels)?);
    }
    set_constant(ir, layer, scaled);
    ir.replace_op(op, &[value]);
    Ok(())
}

/// (layer(x, w) + b) + c  =>  layer(x, w) + (b + c)
fn fold_shift_into_layer(ir: &mut Rewriter, op: Op) -> Match {
    let function = if ir.is(op, &SUB) { BinaryFn::Sub } else { BinaryFn::Add };
    let (value, Biased { bias, channels, .. }, shift) = channel_op(ir, op, function)?;
    let shifted = shift.fold_into_bias(bias.as_ref().map(|(_, data)| data), channels)?;
    let Some((add, _)) = bias else {
        let bias = ir.make_constant(shifted);
        return ir.replace_with(op, &BIAS_ADD, &[value, bias], Attrs::new());
    };
    set_constant(ir, add, shifted);
    ir.replace_op(op, &[value]);
    Ok(())
}

/// The operand of `op` that a layer gives, that layer, and what `op` does to its channels.
fn channel_op(ir: &Rewriter, op: Op, function: BinaryFn) -> Match<(Value, Biased, ChannelOp)> {
    ir.either_order(op, |value, constant| {
        expect(function != BinaryFn::Sub || value == ir.operand(op, 0))?;
        let biased = Biased::of(ir, value)?;
        let channel_op = ChannelOp::new(function, biased.per_channel(ir, constant)?)?;
        Ok((value, biased, channel_op))
    })
}
