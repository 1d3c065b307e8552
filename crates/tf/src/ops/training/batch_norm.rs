//! Batch norm as it is trained: by the batch's own statistics, which it also averages over the steps.

use litesmith_ir::rewrite::{Match, expect};

use crate::ops::prelude::*;
use crate::ops::{MEAN, NORMALIZATION, SUM, is_channels_first};

rows! {
    FUSED_BATCH_NORM_GRAD = tf!(
        FusedBatchNormGrad(y_backprop, x, scale, reserve_space_1, reserve_space_2)
            -> x_backprop: T, scale_backprop: T, offset_backprop: T, reserve_space_3: T, reserve_space_4: T
    )
        .attrs(NORMALIZATION).formula(|f| expand(f, gradient));
    FUSED_BATCH_NORM_GRAD_V2 = tf!(
        FusedBatchNormGradV2(y_backprop, x, scale, reserve_space_1, reserve_space_2)
            -> x_backprop: T, scale_backprop: U, offset_backprop: U, reserve_space_3: U, reserve_space_4: U
    )
        .attrs(NORMALIZATION).formula(|f| expand(f, gradient));
    FUSED_BATCH_NORM_GRAD_V3 = tf!(
        FusedBatchNormGradV3(y_backprop, x, scale, reserve_space_1, reserve_space_2, reserve_space_3)
            -> x_backprop: T, scale_backprop: U, offset_backprop: U, reserve_space_4: U, reserve_space_5: U
    )
        .attrs(NORMALIZATION).formula(|f| expand(f, gradient));
}

struct Channels {
    /// The axes that a statistic is taken over.
    other_axes: Vec<i64>,
    /// The shape in which a statistic broadcasts against the input, unless it does so as a vector.
    shape: Option<Vec<i64>>,
}

impl Channels {
    fn of(g: &Graph) -> Match<Self> {
        let rank = g.read(|op| op.str("data_format").map(str::len))?;
        let is_first = g.read(is_channels_first)?;
        let axis = if is_first { 1 } else { rank as i64 - 1 };
        Ok(Self {
            other_axes: (0..rank as i64).filter(|&other| other != axis).collect(),
            shape: is_first.then(|| [vec![-1], vec![1; rank - 2]].concat()),
        })
    }

    fn spread<'g>(&self, statistic: Expr<'g>) -> Expr<'g> {
        self.shape.as_ref().map_or(statistic, |shape| statistic.reshape_to(shape))
    }
}

/// Whether the op is in training mode, and its statistics are used.
pub(in crate::ops) fn tracks_statistics(op: OpRef) -> Result<bool> {
    Ok(op.bool("is_training")? && op.results().iter().skip(1).any(|&result| op.module.is_used(result)))
}

/// The result, the running mean and variance, and the batch's own, which the gradient takes.
pub(in crate::ops) fn with_statistics<'g>(g: &'g Graph<'g>) -> Results<'g> {
    expect(g.read(tracks_statistics)?)?;
    let [input, scale, offset, running_mean, running_variance] = g.operands()?;
    let (x, channels) = (input.cast(scale.dtype()), Channels::of(g)?);
    let mean = x.reduce(&MEAN, &channels.other_axes);
    let centred = x - channels.spread(mean);
    let variance = (centred * centred).reduce(&MEAN, &channels.other_axes);
    let factor = scale * (variance + g.read(|op| op.float("epsilon"))?).rsqrt();
    let y = centred * channels.spread(factor) + channels.spread(offset);

    let count = (x.size() / scale.size()).cast(scale.dtype());
    let unbiased = variance * (count / (count - 1.0).max(1.0));
    let weight = g.read(|op| op.float("exponential_avg_factor"))?;
    // With all the weight on the new value, the old one may be empty.
    let blend =
        |old: Expr<'g>, new: Expr<'g>| if weight == 1.0 { new } else { old * (1.0 - weight) + new * weight };
    let running = [blend(running_mean, mean), blend(running_variance, unbiased)];
    let results = [y.cast(input.dtype()), running[0], running[1], mean, variance, mean];
    Ok(results.into_iter().take(g.read(|op| op.results().len())).collect())
}

fn gradient<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [dy, input, scale, mean, variance] = g.operands()?;
    let ([dy, x], channels) = ([dy, input].map(|operand| operand.cast(scale.dtype())), Channels::of(g)?);
    let inverse_deviation = (variance + g.read(|op| op.float("epsilon"))?).rsqrt();
    let normalized = (x - channels.spread(mean)) * channels.spread(inverse_deviation);
    let d_offset = dy.reduce(&SUM, &channels.other_axes);
    let d_scale = (dy * normalized).reduce(&SUM, &channels.other_axes);

    let mut d_normalized = dy;
    if g.flag("is_training")? {
        // The statistics depend on the input too.
        let count = (x.size() / scale.size()).cast(scale.dtype());
        d_normalized = dy - channels.spread(d_offset / count) - normalized * channels.spread(d_scale / count);
    }
    let dx = d_normalized * channels.spread(scale * inverse_deviation);
    let unused = g.constant(Tensor::full(scale.dtype(), &[0], 0.0));
    Ok(vec![dx.cast(input.dtype()), d_scale, d_offset, unused, unused])
}
