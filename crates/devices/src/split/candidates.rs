//! Listing the stretches that are worth splitting, and pricing the tilings of each.

use std::cmp::Reverse;
use std::ops::Range;

use litesmith_ir::{Interrupt, Result};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::graph::Graph;
use super::mapping::Mapping;
use super::price::Price;
use super::program::Program;
use super::rules::{Kind, Rule};
use super::tiling::{Borders, Cut, Edges, Halo, Tiling};

const MAX_STRETCH_NODES: usize = 64;
/// On each side of a node, the nearest few narrow places are tried as ends, and the farthest.
const NEAR_ENDS: usize = 5;
/// Large models get fewer stretches: they have about this many nodes in all.
const MAX_PRICED_NODES: usize = 6_000;
const STRETCHES_BETWEEN_INTERRUPTS: usize = 64;
/// The first stripe is shortened by this share of how far the first layer runs ahead. Later layers run less far.
const HEAD_START: f64 = 0.75;
const STRIPE_COUNTS: &[i64] = &[2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 28, 40, 56];
const PATCH_COUNTS: &[i64] = &[2, 3, 4, 6, 8];

/// One way to split one stretch of nodes.
#[derive(Clone, Debug)]
pub(super) struct Split {
    pub stretch: Range<usize>,
    pub tiling: Tiling,
    pub price: Price,
}

/// Which splits are of use, in bytes of activations.
#[derive(Clone, Copy)]
pub(super) struct Aim {
    /// A node that needs no more than this may stay whole, and no split has to go lower.
    pub low: u64,
    /// A split that needs more than this, with its records, is of no use.
    pub high: u64,
}

/// Sorted by the end of their stretch.
pub(super) fn splits(graph: &Graph, aim: Aim) -> Result<Vec<Split>> {
    let mut splits = Vec::new();
    for batch in stretches(graph, aim).chunks(STRETCHES_BETWEEN_INTERRUPTS) {
        Interrupt::check()?;
        splits.par_extend(batch.par_iter().flat_map_iter(|stretch| splits_of(graph, stretch, aim)));
    }
    splits.sort_by_key(|split| split.stretch.end);
    Ok(splits)
}

