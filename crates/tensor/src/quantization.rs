//! Affine quantization: `real = scale * (stored - zero_point)`.

use std::hash::{Hash, Hasher};

use litesmith_kernels::quantize::{Params, RunParams, from_integers, to_integers};

use crate::{DType, Element, Error, Result, Tensor, with_element};

/// Which elements share a scale and a zero point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Granularity {
    Tensor,
    /// One for each index along this axis.
    Axis(usize),
    /// One for each run of this many elements along the last axis, in row-major order.
    Blocks(usize),
}

#[derive(Clone, Debug)]
pub struct Quantization {
    pub bits: u32,
    pub signed: bool,
    /// The least and greatest stored value, which may be narrower than `bits` allow.
    pub min: i64,
    pub max: i64,
    pub granularity: Granularity,
    pub scales: Vec<f64>,
    /// As many as `scales`.
    pub zero_points: Vec<i64>,
}

impl Quantization {
    /// One scale, over the whole range of `bits`.
    pub fn per_tensor(bits: u32, signed: bool, scale: f64, zero_point: i64) -> Self {
        let (min, max) = Self::full_range(bits, signed);
        let (scales, zero_points) = (vec![scale], vec![zero_point]);
        Self { bits, signed, min, max, granularity: Granularity::Tensor, scales, zero_points }
    }

    /// The least and greatest integer of a width from 1 to 64.
    pub fn full_range(bits: u32, signed: bool) -> (i64, i64) {
        let half = 1i128 << (bits.clamp(1, 64) - 1);
        let (min, max) = if signed { (-half, half - 1) } else { (0, 2 * half - 1) };
        (min as i64, max.min(i64::MAX.into()) as i64)
    }

    /// The narrowest element type that holds a stored value.
    pub fn storage(&self) -> DType {
        DType::integer(self.bits, self.signed)
    }

    /// Rounds float32 values to stored ones, halves away from zero as LiteRT does.
    pub fn quantize(&self, real: &Tensor) -> Result<Tensor> {
        let values = real.values::<f32>()?;
        let run = self.run_length(real.shape())?;
        if self.bits <= 16 {
            let params = RunParams { run, each: &self.params(), levels: [self.min as f32, self.max as f32] };
            return Tensor::build_bytes(self.storage(), real.shape(), |stored| {
                to_integers(&values, params, stored)
            });
        }
        // Float32 keeps the runtime's ties, but has too few digits for a bias.
        with_element!(self.storage(), T => Tensor::build(real.shape(), |stored: &mut [T]| {
            let runs = stored.chunks_mut(run).zip(values.chunks(run));
            for ((stored, values), (scale, zero_point)) in runs.zip(self.parameters().cycle()) {
                for (stored, &value) in stored.iter_mut().zip(values) {
                    let level = ((f64::from(value) / scale).round() as i64).saturating_add(zero_point);
                    *stored = Element::from_i64(level.max(self.min).min(self.max));
                }
            }
        }), _ => unreachable!("storage is an integer"))
    }

    /// The float32 values that stored ones stand for.
    pub fn dequantize(&self, stored: &Tensor) -> Result<Tensor> {
        let run = self.run_length(stored.shape())?;
        if stored.dtype() != self.storage() && stored.dtype().size() == self.storage().size() {
            // MLIR writes unsigned stored values as signless integers.
            return self.dequantize(&stored.reinterpreted(self.storage(), stored.shape())?);
        }
        if self.bits <= 16 && stored.dtype() == self.storage() {
            let (bytes, params) = (
                stored.blob()?,
                RunParams { run, each: &self.params(), levels: [self.min as f32, self.max as f32] },
            );
            return Tensor::build(stored.shape(), |real| from_integers(&bytes, self.signed, params, real));
        }
        with_element!(stored.dtype(), T => {
            let values = stored.values::<T>()?;
            Tensor::build(stored.shape(), |real: &mut [f32]| {
                let runs = real.chunks_mut(run).zip(values.chunks(run));
                for ((real, values), (scale, zero_point)) in runs.zip(self.parameters().cycle()) {
                    for (real, &value) in real.iter_mut().zip(values) {
                        *real = (scale * (Element::to_f64(value) - zero_point as f64)) as f32;
                    }
                }
            })
        }, _ => Err(Error(format!("expected quantized numbers, found {stored}"))))
    }

    /// How many neighbouring elements of a tensor of `shape` share parameters; these then repeat in turn.
    pub fn run_length(&self, shape: &[usize]) -> Result<usize> {
        let count: usize = shape.iter().product();
        let (groups, run) = match self.granularity {
            Granularity::Tensor => (1, count),
            Granularity::Axis(axis) if axis < shape.len() => {
                (shape[axis], shape[axis + 1..].iter().product())
            }
            Granularity::Blocks(size) if size > 0 && count.is_multiple_of(size) => (count / size, size),
            other => {
                return Err(Error(format!("quantization by {other:?} does not fit the shape {shape:?}")));
            }
        };
        if groups != self.scales.len() || groups != self.zero_points.len() {
            return Err(Error(format!(
                "the shape {shape:?} needs {groups} scales, not {}",
                self.scales.len()
            )));
        }
        Ok(run.max(1))
    }

    fn params(&self) -> Vec<Params> {
        self.parameters()
            .map(|(scale, zero_point)| Params { scale: scale as f32, zero_point: zero_point as f32 })
            .collect()
    }

    fn parameters(&self) -> impl Iterator<Item = (f64, i64)> + Clone {
        self.scales.iter().copied().zip(self.zero_points.iter().copied())
    }

    fn format(&self) -> (u32, bool, i64, i64, Granularity) {
        (self.bits, self.signed, self.min, self.max, self.granularity)
    }

    fn scale_bits(&self) -> &[u64] {
        bytemuck::cast_slice(&self.scales)
    }
}

impl PartialEq for Quantization {
    fn eq(&self, other: &Self) -> bool {
        (self.format(), self.scale_bits(), &self.zero_points)
            == (other.format(), other.scale_bits(), &other.zero_points)
    }
}

impl Eq for Quantization {}

impl Hash for Quantization {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.format(), self.scale_bits(), &self.zero_points).hash(state);
    }
}
