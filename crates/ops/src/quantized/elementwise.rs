//! Element-wise arithmetic on quantized operands.

use litesmith_ir::{Fact, Meaning, Result, bail, infer_from_tensors};
use litesmith_kernels::fixed_point::Multiplier;
use litesmith_tensor::Tensor;

use super::Params;
use crate::movement::data;
use crate::{BinaryFn, Compare};

/// A sum, a difference, a product, a squared difference or a parametric ReLU.
pub struct Arithmetic {
    pub function: BinaryFn,
    pub operands: [Params; 2],
    pub output: Params,
}

impl Arithmetic {
    /// Brings both operands to one scale, with `headroom` more bits, before it combines them.
    fn aligned(&self, headroom: u32, power: i32, combine: fn(i64, i64) -> i64) -> impl Fn(i64, i64) -> i64 {
        let common = 2.0 * f64::from(self.operands[0].scale.max(self.operands[1].scale));
        let [left, right] = self.operands.map(|params| Multiplier::new(f64::from(params.scale) / common));
        let step = (common / f64::from(1 << headroom)).powi(power);
        let output = Multiplier::new(step / f64::from(self.output.scale));
        move |a, b| output.apply(combine(left.apply(a << headroom), right.apply(b << headroom)))
    }
}

impl Meaning for Arithmetic {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        self.function.infer(inputs)
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let shape = infer_from_tensors(self, inputs)?.1;
        let steps = |side: usize| self.operands[side].steps(&data::broadcast(&inputs[side], &shape)?);
        let pairs = steps(0)?.into_iter().zip(steps(1)?);
        let each = |function: &dyn Fn(i64, i64) -> i64| pairs.map(|(a, b)| function(a, b)).collect();
        let headroom = if self.output.is_wide() { 15 } else { 20 };
        let results = match self.function {
            BinaryFn::Add => each(&self.aligned(headroom, 1, |a, b| a + b)),
            BinaryFn::Sub => each(&self.aligned(headroom, 1, |a, b| a - b)),
            BinaryFn::SquaredDifference => each(&self.aligned(7, 2, |a, b| (a - b).wrapping_mul(a - b))),
            BinaryFn::Mul => {
                let factor = self.operands[0].scale * self.operands[1].scale / self.output.scale;
                let multiplier = Multiplier::new(factor.into());
                each(&|a, b| multiplier.apply(a.wrapping_mul(b)))
            }
            BinaryFn::Prelu => {
                let [input, alpha] = self.operands.map(|params| params.scale);
                let above = Multiplier::new((input / self.output.scale).into());
                let below = Multiplier::new((input * alpha / self.output.scale).into());
                each(&|x, alpha| if x < 0 { below.apply(x.wrapping_mul(alpha)) } else { above.apply(x) })
            }
            other => bail!("{other:?} has no integer kernel"),
        };
        self.output.store(&shape, results)
    }
}

/// Moves values to another scale, whose bounds may clamp them, and scales the negative ones by `slope`.
pub struct Piecewise {
    pub input: Params,
    pub output: Params,
    pub slope: f32,
}

impl Meaning for Piecewise {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].like(inputs[0].dtype)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let [above, below] = [1.0, self.slope]
            .map(|slope| Multiplier::new((self.input.scale * slope / self.output.scale).into()));
        let mut steps = self.input.steps(&inputs[0])?;
        steps.iter_mut().for_each(|step| *step = if *step < 0 { below } else { above }.apply(*step));
        self.output.store(inputs[0].shape(), steps)
    }
}

/// A comparison of 8-bit operands, which the kernel first rounds to multiples of [`Comparison::RESOLUTION`].
pub struct Comparison {
    pub compare: Compare,
    pub operands: [Params; 2],
}

impl Comparison {
    const FRACTION_BITS: u32 = 8;
    pub const RESOLUTION: f64 = 1.0 / (1 << Self::FRACTION_BITS) as f64;
}

impl Meaning for Comparison {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        self.compare.infer(inputs)
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let rounded = |side: usize| -> Result<Tensor> {
            let multiplier = Multiplier::new(self.operands[side].scale.into());
            let mut steps = self.operands[side].steps(&inputs[side])?;
            steps.iter_mut().for_each(|step| *step = multiplier.apply(*step << Self::FRACTION_BITS));
            Ok(Tensor::new(inputs[side].shape(), steps)?)
        };
        self.compare.eval(&[rounded(0)?, rounded(1)?])
    }
}
