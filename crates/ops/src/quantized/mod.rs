//! Operations on stored integers, with the rounding of LiteRT's reference kernels.

mod curves;
mod elementwise;
mod hybrid;
mod normalize;
mod product;
mod resize;
mod row_product;
mod sums;

pub use curves::{Curve, NonNegative};
pub use elementwise::{Arithmetic, Comparison, Piecewise};
pub use hybrid::Hybrid;
use litesmith_ir::{Result, ensure};
use litesmith_kernels::integer::{self, Levels};
use litesmith_tensor::{Quantization, Tensor};
pub use normalize::{L2Normalization, WideSoftmax, WideningSoftmax};
pub use product::{Product, Rounding};
pub use resize::Bilinear;
pub use row_product::RowProduct;
pub use sums::{AveragePool, ReduceProduct, Sum};

use crate::Activation;

/// The one scale and zero point of an activation, and the bounds of what is stored in it.
#[derive(Clone, Copy)]
pub struct Params {
    parameters: &'static Quantization,
    scale: f32,
    zero_point: i64,
    bounds: (i64, i64),
}

impl Params {
    pub fn new(parameters: &'static Quantization) -> Result<Self> {
        ensure!(parameters.scales.len() == 1, "an activation must have one scale");
        let bounds = Quantization::full_range(parameters.bits, parameters.signed);
        let zero_point = parameters.zero_points[0];
        ensure!(i32::try_from(zero_point).is_ok(), "the zero point {zero_point} is out of range");
        Ok(Self { parameters, scale: parameters.scales[0] as f32, zero_point, bounds })
    }

    /// With the bounds of a fused activation. The integer kernels apply no other kind.
    pub fn clamped(self, activation: Activation) -> Self {
        let clamp = activation.split().0;
        let level = |bound: f32| ((bound / self.scale).round() as i64).saturating_add(self.zero_point);
        Self { bounds: (level(clamp.min).max(self.bounds.0), level(clamp.max).min(self.bounds.1)), ..self }
    }

    pub fn is_wide(self) -> bool {
        self.parameters.bits > 8
    }

    pub fn is_signed(self) -> bool {
        self.parameters.signed
    }

    /// The real numbers at the bounds.
    fn range(self) -> [f64; 2] {
        [self.bounds.0, self.bounds.1].map(|level| f64::from((level - self.zero_point) as f32 * self.scale))
    }

    /// The stored values as steps from zero.
    fn steps(self, stored: &Tensor) -> Result<Vec<i64>> {
        let mut values = stored.to_i64s()?;
        values.iter_mut().for_each(|value| *value -= self.zero_point);
        Ok(values)
    }

    /// The same in floats.
    fn float_steps(self, stored: &Tensor) -> Result<Tensor> {
        Ok(Quantization { scales: vec![1.0], ..self.parameters.clone() }.dequantize(stored)?)
    }

    fn levels(self) -> Levels {
        Levels { zero_point: self.zero_point, least: self.bounds.0, most: self.bounds.1 }
    }

    /// Applies a `function` from steps of this to steps of `output`. For bytes, it is tabulated.
    fn map(self, stored: &Tensor, output: Self, function: impl Fn(i64) -> i64) -> Result<Vec<Tensor>> {
        let apply = |stored: &Tensor| {
            output.store(stored.shape(), self.steps(stored)?.into_iter().map(&function).collect())
        };
        let bytes = Vec::from_iter(0..=u8::MAX);
        if stored.dtype().size() > 1 || output.is_wide() || stored.len() <= bytes.len() {
            return apply(stored);
        }
        let table = apply(&Tensor::vector(bytes).reinterpreted(stored.dtype(), &[1 << u8::BITS])?)?.remove(0);
        let (input, entries) = (stored.blob()?, table.blob()?);
        let entries = entries.first_chunk().expect("there is one for each byte");
        Ok(vec![Tensor::build_bytes(table.dtype(), stored.shape(), |result| {
            integer::look_up(&input, entries, result)
        })?])
    }

    /// The inverse of [`Params::steps`], within the bounds.
    fn store(self, shape: &[usize], mut steps: Vec<i64>) -> Result<Vec<Tensor>> {
        let (least, most) = self.bounds;
        steps.iter_mut().for_each(|step| *step = step.saturating_add(self.zero_point).max(least).min(most));
        Ok(vec![Tensor::from_i64s(self.parameters.storage(), shape, &steps)?])
    }
}
