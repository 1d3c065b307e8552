//! Variables that are written, but that no output depends on: the running statistics of a batch norm in a generator.

use litesmith_ir::def::Effect;
use litesmith_ir::{Module, Op, Pass};
use litesmith_tf::ops as tf;
use litesmith_tf::passes::FREEZE_VARIABLES;
use rustc_hash::{FxHashMap, FxHashSet};

pub static DROP_UNREAD_VARIABLES: Pass =
    Pass::new("Drop the variables that no output of any signature depends on", |module, _, session| {
        if litesmith_tfl::is_as_in_version_1(module) {
            return Ok(());
        }
        let unread = unread_writes(module);
        if unread.is_empty() {
            return Ok(());
        }
        unread.into_iter().for_each(|write| module.erase(write));
        module.erase_dead_ops(module.root());
        // It also drops an initializer that has nothing left to do.
        FREEZE_VARIABLES.step().run(module, session)
    });

/// The name of the variable, for an op that gives its handle.
fn variable_of(module: &Module, op: Op) -> Option<String> {
    module.is(op, &tf::VAR_HANDLE_OP).then(|| tf::resource_name(module.op(op)).ok())?
}

/// Follows what results and other effects need. A variable that is needed needs all its writes.
fn unread_writes(module: &Module) -> Vec<Op> {
    let (mut writes, mut pending) = (FxHashMap::<String, Vec<Op>>::default(), Vec::new());
    for op in module.all_ops() {
        let handle =
            module.is(op, &tf::ASSIGN_VARIABLE_OP).then(|| module.defining_op(module.operand(op, 0)));
        match handle.flatten().and_then(|handle| variable_of(module, handle)) {
            Some(name) => writes.entry(name).or_default().push(op),
            None if module.def(op).effect == Effect::Writes => pending.push(op),
            None => {}
        }
    }
    if writes.is_empty() {
        return Vec::new();
    }
    pending.extend(module.functions());
    let mut needed = FxHashSet::default();
    while let Some(op) = pending.pop() {
        if !needed.insert(op) {
            continue;
        }
        pending.extend(module.operands(op).iter().filter_map(|&operand| module.defining_op(operand)));
        pending.extend(module.blocks_of(op).filter_map(|block| module.terminator(block)));
        pending.extend(module.parent(op));
        pending.extend(variable_of(module, op).and_then(|name| writes.remove(&name)).unwrap_or_default());
    }
    writes.into_values().flatten().collect()
}
