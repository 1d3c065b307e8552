//! The order in which Keras makes a graph's calls. It matters, since some layers take the masks off their inputs.

use std::cmp::Reverse;

use litesmith_ir::{Result, ensure};
use rustc_hash::FxHashMap;

use super::Graph;

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    Begun,
    Done,
}

impl Graph {
    /// The nodes that `outputs` need, those farthest from the outputs first. The search stops at `inputs`.
    pub fn schedule(&self, inputs: &[usize], outputs: &[usize]) -> Result<Vec<usize>> {
        let parents = |node: usize| -> Vec<usize> {
            self.nodes[node].sources().map(|source| source.node).filter(|_| !inputs.contains(&node)).collect()
        };
        let (mut depths, mut layer_depths) = (FxHashMap::default(), FxHashMap::default());
        let mut order = Vec::new();
        let mut deepen = |node: usize, depth: usize| {
            let known = depths.entry(node).or_insert_with(|| {
                order.push(node);
                0
            });
            *known = depth.max(*known);
            *known
        };
        for node in self.parents_first(outputs, parents)?.into_iter().rev() {
            // No call of a shared layer is less deep than its later ones.
            let layer_depth = layer_depths.entry(self.nodes[node].layer).or_insert(0);
            *layer_depth = deepen(node, *layer_depth);
            for parent in parents(node) {
                deepen(parent, *layer_depth + 1);
            }
        }
        order.sort_by_key(|node| Reverse(depths[node]));
        Ok(order)
    }

    fn parents_first(&self, outputs: &[usize], parents: impl Fn(usize) -> Vec<usize>) -> Result<Vec<usize>> {
        let (mut visits, mut order) = (vec![Visit::NotYet; self.nodes.len()], Vec::new());
        let mut pending: Vec<_> = outputs.iter().rev().map(|&node| (node, Visit::Begun)).collect();
        while let Some((node, step)) = pending.pop() {
            if step == Visit::Done {
                visits[node] = Visit::Done;
                order.push(node);
            } else if visits[node] != Visit::Done {
                ensure!(
                    visits[node] == Visit::NotYet,
                    "its config is damaged: a layer depends on its own result"
                );
                visits[node] = Visit::Begun;
                pending.push((node, Visit::Done));
                pending.extend(parents(node).into_iter().rev().map(|parent| (parent, Visit::Begun)));
            }
        }
        Ok(order)
    }
}
