//! Convolutions and matrix products of quantized operands.
//!
//! Float32 holds every integer up to 2^24, so the fast float kernels give exact sums as long as those
//! stay below that. Where they might not, the input is cut into digits that are multiplied one by one.

use litesmith_ir::{Fact, Meaning, Result};
use litesmith_kernels::fixed_point::{Multiplier, Rescale, rescale};
use litesmith_kernels::{integer, reduce};
use litesmith_tensor::{DType, Granularity, Quantization, Tensor};

use super::Params;
use crate::cast;

const EXACT_BITS: u32 = f32::MANTISSA_DIGITS;
/// Covers the rounding in the lengths of vectors.
const SLACK: f64 = 1.01;

/// The kernels differ in how they scale their sums.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    FixedPoint,
    /// With the coarser multiplier that suits sums of 64 bits.
    WideFixedPoint,
    Real,
    /// The same, for sums of 32 bits.
    NarrowReal,
}

pub struct Product {
    /// The operation in float, without an activation. Its result has the channels last.
    sums: Box<dyn Meaning>,
    /// Where the input and the weights are among the operands. Any bias comes after both.
    positions: (usize, usize),
    /// From the rank of the weights to their axis of output channels.
    channel_axis: fn(usize) -> usize,
    input: Params,
    weights: &'static Quantization,
    output: Params,
    scales: Vec<Rescale>,
    /// The weights, if they are constant.
    prepared: Option<Steps>,
}

/// Weights in steps from zero.
#[derive(Clone)]
struct Steps {
    values: Tensor,
    /// How many belong to one output channel. One sum takes each of those at most once.
    depth: usize,
    /// The greatest Euclidean length of those of one channel.
    length: f64,
}

impl Steps {
    /// The most that any sum, or part of one, can be with inputs of this Euclidean length.
    fn bound(&self, input_length: f64) -> f64 {
        SLACK * self.length * input_length
    }
}

