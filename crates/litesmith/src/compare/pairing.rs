//! A signature of a converted model and the same one of its source, with samples for both.

use litesmith_ir::eval::State;
use litesmith_ir::{Dataflow, Endpoint, Module, Result, Signature, error};
use litesmith_quant::Quality;
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::takes_pixels;

use super::classes::Tally;
use crate::callable::Callable;
use crate::samples::Samples;
use crate::{Calibration, shipping, source};

pub(super) struct Pairing {
    original: Callable,
    converted: Callable,
    /// Where each input of the converted model is among the source's.
    inputs: Vec<usize>,
    /// Where each output of the source is among the converted model's.
    outputs: Vec<usize>,
    pub samples: Samples,
}

/// Both models' results are in the source's order, and the inputs in the converted model's.
pub(super) struct Call {
    pub inputs: Vec<Tensor>,
    pub expected: Vec<Tensor>,
    pub actual: Vec<Tensor>,
}

/// Quantized inputs are given as the real numbers that they stand for. Pixels are those already.
pub(crate) fn with_real_inputs(mut signature: Signature) -> Signature {
    for input in signature
        .inputs
        .iter_mut()
        .filter(|input| input.ty.quantization().is_some() && !takes_pixels(input.ty))
    {
        input.ty = input.ty.with_element(DType::F32);
    }
    signature
}

impl Pairing {
    /// `signature` is one of `converted`.
    pub fn new(
        original: &Module,
        converted: &Module,
        signature: Signature,
        data: &Calibration,
    ) -> Result<Self> {
        let named =
            signature.key.as_deref().and_then(|key| source::choose_signature(original, Some(key)).ok());
        let mut own = named.map_or_else(|| source::choose_signature(original, None), Ok)?;
        let inputs = places(&signature.inputs, &own.inputs, "input")?;
        let outputs = places(&own.outputs, &signature.outputs, "output")?;
        for (fixed, &place) in signature.inputs.iter().zip(&inputs) {
            own.inputs[place].ty = fixed.ty.with_element(own.inputs[place].ty.element());
        }
        let own = with_real_inputs(own);
        let samples = data
            .samples_for(&own)?
            .ok_or_else(|| error!("a comparison needs samples of the model's inputs"))?;
        let original = Callable::new(original, Signature::of(original, own.function))?;
        Ok(Self { original, converted: Callable::new(converted, signature)?, inputs, outputs, samples })
    }

    pub fn output_names(&self) -> Vec<String> {
        self.original.signature.output_names()
    }

    /// An empty measure for each output.
    pub fn qualities(&self, converted: &Module) -> Vec<Quality> {
        let in_its_order = self.converted.qualities(converted, &Dataflow::new(converted));
        self.outputs.iter().map(|&place| in_its_order[place].clone()).collect()
    }

    /// An empty count of right answers, if the samples have classes and the model has scores for them.
    pub fn tally(&self, converted: &Module, labels: Option<&[String]>) -> Option<Tally<'_>> {
        let own = shipping::labels_of(converted);
        let outputs =
            Vec::from_iter(self.outputs.iter().map(|&place| self.converted.signature.outputs[place].ty));
        Tally::new(self.samples.classes()?, labels.or(own.as_deref()), &outputs)
    }

    pub fn call(&self, index: usize, states: &mut [State; 2]) -> Result<Call> {
        let sample = self.samples.get(index)?;
        let real = |(&place, input): (&usize, &Endpoint)| match input.ty.quantization() {
            Some(pixels) if takes_pixels(input.ty) && !sample[place].dtype().is_float() => {
                Ok(pixels.dequantize(&sample[place])?)
            }
            _ => Ok(sample[place].clone()),
        };
        let inputs =
            self.inputs.iter().zip(&self.converted.signature.inputs).map(real).collect::<Result<Vec<_>>>()?;
        let expected = self.original.call(&sample, &mut states[0])?;
        let results = self.converted.call(&inputs, &mut states[1])?;
        Ok(Call {
            inputs,
            expected,
            actual: self.outputs.iter().map(|&place| results[place].clone()).collect(),
        })
    }
}

/// Where each of `wanted` is in `given`: by name if all have one there, and else by position.
fn places(wanted: &[Endpoint], given: &[Endpoint], what: &str) -> Result<Vec<usize>> {
    let by_name =
        wanted.iter().map(|end| given.iter().position(|other| end.key.is_some() && other.key == end.key));
    let by_position = (wanted.len() == given.len()).then(|| (0..given.len()).collect());
    let found = by_position.map(|by_position| by_name.collect::<Option<_>>().unwrap_or(by_position));
    found.ok_or_else(|| {
        error!("the two models differ in their numbers of {what}s")
            .help("give the source first, then its conversion")
    })
}
