//! Outputs that stay SavedModels.

use std::path::Path;

use litesmith_ir::passes::{INFER_SHAPES, INLINE, MERGE_SIGNATURES};
use litesmith_ir::{Module, Pipeline, Result, Session, Signature, Step, error};
use litesmith_quant::tf::{ADD_UNIT_LOCATIONS, PREPARE_LIFTING};
use litesmith_tf::passes::{CALLS_TO_REGIONS, CONTROL_FLOW_TO_REGIONS, FREEZE_VARIABLES, UNFREEZE_CONSTANTS};

use super::extras::Extras;
use super::{Conversion, ConvertOptions, Emit, compile, endpoints, input_shapes, verdict, verify};
use crate::inputs::Inputs;
use crate::output::SavedModelOutput;
use crate::{run, source};

pub(super) fn convert(
    mut module: Module,
    [model, output]: [&Path; 2],
    inputs: &Inputs,
    options: &ConvertOptions,
    mut session: Session,
) -> Result<Conversion> {
    let folder = SavedModelOutput::create(output, inputs)?;
    if let Some(recipe) = &options.quantize.save_recipe {
        folder.check_outside(recipe)?;
    }
    let mut extras = Extras::create(options, output, inputs)?;
    let as_read = options.verify.then(|| module.clone());
    let findings = compile(model, &mut module, Emit::SavedModel, options, &mut session)?;
    folder.write(&module, Some(model))?;

    let written = folder.temporary_path();
    let check = |as_read| {
        let mut written = source::read(&written)?;
        order_like(&mut written, &as_read, options)?;
        let (source, written) = (run::reference(as_read)?, run::reference(written)?);
        verify::compare(&source, &written, options, findings.is_some(), &mut session.remarks)
    };
    let checks = as_read.map(check).transpose()?.unwrap_or_default();
    let verdict = verdict::of(findings, [model, &written], &module, options)?;
    extras.write(model, [&written, output], options, &verdict, &mut session)?;
    let bytes = folder.commit()?;
    extras.commit()?;
    Ok(Conversion::new(bytes, checks, verdict, &module, &session))
}

/// A SavedModel's inputs and outputs are read sorted by name, which those of its source need not be.
fn order_like(written: &mut Module, source: &Module, options: &ConvertOptions) -> Result<()> {
    let ([ours], [theirs]) = (&Signature::all(written)[..], &Signature::all(source)[..]) else {
        return endpoints::reorder(written, &options.selection.order);
    };
    let known = [ours.input_names(), ours.output_names()].concat();
    let names = [theirs.input_names(), theirs.output_names()].concat();
    let key = |name: &String| {
        known.iter().find(|&key| key == name || name.strip_suffix(":0") == Some(key)).cloned()
    };
    endpoints::reorder(written, &Vec::from_iter(names.iter().filter_map(key)))
}

pub(super) fn pipeline(module: &Module, options: &ConvertOptions) -> Result<Pipeline> {
    let is_foreign = |dialect: &&str| matches!(*dialect, "tfl" | "stablehlo" | "mhlo" | "chlo");
    if let Some(dialect) = module.all_ops().into_iter().map(|op| module.def(op).dialect()).find(is_foreign) {
        return Err(error!(
            "only TensorFlow's ops can be written as a SavedModel, but the model has `{dialect}` ops"
        ));
    }
    let (mut pipeline, quantize) = (Pipeline::default(), options.quantize.resolved()?);
    pipeline.steps.extend(input_shapes::step(&options.input_shapes)?);
    let when_frozen = litesmith_serving::add_move_to_cpu(&mut pipeline, module);
    if let Some(moving) = pipeline.steps.pop_if(|_| !when_frozen.is_empty()) {
        pipeline.steps.push(moving.with("keep-batching", true)?);
    }
    let Some(mode) = quantize.mode else { return Ok(pipeline) };
    // Unlike freezing for a device, this keeps all that a server relies on: checks, assets, batching and placement.
    pipeline.add(&[
        &ADD_UNIT_LOCATIONS,
        &CALLS_TO_REGIONS,
        &CONTROL_FLOW_TO_REGIONS,
        &INLINE,
        &PREPARE_LIFTING,
    ]);
    pipeline.steps.push(Step::of(&FREEZE_VARIABLES).with("strings", false)?);
    pipeline.add(when_frozen);
    pipeline.add(&[&MERGE_SIGNATURES, &INFER_SHAPES, &PREPARE_LIFTING]);
    pipeline.steps.extend(quantize.saved_model_steps(module, mode)?);
    pipeline.add(&[&UNFREEZE_CONSTANTS]);
    Ok(pipeline)
}
