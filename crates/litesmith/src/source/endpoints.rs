//! Changes to the inputs and outputs of a model that was just read.

use litesmith_ir::{Endpoint, Error, Location, Module, Place, Result, Signature, attrs, ensure, error};
use litesmith_tf::ops::FAKE_QUANT_WITH_MIN_MAX_ARGS;

pub(crate) fn is_named(end: &Endpoint, name: &str) -> bool {
    [&end.key, &end.tensor]
        .into_iter()
        .flatten()
        .any(|own| own == name || own.strip_suffix(":0") == Some(name))
}

fn unknown(what: &str, name: &str, known: Vec<String>) -> Error {
    error!("the model has no {what} `{name}`").suggest(name, known.iter().map(String::as_str))
}

/// Puts the inputs and outputs with these names first, in this order, in every signature.
pub(crate) fn reorder(module: &mut Module, names: &[String]) -> Result<()> {
    let signatures = Signature::all(module);
    let ends = || signatures.iter().flat_map(|signature| signature.inputs.iter().chain(&signature.outputs));
    if let Some(name) = names.iter().find(|name| !ends().any(|end| is_named(end, name))) {
        return Err(unknown("input or output", name, ends().filter_map(|end| end.key.clone()).collect()));
    }
    let order = |ends: &[Endpoint]| {
        let mut places = Vec::from_iter(0..ends.len());
        let rank = |&place: &usize| names.iter().position(|name| is_named(&ends[place], name));
        places.sort_by_cached_key(|place| rank(place).unwrap_or(usize::MAX));
        places
    };
    for mut signature in signatures {
        let (inputs, outputs) = (order(&signature.inputs), order(&signature.outputs));
        if inputs.is_sorted() && outputs.is_sorted() {
            continue;
        }
        let body = module.body(signature.function).expect("a signature has a body");
        let end = module.terminator(body).ok_or_else(|| error!("the model gives no results"))?;
        for old in picked(module.arguments(body), &inputs) {
            let new = module.add_argument(body, module.ty(old), module.value_location(old).clone());
            module.replace_uses(old, new);
        }
        module.retain_arguments(body, |index| index >= inputs.len());
        module.set_operands(end, &picked(module.operands(end), &outputs));
        (signature.inputs, signature.outputs) =
            (picked(&signature.inputs, &inputs), picked(&signature.outputs, &outputs));
        rewrite(module, &signature);
    }
    Ok(())
}

fn picked<T: Clone>(items: &[T], places: &[usize]) -> Vec<T> {
    places.iter().map(|&place| items[place].clone()).collect()
}

/// Replaces what a function says of its inputs and outputs, once its body has other ones.
pub(super) fn rewrite(module: &mut Module, signature: &Signature) {
    module
        .attrs_mut(signature.function)
        .retain(|name, _| !matches!(name, "arg_attrs" | "res_attrs" | "tf.entry_function"));
    module.sync_function_type(signature.function);
    signature.write(module);
}

/// Gives a float input 8-bit parameters, as if it had been trained so. An empty name stands for the only input.
pub(super) fn set_range(module: &mut Module, name: &str, (min, max): (f32, f32)) -> Result<()> {
    ensure!(
        min <= 0.0 && max >= 0.0 && min < max && (max - min).is_finite(),
        "the range of an input must hold zero, but it is {min} to {max}"
    );
    let (signatures, mut is_found) = (Signature::all(module), false);
    for signature in &signatures {
        let is_meant =
            |input: &Endpoint| is_named(input, name) || name.is_empty() && signature.inputs.len() == 1;
        let Some(position) = signature.inputs.iter().position(is_meant) else { continue };
        let body = module.body(signature.function).expect("a signature has a body");
        let (input, name) = (module.arguments(body)[position], signature.inputs[position].name(position));
        let rounded = litesmith_tf::ops::builder(module, Place::Start(body), Location::name(&name))
            .build(&FAKE_QUANT_WITH_MIN_MAX_ARGS, &[input], attrs![].with("min", min).with("max", max))
            .map_err(|_| error!("the input `{name}` is no float32, so it has no range"))?;
        let own = module.defining_op(rounded);
        module.replace_uses_if(input, rounded, |_, used| Some(used.op) != own);
        is_found = true;
    }
    match name {
        _ if is_found => Ok(()),
        "" => Err(error!("the model has several inputs, so a range must name its own")),
        _ => Err(unknown("input", name, signatures.iter().flat_map(Signature::input_names).collect())),
    }
}
