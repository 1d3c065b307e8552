//! Finding the assertions that fail in every call, before all are dropped.

use litesmith_ir::{Block, Error, Facts, Module, Op, Pass, Signature, Value, error};

use crate::ops::{ASSERT, IF_REGION, chosen_branch};

pub static CHECK_ASSERTIONS: Pass =
    Pass::new("Fail on an assertion that the shapes make false", |module, _, _| {
        let mut faults = Vec::new();
        for function in Signature::all(module).into_iter().map(|signature| signature.function) {
            let has_assertions = module.walk(function).into_iter().any(|op| module.is(op, &ASSERT));
            if let Some(body) = module.body(function).filter(|_| has_assertions) {
                faults.extend(first_failure(module, &Facts::of(module, function), body));
            }
        }
        Error::collect(faults)
    });

/// Looks at the ops that are sure to run when `block` does.
fn first_failure(module: &Module, facts: &Facts, block: Block) -> Option<Error> {
    let constant = |value: Value| facts.get(value)?.constant.as_ref();
    let failure = |op: Op| {
        let (&condition, data) = module.operands(op).split_first()?;
        if module.is(op, &IF_REGION) {
            let branch = chosen_branch(&IF_REGION, constant(condition)?, module.regions(op).len()).ok()?;
            return first_failure(module, facts, module.entry(op, branch)?);
        }
        if !module.is(op, &ASSERT) || constant(condition)?.uniform_value()? != 0.0 {
            return None;
        }
        let texts = data.iter().filter_map(|&value| constant(value)?.strings().ok()?.first());
        let message = texts.map(|text| String::from_utf8_lossy(text)).find(|text| !text.is_empty());
        let fault = error!("it fails in every call: {}", message.unwrap_or_default().escape_debug());
        Some(module.op(op).blame(fault.help("give shapes that the model allows, with `--input-shape`")))
    };
    module.ops_in(block).find_map(failure)
}
