//! `run`: evaluates a model on samples.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use litesmith_ir::eval::{Evaluator, State};
use litesmith_ir::{Meaning, Module, Pipeline, Session};
use litesmith_ops::movement::Pack;
use litesmith_tensor::Tensor;

use crate::inputs::Inputs;
use crate::output::{Output, failure};
use crate::registry::REGISTRY;
use crate::samples::{self, Normalization, Purpose, Samples, Twins};
use crate::{Result, source};

/// Start from `RunOptions::default()`, and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// The signature to call, where the model has several.
    pub signature: Option<String>,
    /// For images, as in [`crate::Calibration`].
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
}

/// Calls the model on the samples in `data`, in order, and writes its outputs as an `.npz` file.
///
/// Arrays of the inputs' own rank are one call. With one more axis in front, the outputs get it too.
pub fn run(model: &Path, data: &Path, output: &Path, options: &RunOptions) -> Result<()> {
    Inputs::watch(&[model], [data], |inputs| run_watched(model, data, output, options, inputs))
}

fn run_watched(
    model: &Path,
    data: &Path,
    output: &Path,
    options: &RunOptions,
    inputs: &Inputs,
) -> Result<()> {
    let module = read_runnable(model)?;
    let signature = source::choose_signature(&module, options.signature.as_deref())?;
    let normalization = Normalization { mean: options.mean.clone(), std: options.std.clone() };
    let samples = Samples::open_with(data, &signature, Purpose::Run, &normalization)?;
    Twins::of(model, &signature, &[]).check(&samples, "")?;
    let mut file = Output::create(output, inputs)?;

    let (evaluator, mut state) = (Evaluator::new(&module, signature.function)?, State::default());
    let mut columns: Vec<Vec<Tensor>> = vec![Vec::new(); signature.outputs.len()];
    for index in 0..samples.len() {
        let results = evaluator.run_with(samples.get(index)?, &mut state, &mut |_, _| {})?;
        columns.iter_mut().zip(results).for_each(|(column, result)| column.push(result));
    }
    let mut taken = HashSet::new();
    let array = |(mut name, column): (String, Vec<Tensor>)| {
        // A tensor that is two outputs has one name.
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        let mut whole = if samples.is_stacked() { Pack { axis: 0 }.eval(&column) } else { Ok(column) }
            .map_err(|error| {
                error
                    .context(format!("the results for `{name}` differ in shape"))
                    .help("run one sample at a time")
            })?;
        Ok((name, whole.swap_remove(0)))
    };
    let arrays = signature
        .output_names()
        .into_iter()
        .zip(columns)
        .map(array)
        .collect::<litesmith_ir::Result<Vec<_>>>()?;
    file.file().write_all(&samples::to_npz(&arrays)?).map_err(|cause| failure(output, cause))?;
    file.commit()?;
    Ok(())
}

/// The model with its calls inlined, its weights as constants and its shapes known, but no op rewritten.
pub(crate) fn read_runnable(model: &Path) -> litesmith_ir::Result<Module> {
    runnable(source::read(model)?)
}

pub(crate) fn runnable(mut module: Module) -> litesmith_ir::Result<Module> {
    let mut pipeline = Pipeline::default();
    if module.all_ops().into_iter().any(|op| module.def(op).dialect() == "tf") {
        let when_frozen = litesmith_serving::add_move_to_cpu(&mut pipeline, &module);
        litesmith_tf::passes::add_freezing(&mut pipeline);
        pipeline.add(when_frozen);
    }
    add_unwrapping(&mut pipeline, &module);
    pipeline.run(&mut module, &mut Session::new(&REGISTRY))?;
    Ok(module)
}

/// Adds the passes that turn TensorFlow 1's arrays, formulas, and what wraps or encodes StableHLO, into what the evaluator runs.
fn add_unwrapping(pipeline: &mut Pipeline, module: &Module) {
    use litesmith_stablehlo::passes::{
        COMPOSITES_FROM_CALLS, FLATTEN_TUPLES, INLINE_CALL_MODULES, RAISE_CALLS,
    };
    use litesmith_tf::passes::{ARRAYS_TO_LISTS, EXPAND_FORMULAS};
    pipeline.add(&[&ARRAYS_TO_LISTS, &EXPAND_FORMULAS, &litesmith_lower::stablehlo::FROM_BUILTINS]);
    if litesmith_stablehlo::is_used_in(module) {
        pipeline.add(&[&INLINE_CALL_MODULES, &COMPOSITES_FROM_CALLS, &RAISE_CALLS, &FLATTEN_TUPLES]);
    }
}

/// The graph as it was read. Only if that holds ops that we cannot compute are those that nothing needs dropped first.
pub(crate) fn reference(mut as_read: Module) -> litesmith_ir::Result<Module> {
    let mut unwrapping = Pipeline::default();
    add_unwrapping(&mut unwrapping, &as_read);
    unwrapping.run(&mut as_read, &mut Session::new(&REGISTRY))?;
    let is_known = |op| !as_read.def(op).has(litesmith_ir::def::traits::UNREGISTERED);
    let runs_as_it_is =
        as_read.all_ops().into_iter().all(is_known) && !litesmith_serving::is_for_tpu(&as_read);
    if runs_as_it_is { Ok(as_read) } else { runnable(as_read) }
}
