//! Rounding to steps while staying in float, as quantization-aware training does.

use litesmith_ir::{Fact, Meaning, Result, ensure};
use litesmith_tensor::{Granularity, Quantization, Tensor};

use super::support::{apply, axis_index, cast, floats, operands};
use super::{Reduce, ReduceFn};

/// Rounds `input` to the steps of `parameters` by `round`, which is given the number of steps from zero.
fn snap(input: &Tensor, parameters: &Quantization, round: fn(f32) -> f32) -> Result<Tensor> {
    let (values, run) = (floats(input)?, parameters.run_length(input.shape())?);
    let snapped = Tensor::build(input.shape(), |output: &mut [f32]| {
        let all_params = parameters.scales.iter().zip(&parameters.zero_points).cycle();
        for ((output, values), (&scale, zero)) in
            output.chunks_mut(run).zip(values.chunks(run)).zip(all_params)
        {
            let (low, high, scale) =
                ((parameters.min - zero) as f32, (parameters.max - zero) as f32, scale as f32);
            for (output, x) in output.iter_mut().zip(values) {
                *output =
                    if scale == 0.0 { 0.0 } else { round((x * (1.0 / scale)).clamp(low, high)) * scale };
            }
        }
    })?;
    cast(&snapped, input.dtype())
}

fn half_up(steps: f32) -> f32 {
    (steps + 0.5).floor()
}

/// The ranges in two tensors of bounds.
fn ranges(low: &Tensor, high: &Tensor) -> Result<Vec<(f64, f64)>> {
    let ranges: Vec<_> = low.to_f64s()?.into_iter().zip(high.to_f64s()?).collect();
    ensure!(low.len() == high.len(), "there are {} lower bounds, but {} upper ones", low.len(), high.len());
    ensure!(ranges.iter().all(|(low, high)| low <= high), "a range's lower bound is above its upper one");
    Ok(ranges)
}

/// TensorFlow's `FakeQuantWithMinMax…`. Operands: the input and, unless `range` gives them, the lower and
/// the upper bound: scalars, or vectors along the last axis.
#[derive(Clone, Copy, Debug)]
pub struct FakeQuant {
    pub bits: i64,
    pub narrow_range: bool,
    pub range: Option<(f32, f32)>,
}

impl FakeQuant {
    /// The range of each channel, or the one range, from the operands after the input.
    pub fn bounds(&self, operands_after: &[Tensor]) -> Result<Vec<(f64, f64)>> {
        let [low, high] = match self.range {
            Some((low, high)) => [low, high].map(Tensor::scalar),
            None => operands(operands_after)?.clone(),
        };
        ranges(&low, &high)
    }

    /// The unsigned parameters for an input of `rank`, nudged so that zero is exact. A range of no width has scale 0.
    pub fn params(&self, bounds: &[Tensor], rank: usize) -> Result<Quantization> {
        ensure!((2..=16).contains(&self.bits), "fake quantization takes 2 to 16 bits, not {}", self.bits);

        let (min, max) = (i64::from(self.narrow_range), (1 << self.bits) - 1);
        let nudged = |(low, high): (f64, f64)| {
            // The zero point is found in float32, as in training, because ties are common.
            let scale = (high as f32 - low as f32) / (max - min) as f32;
            let zero_point = ((min as f32 - low as f32 / scale).round() as i64).clamp(min, max);
            ((high - low) / (max - min) as f64, zero_point)
        };
        let (scales, zero_points) = self.bounds(bounds)?.into_iter().map(nudged).unzip();
        let granularity = if bounds.iter().all(|bound| bound.rank() == 0) {
            Granularity::Tensor
        } else {
            Granularity::Axis(axis_index(-1, rank)?)
        };
        Ok(Quantization { bits: self.bits as u32, signed: false, min, max, granularity, scales, zero_points })
    }
}

impl Meaning for FakeQuant {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let [input] = operands(inputs)?;
        Ok(vec![input.like(input.dtype)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let [input] = operands(inputs)?;
        Ok(vec![snap(input, &self.params(&inputs[1..], input.rank())?, half_up)?])
    }
}

/// TensorFlow's `QuantizeAndDequantize…`, whose zero point is 0. Operands: the input, the lower bound, the
/// upper bound, and the number of bits unless `bits` gives it.
#[derive(Clone, Copy, Debug)]
pub struct QuantizeAndDequantize {
    pub bits: Option<i64>,
    pub signed: bool,
    pub narrow_range: bool,
    /// Without it, the range is that of the input.
    pub range_given: bool,
    /// Halves go up, or else to the even neighbour.
    pub round_half_up: bool,
    /// The axis of the channels, or -1 for one range.
    pub axis: i64,
}

impl QuantizeAndDequantize {
    /// The parameters for an input of `rank`, from the other operands and, unless the range is given, from `input`.
    pub fn params(&self, input: Option<&Tensor>, settings: &[Tensor], rank: usize) -> Result<Quantization> {
        let [low, high] = &match input.filter(|_| !self.range_given) {
            Some(input) => {
                let axes: Vec<i64> = (0..rank as i64).filter(|&axis| axis != self.axis).collect();
                let extreme = |function| {
                    apply(&Reduce { function, axes: Some(axes.clone()), keep_dims: false }, &[input])
                };
                [extreme(ReduceFn::Min)?, extreme(ReduceFn::Max)?]
            }
            None => operands(settings)?.clone(),
        };
        let bits = match self.bits {
            Some(bits) => bits,
            None => operands::<_, 3>(settings)?[2].to_i64()?,
        };
        ensure!((1..=32).contains(&bits), "quantization takes 1 to 32 bits, not {bits}");
        let (min, max) = Quantization::full_range(bits as u32, self.signed);
        let min = min + i64::from(self.signed && self.narrow_range);
        let step =
            |bound: f64, level: i64| if bound * level as f64 > 0.0 { bound / level as f64 } else { 0.0 };
        let scales: Vec<f64> =
            ranges(low, high)?.into_iter().map(|(low, high)| step(low, min).max(step(high, max))).collect();
        let granularity = if self.axis == -1 {
            Granularity::Tensor
        } else {
            Granularity::Axis(axis_index(self.axis, rank)?)
        };
        let zero_points = vec![0; scales.len()];
        Ok(Quantization {
            bits: bits as u32,
            signed: self.signed,
            min,
            max,
            granularity,
            scales,
            zero_points,
        })
    }
}

impl Meaning for QuantizeAndDequantize {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let [input] = operands(inputs)?;
        Ok(vec![input.like(input.dtype)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let [input] = operands(inputs)?;
        let round = if self.round_half_up { half_up } else { f32::round_ties_even };
        Ok(vec![snap(input, &self.params(Some(input), &inputs[1..], input.rank())?, round)?])
    }
}