impl Product {
    pub fn new(
        sums: Box<dyn Meaning>,
        positions: (usize, usize),
        channel_axis: fn(usize) -> usize,
        (input, weights, output): (Params, &'static Quantization, Params),
        rounding: Rounding,
    ) -> Self {
        let scale = |&scale: &f64| {
            let factor = f64::from(input.scale) * f64::from(scale as f32) / f64::from(output.scale);
            match rounding {
                Rounding::FixedPoint => Rescale::Narrow(Multiplier::new(factor)),
                Rounding::WideFixedPoint => Rescale::Wide(Multiplier::new(factor)),
                Rounding::Real => Rescale::Real(factor),
                Rounding::NarrowReal => Rescale::NarrowReal(factor),
            }
        };
        let scales = weights.scales.iter().map(scale).collect();
        Self { sums, positions, channel_axis, input, weights, output, scales, prepared: None }
    }

    fn weights_in_steps(&self, stored: &Tensor) -> Result<Steps> {
        let unscaled = Quantization { scales: vec![1.0; self.scales.len()], ..self.weights.clone() };
        let values = unscaled.dequantize(stored)?;
        let axis = (self.channel_axis)(stored.rank()).min(stored.rank());
        let run: usize = stored.shape().iter().skip(axis + 1).product();
        let mut totals = vec![0f64; stored.shape().get(axis).copied().unwrap_or(1)];
        let squares = reduce::squares(&values.values()?, run.max(1));
        for (square, channel) in squares.into_iter().zip((0..totals.len()).cycle()) {
            totals[channel] += f64::from(square);
        }
        let depth = stored.len() / totals.len().max(1);
        Ok(Steps { values, depth, length: totals.into_iter().fold(0.0, f64::max).sqrt() })
    }

    /// Whether one product in float32 is exact for the `input` steps of an 8-bit layer.
    fn is_exact_at_once(&self, input: &Tensor, weights: &Steps) -> Result<bool> {
        let is_exact = |input_length: f64| weights.bound(input_length) < f64::from(1u32 << EXACT_BITS);
        let farthest = [self.input.parameters.min - 1, self.input.parameters.max]
            .map(|level| level.abs_diff(self.input.zero_point));
        if is_exact(farthest[0].max(farthest[1]) as f64 * (weights.depth as f64).sqrt()) {
            return Ok(true);
        }
        // Real inputs are far from that bound. A sum of a dense layer or a plain convolution reads whole pixels.
        let channels = input.shape().last().copied().filter(|&channels| channels > 0);
        let reads_pixels = (self.channel_axis)(weights.values.rank()) == 0
            && self.weights.granularity == Granularity::Axis(0);
        let Some(channels) =
            channels.filter(|channels| reads_pixels && weights.values.shape().last() == Some(channels))
        else {
            return Ok(false);
        };
        let (_, largest) = reduce::range(&reduce::squares(&input.values()?, channels));
        Ok(is_exact((f64::from(largest) * (weights.depth / channels) as f64).sqrt()))
    }

    /// The result of an 8-bit layer whose sums are exact in float32, with no wider integers on the way.
    fn at_once(&self, inputs: &[Tensor], weights: &Steps, bias: &[i64]) -> Result<Option<Tensor>> {
        if self.input.is_wide()
            || self.output.is_wide()
            || !integer::is_narrow(&self.scales)
            || bias.is_empty()
        {
            return Ok(None);
        }
        let input = self.input.float_steps(&inputs[self.positions.0])?;
        if !self.is_exact_at_once(&input, weights)? {
            return Ok(None);
        }
        let mut operands = inputs[..self.operand_count()].to_vec();
        (operands[self.positions.0], operands[self.positions.1]) = (input, weights.values.clone());
        let sums = self.sums.eval(&operands)?.remove(0);
        let values = sums.values()?;
        let fill = |stored: &mut [u8]| {
            integer::requantize(&values, bias, &self.scales, self.output.levels(), stored)
        };
        let result = Tensor::build_bytes(self.output.parameters.storage(), sums.shape(), fill)?;
        operands.into_iter().chain([sums]).for_each(Tensor::recycle);
        Ok(Some(result))
    }

    fn operand_count(&self) -> usize {
        self.positions.0.max(self.positions.1) + 1
    }

    /// The exact sums, and their shape.
    fn exact_sums(&self, inputs: &[Tensor], steps: Steps) -> Result<(Vec<i64>, Vec<usize>)> {
        let (input, weights) = self.positions;
        let weight_bits = u64::BITS - (steps.bound((steps.depth as f64).sqrt()) as u64).leading_zeros();
        let steps = steps.values;
        let (values, mut operands) =
            (self.input.steps(&inputs[input])?, inputs[..self.operand_count()].to_vec());
        let (value_bits, digit_bits) = (self.input.parameters.bits, EXACT_BITS.saturating_sub(weight_bits));
        if digit_bits < 2 {
            operands[input] = Tensor::new(inputs[input].shape(), values)?;
            operands[weights] = cast(&steps, DType::I64)?;
            let sums = self.sums.eval(&operands)?.remove(0);
            return Ok((sums.to_i64s()?, sums.shape().to_vec()));
        }
        operands[weights] = steps;
        let (mut totals, mut shape) = (Vec::new(), Vec::new());
        for shift in (0..value_bits).step_by(digit_bits as usize) {
            let digit =
                |value: &i64| (value.signum() * (value.abs() >> shift & ((1 << digit_bits) - 1))) as f32;
            operands[input] = Tensor::new(inputs[input].shape(), values.iter().map(digit).collect())?;
            let sums = self.sums.eval(&operands)?.remove(0);
            totals.resize(sums.len(), 0);
            totals
                .iter_mut()
                .zip(&*sums.values::<f32>()?)
                .for_each(|(total, &sum)| *total += (sum as i64) << shift);
            shape = sums.shape().to_vec();
        }
        Ok((totals, shape))
    }
}

impl Meaning for Product {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        self.sums.infer(inputs)
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.infer(&Fact::of_tensors(inputs))?;
        let weights =
            self.prepared.clone().map_or_else(|| self.weights_in_steps(&inputs[self.positions.1]), Ok)?;
        let bias = inputs.get(self.operand_count()).filter(|bias| !bias.is_absent());
        let bias = bias.map_or(Ok(vec![0]), Tensor::to_i64s)?;
        if let Some(result) = self.at_once(inputs, &weights, &bias)? {
            return Ok(vec![result]);
        }
        let (mut sums, shape) = self.exact_sums(inputs, weights)?;
        rescale(&mut sums, &bias, &self.scales);
        self.output.store(&shape, sums)
    }

    fn prepare(&mut self, constants: &[Option<Tensor>]) -> Result<()> {
        self.prepared =
            constants[self.positions.1].as_ref().map(|stored| self.weights_in_steps(stored)).transpose()?;
        let mut known = vec![None; self.operand_count()];
        known[self.positions.1] = self.prepared.as_ref().map(|steps| steps.values.clone());
        self.sums.prepare(&known)
    }
}
