//! Normalizations of quantized rows.

use litesmith_ir::{Fact, Meaning, Result};
use litesmith_kernels::tables;
use litesmith_tensor::Tensor;

use super::Params;

/// Changes each row of `stored` from steps of `input` to steps of `output`.
fn map_rows(
    stored: &Tensor,
    input: Params,
    output: Params,
    change: impl Fn(&mut [i64]),
) -> Result<Vec<Tensor>> {
    let width = stored.shape().last().map_or(1, |&width| width.max(1));
    let mut steps = input.steps(stored)?;
    steps.chunks_mut(width).for_each(change);
    output.store(stored.shape(), steps)
}

/// From 16 bits to 16 bits, by two tables.
pub struct WideSoftmax {
    kernel: tables::Softmax,
    input: Params,
    output: Params,
}

impl WideSoftmax {
    pub fn new(beta: f32, input: Params, output: Params) -> Self {
        Self { kernel: tables::Softmax::new(input.scale * beta), input, output }
    }
}

impl Meaning for WideSoftmax {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].like(inputs[0].dtype)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        map_rows(&inputs[0], self.input, self.output, |row| self.kernel.apply(row))
    }
}

/// From 8 bits to 16 bits, which are fine enough to show that the terms of the sum are rounded.
pub struct WideningSoftmax {
    pub beta: f32,
    pub input: Params,
    pub output: Params,
}

impl WideningSoftmax {
    const TERM_STEP: f64 = 1.0 / (1 << 19) as f64;
}

impl Meaning for WideningSoftmax {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].like(self.output.parameters.storage())])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let scale = f64::from(self.beta) * f64::from(self.input.scale);
        map_rows(&inputs[0], self.input, self.output, |row| {
            let largest = row.iter().copied().max().unwrap_or(0);
            let exp = |steps: i64| libm::exp((steps - largest) as f64 * scale);
            let terms = row.iter().map(|&steps| (exp(steps) / Self::TERM_STEP).round() * Self::TERM_STEP);
            let divisor = terms.sum::<f64>() * f64::from(self.output.scale);
            row.iter_mut().for_each(|steps| *steps = (exp(*steps) / divisor).round() as i64);
        })
    }
}

pub struct L2Normalization {
    pub input: Params,
    pub output: Params,
}

impl Meaning for L2Normalization {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].like(inputs[0].dtype)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        map_rows(&inputs[0], self.input, self.output, |row| {
            // The kernel sums in 32 bits, and takes a sum that is not positive for 1.
            let squares =
                row.iter().fold(0i32, |total, &steps| total.wrapping_add(steps.wrapping_mul(steps) as i32));
            let divisor = f64::from(squares.max(1)).sqrt() * f64::from(self.output.scale);
            row.iter_mut().for_each(|steps| *steps = (*steps as f64 / divisor).round() as i64);
        })
    }
}
