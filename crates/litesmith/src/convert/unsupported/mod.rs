//! Ways round the TensorFlow ops that have no builtin. Each is tried before it is offered.

mod cuts;

use std::path::Path;

use litesmith_ir::{Error, Module, Signature};

use crate::options::{ConvertOptions, InputShape, Selection};
use crate::plan::Plan;

/// Sizes to try for the open axes of inputs, other than the first.
const TRIAL_SIZES: [i64; 2] = [32, 1];

/// Other options than the user's, and the words that say so.
struct Change {
    options: ConvertOptions,
    advice: String,
}

/// Adds advice to an `error` about ops that are left in `failed`. `converts` tries a plan.
pub(super) fn advise(
    mut error: Error,
    failed: &Module,
    model: &Path,
    plan: &Plan,
    converts: impl Fn(&Plan) -> bool,
) -> Error {
    let left = failed.all_ops().into_iter().filter(|&op| failed.def(op).dialect() == "tf");
    let left: Vec<_> = left.map(|op| failed.location(op)).collect();
    let Some(last) =
        error.diagnostics.iter().rposition(|fault| fault.help.is_none() && left.contains(&&fault.location))
    else {
        return error;
    };
    // Whether an op converts does not depend on how the model is quantized, so the trials are in float.
    let plain = ConvertOptions {
        selection: plan.options.selection.clone(),
        input_shapes: plan.options.input_shapes.clone(),
        allow_custom_ops: plan.options.allow_custom_ops,
        disable: plan.options.disable.clone(),
        ..ConvertOptions::default()
    };
    let layers: Vec<String> = left.iter().filter_map(|location| location.layer()).collect();
    let mut kinds = vec![fixing_sizes(failed, &plain)];
    kinds.extend(
        cuts::around(model, &plain, &layers).unwrap_or_default().into_iter().map(|change| vec![change]),
    );
    kinds.push(vec![Change {
        options: ConvertOptions { allow_custom_ops: true, ..plain },
        advice: "keep such ops with `--allow-custom-ops`, for kernels of your own".into(),
    }]);

    let works = |change: &Change| Plan::new(&change.options, plan.emit).is_ok_and(|plan| converts(&plan));
    let mut ways: Vec<String> =
        kinds.into_iter().filter_map(|kind| kind.into_iter().find(works)).map(|way| way.advice).collect();
    if ways.is_empty() {
        ways.push("compute this step outside the model, and export the rest".into());
    }
    error.diagnostics[last].help = Some(ways.join(";\n          or "));
    error
}

/// Shapes for the inputs that have open sizes.
fn fixing_sizes(module: &Module, options: &ConvertOptions) -> Vec<Change> {
    let mut inputs: Vec<(String, &[i64])> = Vec::new();
    for signature in Signature::all(module) {
        let shapes = signature.input_names().into_iter().zip(&signature.inputs);
        for (name, input) in shapes.filter(|(_, input)| input.ty.static_shape().is_none()) {
            if inputs.iter().all(|(other, _)| *other != name) {
                // Images are the likeliest thing to have lost even its rank.
                inputs.push((name, input.ty.shape().unwrap_or(&[-1; 4])));
            }
        }
    }
    let with_size = |size: i64| {
        let fix = |(name, dims): &(String, &[i64])| {
            let fixed = dims.iter().enumerate().map(|(axis, &own)| match (own, axis) {
                (0.., _) => own,
                (_, 0) => 1,
                _ => size,
            });
            InputShape { name: Some(name.clone()), dims: fixed.collect() }
        };
        let shapes: Vec<InputShape> = inputs.iter().map(fix).collect();
        let flags: Vec<String> = shapes.iter().map(|shape| format!("--input-shape {shape}")).collect();
        Change {
            options: ConvertOptions { input_shapes: shapes, ..options.clone() },
            advice: format!("fix the sizes of the inputs, as with `{}`", flags.join(" ")),
        }
    };
    TRIAL_SIZES.into_iter().filter(|_| !inputs.is_empty()).map(with_size).collect()
}

/// The flags that turn the selection `old` into `new`.
fn flags_for(new: &Selection, old: &Selection) -> String {
    let mut flags = Vec::new();
    if new.signatures != old.signatures {
        flags.extend(new.signatures.iter().map(|key| format!("--signature {}", quoted(key))));
    }
    for (flag, new, old) in
        [("--inputs", &new.inputs, &old.inputs), ("--outputs", &new.outputs, &old.outputs)]
    {
        flags.extend((new != old).then(|| format!("{flag} {}", quoted(&new.join(",")))));
    }
    flags.join(" ")
}

/// As one word for a shell.
fn quoted(word: &str) -> String {
    let is_safe = word.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-./:,".contains(letter));
    if is_safe { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
