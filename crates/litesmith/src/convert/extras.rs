//! The files that a conversion writes besides the model: its report and its recipe.

use std::io::Write;
use std::path::Path;

use litesmith_ir::{Module, Result, Signature, error};

use crate::compare::{self, Page};
use crate::inputs::Inputs;
use crate::options::ConvertOptions;
use crate::output::{Output, check_distinct, failure};
use crate::plan::Plan;
use crate::quantize::Context;
use crate::recipe::Recipe;
use crate::{memory, source};

pub(super) struct Extras<'a> {
    report: Option<Page<'a>>,
    recipe: Option<Output<'a>>,
}

impl<'a> Extras<'a> {
    /// Fails early for a place that cannot be written.
    pub fn create(options: &ConvertOptions, output: &Path, inputs: &'a Inputs) -> Result<Self> {
        let named = [Some(output), options.report.as_deref(), options.quantize.save_recipe.as_deref()];
        check_distinct(&Vec::from_iter(named.into_iter().flatten()))?;
        Ok(Self {
            report: options.report.as_deref().map(|path| Page::create(path, inputs)).transpose()?,
            recipe: options
                .quantize
                .save_recipe
                .as_deref()
                .map(|path| Output::create(path, inputs))
                .transpose()?,
        })
    }

    /// The converted model is at `written`, and is to become `output`.
    pub fn write(
        &mut self,
        model: &Path,
        [written, output]: [&Path; 2],
        plan: &Plan,
        verdict: &[String],
        context: &mut Context,
    ) -> Result<()> {
        let options = &plan.options;
        if let (Some(file), Some(path), Some(mode)) =
            (&mut self.recipe, &options.quantize.save_recipe, plan.quantization.mode)
        {
            file.file()
                .write_all(Recipe::followed(context.recipe.take(), mode).to_toml()?.as_bytes())
                .map_err(|cause| failure(path, cause))?;
        }
        let Some(page) = &mut self.report else { return Ok(()) };
        // A split model gives the same bits, but would list each tile as a layer of its own.
        let unsplit = context.memory.as_mut().and_then(|memory| memory.unsplit.take());
        let (original, converted) = matched(model, unsplit.map_or_else(|| source::read(written), Ok)?, plan)?;
        let memory_chart = context.memory.as_ref().map(memory::chart).transpose()?;
        let samples = &options.quantize.calibration;
        let has_samples =
            |signature: &Signature| samples.samples_for(signature).is_ok_and(|found| found.is_some());
        let signature = Signature::all(&converted)
            .into_iter()
            .find(has_samples)
            .ok_or_else(|| error!("the samples fit no signature"))?;
        let remarks: Vec<String> = context.session().remarks.iter().map(ToString::to_string).collect();
        page.write(
            output,
            &converted,
            &compare::between(&original, &converted, signature, samples, plan.labels.as_deref())?,
            verdict,
            &remarks,
            memory_chart.as_deref(),
        )
    }

    pub fn commit(self) -> Result<()> {
        self.recipe.map(Output::commit).transpose()?;
        self.report.map_or(Ok(()), Page::commit)
    }
}

/// The source and its conversion, ready to take the same samples.
fn matched(model: &Path, mut converted: Module, plan: &Plan) -> Result<(Module, Module)> {
    let mut original = source::runnable(source::read_selected(model, &plan.options.selection)?)?;
    source::finish(&mut original, || Ok(plan.options.input_shapes.clone()))?;
    source::match_ends(&mut original, &mut converted)?;
    Ok((original, converted))
}

/// Lines for the verdict, where the samples have classes. The model at `written` is sound even if they cannot be had.
pub(super) fn accuracy_by_class(model: &Path, written: &Path, plan: &Plan) -> Result<Vec<String>> {
    let samples = &plan.quantization.calibration;
    if samples.paths().next().is_none() {
        return Ok(Vec::new());
    }
    let measure = || {
        let has_classes = |signature: &Signature| {
            let found = samples.samples_for(&compare::with_real_inputs(signature.clone()));
            found.is_ok_and(|found| found.is_some_and(|found| found.classes().is_some()))
        };
        let Some(index) = Signature::all(&source::read(written)?).iter().position(has_classes) else {
            return Ok(Vec::new());
        };
        let (original, converted) = matched(model, source::read(written)?, plan)?;
        let signature = Signature::all(&converted).swap_remove(index);
        compare::by_class(&original, &converted, signature, samples, plan.labels.as_deref())
    };
    let classes: Result<_> = measure();
    litesmith_ir::Interrupt::check()?;
    Ok(match classes {
        Ok(classes) => compare::class_lines(&classes),
        Err(cause) => vec![format!("right class: not measured, as {}", cause.message())],
    })
}
