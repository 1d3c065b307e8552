//! `calibrate`: a conversion up to its calibration, whose statistics are saved for later ones.

use std::io::Write;
use std::path::Path;

use litesmith_ir::error;
use litesmith_quant::Statistics;

use super::{Conversion, ConvertOptions, Emit, passes, session};
use crate::inputs::Inputs;
use crate::output::{Output, failure};
use crate::quantize::CALIBRATE;
use crate::{Error, Mode, Result, progress};

/// Runs the samples in `options.quantize`, and writes statistics for [`crate::Quantize::statistics`].
/// The conversion that uses them must shape the model by the same options, but may have any mode.
pub fn calibrate(model: &Path, output: &Path, options: &ConvertOptions) -> Result<Conversion> {
    Inputs::watch(&[model], options.quantize.inputs(), |inputs| {
        calibrate_watched(model, output, options, inputs)
    })
}

fn calibrate_watched(
    model: &Path,
    output: &Path,
    options: &ConvertOptions,
    inputs: &Inputs,
) -> Result<Conversion> {
    let (mut options, mut session) = (options.clone(), session(options).map_err(Error::usage)?);
    options.quantize.mode = Some(Mode::Int8);
    let mut module = options.selection.read(model)?;
    crate::samples::check_order(model, &module, &options.selection, &options.quantize.calibration)?;
    let mut file = Output::create(output, inputs)?;

    let mut pipeline = passes(&module, options.emit.unwrap_or(Emit::Tflite), &options)?;
    let last = pipeline.steps.iter().position(|step| step.pass.name == CALIBRATE.name);
    pipeline.steps.truncate(last.map_or(0, |last| last + 1));
    // No pass follows that measures anything.
    let calibration =
        pipeline.steps.pop().map(|step| step.with("set-aside", 0)?.with("references", false)).transpose()?;
    pipeline.steps.extend(calibration);
    progress::run(&pipeline, &mut module, &mut session)?;
    let statistics = session.provided::<Statistics>().ok_or_else(|| error!("there are no samples to run"))?;
    file.file().write_all(&statistics.to_bytes(&module)?).map_err(|cause| failure(output, cause))?;
    Ok(Conversion::new(file.commit()?, Vec::new(), Vec::new(), &module, &session))
}
