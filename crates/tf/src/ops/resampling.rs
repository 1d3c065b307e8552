//! The resizes in which each output row, and then each column, is a weighted sum of input ones.

use std::f32::consts::PI;

use litesmith_ir::{Dim, infer_from_tensors};

use super::prelude::*;

const CORNERS: AttrSpec = flag("align_corners", false);

rows! {
    RESIZE_BICUBIC = tf!(ResizeBicubic(images, size) -> resized_images: float32)
        .attrs(&[CORNERS, flag("half_pixel_centers", false)])
        .meaning(|op| is(Resampling::of(op)?));
    RESIZE_BICUBIC_GRAD = tf!(ResizeBicubicGrad(grads, original_image) -> output: T)
        .attrs(&[CORNERS, flag("half_pixel_centers", false)])
        .flow(like::<1>);
    RESIZE_AREA = tf!(ResizeArea(images, size) -> resized_images: float32).attrs(&[CORNERS]).meaning(|op| is(Resampling::of(op)?));
    SCALE_AND_TRANSLATE = tf!(ScaleAndTranslate(images, size, scale, translation) -> resized_images: float32)
        .attrs(&[text("kernel_type", "lanczos3"), flag("antialias", true)])
        .meaning(|op| is(Resampling::of(op)?));
}

/// Positions are computed in float32, as TensorFlow does, so that they round the same way.
#[derive(Clone, Copy)]
pub enum Resampling {
    Bicubic { aligns_corners: bool, by_centres: bool },
    Area { aligns_corners: bool },
    Filter { kernel: fn(f32) -> f32, radius: f32, antialias: bool },
}

impl Resampling {
    pub fn of(op: OpRef) -> Result<Self> {
        if op.def() == &RESIZE_AREA {
            return Ok(Self::Area { aligns_corners: op.bool("align_corners")? });
        }
        if [&RESIZE_BICUBIC, &RESIZE_BICUBIC_GRAD].contains(&op.def()) {
            return Ok(Self::Bicubic {
                aligns_corners: op.bool("align_corners")?,
                by_centres: op.bool("half_pixel_centers")?,
            });
        }
        Self::filter(op.str("kernel_type")?, op.bool("antialias")?)
    }

    /// With one of the kernels of `ScaleAndTranslate`.
    pub fn filter(kernel_type: &str, antialias: bool) -> Result<Self> {
        let (kernel, radius): (fn(f32) -> f32, _) = match kernel_type {
            "lanczos1" => (|x| lanczos(x, 1.0), 1.0),
            "lanczos3" => (|x| lanczos(x, 3.0), 3.0),
            "lanczos5" => (|x| lanczos(x, 5.0), 5.0),
            "gaussian" => (|x| if x < 1.5 { (-2.0 * x * x).exp() } else { 0.0 }, 1.5),
            "box" => (|x| (f32::from(x < 0.5) + f32::from(x <= 0.5)) / 2.0, 1.0),
            "triangle" => (|x| (1.0 - x).max(0.0), 1.0),
            "keyscubic" => (|x| cubic(x, 0.0, 0.5), 2.0),
            "mitchellcubic" => (|x| cubic(x, 1.0 / 3.0, 1.0 / 3.0), 2.0),
            other => return Err(error!("litesmith does not know the kernel `{other}`")),
        };
        Ok(Self::Filter { kernel, radius, antialias })
    }

    /// The `[to, from]` weights of spatial axis 0 or 1. `settings` are the operands after the images.
    pub fn matrix(self, settings: &[Tensor], axis: usize, from: usize) -> Result<Tensor> {
        let setting = |index: usize| {
            settings[index]
                .to_f64s()?
                .get(axis)
                .copied()
                .ok_or_else(|| error!("a size or a scale is missing"))
        };
        let to = setting(0)? as usize;
        ensure!(from > 0 && to > 0, "images must not be empty");
        let (step, shift) = match self {
            Self::Filter { .. } => {
                (1.0 / setting(1)? as f32, -(1.0 / setting(1)? as f32) * setting(2)? as f32)
            }
            Self::Bicubic { aligns_corners: true, .. } | Self::Area { aligns_corners: true } if to > 1 => {
                ((from - 1) as f32 / (to - 1) as f32, 0.0)
            }
            _ => (from as f32 / to as f32, 0.0),
        };
        Ok(Tensor::build(&[to, from], |weights: &mut [f32]| {
            weights.fill(0.0);
            weights
                .chunks_mut(from)
                .enumerate()
                .for_each(|(index, row)| self.fill(row, index as f32, step, shift));
        })?)
    }

