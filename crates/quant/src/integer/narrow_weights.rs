//! Weights of 4 bits, for the layers whose 8-bit kernels take them.

use litesmith_ir::{Module, Op, Result};
use litesmith_tensor::{Granularity, Quantization, Tensor};
use litesmith_tfl::ops::{CONV_2D, DEPTHWISE_CONV_2D, FULLY_CONNECTED};
use rayon::prelude::*;

use crate::precision::WEIGHT_BITS;

/// A smaller layer keeps 8 bits unless it is named: it would save a few hundred bytes, and harm the most.
const MIN_WEIGHTS: usize = 1024;
/// The shares of a channel's largest weight that are tried as the end of its range.
const CLIPS: [f32; 7] = [1.0, 0.92, 0.85, 0.78, 0.71, 0.64, 0.57];

/// The width of a layer's weights, where its activations have 8 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WeightBits {
    Four = 4,
    Eight = 8,
}

impl WeightBits {
    /// The width that was chosen for this op.
    pub fn chosen(module: &Module, op: Op) -> Option<Self> {
        let bits = module.attrs(op).get(WEIGHT_BITS)?.as_int()?;
        Some(if bits == Self::Four as i64 { Self::Four } else { Self::Eight })
    }

    /// The width that `op` gets in a mode whose layers have `self`.
    pub fn of(self, module: &Module, op: Op) -> Self {
        match (narrowable_weights(module, op), Self::chosen(module, op)) {
            (None, _) => Self::Eight,
            (Some(_), Some(chosen)) => chosen,
            (Some(count), None) if count < MIN_WEIGHTS => Self::Eight,
            (Some(_), None) => self,
        }
    }

    pub fn set(self, module: &mut Module, op: Op) {
        module.set_attr(op, WEIGHT_BITS, self as i32);
    }
}

/// How many weights `op` has, if it is a layer that could store them in 4 bits.
pub fn narrowable_weights(module: &Module, op: Op) -> Option<usize> {
    let has_kernel = [&CONV_2D, &DEPTHWISE_CONV_2D, &FULLY_CONNECTED].contains(&module.def(op));
    has_kernel.then(|| module.op(op).constant_operand(1)).flatten().map(Tensor::len)
}

/// With so few levels, a channel's largest weight is better clipped than given its own. Takes parameters that
/// cover the weights, and gives each channel the scale with the least squared error.
pub(super) fn clip(weights: &Tensor, mut params: Quantization) -> Result<Quantization> {
    let channels = params.scales.len();
    let run = match params.granularity {
        Granularity::Axis(_) => params.run_length(weights.shape())?,
        _ => weights.len(),
    };
    let forced = weights.forced()?;
    let (values, most) = (forced.values::<f32>()?, params.max as f32);
    params.scales.par_iter_mut().enumerate().for_each(|(channel, scale)| {
        let squared_error = |step: f32| -> f32 {
            let own = values.chunks(run.max(1)).skip(channel).step_by(channels).flatten();
            own.map(|&value| (value - (value / step).round().clamp(-most, most) * step).powi(2)).sum()
        };
        let errors = CLIPS.map(|share| (squared_error(*scale as f32 * share), share));
        let best = errors.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
        *scale *= best.map_or(1.0, |(_, share)| share.into());
    });
    Ok(params)
}
