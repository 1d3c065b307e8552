//! Keeping only the part of a model that is to be converted.

use std::path::Path;

use litesmith_ir::{Module, Result, Signature, ensure, error};
use litesmith_lower::frontend::Part;

use super::{cut, endpoints};
use crate::options::Selection;

pub(super) fn part(selection: &Selection) -> Part {
    Part {
        tags: trimmed(&selection.tags),
        signatures: trimmed(&selection.signatures),
        inputs: trimmed(&selection.inputs),
        outputs: trimmed(&selection.outputs),
        needs_outputs: true,
    }
}

/// `rest` is what the reader of the model at `path` has left to do.
pub(super) fn apply(module: &mut Module, path: &Path, rest: Part, selection: &Selection) -> Result<()> {
    ensure!(rest.tags.is_empty(), "only a SavedModel has tags, and `{}` is none", path.display());
    if !rest.signatures.is_empty() {
        keep_signatures(module, &rest.signatures)?;
    }
    if !(rest.inputs.is_empty() && rest.outputs.is_empty()) {
        cut::cut(module, &rest.inputs, &rest.outputs)?;
    }
    endpoints::reorder(module, &trimmed(&selection.order))?;
    selection.input_ranges.iter().try_for_each(|(name, range)| endpoints::set_range(module, name, *range))
}

fn trimmed(names: &[String]) -> Vec<String> {
    names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
}

fn keep_signatures(module: &mut Module, keys: &[String]) -> Result<()> {
    let function_of = |key: &String| Ok(choose_signature(module, Some(key))?.function);
    let kept = keys.iter().map(function_of).collect::<Result<Vec<_>>>()?;
    for signature in
        Signature::all(module).into_iter().filter(|signature| !kept.contains(&signature.function))
    {
        module.erase(signature.function);
    }
    Ok(())
}

/// The signature with this key. Without one, the only signature, or the one that servers default to.
pub(crate) fn choose_signature(module: &Module, key: Option<&str>) -> Result<Signature> {
    let mut all = Signature::all(module);
    let wanted = key.unwrap_or("serving_default");
    let found = all.iter().position(|signature| signature.has_key(wanted));
    let keys: Vec<_> = all.iter().flat_map(Signature::keys).collect();
    let index = match (found, key) {
        (Some(index), _) => index,
        _ if all.is_empty() => return Err(error!("the model has no function to call")),
        (None, None) if keys.len() <= 1 || all.len() == 1 => 0,
        (None, None) => {
            return Err(error!("the model has several signatures")
                .help(format!("choose among {keys:?} with `--signature`")));
        }
        (None, Some(key)) => {
            return Err(error!("the model has no signature `{key}`").note(format!("it has {keys:?}")));
        }
    };
    Ok(all.swap_remove(index))
}
