//! The inputs of a SavedModel's signature have names but no order, so a position cannot tell like ones apart.

use std::path::Path;

use litesmith_ir::{Endpoint, Module, Result, Signature, Type, error};

use super::Samples;
use crate::frontends::tensorflow::saved_model_folder;
use crate::{Calibration, Selection};

/// Refuses samples for `convert` or `calibrate` that could go to the wrong inputs of `model`.
pub(crate) fn check_order(
    model: &Path,
    module: &Module,
    selection: &Selection,
    calibration: &Calibration,
) -> Result<()> {
    let ordered: Vec<&str> =
        selection.order.iter().chain(&selection.inputs).map(|name| name.trim()).collect();
    for signature in Signature::all(module) {
        let twins = Twins::of(model, &signature, &ordered);
        for source in
            calibration.sources().filter(|source| source.is_for(&signature) && !twins.pairs.is_empty())
        {
            // Samples that do not fit may be for another signature. If not, calibration reports them.
            if let Ok(samples) = calibration.open(source, &signature) {
                twins.check(&samples, ", or give their order with `--order`")?;
            }
        }
    }
    Ok(())
}

/// The pairs of inputs that have no order, and of which each would take the other's array.
pub(crate) struct Twins {
    names: Vec<String>,
    pairs: Vec<[usize; 2]>,
}

impl Twins {
    /// `ordered` names the inputs to which the user gave an order.
    pub fn of(model: &Path, signature: &Signature, ordered: &[&str]) -> Self {
        let inputs = &signature.inputs;
        let has_order = |input: &Endpoint| {
            saved_model_folder(model).is_none()
                || ordered.iter().any(|name| crate::source::endpoints::is_named(input, name))
        };
        let unordered: Vec<usize> =
            (0..inputs.len()).filter(|&position| !has_order(&inputs[position])).collect();
        let mut pairs = Vec::new();
        for (index, &first) in unordered.iter().enumerate() {
            let twins =
                unordered[index + 1..].iter().filter(|&&other| are_alike(inputs[first].ty, inputs[other].ty));
            pairs.extend(twins.map(|&second| [first, second]));
        }
        Self { names: signature.input_names(), pairs }
    }

    /// `other_way_out` ends the advice to name the arrays.
    pub fn check(&self, samples: &Samples, other_way_out: &str) -> Result<()> {
        let is_guessed =
            |pair: &&[usize; 2]| pair.iter().all(|position| samples.by_position.contains(position));
        let mut guessed: Vec<usize> = self.pairs.iter().filter(is_guessed).flatten().copied().collect();
        guessed.sort_unstable();
        guessed.dedup();
        let Some(&first) = guessed.first() else { return Ok(()) };
        let names: Vec<String> =
            guessed.iter().map(|&position| format!("`{}`", self.names[position])).collect();
        Err(error!(
            "the samples for {} go by position, but the inputs of a SavedModel have no order",
            names.join(" and ")
        )
        .note("these inputs are alike, so arrays that are swapped would not be noticed")
        .help(format!("name the arrays, as in `numpy.savez(path, {}=…)`{other_way_out}", self.names[first])))
    }
}

/// Arrays are converted to the width of their input, so only the kind of number counts.
fn are_alike(a: Type, b: Type) -> bool {
    let kind =
        |ty: Type| ty.storage().map(|dtype| (dtype.is_float(), dtype.is_integer(), dtype.is_complex()));
    let is_number = kind(a) != Some((false, false, false));
    let is_same_kind = if is_number { kind(a) == kind(b) } else { a.storage() == b.storage() };
    is_same_kind && a.shape_is_compatible_with(b)
}
