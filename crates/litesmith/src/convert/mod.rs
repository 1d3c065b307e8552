//! `convert`: reads a model, runs the pipeline, writes the file and checks it.

mod c_array;
mod calibrate;
mod compile;
mod conversion;
mod extras;
mod io_types;
mod language;
mod prepare;
mod provenance;
mod saved_model;
mod stablehlo;
mod unsupported;
mod verify;
mod way_out;

use std::path::Path;

pub use calibrate::calibrate;
use compile::{compile, read};
pub use conversion::{Conversion, Remark, Severity};
use litesmith_language::checkpoint::is_checkpoint;
pub use verify::OutputCheck;

use crate::inputs::Inputs;
use crate::options::{ConvertOptions, Emit};
use crate::output::{Output, is_standard_output};
use crate::plan::{LanguagePlan, Plan};
use crate::{Error, Result, names, progress, shipping, source, verdict};

/// Converts the model at `model`. On failure, an existing `output` stays as it was.
///
/// An `output` of `-` is standard output.
pub fn convert(model: &Path, output: &Path, options: &ConvertOptions) -> Result<Conversion> {
    let models = Vec::from_iter([model].into_iter().chain(options.language.lora.as_deref()));
    Inputs::watch(&models, options.inputs(), |inputs| {
        let emit = Emit::choose(options.emit, output, is_standard_output(output)).map_err(Error::usage)?;
        if is_checkpoint(model) {
            let plan = LanguagePlan::new(options, emit).map_err(Error::usage)?;
            return Ok(language::convert(model, output, &plan, inputs)?);
        }
        let plan = Plan::new(options, emit)?;
        match emit {
            Emit::SavedModel => Ok(saved_model::convert(model, output, &plan, inputs)?),
            _ => Ok(convert_to_file(model, output, &plan, inputs)?),
        }
    })
}

fn convert_to_file(
    model: &Path,
    output: &Path,
    plan: &Plan,
    inputs: &Inputs,
) -> litesmith_ir::Result<Conversion> {
    let mut module = read(model, plan)?;
    let plan = &prepare::for_model(plan, model, &module)?;
    let mut file = Output::create(output, inputs)?;
    let mut extras = extras::Extras::create(&plan.options, output, inputs)?;

    let as_read = plan.options.verify.then(|| module.clone());
    let mut context = compile(model, &mut module, plan)?;
    if let Some(labels) = &plan.labels {
        // The output's name would make the bytes differ from one conversion to the next.
        let name = model.file_stem().unwrap_or_default().to_string_lossy();
        let description = shipping::describe(&module, &name, labels, &plan.quantization.calibration)?;
        // Nothing reads metadata on a microcontroller.
        if plan.emit != Emit::CArray {
            description.write(&mut module);
        }
    }
    match plan.emit {
        Emit::Mlir => stablehlo::Form::Text.write(&module, file.file(), output)?,
        Emit::Bytecode => stablehlo::Form::Bytecode.write(&module, file.file(), output)?,
        _ => litesmith_tfl::write(
            &module,
            litesmith_devices::write_options(&module),
            &mut progress::writing(file.file()),
        )?,
    }

    let checks = match as_read {
        Some(as_read) => {
            let (mut source, mut written) =
                (source::reference(as_read)?, source::read(file.temporary_path())?);
            source::finish(&mut source, || Ok(plan.options.input_shapes.clone()))?;
            source::match_ends(&mut source, &mut written)?;
            let is_quantized = context.findings.is_some();
            verify::compare(&source, &written, &plan.options, is_quantized, &mut context.session().remarks)?
        }
        None => Vec::new(),
    };
    let mut verdict =
        verdict::of(context.findings.take(), [model, file.temporary_path()], &module, plan.quantization.mode);
    if !verdict.is_empty() && plan.emit.is_tflite() {
        verdict.splice(
            verdict.len() - 1..verdict.len() - 1,
            extras::accuracy_by_class(model, file.temporary_path(), plan)?,
        );
    }
    if let Some(memory) =
        context.memory.as_ref().filter(|_| !verdict.is_empty() || plan.options.max_arena.is_some())
    {
        verdict.extend(memory.lines());
    }
    extras.write(model, [file.temporary_path(), output], plan, &verdict, &mut context)?;
    if plan.emit == Emit::CArray {
        file = c_array::embed(&module, &file, output)?;
    }
    let bytes = file.commit()?;
    extras.commit()?;
    Ok(Conversion::new(bytes, checks, verdict, &module, context.session()))
}

/// The passes that [`convert`] would run, as the argument of `litesmith opt -pass-pipeline`.
pub fn pipeline(model: &Path, options: &ConvertOptions) -> Result<String> {
    if is_checkpoint(model) {
        return Err(Error::usage(litesmith_ir::error!("a language model is converted without passes")));
    }
    let plan = Plan::new(options, options.emit.unwrap_or(Emit::Tflite))?;
    let module = source::read_selected(model, &options.selection)?;
    let plan = prepare::for_model(&plan, model, &module)?;
    Ok(names::print(&crate::pipeline::build(&module, &plan)?))
}
