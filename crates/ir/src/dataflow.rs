//! Which values each value is computed from: through ops, regions, calls and variables.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::def::{Effect, traits};
use crate::{Block, Module, Op, Value};

/// The attribute by which handles of one variable know each other, in every dialect that has variables.
const VARIABLE_NAME: &str = "shared_name";

pub struct Dataflow {
    /// By [`Value::index`].
    dependents: Vec<Vec<Value>>,
    sources: Vec<Vec<Value>>,
}

impl Dataflow {
    pub fn new(module: &Module) -> Self {
        let empty = vec![Vec::new(); module.value_capacity()];
        let mut flow = Self { dependents: empty.clone(), sources: empty };
        let symbols = module.symbols();
        let mut handles: FxHashMap<&str, Value> = FxHashMap::default();
        for op in module.all_ops() {
            if module.def(op).has(traits::TERMINATOR) {
                continue;
            }
            let bodies = bodies(module, op, &symbols);
            if bodies.is_empty() {
                flow.connect_all(module.operands(op), module.results(op));
            } else {
                flow.connect_bodies(module, op, &bodies);
            }
            if module.def(op).effect == Effect::Writes
                && let Some((&handle, stored)) = module.operands(op).split_first()
                && module.ty(handle).dtype().is_none_or(|dtype| dtype.size() == 0)
            {
                flow.connect_all(stored, &[handle]);
            }
            if let Some(name) = module.attrs(op).get(VARIABLE_NAME).and_then(|name| name.as_str())
                && let &[handle] = module.results(op)
            {
                let first = *handles.entry(name).or_insert(handle);
                flow.connect(first, handle);
                flow.connect(handle, first);
            }
        }
        flow
    }

    /// `start`, and all that is computed from it. The walk takes only the values that `enters` accepts.
    pub fn downstream(
        &self,
        start: impl IntoIterator<Item = Value>,
        enters: impl Fn(Value) -> bool,
    ) -> FxHashSet<Value> {
        reach(&self.dependents, start, enters)
    }

    /// `start`, and all that it is computed from. The walk takes only the values that `enters` accepts.
    pub fn upstream(
        &self,
        start: impl IntoIterator<Item = Value>,
        enters: impl Fn(Value) -> bool,
    ) -> FxHashSet<Value> {
        reach(&self.sources, start, enters)
    }

    /// The values that `value` is directly computed from.
    pub fn sources(&self, value: Value) -> &[Value] {
        &self.sources[value.index()]
    }

    /// Lists of equal length pair up by position, as in loops and calls. Otherwise anything may reach anything.
    fn connect_bodies(&mut self, module: &Module, op: Op, bodies: &[Block]) {
        let (operands, results) = (module.operands(op), module.results(op));
        let takes_all = |&body: &Block| module.arguments(body).len() == operands.len();
        let is_loop = bodies.len() > 1 && bodies.iter().all(takes_all) && operands.len() == results.len();
        for &body in bodies {
            self.connect_lists(operands, module.arguments(body));
            self.connect_lists(module.yielded(body), results);
            if is_loop && module.yielded(body).len() == operands.len() {
                for &next in bodies {
                    self.connect_lists(module.yielded(body), module.arguments(next));
                }
            }
        }
        if is_loop {
            self.connect_lists(operands, results);
        } else if !bodies.iter().all(takes_all) {
            self.connect_all(operands, results);
        }
    }

    fn connect_lists(&mut self, from: &[Value], to: &[Value]) {
        if from.len() == to.len() {
            from.iter().zip(to).for_each(|(&from, &to)| self.connect(from, to));
        } else {
            self.connect_all(from, to);
        }
    }

    fn connect_all(&mut self, from: &[Value], to: &[Value]) {
        for &source in from {
            to.iter().for_each(|&dependent| self.connect(source, dependent));
        }
    }

    fn connect(&mut self, from: Value, to: Value) {
        self.dependents[from.index()].push(to);
        self.sources[to.index()].push(from);
    }
}

/// The blocks that `op` runs: its own, and those of the functions that it names.
fn bodies(module: &Module, op: Op, symbols: &FxHashMap<String, Op>) -> Vec<Block> {
    let names = module.attrs(op).iter().flat_map(|(_, attr)| attr.symbols());
    let called = names.filter_map(|name| module.body(*symbols.get(name)?));
    module.blocks_of(op).chain(called).collect()
}

fn reach(
    edges: &[Vec<Value>],
    start: impl IntoIterator<Item = Value>,
    enters: impl Fn(Value) -> bool,
) -> FxHashSet<Value> {
    let mut reached = FxHashSet::default();
    let mut pending: Vec<Value> = start.into_iter().collect();
    while let Some(value) = pending.pop() {
        if enters(value) && reached.insert(value) {
            pending.extend(&edges[value.index()]);
        }
    }
    reached
}
