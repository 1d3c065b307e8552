//! Checking that inputs and outputs have the types that were asked for.

use litesmith_ir::{Endpoint, Module, Result, Signature, error};
use litesmith_tensor::DType;

use crate::options::{IoType, Quantize};

/// The types that were asked for apply only to what was float. Other narrow integers would be taken for them.
pub(super) fn check(quantize: &Quantize, written: &Module) -> Result<()> {
    let signatures = Signature::all(written);
    let inputs = signatures.iter().flat_map(|signature| signature.inputs.iter().enumerate());
    let outputs = signatures.iter().flat_map(|signature| signature.outputs.iter().enumerate());
    let [io_type, input_type, output_type] = quantize.float_io_types();
    let sides = [
        Side { noun: "input", other: "output", own: input_type, ends: inputs.collect() },
        Side { noun: "output", other: "input", own: output_type, ends: outputs.collect() },
    ];
    for side in &sides {
        side.own.or(io_type).map_or(Ok(()), |asked| side.check(asked))?;
        if let Some(asked) = side.own.filter(|&asked| !side.has(asked)) {
            return Err(error!(
                "`--{0}-type {asked}` has no effect, as the model has no float {0}",
                side.noun
            ));
        }
    }
    match io_type.filter(|_| sides.iter().all(|side| side.own.is_none())) {
        Some(asked) if !sides.iter().any(|side| side.has(asked)) => {
            Err(error!("`--io-type {asked}` has no effect, as the model has no float input or output"))
        }
        _ => Ok(()),
    }
}

struct Side<'a> {
    noun: &'static str,
    other: &'static str,
    /// The type that was asked for this side alone.
    own: Option<IoType>,
    ends: Vec<(usize, &'a Endpoint)>,
}

impl Side<'_> {
    fn has(&self, asked: IoType) -> bool {
        asked == IoType::Float32 || self.ends.iter().any(|(_, end)| end.ty.storage() == Some(asked.dtype()))
    }

    fn check(&self, asked: IoType) -> Result<()> {
        let is_left = |end: &Endpoint, dtype: DType| match asked {
            IoType::Float32 => end.ty.quantization().is_some(),
            _ => dtype != asked.dtype() && (dtype.is_float() || dtype.is_integer() && dtype.size() <= 2),
        };
        for &(position, end) in &self.ends {
            if let Some(dtype) = end.ty.storage().filter(|&dtype| is_left(end, dtype)) {
                let (noun, other, name) = (self.noun, self.other, end.name(position));
                return Err(error!("the {noun} `{name}` cannot be {asked}: it is {dtype} in the source, and only float32 {noun}s change their type")
                    .help(format!("ask for the {other}s alone with `--{other}-type {asked}`, or export the model with a float32 {noun}")));
            }
        }
        Ok(())
    }
}
