//! A module as the runtime will see its file: subgraphs of operators and tensors.

use litesmith_ir::{Block, Module, Op, Signature, Value};
use litesmith_tfl::builtin::Builtin;
use litesmith_tfl::ops::{CALL_ONCE, CUSTOM, is_stored};
use litesmith_tfl::passes::outlined_calls;
use litesmith_tfl::quantfork::{STATS, without_statistics};
use rustc_hash::FxHashMap;

use crate::runtime::is_operator;

pub(crate) struct Subgraph {
    pub body: Block,
    pub operators: Vec<Op>,
}

pub(crate) struct Subgraphs<'m> {
    pub module: &'m Module,
    /// In the file's order. The interpreter calls the first.
    pub all: Vec<Subgraph>,
    by_name: FxHashMap<&'m str, usize>,
}

impl<'m> Subgraphs<'m> {
    /// `None` for a module with custom ops, whose needs only their kernels know, or one not yet ready to be written.
    pub fn of(module: &'m Module) -> Option<Self> {
        let mut subgraphs = Self { module, all: Vec::new(), by_name: FxHashMap::default() };
        let entry_points = Signature::all(module).into_iter().map(|signature| signature.function);
        for function in entry_points.chain(module.functions()) {
            let (Some(name), Some(body)) = (module.symbol_name(function), module.body(function)) else {
                continue;
            };
            if subgraphs.by_name.contains_key(name) {
                continue;
            }
            if !module.ops_in(body).all(|op| is_understood(module, body, op)) {
                return None;
            }
            let operators = module.ops_in(body).filter(|&op| is_operator(module, op)).collect();
            subgraphs.by_name.insert(name, subgraphs.all.len());
            subgraphs.all.push(Subgraph { body, operators });
        }
        (!subgraphs.all.is_empty()).then_some(subgraphs)
    }

    pub fn operators(&self) -> impl Iterator<Item = Op> {
        self.all.iter().flat_map(|subgraph| subgraph.operators.iter().copied())
    }

    /// The subgraphs that `op` runs: a loop's condition and body, two branches, or an initializer.
    pub fn called_by(&self, op: Op) -> Vec<usize> {
        let names = match outlined_calls(self.module, op) {
            Some((names, _)) => names,
            None if self.module.is(op, &CALL_ONCE) => {
                Vec::from_iter(self.module.op(op).str("session_init_function").ok())
            }
            None => Vec::new(),
        };
        names.into_iter().filter_map(|name| self.by_name.get(name).copied()).collect()
    }
}

fn is_understood(module: &Module, body: Block, op: Op) -> bool {
    if !is_operator(module, op) {
        return is_stored(module.def(op)) || module.is(op, &STATS) || module.terminator(body) == Some(op);
    }
    !module.is(op, &CUSTOM) && (module.regions(op).is_empty() || outlined_calls(module, op).is_some())
}

/// The tensors that an op reads, with those that it hands to its branches.
pub(crate) fn inputs_of(module: &Module, op: Op) -> impl Iterator<Item = Value> {
    let passed = outlined_calls(module, op).map_or(&[][..], |(_, passed)| passed);
    let present = module.operands(op).iter().chain(passed).filter(|&&value| !module.ty(value).is_none());
    present.map(|&value| without_statistics(module, value))
}

/// Whether a kernel keeps its state in `value`, which the runtime then sets aside for good.
pub(crate) fn is_state(module: &Module, value: Value) -> bool {
    module.uses(value).any(|used| match module.is(used.op, &STATS) {
        true => is_state(module, module.result(used.op)),
        false => Builtin::states_of(module.def(used.op)).contains(&used.index()),
    })
}
