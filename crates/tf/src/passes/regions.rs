//! Loops and choices that name functions become ones with regions, into which those can be inlined.

use litesmith_ir::dialects::func;
use litesmith_ir::{Attr, Block, Module, Op, OpDef, Pass, Place, Result, Type, Value, attrs, ensure, error};
use rustc_hash::FxHashMap;

use crate::ops;

pub static CONTROL_FLOW_TO_REGIONS: Pass = Pass::new(
    "Give loops and branches regions that call their functions, and turn batch functions into calls",
    |module, _, _| {
        let symbols = module.symbols();
        for op in module.all_ops() {
            give_regions(module, op, &symbols)?;
            if module.is(op, &ops::BATCH_FUNCTION) {
                module.attrs_mut(op).retain(|name, _| name == "f");
                module.set_def(op, &ops::STATEFUL_PARTITIONED_CALL);
            }
        }
        Ok(())
    },
);

/// Does nothing unless `op` is a loop or a choice that names functions. Returns whether it is.
pub fn give_regions(module: &mut Module, op: Op, symbols: &FxHashMap<String, Op>) -> Result<bool> {
    let Some(def) = regional_form(module.def(op)) else { return Ok(false) };
    call_from_regions(module, op, def, symbols).map_err(|error| module.op(op).blame(error))?;
    Ok(true)
}

fn regional_form(def: &OpDef) -> Option<&'static OpDef> {
    let forms = [
        ([&ops::WHILE, &ops::STATELESS_WHILE], &ops::WHILE_REGION),
        ([&ops::IF, &ops::STATELESS_IF], &ops::IF_REGION),
        ([&ops::CASE, &ops::STATELESS_CASE], &ops::CASE_REGION),
    ];
    forms.into_iter().find(|(functional, _)| functional.contains(&def)).map(|(_, regional)| regional)
}

fn call_from_regions(
    module: &mut Module,
    op: Op,
    def: &'static OpDef,
    symbols: &FxHashMap<String, Op>,
) -> Result<()> {
    let names: Vec<String> = ops::function_names(module.op(op))?.into_iter().map(str::to_owned).collect();
    let (operands, is_loop) = (module.operands(op).to_vec(), def == &ops::WHILE_REGION);
    for name in names {
        let (inputs, results) =
            module.function_type(*symbols.get(&name).ok_or_else(|| error!("there is no function `{name}`"))?);
        ensure!(
            inputs.len() + usize::from(!is_loop) == operands.len(),
            "`{name}` takes {} values",
            inputs.len()
        );
        let arguments: &[Type] = if is_loop { inputs } else { &[] };
        let block = module.add_body(op, arguments);
        let passed = if is_loop { module.arguments(block).to_vec() } else { operands[1..].to_vec() };
        yield_call(module, op, block, Attr::symbol(&name), &passed, results);
    }
    module.set_operands(op, if is_loop { &operands } else { &operands[..1] });
    module.attrs_mut(op).retain(|name, _| def.attr(name).is_some());
    module.set_def(op, def);
    Ok(())
}

/// Makes a call all that a `block` of `op` does.
pub(super) fn yield_call(
    module: &mut Module,
    op: Op,
    block: Block,
    callee: Attr,
    passed: &[Value],
    results: &[Type],
) {
    let mut ir = ops::builder(module, Place::End(block), module.location(op).clone());
    let call = ir.add_op(&func::CALL, passed, results, attrs!["callee" => callee]);
    let yielded = ir.results(call).to_vec();
    ir.add_op(&ops::YIELD, &yielded, &[], attrs![]);
}
