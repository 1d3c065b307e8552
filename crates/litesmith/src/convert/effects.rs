//! Refusing the settings that would have no effect, which their user cannot have meant.

use litesmith_ir::{Endpoint, Module, Pass, Pipeline, Result, Signature, ensure, error};
use litesmith_tensor::DType;

use super::ConvertOptions;
use crate::quantize::{CALIBRATE, MEET_BUDGET, REPORT_FLOAT};
use crate::{IoType, Quantize};

pub(super) fn check_pipeline(options: &ConvertOptions, pipeline: &Pipeline) -> Result<()> {
    let find = |pass: &Pass| pipeline.steps.iter().find(|step| step.pass.name == pass.name);
    let (quantize, calibration) = (&options.quantize, find(&CALIBRATE));
    let has_samples = !quantize.calibration.data.is_empty();
    if has_samples && calibration.is_none() && !options.verify && options.report.is_none() {
        return Err(error!(
            "nothing uses the samples of `--calibration`, as the model is not being quantized"
        )
        .help("add `--quantize int8`, or `--verify` to check the conversion on them"));
    }
    let has_normalization = !(quantize.calibration.mean.is_empty() && quantize.calibration.std.is_empty());
    ensure!(
        has_samples || !has_normalization,
        "`--mean` and `--std` apply to the images of `--calibration`, which is not given"
    );
    let uses_statistics = calibration.is_some_and(|step| !step.text("stats").is_empty());
    if !quantize.statistics.is_empty() && !uses_statistics {
        return Err(error!("nothing uses the statistics of `--stats`").help("they serve `--quantize int8` and `int16x8`, and without `--fast` the other modes with integer weights"));
    }
    if quantize.strict && find(&REPORT_FLOAT).is_none() {
        return Err(
            error!("`--strict` has no effect, as the model gets no integers").help("add `--quantize int8`")
        );
    }
    ensure!(quantize.min_snr.is_none() || find(&MEET_BUDGET).is_some(), "`--min-snr` needs `--quantize`");
    Ok(())
}

/// The types that were asked for apply only to what was float. Other narrow integers would be taken for them.
pub(super) fn check_io_types(quantize: &Quantize, written: &Module) -> Result<()> {
    let signatures = Signature::all(written);
    let inputs = signatures.iter().flat_map(|signature| signature.inputs.iter().enumerate());
    let outputs = signatures.iter().flat_map(|signature| signature.outputs.iter().enumerate());
    let sides = [
        Side { noun: "input", other: "output", own: quantize.input_type, ends: inputs.collect() },
        Side { noun: "output", other: "input", own: quantize.output_type, ends: outputs.collect() },
    ];
    for side in &sides {
        side.own.or(quantize.io_type).map_or(Ok(()), |asked| side.check(asked))?;
        if let Some(asked) = side.own.filter(|&asked| !side.has(asked)) {
            return Err(error!(
                "`--{0}-type {asked}` has no effect, as the model has no float {0}",
                side.noun
            ));
        }
    }
    match quantize.io_type.filter(|_| sides.iter().all(|side| side.own.is_none())) {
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
