//! Ordering a subgraph's ops so that few tensors are alive at once: a beam search over the sets of finished ops.

use std::hash::BuildHasher;

use litesmith_ir::def::Effect;
use litesmith_ir::{Module, Op, Value};
use litesmith_tfl::builtin::Builtin;
use litesmith_tfl::ops::limits::memory::bytes;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::kernels::{is_reshape, replaceable_operands, scratch_bytes};
use super::subgraphs::{Subgraph, inputs_of};

/// A longer subgraph keeps its order, as each step of the search copies the set of finished ops.
const MAX_OPS: usize = 8_192;
const MAX_BEAM_WIDTH: usize = 256;
/// Long subgraphs get a narrower beam: about this many partial orders are kept over the whole search.
const MAX_PARTIAL_ORDERS: usize = 20_000;
/// Of the ops that could run next, this many are tried: the first in the given order.
const MAX_CHOICES: usize = 16;

struct Task {
    /// Indices of tensors, each once.
    inputs: Vec<usize>,
    /// Those of them that the result can take the place of.
    replaceable: Vec<usize>,
    result_bytes: u64,
    /// Those of the results that something reads.
    kept_bytes: u64,
    scratch_bytes: u64,
    before: Vec<usize>,
    after: Vec<usize>,
}

struct Tensor {
    bytes: u64,
    readers: Vec<usize>,
    is_output: bool,
}

/// Some of the ops, in an order.
#[derive(Clone)]
struct Prefix {
    done: Vec<u64>,
    /// Of the set of finished ops, whatever their order.
    hash: u64,
    /// Sorted.
    ready: Vec<usize>,
    live: u64,
    peak: u64,
}

/// A prefix of the beam with one more op.
#[derive(Clone, Copy)]
struct Extension {
    prefix: usize,
    task: usize,
    live: u64,
    peak: u64,
}

/// An order of the subgraph's operators, if the search finds another than the one that they have.
pub(super) fn search(module: &Module, subgraph: &Subgraph) -> Option<Vec<Op>> {
    if subgraph.operators.len() > MAX_OPS {
        return None;
    }
    let problem = Problem::new(module, subgraph);
    let width = (MAX_PARTIAL_ORDERS / problem.tasks.len().max(1)).clamp(1, MAX_BEAM_WIDTH);
    let (mut beam, mut history) = (vec![problem.start()], Vec::new());
    for _ in 0..problem.tasks.len() {
        let mut extensions = Vec::new();
        for (index, prefix) in beam.iter().enumerate() {
            let choices = prefix.ready.iter().take(MAX_CHOICES);
            extensions.extend(choices.map(|&task| problem.extend(index, prefix, task)));
        }
        extensions.sort_by_key(|extension| (extension.peak, extension.live));
        let mut seen = FxHashSet::default();
        extensions.retain(|own| seen.insert(beam[own.prefix].hash ^ task_hash(own.task)));
        extensions.truncate(width);
        beam = extensions.iter().map(|&own| problem.apply(&beam[own.prefix], own)).collect();
        history.push(extensions);
    }

    let (mut order, mut index) = (Vec::new(), 0);
    for extensions in history.iter().rev() {
        let extension = extensions.get(index)?;
        order.push(subgraph.operators[extension.task]);
        index = extension.prefix;
    }
    order.reverse();
    (order != subgraph.operators).then_some(order)
}

fn task_hash(task: usize) -> u64 {
    // One round of this hash is nearly linear, so that sets would collide.
    FxBuildHasher.hash_one(FxBuildHasher.hash_one((task, task)).swap_bytes())
}

impl Prefix {
    fn has(&self, task: usize) -> bool {
        self.done[task / u64::BITS as usize] >> (task % u64::BITS as usize) & 1 == 1
    }
}

struct Problem {
    tasks: Vec<Task>,
    tensors: Vec<Tensor>,
    input_bytes: u64,
}

