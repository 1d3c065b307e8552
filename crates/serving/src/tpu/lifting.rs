//! Taking variables out of clusters: each is read once before, and assigned once after.

use litesmith_ir::passes::inline_calls;
use litesmith_ir::rewrite::Driver;
use litesmith_ir::{Attrs, Block, Module, Op, Pass, Place, Result, Session, Type, Value, ValueMap};
use litesmith_tf::dialects::device::CLUSTER;
use litesmith_tf::dialects::executor::GRAPH;
use litesmith_tf::executor::raise;
use litesmith_tf::ops::{self, ASSIGN_VARIABLE_OP, READ_VARIABLE_OP, VAR_HANDLE_OP, is_handle};
use litesmith_tf::passes::{CONTROL_FLOW, VARIABLES, give_regions};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::effects::{Effects, Resource};
use crate::identities::HANDLES;
use crate::walk::{Symbols, all_of, body_of, contents, is_within, reachable, source_of, yield_also};

/// Loops and branches lie deeper than this only in a function that calls itself.
const DEEPEST_NESTING: usize = 64;

pub static LIFT_RESOURCES: Pass = Pass::new(
    "Read variables before each cluster and assign them after it, also through loops and branches",
    |module, _, session| {
        let (symbols, clusters) = (module.symbols(), all_of(module, &CLUSTER));
        clusters.iter().try_for_each(|&cluster| expose_variables(module, cluster, &symbols, session))?;
        let effects = Effects::of(module);
        // Lifting one cluster gives the others no new handles.
        clusters.into_iter().try_for_each(|cluster| lift(module, cluster, &effects))
    },
);

/// Leaves only reads and assignments, of handles that come straight from outside.
fn expose_variables(
    module: &mut Module,
    cluster: Op,
    symbols: &Symbols,
    session: &mut Session,
) -> Result<()> {
    for function in reachable(module, symbols, vec![cluster]) {
        let graphs = Vec::from_iter(module.walk(function).into_iter().filter(|&op| module.is(op, &GRAPH)));
        graphs.into_iter().rev().try_for_each(|graph| raise(module, graph))?;
        module.sync_function_type(function);
    }
    for _ in 0..DEEPEST_NESTING {
        inline_calls(module, cluster, symbols)?;
        let mut has_changed = false;
        for op in module.walk(cluster) {
            let takes_handle = module.operands(op).iter().any(|&operand| is_handle(module.ty(operand)));
            has_changed |= takes_handle && give_regions(module, op, symbols)?;
        }
        if !has_changed {
            break;
        }
    }
    let mut firsts = FxHashMap::default();
    let inner: Vec<Op> =
        module.walk(cluster).into_iter().filter(|&op| module.is(op, &VAR_HANDLE_OP)).collect();
    inner.into_iter().for_each(|handle| module.insert(handle, Place::Before(cluster)));
    for handle in handles_of(module, cluster) {
        let identity = variable_name(module, handle).ok_or(source_of(module, handle));
        let first = *firsts.entry(identity).or_insert(handle);
        module.replace_uses_if(handle, first, |module, used| is_within(module, used.op, cluster));
    }
    if !handles_of(module, cluster).is_empty() {
        let driver =
            Driver::new(&[HANDLES, CONTROL_FLOW, VARIABLES]).with_constants(&ops::CONST).without_folding();
        driver.run_in(module, cluster, session)?;
    }
    Ok(())
}

fn variable_name(module: &Module, handle: Value) -> Option<String> {
    let op = module.defining_op(source_of(module, handle)).filter(|&op| module.is(op, &VAR_HANDLE_OP))?;
    ops::resource_name(module.op(op)).ok()
}

fn handles_of(module: &Module, cluster: Op) -> Vec<Value> {
    module.captures(cluster).into_iter().filter(|&value| is_handle(module.ty(value))).collect()
}

fn lift(module: &mut Module, cluster: Op, effects: &Effects) -> Result<()> {
    let types = variable_types(module, cluster)?;
    let mut lifting = Lifting { module, cluster, types, initial: ValueMap::default() };
    let written = lifting.written_in(cluster);
    check_distinct(lifting.module, cluster, &written, effects)?;
    let (body, mut current) = (body_of(lifting.module, cluster), ValueMap::default());
    lifting.block(body, &mut current)?;
    let values = lifting.values(&current, &written);
    yield_also(module, body, &values);
    let mut last = cluster;
    for (handle, value) in written.into_iter().zip(values) {
        let operands = [handle, module.add_result(cluster, module.ty(value))];
        let assign = module.create(
            &ASSIGN_VARIABLE_OP,
            &operands,
            &[],
            Attrs::new(),
            module.location(cluster).clone(),
        );
        module.insert(assign, Place::After(std::mem::replace(&mut last, assign)));
    }
    Ok(())
}

