//! The arena that LiteRT for Microcontrollers needs for a model, and how to make it small without changing an op.
//!
//! A plan of the memory counts tensors and steps, so any later change to the graph would break it. The module
//! therefore only says that it wants one, and the plan is made as the file is written.

pub(crate) mod kernels;
pub(crate) mod lifetimes;
mod occupancy;
mod order;
mod placement;
pub(crate) mod records;
pub(crate) mod sharing;
pub(crate) mod subgraphs;
#[cfg(test)]
mod tests;
pub(crate) mod timeline;
mod usage;

use lifetimes::Lifetimes;
use litesmith_ir::{Attr, Module, Op, Place};
use litesmith_tfl::{ArenaOffsets, TensorLayout};
use placement::Placement;
use records::Overhead;
use subgraphs::Subgraphs;
pub use usage::{LiveTensor, Peak};

/// On a module whose file is to hold a plan of its memory, where that beats the runtime's planner.
const WANTS_PLAN: &str = "litesmith.plans_memory";
/// Estimates are rounded up to this, which also covers the padding between the runtime's kinds of records.
const GRANULARITY: u64 = 64;

/// How a model uses its arena.
pub struct Arena {
    pub(crate) lifetimes: Lifetimes,
    placement: Placement,
    overhead: Overhead,
    /// Whether the file gives the tensors their places.
    pub is_planned: bool,
}

impl Arena {
    /// For the file that `module` will be written as. `None` if it has custom ops.
    pub fn of(module: &Module) -> Option<Self> {
        let mut arena = Self::of_file(module, &TensorLayout::default())?;
        if wants_plan(module) {
            arena.plan();
        }
        Some(arena)
    }

    /// For the file that `module` was read from.
    pub fn of_file(module: &Module, layout: &TensorLayout) -> Option<Self> {
        let subgraphs = Subgraphs::of(module)?;
        let lifetimes = Lifetimes::of(&subgraphs);
        let given =
            lifetimes.tensors.iter().map(|value| layout.offsets.get(value).map(|&offset| offset.into()));
        let mut fixed: Vec<Option<u64>> = given.collect();
        fixed.resize(lifetimes.timeline.buffers.len(), None);
        Some(Self {
            placement: placement::as_runtime(&lifetimes.timeline, &fixed),
            overhead: records::overhead(&subgraphs, &lifetimes, layout.count),
            is_planned: fixed.iter().any(Option::is_some),
            lifetimes,
        })
    }

    fn plan(&mut self) {
        let timeline = &self.lifetimes.timeline;
        let mut fixed: Vec<Option<u64>> = placement::search(timeline).offsets.into_iter().map(Some).collect();
        // A file cannot place scratch buffers. The runtime finds the gaps that were left for them.
        fixed[self.lifetimes.tensors.len()..].fill(None);
        let planned = placement::as_runtime(timeline, &fixed);
        if self.bytes_with(&planned) < self.bytes() && i32::try_from(planned.top).is_ok() {
            self.placement = planned;
            self.is_planned = true;
        }
    }

    /// An estimate of the least arena that the interpreter accepts.
    pub fn bytes(&self) -> u64 {
        self.bytes_with(&self.placement)
    }

    fn bytes_with(&self, placement: &Placement) -> u64 {
        let Overhead { lasting, starting } = self.overhead;
        (placement.top + lasting).max(starting).next_multiple_of(GRANULARITY)
    }

    /// The part that holds activations and scratch buffers.
    pub fn activation_bytes(&self) -> u64 {
        self.placement.top
    }

    /// The part that holds the runtime's records, the kernels' data and the model's state.
    pub fn record_bytes(&self) -> u64 {
        self.overhead.lasting
    }
}

pub(crate) fn wants_plan(module: &Module) -> bool {
    module.attrs(module.root()).get(WANTS_PLAN).is_some()
}

/// Has the module's file hold a plan of its memory, where that beats the runtime's planner.
pub fn ask_for_memory_plan(module: &mut Module) {
    module.set_attr(module.root(), WANTS_PLAN, Attr::Unit);
}

/// Empty where the runtime is to place the tensors.
pub(crate) fn planned_offsets(module: &Module) -> ArenaOffsets {
    let arena = wants_plan(module).then(|| Arena::of(module)).flatten();
    let Some(arena) = arena.filter(|arena| arena.is_planned) else { return ArenaOffsets::default() };
    let offsets = arena.placement.offsets.iter().map(|&offset| offset as u32);
    arena.lifetimes.tensors.iter().copied().zip(offsets).collect()
}

/// Reorders the ops of each subgraph where that makes the arena smaller.
pub fn order_for_memory(module: &mut Module) {
    let Some(subgraphs) = Subgraphs::of(module) else { return };
    let orders: Vec<_> = subgraphs.all.iter().filter_map(|own| order::search(module, own)).collect();
    // A recorded range would be left ahead of the op that it belongs to.
    if orders.is_empty() || module.has_dialect("quantfork") {
        return;
    }
    let arena_bytes = |module: &Module| Arena::of(module).map(|arena| arena.bytes());
    let mut least = arena_bytes(module);
    for order in orders {
        let mut reordered = module.clone();
        put_in_order(&mut reordered, &order);
        let bytes = arena_bytes(&reordered);
        if bytes < least {
            (*module, least) = (reordered, bytes);
        }
    }
}

/// Moves the operators of a block to its end, which leaves its constants ahead of them.
fn put_in_order(module: &mut Module, operators: &[Op]) {
    let block = operators.first().and_then(|&op| module.block_of(op));
    if let Some(end) = block.and_then(|block| module.terminator(block)) {
        operators.iter().for_each(|&op| module.insert(op, Place::Before(end)));
    }
}
