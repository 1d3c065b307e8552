//! Outputs that stay SavedModels.

use std::path::Path;

use litesmith_ir::{Module, Result, Signature};

use super::compile::{compile, read};
use super::conversion::Conversion;
use super::extras::Extras;
use super::{prepare, verify};
use crate::inputs::Inputs;
use crate::options::ConvertOptions;
use crate::output::SavedModelOutput;
use crate::plan::Plan;
use crate::source::{self, endpoints};
use crate::verdict;

pub(super) fn convert(model: &Path, output: &Path, plan: &Plan, inputs: &Inputs) -> Result<Conversion> {
    let mut module = read(model, plan)?;
    let plan = &prepare::for_model(plan, model, &module)?;
    let options = &plan.options;
    let folder = SavedModelOutput::create(output, inputs)?;
    if let Some(recipe) = &options.quantize.save_recipe {
        folder.check_outside(recipe)?;
    }
    let mut extras = Extras::create(options, output, inputs)?;
    let as_read = options.verify.then(|| module.clone());
    let mut context = compile(model, &mut module, plan)?;
    let findings = context.findings.take();
    folder.write(&module, Some(model))?;

    let written = folder.temporary_path();
    let check = |as_read| {
        let mut written = source::read(&written)?;
        order_like(&mut written, &as_read, options)?;
        let (source, written) = (source::reference(as_read)?, source::reference(written)?);
        verify::compare(&source, &written, options, findings.is_some(), &mut context.session().remarks)
    };
    let checks = as_read.map(check).transpose()?.unwrap_or_default();
    let verdict = verdict::of(findings, [model, &written], &module, plan.quantization.mode);
    extras.write(model, [&written, output], plan, &verdict, &mut context)?;
    let bytes = folder.commit()?;
    extras.commit()?;
    Ok(Conversion::new(bytes, checks, verdict, &module, context.session()))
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
