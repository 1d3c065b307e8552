//! Softmax and the normalizing layers.

use litesmith_ir::{Dim, Fact, Meaning, Result, ensure, infer_from_tensors};
use litesmith_kernels::reduce;
use litesmith_tensor::{DType, Tensor};

use super::binary::along;
use super::lanes::map_lanes;
use super::support::{apply, axis_index, cast, operands};
use super::{Activation, BinaryFn, Reduce, ReduceFn, Unary};

/// The result of a function of the last axis that keeps the shape.
fn along_last_axis(inputs: &[Fact]) -> Result<Vec<Fact>> {
    let [input] = operands(inputs)?;
    ensure!(input.rank() != Some(0), "the input is a scalar, but needs an axis");
    Ok(vec![input.like(input.dtype)])
}

/// Computes element `i` of each lane along the last axis by `function(lane)(i)`.
fn map_rows<F: Fn(&[f64], usize) -> f64>(input: &Tensor, function: impl Fn(&[f64]) -> F) -> Result<Tensor> {
    ensure!(input.dtype().is_float(), "the input is {input}, but must be floating-point");
    let axis = axis_index(-1, input.rank())?;
    map_lanes(input, axis, input.shape()[axis], input.dtype(), &mut |lane: &[f64], results: &mut Vec<f64>| {
        let element = function(lane);
        results.extend((0..lane.len()).map(|index| element(lane, index)));
    })
}

/// Along the last axis, of `beta` times the input. Operands: the input.
#[derive(Clone, Copy, Debug)]
pub struct Softmax {
    pub beta: f32,
    /// Whether to give the logarithm.
    pub log: bool,
}

impl Meaning for Softmax {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        along_last_axis(inputs)
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let ([input], (dtype, shape)) = (operands(inputs)?, infer_from_tensors(self, inputs)?);
        if dtype == DType::F32 {
            let (values, len) = (input.values()?, shape[shape.len() - 1]);
            return Ok(vec![Tensor::build(&shape, |output| {
                reduce::softmax(&values, len, self.beta, self.log, output)
            })?]);
        }
        let (beta, log) = (f64::from(self.beta), self.log);
        Ok(vec![map_rows(input, |lane| {
            let top = lane.iter().map(|x| beta * x).fold(f64::NEG_INFINITY, f64::max);
            let log_sum = lane.iter().map(|x| (beta * x - top).exp()).sum::<f64>().ln();
            move |lane: &[f64], index: usize| match beta * lane[index] - top - log_sum {
                logarithm if log => logarithm,
                logarithm => logarithm.exp(),
            }
        })?])
    }
}

/// Divides by the length along the last axis. Operands: the input.
#[derive(Clone, Copy, Debug, Default)]
pub struct L2Normalize {
    pub activation: Activation,
}

impl L2Normalize {
    /// LiteRT divides by at least this.
    pub const MIN_NORM: f64 = 1e-6;
}

impl Meaning for L2Normalize {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        along_last_axis(inputs)
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let [input] = operands(inputs)?;
        Ok(vec![self.activation.apply(map_rows(input, |lane| {
            let norm = lane.iter().map(|x| x * x).sum::<f64>().sqrt().max(Self::MIN_NORM);
            move |lane: &[f64], index: usize| lane[index] / norm
        })?)?])
    }
}

/// `x / (bias + alpha * Σ neighbours²) ^ beta` along the last axis. Operands: the input.
#[derive(Clone, Copy, Debug)]
pub struct LocalResponseNorm {
    pub radius: i64,
    pub bias: f64,
    pub alpha: f64,
    pub beta: f64,
}

impl Meaning for LocalResponseNorm {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        along_last_axis(inputs)
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let ([input], radius) = (operands(inputs)?, self.radius as usize);
        ensure!(self.radius >= 0, "the radius is negative");
        let element = |lane: &[f64], index: usize| {
            let near = &lane[index.saturating_sub(radius)..lane.len().min(index + radius + 1)];
            lane[index] * (self.bias + self.alpha * near.iter().map(|x| x * x).sum::<f64>()).powf(-self.beta)
        };
        Ok(vec![map_rows(input, |_| element)?])
    }
}

/// Operands: the input, the scale, the offset and, unless `training`, the mean and the variance.
/// Results: the normalized input, then the mean and the variance in turn, `results` in all.
#[derive(Clone, Copy, Debug)]
pub struct BatchNorm {
    /// The axis of the channels, which may count from the end.
    pub axis: i64,
    pub epsilon: f64,
    /// Whether the statistics are the input's own. The variance is then not corrected for bias.
    pub training: bool,
    pub results: usize,
}

impl BatchNorm {
    fn moments(&self, input: &Tensor) -> Result<[Tensor; 2]> {
        let axis = axis_index(self.axis, input.rank())? as i64;
        let axes = Some((0..input.rank() as i64).filter(|&other| other != axis).collect());
        let average = Reduce { function: ReduceFn::Mean, axes, keep_dims: false };
        let mean = apply(&average, &[input])?;
        let squares = BinaryFn::SquaredDifference.of(input, &along(&mean, axis, input.rank())?)?;
        Ok([mean, apply(&average, &[&squares])?])
    }
}

impl Meaning for BatchNorm {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let [input, scale, _] = operands(inputs)?;
        let axis = input.rank().map(|rank| axis_index(self.axis, rank)).transpose()?;
        let mut channels = Fact::new(scale.dtype, [axis.map_or(Dim::Unknown, |axis| input.dim(axis))]);
        for vector in inputs[1..].iter().take(if self.training { 2 } else { 4 }) {
            let unified = channels.unify(vector);
            channels = unified
                .ok_or_else(|| litesmith_ir::error!("{vector} has no value for each channel of {input}"))?;
        }
        Ok([input.like(input.dtype)]
            .into_iter()
            .chain(std::iter::repeat(channels))
            .take(self.results.max(1))
            .collect())
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let ([input, scale, offset], (dtype, shape)) = (operands(inputs)?, infer_from_tensors(self, inputs)?);
        let input = cast(input, scale.dtype())?;
        let moments = if self.training { self.moments(&input)? } else { operands(&inputs[3..])?.clone() };
        let spread = |vector: &Tensor| along(vector, self.axis, shape.len());
        let variance = BinaryFn::Add.of(&moments[1], &Tensor::full(scale.dtype(), &[], self.epsilon)?)?;
        let gain = BinaryFn::Mul.of(scale, &apply(&Unary::Rsqrt, &[&variance])?)?;
        let centred = BinaryFn::Sub.of(&input, &spread(&moments[0])?)?;
        let output = BinaryFn::Add.of(&BinaryFn::Mul.of(&centred, &spread(&gain)?)?, &spread(offset)?)?;
        Ok([cast(&output, dtype)?]
            .into_iter()
            .chain(moments.into_iter().cycle())
            .take(self.results.max(1))
            .collect())
    }
}
