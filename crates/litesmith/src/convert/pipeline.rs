//! The passes of a conversion, in order.

use std::path::PathBuf;

use litesmith_ir::passes::INFER_SHAPES;
use litesmith_ir::{Module, Pipeline, Result, Signature, Step, ensure};
use litesmith_quant::{self as quant, Statistics};
use litesmith_tensor::Blob;
use litesmith_tf::saved_model;
use litesmith_tfl::ops::UNIDIRECTIONAL_SEQUENCE_LSTM;
use litesmith_tfl::passes::OUTPUT_RANGE;

use super::{ConvertOptions, input_shapes};
use crate::quantize::{APPLY_RECIPE, CALIBRATE};
use crate::target::Fitting;
use crate::{Mode, Quantize, Target};

pub(super) fn build(module: &Module, options: &ConvertOptions) -> Result<Pipeline> {
    ensure!(!Signature::all(module).is_empty(), "the model has no function to convert");
    let uses = |dialect: &str| module.all_ops().into_iter().any(|op| module.def(op).dialect() == dialect);
    let fitting = Fitting::new(options, module)?;
    let (mut pipeline, quantize) = (Pipeline::default(), fitting.quantize(module)?);
    pipeline.steps.extend(input_shapes::step(&options.input_shapes)?);
    pipeline.steps.extend(fitting.first_step());
    let when_frozen = litesmith_serving::add_move_to_cpu(&mut pipeline, module);
    pipeline.add(&[&litesmith_ir::passes::MERGE_SIGNATURES]);
    let carries_stablehlo = litesmith_lower::stablehlo::has_carried_ops(module);
    if carries_stablehlo {
        pipeline.add(&[&litesmith_lower::stablehlo::FROM_BUILTINS]);
    }
    let has_stablehlo = carries_stablehlo || litesmith_stablehlo::is_used_in(module);
    if has_stablehlo {
        litesmith_lower::stablehlo::add_preparation(&mut pipeline)?;
    }
    let widening = widening(module, options, &quantize)?;
    // Statistics belong to the graph that they were gathered on, so old ones must meet it unwidened.
    let (mut early_widening, late_widening) = match has_old_statistics(&quantize) {
        true => (None, widening),
        false => (widening, None),
    };
    if uses("tf") {
        litesmith_lower::tf::add_passes(&mut pipeline, options.allow_custom_ops, when_frozen)?;
        // Ahead of lowering, whose casts would hide formulas such as GELU.
        let flattened = pipeline.steps.iter().rposition(|step| step.pass.name == INFER_SHAPES.name);
        if let Some(position) = flattened.filter(|_| !has_stablehlo) {
            pipeline.steps.splice(position..position, early_widening.take());
        }
    }
    if has_stablehlo {
        let runs_on_integers = matches!(quantize.mode, Some(Mode::Int8 | Mode::Int16x8));
        litesmith_lower::stablehlo::add_passes(&mut pipeline, runs_on_integers)?;
    }
    let needs_no_lowering = !has_stablehlo && !uses("tf");
    if needs_no_lowering {
        pipeline.add(&[&litesmith_ir::passes::INLINE]);
    }
    pipeline.steps.push(litesmith_ir::passes::infer_shapes_strictly());
    pipeline.steps.extend(early_widening);
    pipeline.steps.extend(needs_no_lowering.then(|| Step::of(&litesmith_tfl::passes::FIT_HIGH_RANKS)));
    pipeline.steps.extend(Quantize::first_steps(module));
    litesmith_tfl::passes::optimization(&mut pipeline);
    let mut quantizing = quantize.steps(module)?;
    let calibration = quantizing.iter().position(|step| step.pass.name == CALIBRATE.name);
    let integer_lstm = integer_lstm(options, &quantize, &quantizing)?.filter(|_| calibration.is_some());
    let after_calibration = calibration.map_or(0, |position| position + 1);
    quantizing.splice(after_calibration..after_calibration, late_widening.into_iter().chain(integer_lstm));
    // The other modes do better on a loop's plain layers.
    if quantizing.is_empty() && fitting.takes_fused_lstm() {
        pipeline.add(&[&litesmith_tfl::passes::FUSE_LSTM]);
    }
    pipeline.steps.extend(fitting.around(quantizing)?);
    pipeline.steps.extend(portable_requantization(options, &quantize)?);
    if options.selection.signatures.is_empty() && repeats_default_signature(module) {
        pipeline.add(&[&litesmith_ir::passes::KEEP_DEFAULT_SIGNATURE]);
    }
    litesmith_tfl::passes::preparation_for_writing(&mut pipeline);
    pipeline.steps.extend(fitting.last_step()?);
    Ok(pipeline)
}

