//! The meaning of `tf.ExtractImagePatches`.

use litesmith_ir::{Dim, infer_from_tensors};

use super::layers::spatial;
use super::prelude::*;

/// Each window of NHWC images, with its elements in the channels. Padding gives zeros.
pub struct Patches {
    pub size: Vec<i64>,
    pub window: Window,
}

impl Patches {
    pub fn of(op: OpRef) -> Result<Self> {
        let layout = Layout::named("NHWC")?;
        let [size, strides, dilations] =
            ["ksizes", "strides", "rates"].map(|name| spatial(op, &layout, name));
        let padding = Padding::from_name(op.str("padding")?)?;
        let size = size?;
        ensure!(size.iter().all(|&len| len > 0), "its patches must have a size, and not {size:?}");
        Ok(Self {
            size,
            window: Window { strides: strides?, dilations: dilations?, input_dilations: Vec::new(), padding },
        })
    }
}

impl Meaning for Patches {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let (images, size) = (&inputs[0], [Dim::Known(self.size[0]), Dim::Known(self.size[1])]);
        ensure!(images.rank().is_none_or(|rank| rank == 4), "{images} must have rank 4");
        let positions = self.window.positions(&[images.dim(1), images.dim(2)], &size)?;
        Ok(vec![Fact::new(
            images.dtype,
            [images.dim(0), positions[0], positions[1], Dim::product(&size) * images.dim(3)],
        )])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let ((dtype, shape), from) = (infer_from_tensors(self, inputs)?, inputs[0].shape());
        let size = [self.size[0] as usize, self.size[1] as usize];
        let slides = self.window.slides(&from[1..3], &size)?;
        let margins = |axis: usize| {
            [slides[axis].before.max(0) as usize, (size[axis] - 1).saturating_mul(slides[axis].dilation)]
        };
        let padded = data::pad(
            &inputs[0],
            &[[0; 2], margins(0), margins(1), [0; 2]],
            &Tensor::full(dtype, &[], 0.0)?,
        )?;
        let (to, steps, rates) =
            (data::row_major_strides(padded.shape()), &self.window.strides, &self.window.dilations);
        let along = |axis: usize, by: &[i64]| to[axis + 1].saturating_mul(by[axis] as isize);
        let strides = [to[0], along(0, steps), along(1, steps), along(0, rates), along(1, rates), 1];
        let split = [shape[0], shape[1], shape[2], size[0], size[1], from[3]];
        Ok(vec![data::strided(&padded, 0, &strides, &split)?.reshaped(&shape)?])
    }
}
