//! One float row times a quantized matrix, as in each step of a language model.

use litesmith_ir::{Fact, Meaning, Result};
use litesmith_kernels::quantize::row_product;
use litesmith_tensor::{Quantization, Tensor};

use crate::numeric::FullyConnected;

/// Each weight is used once, so they stay integers: as floats, they would take four times the memory and the time.
pub struct RowProduct {
    layer: FullyConnected,
    parameters: &'static Quantization,
    /// The weights, unpacked, if they are constant.
    weights: Option<Tensor>,
}

impl RowProduct {
    /// The weights are signed bytes with no zero points, and runs of each row share a scale.
    pub fn new(layer: FullyConnected, parameters: &'static Quantization) -> Self {
        Self { layer, parameters, weights: None }
    }
}

impl Meaning for RowProduct {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        self.layer.infer(inputs)
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (_, shape) = litesmith_ir::infer_from_tensors(self, inputs)?;
        let weights = self.weights.as_ref().unwrap_or(&inputs[1]);
        let run = self.parameters.run_length(weights.shape())?;
        let (row, weights) = (inputs[0].values::<f32>()?, weights.values::<i8>()?);
        let bias = inputs.get(2).filter(|bias| !bias.is_absent()).map(Tensor::values::<f32>).transpose()?;
        let output = Tensor::build(&shape, |output: &mut [f32]| {
            row_product(&row, &weights, &self.parameters.scales, run, output);
            output.iter_mut().zip(bias.as_deref().unwrap_or(&[])).for_each(|(sum, bias)| *sum += bias);
        })?;
        Ok(vec![self.layer.activation.apply(output)?])
    }

    fn prepare(&mut self, constants: &[Option<Tensor>]) -> Result<()> {
        self.weights = constants[1].as_ref().map(Tensor::forced).transpose()?;
        Ok(())
    }
}