/// The step that takes half floats and smaller weights back to float32, for a model that is to be quantized.
fn widening(module: &Module, options: &ConvertOptions, quantize: &Quantize) -> Result<Option<Step>> {
    if quantize.mode.is_none() || quant::was_trained_for_integers(module) {
        return Ok(None);
    }
    let asks_for_io_type = [quantize.io_type, quantize.input_type, quantize.output_type] != [None; 3];
    let is_strict = quantize.strict && matches!(quantize.mode, Some(Mode::Int8 | Mode::Int16x8));
    let lacks_halves = matches!(options.target, Some(Target::Micro | Target::EthosU));
    let step = Step::of(&quant::WIDEN);
    match asks_for_io_type || is_strict || lacks_halves {
        true => step.with("inputs-and-outputs", true).map(Some),
        false => Ok(Some(step)),
    }
}

/// A file that cannot be read is left to the calibration step to report.
fn has_old_statistics(quantize: &Quantize) -> bool {
    let is_old = |path: &PathBuf| Blob::map(path).is_ok_and(|file| Statistics::predates_widening(&file));
    quantize.statistics.iter().any(is_old)
}

/// The step that fuses LSTM loops, where the runtime has the 8-bit kernel. Accelerators get the steps written out.
fn integer_lstm(options: &ConvertOptions, quantize: &Quantize, quantizing: &[Step]) -> Result<Option<Step>> {
    let runtime = crate::target::runtime(options.target, options.runtime_version)?.unwrap_or_default();
    if quantize.mode != Some(Mode::Int8) || !runtime.has_integer_lstm() {
        return Ok(None);
    }
    let step = Step::of(&quant::FUSE_INTEGER_LSTM);
    match quantizing.iter().find(|step| step.pass.name == APPLY_RECIPE.name) {
        Some(recipe) => step.with("recipe", recipe.text("file")).map(Some),
        None => Ok(Some(step)),
    }
}

/// The step that keeps the 16-bit gates of loops within what older runtimes load, unless floats are unwanted.
fn portable_requantization(options: &ConvertOptions, quantize: &Quantize) -> Result<Option<Step>> {
    let step = Step::of(&litesmith_tfl::passes::REQUANTIZE_THROUGH_FLOAT);
    match (options.runtime_version, options.target, quantize.mode) {
        (Some(_), _, _) => Ok(Some(step)),
        (None, None, Some(Mode::Int8)) if !quantize.strict => step.with("only-in-loops", true).map(Some),
        _ => Ok(None),
    }
}

/// Keras saves its endpoint under two keys, but LiteRT finds a signature unasked only where there is one.
fn repeats_default_signature(module: &Module) -> bool {
    let is_keras_export = module.attrs(module.root()).get(saved_model::KERAS_EXPORT).is_some();
    let signatures = Signature::all(module);
    let mut keys: Vec<&str> = signatures.iter().flat_map(Signature::keys).collect();
    keys.sort_unstable();
    is_keras_export || keys == ["serve", "serving_default"]
}

/// The options for a second try, if the first failed after it had fused an LSTM into `module`.
/// The fused kernel has only 8 bits, whereas each layer of a loop can be given more.
pub(super) fn keeping_loops(module: &Module, options: &ConvertOptions) -> Option<ConvertOptions> {
    let is_fused =
        |op| module.is(op, &UNIDIRECTIONAL_SEQUENCE_LSTM) && module.attrs(op).get(OUTPUT_RANGE).is_some();
    let rewrite = litesmith_tfl::passes::FUSE_LSTM.rewrites[0][0].name.to_owned();
    if !module.all_ops().into_iter().any(is_fused) || options.disable.contains(&rewrite) {
        return None;
    }
    let mut options = options.clone();
    options.disable.push(rewrite);
    Some(options)
}
