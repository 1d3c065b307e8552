//! `run`: evaluates a model on samples.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use litesmith_ir::eval::{Evaluator, State};
use litesmith_ir::{Meaning, error};
use litesmith_ops::movement::Pack;
use litesmith_tensor::Tensor;

use crate::inputs::Inputs;
use crate::options::{Calibration, Columns, Origin};
use crate::output::{Output, failure};
use crate::samples::{self, Purpose, Samples, Twins};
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
    /// For tables.
    pub columns: Columns,
}

/// Calls the model on the samples in `data`, in order, and writes its outputs as an `.npz` file.
///
/// Arrays of the inputs' own rank are one call. With one more axis in front, the outputs get it too.
pub fn run(model: &Path, data: &Path, output: &Path, options: &RunOptions) -> Result<()> {
    Inputs::watch(&[model], [data], |inputs| {
        let mut file = Output::create(output, inputs)?;
        let results = evaluate(model, Origin::Path(data), options)?;
        file.file().write_all(&results).map_err(|cause| failure(output, cause))?;
        Ok(file.commit().map(drop)?)
    })
}

/// As [`run`], but returns the `.npz` file. `data` holds one source of samples.
pub fn run_to_bytes(model: &Path, data: &Calibration, options: &RunOptions) -> Result<Vec<u8>> {
    let source = data.sources().next().ok_or_else(|| error!("`run` needs samples"))?;
    let mut options = options.clone();
    options.signature = options.signature.or(source.signature.map(str::to_owned));
    Inputs::watch(&[model], data.paths(), |_| evaluate(model, source.origin, &options))
}

fn evaluate(model: &Path, data: Origin, options: &RunOptions) -> Result<Vec<u8>> {
    let mut module = source::runnable(source::read(model)?)?;
    let signature = source::choose_signature(&module, options.signature.as_deref())?;
    let RunOptions { mean, std, columns, .. } = options.clone();
    let mut settings = Calibration { mean, std, columns, ..Calibration::default() };
    settings.take_scale_from(&module);
    let samples = Samples::open(data, &signature, Purpose::Run, &settings)?;
    Twins::of(model, &signature, &[]).check(&samples, "")?;
    source::finish(&mut module, || samples.first_shapes())?;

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
    Ok(samples::to_npz(&arrays)?)
}
