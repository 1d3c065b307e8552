//! Convolutions and matrix products of quantized operands.
//!
//! Float32 holds every integer up to 2^24, so the fast float kernels give exact sums as long as those
//! stay below that. Where they might not, the input is cut into digits that are multiplied one by one.

use litesmith_ir::{Fact, Meaning, Result};
use litesmith_kernels::fixed_point::{Multiplier, Rescale, rescale};
use litesmith_tensor::{DType, Quantization, Tensor};

use super::Params;
use crate::cast;

const EXACT_BITS: u32 = f32::MANTISSA_DIGITS;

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
    /// The weights in steps, if they are constant, and the bits of the most that they multiply a sum by.
    prepared: Option<(Tensor, u32)>,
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

    fn weights_in_steps(&self, stored: &Tensor) -> Result<(Tensor, u32)> {
        let unscaled = Quantization { scales: vec![1.0; self.scales.len()], ..self.weights.clone() };
        let steps = unscaled.dequantize(stored)?;
        // One sum takes each weight of one output channel at most once.
        let axis = (self.channel_axis)(stored.rank()).min(stored.rank());
        let run: usize = stored.shape().iter().skip(axis + 1).product();
        let mut totals = vec![0u64; stored.shape().get(axis).copied().unwrap_or(1)];
        for (values, channel) in steps.values::<f32>()?.chunks(run.max(1)).zip((0..totals.len()).cycle()) {
            totals[channel] += values.iter().map(|value| value.abs() as u64).sum::<u64>();
        }
        let bits = u64::BITS - totals.into_iter().max().unwrap_or(0).leading_zeros();
        Ok((steps, bits))
    }

    fn operand_count(&self) -> usize {
        self.positions.0.max(self.positions.1) + 1
    }

    /// The exact sums, and their shape.
    fn exact_sums(&self, inputs: &[Tensor]) -> Result<(Vec<i64>, Vec<usize>)> {
        let (input, weights) = self.positions;
        let (steps, weight_bits) =
            self.prepared.clone().map_or_else(|| self.weights_in_steps(&inputs[weights]), Ok)?;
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
        let (mut sums, shape) = self.exact_sums(inputs)?;
        let bias = inputs.get(self.operand_count()).filter(|bias| !bias.is_absent());
        rescale(&mut sums, &bias.map_or(Ok(vec![0]), Tensor::to_i64s)?, &self.scales);
        self.output.store(&shape, sums)
    }

    fn prepare(&mut self, constants: &[Option<Tensor>]) -> Result<()> {
        self.prepared =
            constants[self.positions.1].as_ref().map(|stored| self.weights_in_steps(stored)).transpose()?;
        let mut known = vec![None; self.operand_count()];
        known[self.positions.1] = self.prepared.as_ref().map(|(steps, _)| steps.clone());
        self.sums.prepare(&known)
    }
}
