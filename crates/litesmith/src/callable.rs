//! A signature that is ready to call, with real numbers also where its inputs and outputs are quantized.

use litesmith_ir::eval::{Evaluator, State};
use litesmith_ir::{Dataflow, Endpoint, Module, Result, Signature};
use litesmith_quant::{OutputKind, Quality};
use litesmith_tensor::Tensor;

pub(crate) struct Callable {
    pub signature: Signature,
    evaluator: Evaluator,
}

impl Callable {
    pub fn new(module: &Module, signature: Signature) -> Result<Self> {
        Ok(Self { evaluator: Evaluator::new(module, signature.function)?, signature })
    }

    pub fn call(&self, inputs: &[Tensor], state: &mut State) -> Result<Vec<Tensor>> {
        let stored = |(tensor, input): (&Tensor, &Endpoint)| match input.ty.quantization() {
            Some(parameters) if tensor.dtype().is_float() => Ok(parameters.quantize(tensor)?),
            _ => Ok(tensor.clone()),
        };
        let real = |(tensor, output): (Tensor, &Endpoint)| match output.ty.quantization() {
            Some(parameters) => Ok(parameters.dequantize(&tensor)?),
            None => Ok(tensor),
        };
        let inputs = inputs.iter().zip(&self.signature.inputs).map(stored).collect::<Result<_>>()?;
        let results = self.evaluator.run_with(inputs, state, &mut |_, _| {})?;
        results.into_iter().zip(&self.signature.outputs).map(real).collect()
    }

    /// An empty measure for each output. `flow` is that of `module`.
    pub fn qualities(&self, module: &Module, flow: &Dataflow) -> Vec<Quality> {
        OutputKind::of_results(module, flow, self.signature.function).into_iter().map(Quality::new).collect()
    }
}
