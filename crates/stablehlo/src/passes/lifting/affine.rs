//! Folding the constant factors and terms that follow a layer into its weights and one bias.

use litesmith_ir::{Module, Op, Place, Result, Value};
use litesmith_ops::BinaryFn;
use litesmith_ops::folding::ChannelOp;
use litesmith_tensor::{DType, Tensor};

use super::weights;
use crate::builder::{apply_along, builder, spread};
use crate::ops::{ADD, DIVIDE, DYNAMIC_BROADCAST_IN_DIM, MAXIMUM, MULTIPLY, SUBTRACT};
use crate::spot::{Channels, broadcast_of, only_reader, other_operand};

/// (layer(x, w) + a) * b + c  =>  layer(x, w * b) + (a * b + c)
pub(super) fn fold_into_layer(module: &mut Module, core: Op) -> Result<()> {
    let Some((mut data, channels)) = weights(module, module.operand(core, 1)).zip(Channels::of(module, core))
    else {
        return Ok(());
    };
    // Scaling would make a second copy of shared weights.
    let may_scale = module.has_one_use(module.operand(core, 1));
    let (sums, mut chain) = (module.result(core), Vec::new());
    let (mut last, mut bias, mut is_scaled) = (sums, None, false);
    while let Some(op) = only_reader(module, last)
        && let Some(step) = channel_op(module, op, last, channels)
        && (may_scale || !step.changes_weights())
        && let Ok(scaled) = step.fold_into_weights(&data, channels.of_weights)
    {
        data = scaled;
        bias = Some(step.fold_into_bias(bias.as_ref(), channels.count)?);
        is_scaled |= step.changes_weights();
        last = module.result(op);
        chain.push(op);
    }
    if is_scaled {
        let constant = builder(module, core, Place::Before).make_constant(data);
        module.set_operand(core, 1, constant);
    }
    if let Some(bias) = bias {
        let users = Vec::from_iter(module.uses(sums));
        let biased =
            apply_along(&mut builder(module, core, Place::After), &ADD, sums, bias, &[channels.of_result]);
        users.into_iter().for_each(|used| module.set_operand(used.op, used.index(), biased));
        chain.into_iter().for_each(|op| module.replace_op(op, &[biased]));
        last = biased;
    }
    _ = shape_bound_by_operand(module, last);
    Ok(())
}

/// What `op` does to the channels of `value`.
fn channel_op(module: &Module, op: Op, value: Value, channels: Channels) -> Option<ChannelOp> {
    let is_first = module.operand(op, 0) == value;
    let function = match module.def(op) {
        def if def == &ADD => BinaryFn::Add,
        def if def == &MULTIPLY => BinaryFn::Mul,
        def if def == &SUBTRACT && is_first => BinaryFn::Sub,
        def if def == &DIVIDE && is_first => BinaryFn::Div,
        _ => return None,
    };
    let numbers = for_each_channel(module, other_operand(module, op, value)?, channels)?;
    // A bias has to fit in integers later.
    numbers.iter().all(|number| number.is_finite()).then_some(())?;
    ChannelOp::new(function, Tensor::from_f64s(DType::F32, &[channels.count], &numbers).ok()?).ok()
}

/// The numbers of a constant, broadcast or not, that varies only from channel to channel.
fn for_each_channel(module: &Module, value: Value, channels: Channels) -> Option<Vec<f64>> {
    let broadcast = broadcast_of(module, value);
    let data = module.constant(broadcast.map_or(value, |op| module.operand(op, 0)))?;
    if let Some(number) = data.uniform_value() {
        return Some(vec![number; channels.count]);
    }
    let axis = channels.axis_before(module, broadcast)?;
    (data.shape().get(axis) == Some(&channels.count) && data.len() == channels.count)
        .then(|| data.to_f64s().ok())?
}

/// JAX works a ReLU's shape out from the inputs. A spot has to take it from its own result.
fn shape_bound_by_operand(module: &mut Module, value: Value) -> Option<()> {
    let maximum = only_reader(module, value).filter(|&op| module.is(op, &MAXIMUM))?;
    let old = broadcast_of(module, other_operand(module, maximum, value)?)?;
    let bound = module
        .constant(module.operand(old, 0))
        .filter(|_| module.is(old, &DYNAMIC_BROADCAST_IN_DIM))?
        .uniform_element()?;
    let ir = &mut builder(module, maximum, Place::Before);
    let bound = ir.make_constant(bound);
    let bound = spread(ir, bound, &[], value);
    module.set_operands(maximum, &[value, bound]);
    Some(())
}
