//! Fitting a model into a given arena, by computing the stretches that need the most memory tile by tile.
//!
//! Each element is computed by the same kernel from the same values, so results stay the same bit for bit.
//! The search prices splits by the bytes that are alive. Gaps between tensors can make an arena larger than that,
//! so a plan counts only once it has been built and placed.

mod candidates;
mod cover;
mod emit;
mod graph;
mod mapping;
mod price;
mod program;
mod region;
mod rules;
mod tiling;

use candidates::{Aim, Split};
use cover::Cover;
use graph::Graph;
use litesmith_ir::{Block, Interrupt, Module, Op, Result, error};
use tiling::Cut;

use crate::Arena;
use crate::memory::subgraphs::Subgraphs;
use crate::memory::wants_plan;

/// How many plans are built and placed in the search for a cheap one, and in that for the smallest.
const MAX_TRIALS: usize = 16;
/// The first search leaves the nodes that need less than this share of the room alone.
const CROWDED_SHARE: f64 = 0.65;

/// A model with some stretches split.
pub struct SplitModel {
    pub module: Module,
    pub arena: Arena,
    pub stretches: Vec<Stretch>,
}

/// Its ops are those of the unsplit module.
pub struct Stretch {
    pub first: Op,
    pub last: Op,
    /// As in `4 stripes`.
    pub tiles: String,
}

/// The split with the least extra work that needs no more than `budget` bytes, or else the one that needs least.
pub fn split_to_fit(module: &Module, budget: u64) -> Result<SplitModel> {
    let unknown = || error!("the arena of a model with custom ops is known only to their kernels");
    let (subgraphs, arena) = Subgraphs::of(module).zip(Arena::of(module)).ok_or_else(unknown)?;
    let unsplit = SplitModel { module: module.clone(), arena, stretches: Vec::new() };
    if unsplit.arena.bytes() <= budget {
        return Ok(unsplit);
    }

    let graph = Graph::of(&subgraphs, &unsplit.arena.lifetimes, wants_plan(module));
    let search =
        Search { module, body: subgraphs.all[0].body, graph: &graph, records: unsplit.arena.record_bytes() };
    let room = budget.saturating_sub(search.records);
    if room >= search.floor() {
        let near = candidates::splits(&graph, Aim { low: (room as f64 * CROWDED_SHARE) as u64, high: room })?;
        if let Some(model) = search.cheapest(&near, budget)? {
            return Ok(model);
        }
    }
    // The smallest plan does not depend on the budget, so that asking for what it needs is sure to succeed.
    let all =
        candidates::splits(&graph, Aim { low: search.floor(), high: unsplit.arena.activation_bytes() })?;
    match search.cheapest(&all, budget)? {
        Some(model) => Ok(model),
        None => search.smallest(&all, unsplit),
    }
}

/// Whether the op can be computed in tiles at all.
pub fn can_be_split(module: &Module, op: Op) -> bool {
    graph::rule_of(module.op(op), 0).is_some()
}

struct Search<'a> {
    module: &'a Module,
    body: Block,
    graph: &'a Graph,
    /// Those of the unsplit model.
    records: u64,
}

impl Search<'_> {
    /// The bytes of activations that no split gets below.
    fn floor(&self) -> u64 {
        let Graph { nodes, cut_bytes, fixed_bytes, .. } = self.graph;
        let whole = nodes.iter().filter(|node| node.rule.is_none()).map(|node| node.live_bytes);
        whole.chain(cut_bytes.last().copied()).fold(*fixed_bytes, u64::max)
    }

    fn cheapest(&self, splits: &[Split], budget: u64) -> Result<Option<SplitModel>> {
        let mut room = budget.saturating_sub(self.records);
        let mut covers = cover::covers(self.graph, splits, room);
        covers.sort_by(|a, b| a.price.cost.total_cmp(&b.price.cost));
        let mut trials = 0;
        for cover in &covers {
            if cover.price.arena_bytes() > room {
                continue;
            }
            let model = self.build(cover)?;
            if model.arena.bytes() <= budget {
                return Ok(Some(model));
            }
            trials += 1;
            if trials == MAX_TRIALS {
                break;
            }
            // Other plans may have smaller gaps, so the first misses lower the aim by only part of the excess.
            let excess = (model.arena.bytes() - budget) * trials as u64 / MAX_TRIALS as u64;
            room = room.min(
                (cover.price.arena_bytes() + (room - cover.price.arena_bytes()) / 2).saturating_sub(excess),
            );
        }
        Ok(None)
    }

    fn smallest(&self, splits: &[Split], mut best: SplitModel) -> Result<SplitModel> {
        let mut covers = cover::covers(self.graph, splits, best.arena.activation_bytes());
        covers.sort_by_key(|cover| cover.price.arena_bytes());
        // The plans with the fewest live bytes are much alike, so later trials skip more and more of them.
        let ranks = (0..MAX_TRIALS).map(|trial| trial + trial * trial / 4);
        for cover in ranks.filter_map(|rank| covers.get(rank)) {
            if cover.price.arena_bytes() + self.records >= best.arena.bytes() {
                break;
            }
            let model = self.build(cover)?;
            if model.arena.bytes() < best.arena.bytes() {
                best = model;
            }
        }
        Ok(best)
    }

    fn build(&self, cover: &Cover) -> Result<SplitModel> {
        Interrupt::check()?;
        let mut module = self.module.clone();
        emit::apply(&mut module, self.body, self.graph, &cover.splits)?;
        let arena = Arena::of(&module).expect("splitting adds no custom op");
        Ok(SplitModel {
            module,
            arena,
            stretches: cover.splits.iter().map(|split| self.describe(split)).collect(),
        })
    }

    fn describe(&self, split: &Split) -> Stretch {
        let count = split.tiling.count;
        let tiles = match split.tiling.cut {
            Cut::Rows | Cut::Columns => format!("{count} stripes"),
            Cut::Patches => format!("{count} by {count} patches"),
            Cut::Channels => format!("{count} groups of channels"),
        };
        let nodes = &self.graph.nodes;
        Stretch { first: nodes[split.stretch.start].op, last: nodes[split.stretch.end - 1].op, tiles }
    }
}
