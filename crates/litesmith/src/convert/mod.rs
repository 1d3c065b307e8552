//! `convert`: reads a model, runs the pipeline, writes the file and checks it.

mod c_array;
mod calibrate;
mod cut;
mod effects;
mod emit;
mod endpoints;
mod extras;
mod input_shapes;
mod pipeline;
mod saved_model;
mod selection;
mod stablehlo;
pub(crate) mod verdict;
mod verify;
mod way_out;

use std::path::{Path, PathBuf};

pub use calibrate::calibrate;
pub use emit::Emit;
pub(crate) use endpoints::is_named;
pub use input_shapes::InputShape;
pub(crate) use input_shapes::SET_INPUT_SHAPES;
use litesmith_ir::{Module, Pipeline, Session};
pub use selection::Selection;
pub use verify::OutputCheck;

use crate::inputs::Inputs;
use crate::output::Output;
use crate::quantize::Findings;
use crate::registry::REGISTRY;
use crate::{Error, Quantize, Result, RuntimeVersion, Target, progress, run, source};

/// Start from `ConvertOptions::default()`, and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ConvertOptions {
    /// The format to write. Without one, the output's extension says it.
    pub emit: Option<Emit>,
    pub selection: Selection,
    /// Sizes for dynamic dimensions.
    pub input_shapes: Vec<InputShape>,
    pub quantize: Quantize,
    /// The device to fit the model to. An op that still cannot run there is an error.
    pub target: Option<Target>,
    /// The oldest release of the runtime that has to run the model.
    pub runtime_version: Option<RuntimeVersion>,
    /// Whether a TensorFlow op without a builtin is kept, for a kernel that the user supplies.
    pub allow_custom_ops: bool,
    /// Whether to compare the written file with the source, on the samples or on seeded inputs.
    pub verify: bool,
    /// Where to write a web page with the size and the error of each layer. It needs samples.
    pub report: Option<PathBuf>,
    /// Whether to fill [`Conversion::explanations`].
    pub explain: bool,
    /// Names of rewrites to switch off.
    pub disable: Vec<String>,
}

/// What a conversion has to tell.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Conversion {
    /// The size of what was written.
    pub bytes: u64,
    /// Warnings and notes.
    pub remarks: Vec<String>,
    /// Each rewrite that fired, and each that nearly did, with the reason.
    pub explanations: Vec<String>,
    /// One for each output of each signature, if asked to verify.
    pub checks: Vec<OutputCheck>,
    /// For a quantized model, a line each on its size, its inputs' ranges, its outputs' accuracy and what stays in float.
    pub verdict: Vec<String>,
}

impl Conversion {
    fn new(
        bytes: u64,
        checks: Vec<OutputCheck>,
        verdict: Vec<String>,
        module: &Module,
        session: &Session,
    ) -> Self {
        let explanations = if session.explains() { session.explanations(module) } else { Vec::new() };
        Self {
            bytes,
            remarks: session.remarks.iter().map(ToString::to_string).collect(),
            explanations: explanations.iter().map(ToString::to_string).collect(),
            checks,
            verdict,
        }
    }
}

/// Converts the model at `model`. On failure, an existing `output` stays as it was.
///
/// An `output` of `-` is standard output.
pub fn convert(model: &Path, output: &Path, options: &ConvertOptions) -> Result<Conversion> {
    Inputs::watch(&[model], options.quantize.inputs(), |inputs| {
        convert_watched(model, output, options, inputs)
    })
}