    fn fill(self, row: &mut [f32], index: f32, step: f32, shift: f32) {
        /// TensorFlow looks its cubic weights up in a table of this many steps.
        const STEPS: f32 = 1024.0;
        let (len, centre) = (row.len() as f32, (index + 0.5) * step + shift);
        match self {
            Self::Area { .. } => {
                let (start, end) = (index * step, (index + 1.0) * step);
                for at in start.floor() as usize..end.ceil() as usize {
                    row[at.min(row.len() - 1)] += (end.min(at as f32 + 1.0) - start.max(at as f32)) / step;
                }
                return;
            }
            Self::Bicubic { by_centres, .. } => {
                let position = if by_centres { centre - 0.5 } else { index * step };
                let fraction = ((position - position.floor()) * STEPS).round_ties_even() / STEPS;
                for tap in [-1.0, 0.0, 1.0, 2.0] {
                    let at = position.floor() + tap;
                    // By centres, taps outside are dropped; otherwise they repeat the border.
                    if !by_centres || (0.0..len).contains(&at) {
                        row[at.clamp(0.0, len - 1.0) as usize] +=
                            cubic((tap - fraction).abs(), 0.0, if by_centres { 0.5 } else { 0.75 });
                    }
                }
            }
            Self::Filter { kernel, radius, antialias } if (0.0..=len).contains(&centre) => {
                let width = if antialias { step.max(1.0) } else { 1.0 };
                for (at, weight) in row.iter_mut().enumerate() {
                    let distance = ((at as f32 + 0.5 - centre) * (1.0 / width)).abs();
                    *weight = if distance <= radius { kernel(distance) } else { 0.0 };
                }
            }
            Self::Filter { .. } => {}
        }
        let total: f32 = row.iter().sum();
        row.iter_mut()
            .filter(|_| total.abs() >= 1000.0 * f32::MIN_POSITIVE)
            .for_each(|weight| *weight /= total);
    }
}

fn lanczos(x: f32, radius: f32) -> f32 {
    if x <= 1e-3 { 1.0 } else { radius * (PI * x).sin() * (PI * x / radius).sin() / (PI * x).powi(2) }
}

/// The family of Mitchell and Netravali.
fn cubic(x: f32, b: f32, c: f32) -> f32 {
    let powers = match x {
        ..1.0 => [12.0 - 9.0 * b - 6.0 * c, -18.0 + 12.0 * b + 6.0 * c, 0.0, 6.0 - 2.0 * b],
        1.0..2.0 => [-b - 6.0 * c, 6.0 * b + 30.0 * c, -12.0 * b - 48.0 * c, 8.0 * b + 24.0 * c],
        _ => [0.0; 4],
    };
    powers.into_iter().fold(0.0, |sum, coefficient| sum * x + coefficient) / 6.0
}

impl Meaning for Resampling {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let (images, size) = (&inputs[0], inputs[1].elements().unwrap_or_default());
        ensure!(images.rank().is_none_or(|rank| rank == 4), "{images} must have rank 4");
        let side = |axis: usize| {
            size.get(axis).map_or(Dim::Unknown, |side| side.map(|side| (side >= 0).then_some(side)))
        };
        Ok(vec![Fact::new(DType::F32, [images.dim(0), side(0), side(1), images.dim(3)])])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        infer_from_tensors(self, inputs)?;
        let mut images = Cast { to: DType::F32 }.eval(&inputs[..1])?;
        for (axis, equation) in ["bhwc,yh->bywc", "bhwc,xw->bhxc"].into_iter().enumerate() {
            images.push(self.matrix(&inputs[1..], axis, inputs[0].shape()[axis + 1])?);
            images = Einsum { equation: equation.into(), ..Default::default() }.eval(&images)?;
        }
        Ok(images)
    }
}
