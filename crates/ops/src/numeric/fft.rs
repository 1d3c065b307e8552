//! Discrete Fourier transforms over the innermost axes.

use litesmith_ir::{Dim, Dims, Fact, Meaning, Result, ensure, error, infer_from_tensors};
use litesmith_tensor::{Complex64, DType, Tensor};
use rustfft::{FftDirection, FftPlannerScalar};

use super::lanes::map_lanes;
use super::support::operands;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FftKind {
    Forward,
    Inverse,
    /// Of real numbers, giving the frequencies that are not redundant.
    Real,
    InverseReal,
}

/// Operands: the input and, for the real kinds, the lengths unless `lengths` gives them.
/// The input is cut or padded with zeros to those lengths.
#[derive(Clone, Debug)]
pub struct Fft {
    pub kind: FftKind,
    /// How many axes are transformed.
    pub rank: usize,
    pub lengths: Option<Vec<i64>>,
}

impl Fft {
    fn lengths(&self, inputs: &[Fact]) -> Result<Dims> {
        let given = match (&self.lengths, self.kind) {
            (Some(lengths), _) => Some(lengths.iter().copied().map(Dim::Known).collect()),
            (None, FftKind::Real | FftKind::InverseReal) => inputs.get(1).and_then(Fact::elements),
            (None, _) => inputs[0]
                .dims()
                .and_then(|dims| dims.get(dims.len().checked_sub(self.rank)?..))
                .map(Dims::from),
        };
        ensure!((1..=3).contains(&self.rank), "a transform has one to three axes, not {}", self.rank);
        let lengths = given.unwrap_or_else(|| Dims::from_elem(Dim::Unknown, self.rank));
        let sane =
            lengths.iter().all(|dim| dim.known().is_none_or(|len| (0..=i32::MAX.into()).contains(&len)));
        ensure!(lengths.len() == self.rank && sane, "{lengths:?} are not the lengths of {} axes", self.rank);
        Ok(lengths)
    }

    /// Transforms one axis to `len` points, and keeps the first `kept` of them.
    fn along(&self, input: &Tensor, axis: usize, len: usize, kept: usize, dtype: DType) -> Result<Tensor> {
        let inverse = matches!(self.kind, FftKind::Inverse | FftKind::InverseReal);
        let mirrored = self.kind == FftKind::InverseReal && axis + 1 == input.rank();
        let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
        let scale = if inverse { 1.0 / len as f64 } else { 1.0 };
        // With the scalar planner, a folded constant does not depend on the vector instructions at hand.
        let mut planner = FftPlannerScalar::new();
        map_lanes(input, axis, kept, dtype, &mut |lane: &[Complex64], results: &mut Vec<Complex64>| {
            let at = |index: usize| lane.get(index).copied().unwrap_or_default();
            let point = |index| if mirrored && index > len / 2 { at(len - index).conj() } else { at(index) };
            let mut points: Vec<_> = (0..len).map(point).collect();
            // The planner keeps its plans. An empty tensor has no lanes, so its length, however large, needs none.
            planner.plan_fft(len, direction).process(&mut points);
            results.extend((0..kept).map(|k| points.get(k).map_or(Complex64::ZERO, |z| z * scale)));
        })
    }
}

impl Meaning for Fft {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let [input] = operands(inputs)?;
        let mut lengths = self.lengths(inputs)?;
        if self.kind == FftKind::Real {
            lengths[self.rank - 1] =
                lengths[self.rank - 1].map(|len| Some(if len == 0 { 0 } else { len / 2 + 1 }));
        }
        let mut result = input.like(match (self.kind, matches!(input.dtype, DType::F64 | DType::C128)) {
            (FftKind::InverseReal, true) => DType::F64,
            (FftKind::InverseReal, false) => DType::F32,
            (_, true) => DType::C128,
            (_, false) => DType::C64,
        });
        if let Some(dims) = &mut result.shape {
            let first = dims
                .len()
                .checked_sub(self.rank)
                .ok_or_else(|| error!("{input} has no {} axes to transform", self.rank))?;
            dims[first..].copy_from_slice(&lengths);
        }
        Ok(vec![result])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let ([input], (dtype, shape)) = (operands(inputs)?, infer_from_tensors(self, inputs)?);
        let lengths = self.lengths(&Fact::of_tensors(inputs))?;
        let mut result = input.clone();
        for (axis, len) in (shape.len() - self.rank..).zip(lengths) {
            let dtype = if axis + 1 == shape.len() { dtype } else { DType::C128 };
            result = self.along(&result, axis, len.to_size() as usize, shape[axis], dtype)?;
        }
        Ok(vec![result])
    }
}