/// The type of what each handle from outside holds. Fails on any use but a read or an assignment.
fn variable_types(module: &Module, cluster: Op) -> Result<FxHashMap<Value, Type>> {
    let (handles, mut types) = (FxHashSet::from_iter(handles_of(module, cluster)), FxHashMap::default());
    for op in module.walk(cluster) {
        let Some(&handle) = module.operands(op).iter().find(|operand| handles.contains(operand)) else {
            continue;
        };
        let value = match module.operands(op) {
            [_] if module.is(op, &READ_VARIABLE_OP) => module.result(op),
            &[_, value] if module.is(op, &ASSIGN_VARIABLE_OP) && !is_handle(module.ty(value)) => value,
            _ => {
                return Err(module
                    .op(op)
                    .error("uses a resource in a TPU cluster, and cannot be written as reads and assignments")
                    .help("compute the new value with plain ops, and assign it"));
            }
        };
        types.insert(
            handle,
            ops::held_type(module.ty(handle)).unwrap_or(Type::unranked(module.ty(value).element())),
        );
    }
    Ok(types)
}

/// A write through one handle would not show in what was read through another.
fn check_distinct(module: &Module, cluster: Op, written: &[Value], effects: &Effects) -> Result<()> {
    let (handles, mut counts) = (handles_of(module, cluster), FxHashMap::<Resource, usize>::default());
    handles.iter().for_each(|&handle| *counts.entry(effects.aliases.resource(handle)).or_default() += 1);
    let is_shared = |&handle: &Value| {
        counts[&effects.aliases.resource(handle)] > 1
            || handles.len() > 1 && counts.contains_key(&Resource::UNKNOWN)
    };
    let all_have_names = handles.iter().all(|&handle| variable_name(module, handle).is_some());
    match !all_have_names && written.iter().any(is_shared) {
        true => Err(module
            .op(cluster)
            .error("assigns a variable through one handle that may be the same as another")),
        false => Ok(()),
    }
}

struct Lifting<'m> {
    module: &'m mut Module,
    cluster: Op,
    types: FxHashMap<Value, Type>,
    /// The reads in front of the cluster. A variable that is assigned before any read needs none.
    initial: ValueMap,
}

impl Lifting<'_> {
    /// The handles that are assigned in the op's regions, each once.
    fn written_in(&self, op: Op) -> Vec<Value> {
        let (module, mut seen) = (&*self.module, FxHashSet::default());
        let assignments = module.walk(op).into_iter().filter(|&inner| module.is(inner, &ASSIGN_VARIABLE_OP));
        let handles = assignments.map(|assign| module.operand(assign, 0));
        handles.filter(|&handle| self.types.contains_key(&handle) && seen.insert(handle)).collect()
    }

    fn value(&mut self, current: &ValueMap, handle: Value) -> Value {
        current.get(&handle).copied().unwrap_or_else(|| {
            *self.initial.entry(handle).or_insert_with(|| {
                let location = self.module.location(self.cluster).clone();
                let read = self.module.create(
                    &READ_VARIABLE_OP,
                    &[handle],
                    &[self.types[&handle]],
                    Attrs::new(),
                    location,
                );
                self.module.insert(read, Place::Before(self.cluster));
                self.module.result(read)
            })
        })
    }

    fn values(&mut self, current: &ValueMap, handles: &[Value]) -> Vec<Value> {
        handles.iter().map(|&handle| self.value(current, handle)).collect()
    }

    /// `current` holds the values that were assigned so far.
    fn block(&mut self, block: Block, current: &mut ValueMap) -> Result<()> {
        for op in contents(self.module, block) {
            match self.module.operands(op).first().copied().filter(|handle| self.types.contains_key(handle)) {
                Some(handle) if self.module.is(op, &READ_VARIABLE_OP) => {
                    let value = self.value(current, handle);
                    self.module.replace_op(op, &[value]);
                }
                Some(handle) => {
                    current.insert(handle, self.module.operand(op, 1));
                    self.module.erase(op);
                }
                None => self.regions(op, current)?,
            }
        }
        Ok(())
    }

    /// What a loop or a choice assigns becomes more of its results.
    fn regions(&mut self, op: Op, current: &mut ValueMap) -> Result<()> {
        let module = &*self.module;
        let blocks: Vec<Block> =
            module.regions(op).iter().flat_map(|&region| module.blocks(region)).copied().collect();
        let (written, is_loop) = (self.written_in(op), module.is(op, &ops::WHILE_REGION));
        if !written.is_empty() && !is_loop && ![&ops::IF_REGION, &ops::CASE_REGION].contains(&module.def(op))
        {
            return Err(module.op(op).error("assigns a variable in a region that is no loop and no branch"));
        }
        for (index, block) in blocks.into_iter().enumerate() {
            let mut inner = current.clone();
            for &handle in written.iter().filter(|_| is_loop) {
                let location = self.module.location(op).clone();
                inner.insert(handle, self.module.add_argument(block, self.types[&handle], location));
            }
            let at_start = inner.clone();
            self.block(block, &mut inner)?;
            let is_condition = is_loop && index == 0;
            if is_condition && inner != at_start {
                return Err(self.module.op(op).error("assigns a variable in its condition"));
            }
            if !is_condition && !written.is_empty() {
                let values = self.values(&inner, &written);
                yield_also(self.module, block, &values);
            }
        }
        if is_loop {
            let first = self.values(current, &written);
            self.module.set_operands(op, &[self.module.operands(op), &first].concat());
        }
        for handle in written {
            current.insert(handle, self.module.add_result(op, self.types[&handle]));
        }
        Ok(())
    }
}
