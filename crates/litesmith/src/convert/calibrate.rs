//! `calibrate`: a conversion up to its calibration, whose statistics are saved for later ones.

use std::io::Write;
use std::path::Path;

use litesmith_ir::error;

use super::compile::read;
use super::conversion::Conversion;
use super::{prepare, provenance};
use crate::inputs::Inputs;
use crate::options::{ConvertOptions, Emit, Mode};
use crate::output::{Output, failure};
use crate::plan::Plan;
use crate::quantize::{CALIBRATE, Calibrate, Context, Pipeline};
use crate::{Result, pipeline, progress};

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
    let mut options = options.clone();
    options.quantize.mode = Some(Mode::Int8);
    let plan = Plan::new(&options, options.emit.unwrap_or(Emit::Tflite))?;
    let mut module = read(model, &plan)?;
    let plan = prepare::for_model(&plan, model, &module)?;
    let mut file = Output::create(output, inputs)?;

    let mut context = Context::new(plan.session());
    context.provenance = provenance::of(model, &module, &plan)?;
    progress::run(&up_to_calibration(pipeline::build(&module, &plan)?), &mut module, &mut context)?;
    let statistics = context.quant.statistics.take().ok_or_else(|| error!("there are no samples to run"))?;
    file.file()
        .write_all(&statistics.to_bytes(&module, provenance::checksum(model)?)?)
        .map_err(|cause| failure(output, cause))?;
    Ok(Conversion::new(file.commit()?, Vec::new(), Vec::new(), &module, context.session()))
}

fn up_to_calibration(whole: Pipeline) -> Pipeline {
    let mut start = Pipeline::default();
    for step in whole.steps {
        if let Some(settings) = step.settings(&CALIBRATE) {
            // No pass follows that measures anything.
            start.push(CALIBRATE.with(Calibrate {
                max_aside: 0,
                skips_references: true,
                ..settings.clone()
            }));
            return start;
        }
        start.push(step);
    }
    Pipeline::default()
}
