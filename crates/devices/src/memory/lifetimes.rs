//! When each tensor of a model is in use, counted in steps as the runtime counts them.
//!
//! A subgraph's inputs begin one step before its first op, and its ops come within the op that calls it.

use std::ops::RangeInclusive;

use litesmith_ir::{Module, Op, Value};
use litesmith_tfl::ops::WHILE;
use litesmith_tfl::ops::limits::memory::bytes;
use litesmith_tfl::quantfork::without_statistics;
use rustc_hash::FxHashMap;

use super::kernels::{self, Allowed};
use super::subgraphs::{Subgraphs, inputs_of, is_state};
use super::timeline::{Overlap, Timeline};

/// Subgraphs that call each other more deeply are treated as if nothing called them.
const MAX_DEPTH: usize = 64;

pub(crate) struct Lifetimes {
    /// The buffers of the tensors come first, in the file's order, and then the scratch buffers.
    pub timeline: Timeline,
    /// The tensor of each of the first buffers.
    pub tensors: Vec<Value>,
    /// The op that runs at each step. Before the first, there is none.
    pub ops: Vec<Option<Op>>,
    /// The steps of each op, which are several where it calls subgraphs.
    pub steps: FxHashMap<Op, RangeInclusive<usize>>,
}

impl Lifetimes {
    pub fn of(subgraphs: &Subgraphs) -> Self {
        let mut walk = Walk::new(subgraphs);
        for index in 0..subgraphs.all.len() {
            if walk.visits[index].is_none() {
                walk.visit(index, None, 0);
            }
        }
        let mut lifetimes = walk.lifetimes;
        lifetimes.timeline.steps = lifetimes.ops.len();
        for op in subgraphs.operators() {
            for bytes in kernels::scratch_bytes(subgraphs.module.op(op)) {
                lifetimes.timeline.add(bytes, *lifetimes.steps[&op].start());
            }
        }
        if walk.has_shared_subgraph {
            // Which tensor dies at which op is then no longer known.
            lifetimes.timeline.aliases.clear();
        }
        lifetimes
    }

    pub fn scratch_buffers(&self) -> usize {
        self.timeline.buffers.len() - self.tensors.len()
    }
}

struct Walk<'a> {
    module: &'a Module,
    subgraphs: &'a Subgraphs<'a>,
    lifetimes: Lifetimes,
    buffers: FxHashMap<Value, usize>,
    /// The steps of each subgraph's first call.
    visits: Vec<Option<RangeInclusive<usize>>>,
    has_shared_subgraph: bool,
}

impl<'a> Walk<'a> {
    fn new(subgraphs: &'a Subgraphs) -> Self {
        let module = subgraphs.module;
        let mut tensors = Vec::new();
        for subgraph in &subgraphs.all {
            tensors.extend(module.arguments(subgraph.body));
            tensors.extend(subgraph.operators.iter().flat_map(|&op| module.results(op)));
        }
        tensors.retain(|&value| bytes(module.ty(value)) > 0 && !is_state(module, value));
        let mut timeline = Timeline::default();
        let buffers =
            tensors.iter().map(|&value| (value, timeline.add(bytes(module.ty(value)), 0))).collect();
        let lifetimes = Lifetimes { timeline, tensors, ops: Vec::new(), steps: FxHashMap::default() };
        let visits = vec![None; subgraphs.all.len()];
        Self { module, subgraphs, lifetimes, buffers, visits, has_shared_subgraph: false }
    }

    fn now(&self) -> usize {
        self.lifetimes.ops.len() - 1
    }

    fn visit(&mut self, index: usize, caller: Option<Op>, depth: usize) {
        let (module, subgraph) = (self.module, &self.subgraphs.all[index]);
        self.lifetimes.ops.push(caller);
        let start = self.now();
        if let Some(first_call) = self.visits[index].clone() {
            return self.revisit(first_call);
        }
        self.visits[index] = Some(start..=start);
        self.begin(module.arguments(subgraph.body));
        for &op in &subgraph.operators {
            self.run(op, depth);
        }
        self.keep(module.yielded(subgraph.body).iter().map(|&value| without_statistics(module, value)));
        self.visits[index] = Some(start..=self.now());
    }

    /// A tensor has one place for all calls, so it lives from the first call to the last.
    fn revisit(&mut self, first_call: RangeInclusive<usize>) {
        let now = self.now();
        let buffers = self.lifetimes.timeline.buffers.iter_mut();
        buffers.filter(|buffer| first_call.contains(&buffer.first)).for_each(|buffer| buffer.last = now);
        self.has_shared_subgraph = true;
    }

    fn run(&mut self, op: Op, depth: usize) {
        let module = self.module;
        self.lifetimes.ops.push(Some(op));
        let start = self.now();
        self.begin(module.results(op));
        let callees = self.subgraphs.called_by(op);
        for allowed in
            kernels::allowed_overlaps(module.op(op)).into_iter().chain(self.invariants(op, &callees))
        {
            self.allow(allowed);
        }
        for callee in callees.into_iter().filter(|_| depth < MAX_DEPTH) {
            self.visit(callee, Some(op), depth + 1);
        }
        self.keep(inputs_of(module, op).chain(module.results(op).iter().copied()));
        self.lifetimes.steps.insert(op, start..=self.now());
    }

    /// A value that a loop only hands on is the same as its operand, its result and in both its subgraphs.
    fn invariants(&self, op: Op, callees: &[usize]) -> Vec<Allowed> {
        let module = self.module;
        let (&[condition, body], true) = (callees, module.is(op, &WHILE)) else { return Vec::new() };
        let [condition, body] = [condition, body].map(|index| self.subgraphs.all[index].body);
        let view = |inner, outer| Allowed { overlap: Overlap::View, inner, outer, offset: 0 };
        let outside = module.operands(op).iter().zip(module.results(op));
        let inside = module.arguments(condition).iter().zip(module.arguments(body)).zip(module.yielded(body));
        let mut views = Vec::new();
        for ((&operand, &result), ((&tested, &argument), &yielded)) in outside.zip(inside) {
            if yielded == argument {
                views.extend([view(result, operand), view(tested, result), view(argument, result)]);
            }
        }
        views
    }

    fn allow(&mut self, Allowed { overlap, inner, outer, offset }: Allowed) {
        if let (Some(&inner), Some(&outer)) = (self.buffers.get(&inner), self.buffers.get(&outer)) {
            self.lifetimes.timeline.allow(overlap, inner, outer, offset);
        }
    }

    fn begin(&mut self, values: &[Value]) {
        let now = self.now();
        for &index in values.iter().filter_map(|value| self.buffers.get(value)) {
            let buffer = &mut self.lifetimes.timeline.buffers[index];
            (buffer.first, buffer.last) = (now, now);
        }
    }

    fn keep(&mut self, values: impl Iterator<Item = Value>) {
        let now = self.now();
        for &index in values.filter_map(|value| self.buffers.get(&value)) {
            self.lifetimes.timeline.keep_until(index, now);
        }
    }
}