fn convert_watched(
    model: &Path,
    output: &Path,
    options: &ConvertOptions,
    inputs: &Inputs,
) -> Result<Conversion> {
    let emit = Emit::choose(options.emit, output).map_err(Error::usage)?;
    emit.check(options, &options.quantize.resolved()?).map_err(Error::usage)?;
    let options = &crate::target::settle(options, emit).map_err(Error::usage)?;
    let mut session = session(options).map_err(Error::usage)?;
    let mut module = options.selection.read(model)?;
    crate::samples::check_order(model, &module, &options.selection, &options.quantize.calibration)?;
    if emit == Emit::SavedModel {
        return Ok(saved_model::convert(module, [model, output], inputs, options, session)?);
    }
    let mut file = Output::create(output, inputs)?;

    let mut extras = extras::Extras::create(options, output, inputs)?;

    let as_read = options.verify.then(|| module.clone());
    let findings = compile(model, &mut module, emit, options, &mut session)?;
    match emit {
        Emit::Tflite | Emit::CArray => litesmith_tfl::write(
            &module,
            litesmith_target::write_options(&module),
            &mut progress::writing(file.file()),
        )?,
        Emit::Mlir => stablehlo::Form::Text.write(&module, file.file(), output)?,
        Emit::Bytecode => stablehlo::Form::Bytecode.write(&module, file.file(), output)?,
        Emit::SavedModel => unreachable!("it is a folder"),
    }

    let checks = match as_read {
        Some(as_read) => {
            let (source, written) = (run::reference(as_read)?, source::read(file.temporary_path())?);
            verify::compare(&source, &written, options, findings.is_some(), &mut session.remarks)?
        }
        None => Vec::new(),
    };
    let verdict = verdict::of(findings, [model, file.temporary_path()], &module, options)?;
    extras.write(model, [file.temporary_path(), output], options, &verdict, &mut session)?;
    if emit == Emit::CArray {
        file = c_array::embed(&module, &file, output)?;
    }
    let bytes = file.commit()?;
    extras.commit()?;
    Ok(Conversion::new(bytes, checks, verdict, &module, &session))
}

/// Runs the passes on `module`, which was read from `model`. Returns what is known of its accuracy, if they quantized it.
fn compile(
    model: &Path,
    module: &mut Module,
    emit: Emit,
    options: &ConvertOptions,
    session: &mut Session,
) -> litesmith_ir::Result<Option<Findings>> {
    let outcome = progress::run(&passes(module, emit, options)?, module, session);
    if let Some(options) = outcome.is_err().then(|| pipeline::keeping_loops(module, options)).flatten() {
        (*module, *session) = (options.selection.read(model)?, self::session(&options)?);
        return compile(model, module, emit, &options, session);
    }
    let findings: Option<Findings> = session.take();
    let retry = |options: &ConvertOptions| {
        emit.check(options, &options.quantize)?;
        let (mut module, mut session) = (options.selection.read(model)?, self::session(options)?);
        progress::run(&passes(&module, emit, options)?, &mut module, &mut session)?;
        Ok(session.take::<Findings>().and_then(|findings| findings.worst_db()))
    };
    match outcome {
        Err(error) if findings.as_ref().is_some_and(|findings| findings.is_ruined) => {
            Err(error.help(way_out::find(options, retry)?))
        }
        Err(error) => Err(error),
        Ok(()) => effects::check_io_types(&options.quantize, module).map(|()| findings),
    }
}

/// The passes that [`convert`] would run, as the argument of `litesmith opt -pass-pipeline`.
pub fn pipeline(model: &Path, options: &ConvertOptions) -> Result<String> {
    let emit = options.emit.unwrap_or(Emit::Tflite);
    emit.check(options, &options.quantize.resolved()?).map_err(Error::usage)?;
    let options = &crate::target::settle(options, emit).map_err(Error::usage)?;
    Ok(passes(&options.selection.read(model)?, emit, options)?.to_string())
}

fn passes(module: &Module, emit: Emit, options: &ConvertOptions) -> litesmith_ir::Result<Pipeline> {
    let pipeline = match emit {
        Emit::Tflite | Emit::CArray => pipeline::build(module, options),
        Emit::Mlir | Emit::Bytecode => stablehlo::pipeline(module, options),
        Emit::SavedModel => saved_model::pipeline(module, options),
    }?;
    effects::check_pipeline(options, &pipeline)?;
    Ok(pipeline)
}

fn session(options: &ConvertOptions) -> litesmith_ir::Result<Session<'static>> {
    options.quantize.check()?;
    litesmith_ir::ensure!(
        options.report.is_none() || !options.quantize.calibration.data.is_empty(),
        "`--report` needs samples to measure on: add `--calibration`"
    );
    let mut session = Session::new(&REGISTRY);
    options.disable.iter().try_for_each(|name| session.disable(name.trim()))?;
    if options.explain {
        session.explain();
    }
    Ok(session)
}
