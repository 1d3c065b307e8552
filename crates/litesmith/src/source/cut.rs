//! Cutting a model at layers of the user's choice.

use litesmith_ir::passes::{INFER_SHAPES, INLINE};
use litesmith_ir::{Endpoint, Module, Result, Session, Signature, Value, ensure, error};

use crate::registry::REGISTRY;

/// Makes the named tensors the inputs and the outputs. Old inputs stay where they are still needed.
pub(super) fn cut(module: &mut Module, inputs: &[String], outputs: &[String]) -> Result<()> {
    let mut pipeline = super::runnable::evaluation(module).freezing;
    if pipeline.steps.is_empty() {
        pipeline.add(&[&INLINE, &INFER_SHAPES]);
    }
    pipeline.run(module, &mut Session::new(&REGISTRY))?;
    let mut signatures = Signature::all(module);
    let several = || error!("only one signature can be cut").help("choose it with `--signature`");
    let mut signature = signatures.pop().filter(|_| signatures.is_empty()).ok_or_else(several)?;
    let body = module.body(signature.function).ok_or_else(|| error!("the model has no body"))?;
    let end = module.terminator(body).ok_or_else(|| error!("the model gives no results"))?;
    let named = named_values(module, &signature);
    let find = |name: &String| {
        // Of the ops of one layer, the last gives its result.
        let found =
            named.iter().rfind(|(own, _)| own == name || Some(own.as_str()) == name.strip_suffix(":0"));
        let unknown = || {
            error!("the model has no layer `{name}`").suggest(name, named.iter().map(|(own, _)| own.as_str()))
        };
        found.map(|&(_, value)| value).ok_or_else(|| {
            unknown().help("`litesmith opt MODEL -inline --mlir-print-debuginfo` shows their names")
        })
    };
    let has_key = signature.key.is_some();
    let endpoint =
        |name: &String, ty| Endpoint { key: has_key.then(|| name.clone()), tensor: Some(name.clone()), ty };

    if !outputs.is_empty() {
        let values = outputs.iter().map(find).collect::<Result<Vec<_>>>()?;
        signature.outputs =
            outputs.iter().zip(module.types(&values)).map(|(name, ty)| endpoint(name, ty)).collect();
        module.set_operands(end, &values);
    }
    let (old, mut new) = (std::mem::take(&mut signature.inputs), Vec::new());
    for name in inputs {
        let value = find(name)?;
        let argument = module.add_argument(body, module.ty(value), litesmith_ir::Location::name(name));
        module.replace_uses(value, argument);
        new.push((argument, endpoint(name, module.ty(value))));
    }
    module.erase_dead_ops(signature.function);
    for (argument, input) in &new {
        ensure!(module.is_used(*argument), "the outputs do not depend on the input `{}`", input.name(0));
    }
    let is_used: Vec<_> = module.arguments(body).iter().map(|&argument| module.is_used(argument)).collect();
    module.retain_arguments(body, |index| is_used[index]);
    let all = old.into_iter().chain(new.into_iter().map(|(_, input)| input));
    signature.inputs = all.zip(&is_used).filter_map(|(input, &is_used)| is_used.then_some(input)).collect();
    super::endpoints::rewrite(module, &signature);
    Ok(())
}

/// Every value of the function itself that has a name. A layer's further results are `name:1` and so on.
fn named_values(module: &Module, signature: &Signature) -> Vec<(String, Value)> {
    let (mut named, body) = (Vec::new(), module.body(signature.function).expect("a signature has a body"));
    for op in module.ops_in(body) {
        let Some(layer) = module.location(op).layer() else { continue };
        let name = |index| if index == 0 { layer.clone() } else { format!("{layer}:{index}") };
        named.extend(module.results(op).iter().enumerate().map(|(index, &result)| (name(index), result)));
    }
    let ends = module
        .arguments(body)
        .iter()
        .zip(&signature.inputs)
        .chain(module.yielded(body).iter().zip(&signature.outputs));
    for (&value, endpoint) in ends {
        named.extend(
            [&endpoint.tensor, &endpoint.key].into_iter().flatten().map(|name| (name.clone(), value)),
        );
    }
    named
}
