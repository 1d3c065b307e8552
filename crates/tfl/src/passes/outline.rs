//! Moving the regions of loops and branches into functions, which become subgraphs.

use litesmith_ir::dialects::func;
use litesmith_ir::{Attr, Block, Module, Op, OpDef, Pass, Place, Value, ValueMap, attrs};
use rustc_hash::FxHashSet;

use crate::ops::{self, IF, WHILE};

pub static WHILE_OUTLINE: Pass = Pass::new("Move the regions of loops into functions", |module, _, _| {
    outline_all(module, &WHILE);
    Ok(())
});

pub static IF_OUTLINE: Pass = Pass::new("Move the regions of branches into functions", |module, _, _| {
    outline_all(module, &IF);
    Ok(())
});

/// Where each region only calls a function: their names, and what all are passed after the region's
/// arguments. A loop passes nothing more.
pub fn outlined_calls(module: &Module, op: Op) -> Option<(Vec<&str>, &[Value])> {
    let call_in = |block: Block| {
        let call = module.ops_in(block).next().filter(|&op| module.is(op, &func::CALL))?;
        let is_all =
            module.next(call) == module.terminator(block) && module.results(call) == module.yielded(block);
        let passed = module.operands(call).strip_prefix(module.arguments(block)).filter(|_| is_all)?;
        Some((module.op(call).symbol("callee").ok()?, passed))
    };
    let ((first, passed), (second, others)) =
        (call_in(module.entry(op, 0)?)?, call_in(module.entry(op, 1)?)?);
    (passed == others && (passed.is_empty() || module.is(op, &IF))).then(|| (vec![first, second], passed))
}

pub(crate) fn needs_outlining(module: &Module, op: Op) -> bool {
    let has_regions = || module.entry(op, 0).and(module.entry(op, 1)).is_some();
    [&WHILE, &IF].contains(&module.def(op)) && has_regions() && outlined_calls(module, op).is_none()
}

pub(crate) fn outline_all(module: &mut Module, def: &OpDef) {
    let suffixes = if def == &WHILE { ["cond", "body"] } else { ["then", "else"] };
    let mut taken: FxHashSet<String> = module.symbols().into_keys().collect();
    let mut next_number = 1;
    for op in module.all_ops() {
        if !module.is(op, def) || !needs_outlining(module, op) {
            continue;
        }
        let layer = module.location(op).layer().unwrap_or_else(|| def.name.into());
        let mut names = suffixes.map(|suffix| format!("{layer}_{suffix}"));
        while names.iter().any(|name| taken.contains(name)) {
            names = suffixes.map(|suffix| format!("{layer}{next_number}_{suffix}"));
            next_number += 1;
        }
        taken.extend(names.clone());
        outline(module, op, &names);
    }
}

fn outline(module: &mut Module, op: Op, names: &[String; 2]) {
    // Each function gets its own constants, so that the runtime knows them to be constant.
    let is_constant =
        |&value: &Value| module.defining_op(value).is_some_and(|op| ops::is_stored(module.def(op)));
    let (constants, captures): (Vec<_>, Vec<_>) = module.captures(op).into_iter().partition(is_constant);
    let blocks = [0, 1].map(|index| module.entry(op, index).expect("it has two regions"));
    if module.is(op, &WHILE) {
        carry(module, op, blocks[1], &captures);
    }
    for (block, name) in blocks.into_iter().zip(names) {
        let own = [module.arguments(block), &captures].concat();
        let callee = move_into_function(module, block, name, &own, &constants);
        let passed = if module.is(op, &WHILE) {
            let location = module.location(op).clone();
            captures
                .iter()
                .for_each(|&value| _ = module.add_argument(block, module.ty(value), location.clone()));
            module.arguments(block).to_vec()
        } else {
            own
        };
        let (results, location) = (module.function_type(callee).1, module.location(op).clone());
        let call =
            module.create(&func::CALL, &passed, results, attrs!["callee" => Attr::symbol(name)], location);
        module.insert(call, Place::Start(block));
        if let Some(end) = module.terminator(block) {
            module.set_operands(end, &Vec::from(module.results(call)));
        }
    }
}

/// Makes values from around a loop into values of the loop, which its body hands on.
fn carry(module: &mut Module, op: Op, body: Block, values: &[Value]) {
    for user in [op].into_iter().chain(module.terminator(body)) {
        module.set_operands(user, &[module.operands(user), values].concat());
    }
    values.iter().for_each(|&value| _ = module.add_result(op, module.ty(value)));
}

/// Leaves only the terminator in `block`. The function takes `inputs`, and has a copy of each of `constants` that it uses.
fn move_into_function(
    module: &mut Module,
    block: Block,
    name: &str,
    inputs: &[Value],
    constants: &[Value],
) -> Op {
    let (function, body) = module.add_function(name, &module.types(inputs));
    module.set_private(function);
    for op in module.ops_in(block).filter(|&op| Some(op) != module.terminator(block)).collect::<Vec<_>>() {
        module.insert(op, Place::End(body));
    }
    module.finish_function(function, &Vec::from(module.yielded(block)));
    let mut map: ValueMap = inputs.iter().copied().zip(module.arguments(body).iter().copied()).collect();
    let constants: FxHashSet<_> = constants.iter().collect();
    for op in module.walk(function) {
        for (index, operand) in module.operands(op).to_vec().into_iter().enumerate() {
            if let Some(constant) = module
                .defining_op(operand)
                .filter(|_| constants.contains(&operand) && !map.contains_key(&operand))
            {
                module.clone_op(constant, Place::Start(body), &mut map);
            }
            map.get(&operand).into_iter().for_each(|&inner| module.set_operand(op, index, inner));
        }
    }
    function
}
