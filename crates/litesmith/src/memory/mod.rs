//! The last pass for a microcontroller: it orders, splits and places the model's tensors for a small arena.

mod chart;
mod refusal;

pub(crate) use chart::chart;
use litesmith_devices::{self as devices, Arena, LiveTensor, SplitModel};
use litesmith_ir::{Config, Module, Op, Pass, Result};

pub(crate) static PLAN_MEMORY: Pass<PlanMemory, Option<Outcome>> =
    Pass::new("Order a microcontroller's ops for a small arena, and split layers to fit a given one", run);

#[derive(Clone, Default)]
pub(crate) struct PlanMemory {
    pub max_arena: Option<u64>,
    /// Whether the runtime's own planner is to place the tensors.
    pub leaves_placement: bool,
}

/// What the pass did. There is none for a model with custom ops.
pub(crate) struct Outcome {
    before: Usage,
    after: Usage,
    /// A line on each stretch that was split.
    splits: Vec<String>,
    /// The multiply-accumulates after splitting, as a multiple of those before.
    work: f64,
    /// The model as it was before any split, which computes the same.
    pub unsplit: Option<Module>,
    /// Whether even the smallest arena was too large.
    pub is_refused: bool,
}

struct Usage {
    arena_bytes: u64,
    /// For each step, its op and the bytes in use, the runtime's records included.
    steps: Vec<(String, u64)>,
}

impl Usage {
    fn of(module: &Module, arena: &Arena) -> Self {
        let step = |(op, bytes)| (step_name(module, op), bytes + arena.record_bytes());
        Self { arena_bytes: arena.bytes(), steps: arena.usage().into_iter().map(step).collect() }
    }
}

fn run(module: &mut Module, config: &Config<PlanMemory>, outcome: &mut Option<Outcome>) -> Result<()> {
    let Some(arena) = Arena::of(module) else {
        return config.max_arena.map_or(Ok(()), |_| Err(refusal::has_custom_ops()));
    };
    let before = Usage::of(module, &arena);
    if !config.leaves_placement {
        devices::ask_for_memory_plan(module);
    }
    devices::order_for_memory(module);

    let budget = config.max_arena.unwrap_or(u64::MAX);
    let model = devices::split_to_fit(module, budget)?;
    let is_refused = model.arena.bytes() > budget;
    let refusal = is_refused.then(|| refusal::out_of_reach(&model, budget));
    let SplitModel { module: split, arena, stretches } = model;
    let describe = |stretch: &devices::Stretch| {
        let [first, last] = [stretch.first, stretch.last].map(|op| module.op(op).describe());
        let layers = if stretch.first == stretch.last { first } else { format!("{first} to {last}") };
        format!("split: {layers}, in {}", stretch.tiles)
    };
    let splits: Vec<String> = stretches.iter().map(describe).collect();
    let macs = |module: &Module| devices::multiply_accumulates(module).unwrap_or(0).max(1) as f64;
    let work = if splits.is_empty() { 1.0 } else { macs(&split) / macs(module) };
    let after = Usage::of(&split, &arena);
    let unsplit = (!splits.is_empty()).then(|| std::mem::replace(module, split));
    *outcome = Some(Outcome { before, after, splits, work, unsplit, is_refused });
    refusal.map_or(Ok(()), Err)
}

impl Outcome {
    pub fn arena_bytes(&self) -> u64 {
        self.after.arena_bytes
    }

    /// Lines for the verdict.
    pub fn lines(&self) -> Vec<String> {
        let (before, after) = (self.before.arena_bytes, self.after.arena_bytes);
        let mut summary = format!("arena: {after} bytes");
        if after < before {
            summary += &format!(", down from {before}");
        }
        if !self.splits.is_empty() {
            summary += &format!(", for {:.1}% more multiply-accumulates", 100.0 * (self.work - 1.0).max(0.0));
        }
        [vec![summary], self.splits.clone()].concat()
    }
}

pub(crate) fn step_name(module: &Module, op: Option<Op>) -> String {
    op.map_or_else(|| "the start".into(), |op| module.op(op).describe())
}

/// As in ``1024 bytes: `conv/Relu`, int8[1, 8, 8, 16]``.
pub(crate) fn describe_tensor(module: &Module, tensor: &LiveTensor) -> String {
    let Some(value) = tensor.value else {
        return format!("{} bytes: the kernel's scratch buffer", tensor.bytes);
    };
    let name = match module.value_location(value).layer() {
        Some(layer) => format!("`{}`", layer.escape_debug()),
        None => module.defining_op(value).map_or("an input", |op| module.def(op).name).into(),
    };
    let sharing = if tensor.is_shared { ", in the bytes of another" } else { "" };
    format!("{} bytes: {name}, {}{sharing}", tensor.bytes, module.ty(value).describe())
}
