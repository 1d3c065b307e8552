//! Resizing images.

use litesmith_ir::{Dim, Fact, Meaning, Result, ensure, infer_from_tensors};
use litesmith_kernels::resize::{self, Between};
use litesmith_tensor::{DType, Shape, Tensor};

use super::support::{cast, dims_of_rank, floats, operands};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpolation {
    Nearest,
    Bilinear,
}

/// Operands: images in the layout NHWC, and the new height and width.
#[derive(Clone, Copy, Debug)]
pub struct Resize {
    pub interpolation: Interpolation,
    pub align_corners: bool,
    pub half_pixel_centers: bool,
    /// `None` for the input's.
    pub result_type: Option<DType>,
}

impl Resize {
    /// The step between samples, in float32 as the runtimes have it, so that ties fall the same way.
    fn scale(&self, from: usize, to: usize) -> f32 {
        if self.align_corners && to > 1 {
            (from - 1) as f32 / (to - 1) as f32
        } else {
            from as f32 / to as f32
        }
    }

    /// The input pixel that an output position takes, when `from` pixels become `to`.
    pub fn nearest(&self, position: usize, from: usize, to: usize) -> usize {
        let at = (position as f32 + if self.half_pixel_centers { 0.5 } else { 0.0 }) * self.scale(from, to);
        (if self.align_corners { at.round() } else { at } as usize).min(from - 1)
    }

    /// Where an output position lies in the input, when `from` pixels become `to`.
    pub fn source(&self, position: usize, from: usize, to: usize) -> f32 {
        let shift = if self.half_pixel_centers { 0.5 } else { 0.0 };
        (position as f32 + shift) * self.scale(from, to) - shift
    }

    /// The same in the kernels for signed integers. They round the step, so the error grows along the axis.
    pub fn fixed_point_source(&self, position: usize, from: usize, to: usize) -> f32 {
        let one = 1i64 << resize::POSITION_BITS;
        let corners = i64::from(self.align_corners && to > 1);
        let (span, intervals) = (from as i64 - corners, to as i64 - corners);
        let step = (one * span + intervals / 2) / intervals;
        let start = if self.half_pixel_centers { step / 2 - one / 2 } else { 0 };
        (start + position as i64 * step) as f32 / one as f32
    }

    /// The pixels around the point `at` of an axis with `from` pixels.
    pub fn between(at: f32, from: usize) -> Between {
        Between {
            low: (at as usize).min(from - 1),
            high: (at.ceil() as usize).min(from - 1),
            fraction: at - at.floor(),
        }
    }

    fn along(&self, input: &Tensor, axis: usize, to: usize) -> Result<Tensor> {
        let mut shape = Shape::from(input.shape());
        let (from, inner) =
            (std::mem::replace(&mut shape[axis], to), shape[axis + 1..].iter().product::<usize>());
        if self.interpolation == Interpolation::Bilinear {
            let values = floats(input)?;
            return Ok(Tensor::build(&shape, |output| {
                let between = |position| Self::between(self.source(position, from, to), from);
                let positions: Vec<_> = (0..to).map(between).collect();
                resize::linear(&values, from, inner, &positions, output);
            })?);
        }
        let (source, run) = (input.blob()?, inner * input.dtype().size());
        Ok(Tensor::build_bytes(input.dtype(), &shape, |target| {
            for (index, target) in target.chunks_exact_mut(run).enumerate() {
                target.copy_from_slice(
                    &source[(index / to * from + self.nearest(index % to, from, to)) * run..][..run],
                );
            }
        })?)
    }
}

impl Meaning for Resize {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let [input, size] = operands(inputs)?;
        let mut dims = dims_of_rank(input, 4, "input")?;
        let size = size.elements().unwrap_or_else(|| [Dim::Unknown; 2][..].into());
        let positive = size.iter().all(|dim| dim.known().is_none_or(|size| size > 0));
        ensure!(size.len() == 2 && positive, "the new size is {size:?}, but must be two positive numbers");
        dims[1..3].copy_from_slice(&size);
        Ok(vec![Fact::new(self.result_type.unwrap_or(input.dtype), dims)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let ([input], (dtype, shape)) = (operands(inputs)?, infer_from_tensors(self, inputs)?);
        if shape.contains(&0) {
            return Ok(vec![Tensor::full(dtype, &shape, 0.0)?]);
        }
        ensure!(!input.is_empty(), "the image {input} has no pixels");
        Ok(vec![cast(&self.along(&self.along(input, 2, shape[2])?, 1, shape[1])?, dtype)?])
    }
}