/// Stretches around the nodes that need too much. A stretch holds its inputs and outputs whole, so it ends only
/// where no more is alive than at any place nearer to that node.
fn stretches(graph: &Graph, aim: Aim) -> Vec<Range<usize>> {
    let nodes = &graph.nodes;
    let can_split = |node: &usize| nodes[*node].rule.is_some();
    let mut crowded: Vec<usize> =
        (0..nodes.len()).filter(|&node| nodes[node].live_bytes > aim.low).filter(can_split).collect();
    crowded.sort_by_key(|&node| Reverse(nodes[node].live_bytes));

    let (mut seen, mut ranked) = (FxHashSet::default(), Vec::new());
    for node in crowded {
        let starts = narrow_places(graph, (0..=node).rev().take_while(can_split), aim);
        let ends = narrow_places(graph, (node..nodes.len()).take_while(can_split).map(|last| last + 1), aim);
        let mut around: Vec<_> =
            starts.iter().flat_map(|&start| ends.iter().map(move |&end| start..end)).collect();
        around.retain(|stretch| stretch.len() <= MAX_STRETCH_NODES && seen.insert(stretch.clone()));
        // The widest comes right after the shortest, so that it is among those that a large model keeps.
        around.sort_by_key(Range::len);
        if around.len() > 2 {
            around[1..].rotate_right(1);
        }
        ranked.extend(around.into_iter().enumerate());
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    let mut priced_nodes = 0;
    let is_affordable = |(rank, stretch): &(usize, Range<usize>)| {
        priced_nodes += stretch.len();
        *rank == 0 || priced_nodes <= MAX_PRICED_NODES
    };
    ranked.into_iter().take_while(is_affordable).map(|(_, stretch)| stretch).collect()
}

/// Of the places between nodes that `cuts` leads through, those with no more alive than any before.
fn narrow_places(graph: &Graph, cuts: impl Iterator<Item = usize>, aim: Aim) -> Vec<usize> {
    let (mut places, mut least) = (Vec::new(), aim.high);
    for cut in cuts.take(MAX_STRETCH_NODES) {
        if graph.cut_bytes[cut] <= least {
            least = graph.cut_bytes[cut];
            places.push(cut);
        }
    }
    if places.len() > NEAR_ENDS {
        places.drain(NEAR_ENDS..places.len() - 1);
    }
    places
}

fn splits_of(graph: &Graph, stretch: &Range<usize>, aim: Aim) -> Vec<Split> {
    let unsplit = graph.nodes[stretch.clone()].iter().map(|node| node.live_bytes).max().unwrap_or(0);
    let mut splits = Vec::new();
    for style in styles(graph, stretch) {
        let counts = if style.cut == Cut::Patches { PATCH_COUNTS } else { STRIPE_COUNTS };
        let (mut least, mut setbacks) = (u64::MAX, 0);
        for &count in counts {
            let tiling = Tiling { count, ..style };
            let Some(program) = Program::new(graph, stretch, tiling) else {
                // Too few tiles may leave a node whole. Too many do not fit, and nor will more.
                setbacks += 1;
                if least < u64::MAX || setbacks > 2 { break } else { continue }
            };
            let price = Price::of(graph, stretch, &program);
            if price.peak < unsplit && price.arena_bytes() <= aim.high {
                splits.push(Split { stretch: stretch.clone(), tiling, price });
            }
            // Each tile adds records, so at some count the arena grows again. Uneven tiles may fake that once.
            setbacks = if price.arena_bytes() < least { 0 } else { setbacks + 1 };
            least = least.min(price.arena_bytes());
            if price.peak <= aim.low || setbacks > 1 {
                break;
            }
        }
    }
    splits
}

/// The kinds of tiling that give different programs for this stretch, each yet without its count.
fn styles(graph: &Graph, stretch: &Range<usize>) -> Vec<Tiling> {
    let nodes = &graph.nodes[stretch.clone()];
    let rules: Vec<&Rule> = nodes.iter().filter_map(|node| node.rule.as_ref()).collect();
    let has_halo = |rule: &&Rule| rule.mappings.iter().any(|mapping| mapping.has_halo());
    let can_pad =
        rules.iter().any(|rule| has_halo(rule) && rule.kind == Kind::Windowed { can_be_padded: true });
    let upsamples = |mapping: &Mapping| matches!(mapping, Mapping::Upsampled { .. } | Mapping::Transposed(_));
    let has_upsampling = rules.iter().flat_map(|rule| &rule.mappings).any(upsamples);
    // The first node reads its halo from an input, which is whole anyway.
    let recomputes = rules[1..].iter().any(has_halo);
    let look_ahead = |rule: &&Rule| rule.mappings.iter().find_map(|mapping| mapping.look_ahead());
    let head_start = HEAD_START * rules[1..].iter().filter_map(look_ahead).sum::<f64>();
    let [_, height, width, _] = graph.tensors[nodes[0].result].shape;

    let plain = Tiling {
        cut: Cut::Channels,
        count: 0,
        edges: Edges::Cropped,
        halo: Halo::Recomputed,
        borders: Borders::Anywhere,
        head_start: 0.0,
    };
    let all_edges: &[Edges] = if can_pad { &[Edges::Cropped, Edges::Padded] } else { &[Edges::Cropped] };
    let all_borders: &[Borders] =
        if has_upsampling { &[Borders::Even, Borders::Odd] } else { &[Borders::Anywhere] };
    let stripes: &[Cut] =
        if width > height && height > 1 { &[Cut::Rows, Cut::Columns] } else { &[Cut::Rows] };
    let mut styles = vec![plain];
    for &edges in all_edges {
        styles.push(Tiling { cut: Cut::Patches, edges, ..plain });
        for (&cut, &borders) in stripes.iter().flat_map(|cut| all_borders.iter().map(move |own| (cut, own))) {
            let recomputed = Tiling { cut, edges, borders, ..plain };
            styles.push(recomputed);
            styles.extend(recomputes.then_some(Tiling { halo: Halo::Kept, head_start, ..recomputed }));
        }
    }
    styles
}
