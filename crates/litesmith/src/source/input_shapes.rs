//! Fixing the dynamic dimensions of inputs.

use litesmith_ir::{Fact, Module, Pass, Result, Signature, Type, error};

use crate::options::InputShape;

pub(crate) static SET_INPUT_SHAPES: Pass<Vec<InputShape>> =
    Pass::new("Fix the dynamic dimensions of inputs", |module, shapes, _| {
        shapes.iter().try_for_each(|shape| set(module, shape))
    });

/// Sets the input of that name in every signature that has one.
fn set(module: &mut Module, shape: &InputShape) -> Result<()> {
    let (signatures, mut is_found) = (Signature::all(module), false);
    for signature in &signatures {
        let body = module.body(signature.function).expect("a signature has a body");
        for (position, input) in signature.inputs.iter().enumerate() {
            let names = [Some(input.name(position)), input.tensor.clone()];
            if if shape.name.is_some() { names.contains(&shape.name) } else { signature.inputs.len() == 1 } {
                let ty = refined(input.ty, &shape.dims)
                    .map_err(|error| error.context(format!("the input `{}`", input.name(position))))?;
                module.set_type(module.arguments(body)[position], ty);
                is_found = true;
            }
        }
        module.sync_function_type(signature.function);
    }
    let names: Vec<_> = signatures.iter().flat_map(Signature::input_names).collect();
    match &shape.name {
        _ if is_found => Ok(()),
        Some(name) => Err(error!("the model has no input `{name}`")
            .note(format!("its inputs are {names:?}"))
            .suggest(name, names.iter().map(String::as_str))),
        None => Err(error!("the shape `{shape}` does not say which of {names:?} it is for")
            .help(format!("write NAME={shape}"))),
    }
}

fn refined(declared: Type, dims: &[i64]) -> Result<Type> {
    let asked = declared.with_shape(dims);
    let both = Fact::of_type(declared).unify(&Fact::of_type(asked));
    both.map(|fact| fact.to_type(declared.element())).ok_or_else(|| {
        error!("it is {}, and cannot become {}", declared.describe(), asked.describe())
            .help("only dynamic dimensions can be set; export the model again to change a fixed one")
    })
}
