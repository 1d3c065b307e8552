//! Combining splits of single stretches into plans for the whole graph.
//!
//! The arena holds the highest peak of any stretch, but the records of all. So for each ceiling on the peak, a
//! shortest path over the nodes finds the cheapest splits that stay below it, at several prices for a record's byte.

use rustc_hash::FxHashSet;

use super::candidates::Split;
use super::graph::Graph;
use super::price::Price;

const MAX_CEILINGS: usize = 200;
/// What it costs if the records grow by as much as the ceiling. The last price minds nothing but records.
const RECORD_PRICES: [f64; 5] = [0.0, 1.0, 5.0, 30.0, 1e6];

/// Splits of stretches that do not overlap, from the first on.
pub(super) struct Cover<'s> {
    pub splits: Vec<&'s Split>,
    /// Its peak is that of the whole graph.
    pub price: Price,
}

/// Different covers with a peak of at most `high`. `splits` are sorted by their end.
pub(super) fn covers<'s>(graph: &Graph, splits: &'s [Split], high: u64) -> Vec<Cover<'s>> {
    let peaks =
        splits.iter().map(|split| split.price.peak).chain(graph.nodes.iter().map(|node| node.live_bytes));
    let mut ceilings: Vec<u64> = peaks.filter(|&peak| peak <= high).collect();
    ceilings.sort_unstable();
    ceilings.dedup();
    let lowest = ceilings.partition_point(|&ceiling| cheapest(graph, splits, ceiling, 0.0).is_none());
    let ceilings = &ceilings[lowest..];

    // Both the lowest and the highest ceilings matter, so the samples are densest at the two ends.
    let count = ceilings.len().min(MAX_CEILINGS);
    let sample = |index: usize| {
        let along = index as f64 / (count - 1).max(1) as f64;
        let eased = if count == ceilings.len() { along } else { along * along * (3.0 - 2.0 * along) };
        ceilings[(eased * (ceilings.len() - 1) as f64).round() as usize]
    };
    let (mut seen, mut covers) = (FxHashSet::default(), Vec::new());
    for ceiling in (0..count).map(sample) {
        for price in RECORD_PRICES {
            let Some(chosen) = cheapest(graph, splits, ceiling, price / ceiling.max(1) as f64) else {
                continue;
            };
            if !chosen.is_empty() && seen.insert(chosen.clone()) {
                covers.push(Cover::new(graph, chosen.into_iter().map(|index| &splits[index]).collect()));
            }
        }
    }
    covers
}

impl<'s> Cover<'s> {
    fn new(graph: &Graph, splits: Vec<&'s Split>) -> Self {
        let is_whole = |node: &usize| !splits.iter().any(|split| split.stretch.contains(node));
        let whole = (0..graph.nodes.len()).filter(is_whole).map(|node| graph.nodes[node].live_bytes);
        let unsplit = Price { peak: whole.fold(graph.fixed_bytes, u64::max), ..Price::default() };
        let price = splits.iter().map(|split| split.price).fold(unsplit, Price::and);
        Self { splits, price }
    }
}

/// Indices of `splits`. `None` if nothing keeps all nodes within the ceiling.
fn cheapest(graph: &Graph, splits: &[Split], ceiling: u64, cost_per_record_byte: f64) -> Option<Vec<usize>> {
    // For each number of leading nodes: the least cost, and the split that ends there, if one does.
    let mut best: Vec<(f64, Option<usize>)> = vec![(0.0, None)];
    let mut pending = splits.iter().enumerate().peekable();
    for (position, node) in graph.nodes.iter().enumerate() {
        let mut here = (if node.live_bytes <= ceiling { best[position].0 } else { f64::INFINITY }, None);
        while let Some((index, split)) = pending.next_if(|(_, split)| split.stretch.end == position + 1) {
            let cost = best[split.stretch.start].0
                + split.price.cost
                + split.price.records as f64 * cost_per_record_byte;
            if split.price.peak <= ceiling && cost < here.0 {
                here = (cost, Some(index));
            }
        }
        best.push(here);
    }

    let (mut chosen, mut end) = (Vec::new(), graph.nodes.len());
    if best[end].0.is_infinite() {
        return None;
    }
    while end > 0 {
        chosen.extend(best[end].1);
        end = best[end].1.map_or(end - 1, |index| splits[index].stretch.start);
    }
    chosen.reverse();
    Some(chosen)
}
