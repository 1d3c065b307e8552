//! Products of a float input with quantized weights, for which the runtime rounds the input on the fly.

use litesmith_ir::{Fact, Meaning, Result};
use litesmith_kernels::quantize::{round_asymmetrically, round_symmetrically};
use litesmith_tensor::Tensor;

/// Rounds the input to 8 bits, with a range for each of its parts, and then computes in float.
pub struct Hybrid {
    /// The operation on a float input and stored weights.
    pub in_float: Box<dyn Meaning>,
    pub input: usize,
    /// From the operands to the number of elements that share a range.
    pub part: fn(&[Tensor]) -> usize,
    pub asymmetric: bool,
}

impl Meaning for Hybrid {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        self.in_float.infer(inputs)
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (mut values, mut operands) = (inputs[self.input].values::<f32>()?.into_owned(), inputs.to_vec());
        let round = if self.asymmetric { round_asymmetrically } else { round_symmetrically };
        values.chunks_mut((self.part)(inputs).max(1)).for_each(round);
        operands[self.input] = Tensor::new(inputs[self.input].shape(), values)?;
        self.in_float.eval(&operands)
    }

    fn prepare(&mut self, constants: &[Option<Tensor>]) -> Result<()> {
        let mut constants = constants.to_vec();
        constants[self.input] = None;
        self.in_float.prepare(&constants)
    }
}