impl Problem {
    fn new(module: &Module, subgraph: &Subgraph) -> Self {
        let outputs: FxHashSet<Value> = module.yielded(subgraph.body).iter().copied().collect();
        let tensor = |value: Value| Tensor {
            bytes: bytes(module.ty(value)),
            readers: Vec::new(),
            is_output: outputs.contains(&value),
        };
        let used_bytes = |values: &[Value]| {
            values.iter().filter(|&&value| module.is_used(value)).map(|&value| bytes(module.ty(value))).sum()
        };
        let arguments = module.arguments(subgraph.body);
        let mut tensors: Vec<Tensor> = arguments.iter().map(|&value| tensor(value)).collect();
        let mut indices: FxHashMap<Value, usize> = arguments.iter().copied().zip(0..).collect();
        let (mut tasks, mut makers) = (Vec::<Task>::new(), FxHashMap::<usize, usize>::default());
        let mut last_effect = None;
        for (task, op) in subgraph.operators.iter().map(|&op| module.op(op)).enumerate() {
            let index_of = |value: Value| indices.get(&value).copied();
            let mut inputs: Vec<usize> = inputs_of(module, op.id).filter_map(index_of).collect();
            inputs.sort_unstable();
            inputs.dedup();
            let reshaped = op.operands().first().copied().filter(|_| is_reshape(op));
            let replaceable = replaceable_operands(op).chain(reshaped).filter_map(index_of).collect();

            let mut before: Vec<usize> =
                inputs.iter().filter_map(|input| makers.get(input).copied()).collect();
            // Ops that touch state keep their order.
            if module.effect(op.id) != Effect::Pure || !Builtin::states_of(op.def()).is_empty() {
                before.extend(last_effect.replace(task));
            }
            before.sort_unstable();
            before.dedup();
            before.iter().for_each(|&earlier| tasks[earlier].after.push(task));
            inputs.iter().for_each(|&input| tensors[input].readers.push(task));
            for &result in op.results() {
                indices.insert(result, tensors.len());
                makers.insert(tensors.len(), task);
                tensors.push(tensor(result));
            }
            tasks.push(Task {
                inputs,
                replaceable,
                result_bytes: op.results().iter().map(|&value| bytes(module.ty(value))).sum(),
                kept_bytes: used_bytes(op.results()),
                scratch_bytes: scratch_bytes(op).into_iter().sum(),
                before,
                after: Vec::new(),
            });
        }
        Self { tasks, tensors, input_bytes: used_bytes(arguments) }
    }

    fn start(&self) -> Prefix {
        // No order does better than its largest op, so below that, only the live bytes tell prefixes apart.
        let footprint = |task: &Task| {
            let inputs: u64 = task.inputs.iter().map(|&input| self.tensors[input].bytes).sum();
            inputs + task.scratch_bytes + if task.replaceable.is_empty() { task.result_bytes } else { 0 }
        };
        Prefix {
            done: vec![0; self.tasks.len().div_ceil(u64::BITS as usize)],
            hash: 0,
            ready: (0..self.tasks.len()).filter(|&task| self.tasks[task].before.is_empty()).collect(),
            live: self.input_bytes,
            peak: self.tasks.iter().map(footprint).max().unwrap_or(0),
        }
    }

    fn extend(&self, index: usize, prefix: &Prefix, task: usize) -> Extension {
        let dies = |&&input: &&usize| {
            let tensor = &self.tensors[input];
            !tensor.is_output
                && tensor.readers.iter().rev().all(|&reader| reader == task || prefix.has(reader))
        };
        let own = &self.tasks[task];
        let freed: u64 = own.inputs.iter().filter(dies).map(|&input| self.tensors[input].bytes).sum();
        let works_in_place = own.replaceable.iter().any(|input| dies(&input));
        let during = prefix.live + own.scratch_bytes + if works_in_place { 0 } else { own.result_bytes };
        Extension {
            prefix: index,
            task,
            live: prefix.live + own.kept_bytes - freed,
            peak: prefix.peak.max(during),
        }
    }

    fn apply(&self, prefix: &Prefix, Extension { task, live, peak, .. }: Extension) -> Prefix {
        let mut next = Prefix { hash: prefix.hash ^ task_hash(task), live, peak, ..prefix.clone() };
        next.done[task / u64::BITS as usize] |= 1 << (task % u64::BITS as usize);
        next.ready.retain(|&other| other != task);
        for &later in &self.tasks[task].after {
            if self.tasks[later].before.iter().all(|&earlier| next.has(earlier)) {
                next.ready.push(later);
            }
        }
        next.ready.sort_unstable();
        next
    }
}
