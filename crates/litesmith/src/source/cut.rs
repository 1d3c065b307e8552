//! Cutting a model at layers of the user's choice.

use litesmith_ir::def::Effect;
use litesmith_ir::def::traits::UNREGISTERED;
use litesmith_ir::passes::{INFER_SHAPES, INLINE};
use litesmith_ir::{Endpoint, Location, Module, Op, Result, Session, Signature, Value, ensure, error};
use std::collections::HashSet;

use super::Names;
use crate::registry::REGISTRY;

/// Leaves one function for each signature, in which layers can be found by name.
pub(crate) fn freeze(module: &mut Module) -> Result<()> {
    let mut pipeline = super::runnable::evaluation(module).freezing;
    if pipeline.steps.is_empty() {
        pipeline.add(&[&INLINE, &INFER_SHAPES]);
    }
    pipeline.run(module, &mut Session::new(&REGISTRY))
}

/// Makes the named tensors the inputs and the outputs. Old inputs stay where they are still needed.
pub(super) fn cut(module: &mut Module, inputs: &[String], outputs: &[String]) -> Result<()> {
    freeze(module)?;
    let mut signatures = Signature::all(module);
    let keys = signatures.iter().flat_map(Signature::keys).collect::<Vec<_>>().join("`, `");
    let several =
        || error!("only one signature can be cut").help(format!("choose among `{keys}` with `--signature`"));
    let mut signature = signatures.pop().filter(|_| signatures.is_empty()).ok_or_else(several)?;
    let body = module.body(signature.function).ok_or_else(|| error!("the model has no body"))?;
    let end = module.terminator(body).ok_or_else(|| error!("the model gives no results"))?;
    let names = Names::of(module, &signature);
    let find = |list: &[String]| {
        list.iter().map(|name| names.find(name)).collect::<Result<Vec<_>>>().map(|all| all.concat())
    };
    let (outputs, inputs) = (find(outputs)?, find(inputs)?);
    let has_key = signature.key.is_some();
    let endpoint =
        |name: &String, ty| Endpoint { key: has_key.then(|| name.clone()), tensor: Some(name.clone()), ty };
    let mut unknown_ops = unknown_ops_in_use(module, signature.function);

    if !outputs.is_empty() {
        signature.outputs = outputs.iter().map(|(name, value)| endpoint(name, module.ty(*value))).collect();
        module.set_operands(end, &outputs.iter().map(|&(_, value)| value).collect::<Vec<_>>());
    }
    let (old, mut new) = (std::mem::take(&mut signature.inputs), Vec::new());
    for (name, value) in &inputs {
        let argument = module.add_argument(body, module.ty(*value), Location::name(name));
        module.replace_uses(*value, argument);
        new.push((argument, endpoint(name, module.ty(*value))));
    }
    module.erase_dead_ops(signature.function);
    while let Some(op) = unknown_ops.pop() {
        if !module.is_erased(op) && !is_in_use(module, op) {
            module.erase(op);
            module.erase_dead_ops(signature.function);
        }
    }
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

fn is_in_use(module: &Module, op: Op) -> bool {
    module.results(op).iter().any(|&result: &Value| module.is_used(result))
}

/// The ops that may have effects only because litesmith does not know them, and whose results are used.
/// A cut that takes away all those uses is meant to take the op away.
fn unknown_ops_in_use(module: &Module, function: Op) -> Vec<Op> {
    let writes = |op: &Op| module.def(*op).effect == Effect::Writes;
    let holders = |is_unknown: bool| -> HashSet<Op> {
        let ops = module.walk(function).into_iter().filter(writes);
        ops.filter(|&op| module.def(op).has(UNREGISTERED) == is_unknown)
            .flat_map(|op| module.ancestors(op))
            .collect()
    };
    let (unknown, known) = (holders(true), holders(false));
    let ops = module.body(function).into_iter().flat_map(|body| module.ops_in(body));
    ops.filter(|op| unknown.contains(op) && !known.contains(op) && is_in_use(module, *op)).collect()
}
