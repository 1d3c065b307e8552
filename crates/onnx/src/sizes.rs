//! The dynamic sizes of inputs that have one name, and so are equal.

use std::collections::BTreeMap;

use litesmith_ir::{Attr, Config, DYNAMIC, Module, Op, Pass, Result, Session, Signature, error};

use crate::dialect::SIZE_NAMES;

pub static MATCH_NAMED_SIZES: Pass =
    Pass::new("Give a size that is fixed for one input of an ONNX model to all that have its name", run);

/// An axis of one of a function's arguments.
#[derive(Clone, Copy)]
pub struct InputAxis {
    pub input: usize,
    pub axis: usize,
}

/// The axes that have each name. Exporters are told one name for both sides of an image that need not be square, so
/// only its first axis in each input counts.
pub fn named_axes(module: &Module, function: Op) -> BTreeMap<String, Vec<InputAxis>> {
    let mut named: BTreeMap<String, Vec<InputAxis>> = BTreeMap::new();
    let lists = module.attrs(function).get(SIZE_NAMES).and_then(Attr::as_dict);
    let signature = Signature::all(module).into_iter().find(|signature| signature.function == function);
    let (Some(lists), Some(signature)) = (lists, signature) else { return named };
    for (input, name) in signature.input_names().iter().enumerate() {
        let names = lists.get(name).and_then(Attr::as_array).unwrap_or_default();
        if Some(names.len()) != signature.inputs[input].ty.rank() {
            continue;
        }
        for (axis, name) in names.iter().enumerate().filter_map(|(axis, name)| Some((axis, name.as_str()?))) {
            let axes = named.entry(name.to_owned()).or_default();
            if axes.last().is_none_or(|last| last.input != input) {
                axes.push(InputAxis { input, axis });
            }
        }
    }
    named
}

fn run(module: &mut Module, _: &Config, _: &mut Session) -> Result<()> {
    for signature in Signature::all(module) {
        let names = signature.input_names();
        let describe =
            |place: InputAxis| format!("axis {} of `{}`", place.axis, names[place.input].escape_debug());
        let mut shapes: Vec<_> =
            signature.inputs.iter().map(|input| input.ty.shape().map(<[i64]>::to_vec)).collect();
        for (name, places) in named_axes(module, signature.function) {
            let size_at =
                |place: InputAxis| shapes[place.input].as_ref().map_or(DYNAMIC, |own| own[place.axis]);
            let mut fixed =
                places.iter().map(|&place| (place, size_at(place))).filter(|&(_, size)| size != DYNAMIC);
            let Some((first, size)) = fixed.next() else { continue };
            if let Some((other, own)) = fixed.find(|&(_, own)| own != size) {
                return Err(error!("{} is {size} and {} is {own}", describe(first), describe(other))
                    .note(format!("the model names both `{}`, so they are equal", name.escape_debug()))
                    .help("give them one size, or export the model with a name for each"));
            }
            for place in places {
                shapes[place.input].iter_mut().for_each(|own| own[place.axis] = size);
            }
        }
        let body = module.body(signature.function).expect("a signature has a body");
        for (argument, shape) in module.arguments(body).to_vec().into_iter().zip(shapes) {
            if let Some(shape) = shape {
                module.set_type(argument, module.ty(argument).with_shape(&shape));
            }
        }
        module.sync_function_type(signature.function);
    }
    Ok(())
}
