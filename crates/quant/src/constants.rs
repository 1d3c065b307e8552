//! Measuring and rounding constants, one tensor at a time.

use litesmith_ir::{Result, ensure};
use litesmith_kernels::quantize;
use litesmith_kernels::statistics::Channels;
use litesmith_tensor::{Granularity, Quantization, Tensor, f16};

use crate::params::{Format, Range};

/// Values of this size or more are masks or stand for infinity. They are left out of ranges.
pub const EXTREME: f32 = 1e9;

/// The range of the ordinary values, and whether there are any [`EXTREME`] ones or NaN.
pub fn range(tensor: &Tensor) -> Result<(Range, bool)> {
    let distinct = tensor.stored_splat().unwrap_or_else(|| tensor.clone());
    let (totals, has_extremes) = Channels::of(&distinct.values()?, 1, EXTREME);
    tensor.release_pages();
    Ok((Range::from((totals.min[0], totals.max[0])).union(Range::ZERO), has_extremes))
}

/// The parameters of `format` that cover `weights`.
pub fn fit(weights: &Tensor, format: Format, granularity: Granularity) -> Result<Quantization> {
    let (run, groups) = match granularity {
        Granularity::Axis(axis) if axis < weights.rank() => {
            (weights.shape()[axis + 1..].iter().product(), weights.shape()[axis])
        }
        Granularity::Blocks(size) => return fit_blocks(weights, format.bits, size),
        _ => (weights.len(), 1),
    };
    let ranges: Vec<Range> = quantize::ranges(&weights.forced()?.values()?, run.max(1), groups)
        .into_iter()
        .map(Range::from)
        .collect();
    weights.release_pages();
    ensure!(ranges.iter().all(|range| range.width().is_finite()), "its weights hold NaN or infinity");
    let largest = ranges.iter().map(|range| range.magnitude()).fold(0.0, f64::max);
    let granularity = if matches!(granularity, Granularity::Axis(axis) if axis < weights.rank()) {
        granularity
    } else {
        Granularity::Tensor
    };
    Ok(format.per_group(&ranges.iter().map(|range| range.or_least(largest)).collect::<Vec<_>>(), granularity))
}

/// Files hold the scales of blocks as float16, and XNNPACK keeps the eight leading bits of each.
fn fit_blocks(weights: &Tensor, bits: u32, size: usize) -> Result<Quantization> {
    let (min, max) = Quantization::full_range(bits, true);
    let best = quantize::best_scales(&weights.forced()?.values()?, size, [min as f32, max as f32]);
    weights.release_pages();
    ensure!(
        best.iter().all(|&scale| scale < f16::MAX.to_f32() / 2.0),
        "its weights are too large for blocks, or NaN"
    );
    let storable =
        |scale: f32| f64::from(f32::from_bits((scale.max(MIN_BLOCK_SCALE).to_bits() + 0x8000) & !0xffff));
    let (scales, zero_points) = (best.iter().copied().map(storable).collect(), vec![0; best.len()]);
    Ok(Quantization {
        bits,
        signed: true,
        min,
        max,
        granularity: Granularity::Blocks(size),
        scales,
        zero_points,
    })
}

/// The least float16 that has eight bits of precision.
const MIN_BLOCK_SCALE: f32 = 1.0 / (1 << 17) as f32;

/// The stored integers for `real`, which are computed when they are read.
pub fn stored(real: &Tensor, params: &'static Quantization) -> Result<Tensor> {
    params.run_length(real.shape())?;
    Ok(Tensor::deferred(params.storage(), real.shape(), vec![real.clone()], |real| {
        params.quantize(&real[0].forced()?)
    })?)
}

/// The nearest values that `params` can hold.
pub fn rounded(real: &Tensor, params: &Quantization) -> Result<Tensor> {
    Ok(params.dequantize(&params.quantize(&real.forced()?)?)?)
}
