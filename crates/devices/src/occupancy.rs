//! Which bytes of an arena are in use at which steps, in time and memory that grow little faster than the buffers do.
//!
//! This is a segment tree over the steps. Each of its nodes keeps sets of bytes, in which neighbouring buffers merge.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

pub(crate) struct Occupancy {
    /// Node 1 is the root, and node `n` has the children `2n` and `2n + 1`. The second half are single steps.
    nodes: Vec<Node>,
}

#[derive(Clone, Default)]
struct Node {
    /// The buffers whose lives cover this node's steps, and not all of its parent's.
    throughout: Spans,
    /// The buffers whose lives begin at one of its steps.
    beginning: Spans,
}

/// Runs of bytes that neither overlap nor touch, each as its start and its end.
#[derive(Clone, Default)]
struct Spans(BTreeMap<u64, u64>);

impl Occupancy {
    pub fn new(steps: usize) -> Self {
        Self { nodes: vec![Node::default(); 2 * steps.next_power_of_two()] }
    }

    /// Takes the lowest `bytes` that are free during all `steps`, and returns their offset.
    pub fn place(&mut self, bytes: u64, steps: RangeInclusive<usize>) -> u64 {
        let (path, cover) = (self.path_to(*steps.start()), self.cover(steps));
        // Another buffer is in the way if it is in use at the first step, or if it begins at a later one.
        let in_use = path.iter().map(|&node| &self.nodes[node].throughout);
        let taken: Vec<&Spans> =
            in_use.chain(cover.iter().map(|&node| &self.nodes[node].beginning)).collect();
        let mut offset = 0;
        while let Some(end) =
            taken.iter().filter_map(|spans| spans.end_of_overlap(offset..offset + bytes)).max()
        {
            offset = end;
        }
        cover.iter().for_each(|&node| self.nodes[node].throughout.insert(offset..offset + bytes));
        path.iter().for_each(|&node| self.nodes[node].beginning.insert(offset..offset + bytes));
        offset
    }

    /// The nodes that hold `step`.
    fn path_to(&self, step: usize) -> Vec<usize> {
        let leaf = self.nodes.len() / 2 + step;
        std::iter::successors(Some(leaf), |&node| (node > 1).then_some(node / 2)).collect()
    }

    /// The fewest nodes that together hold just `steps`.
    fn cover(&self, steps: RangeInclusive<usize>) -> Vec<usize> {
        let first_leaf = self.nodes.len() / 2;
        let (mut start, mut end) = (first_leaf + steps.start(), first_leaf + steps.end() + 1);
        let mut nodes = Vec::new();
        while start < end {
            nodes.extend((start % 2 == 1).then_some(start));
            nodes.extend((end % 2 == 1).then_some(end - 1));
            (start, end) = (start.div_ceil(2), end / 2);
        }
        nodes
    }
}

impl Spans {
    /// The end of the last run that overlaps `bytes`.
    fn end_of_overlap(&self, bytes: Range<u64>) -> Option<u64> {
        self.0.range(..bytes.end).next_back().map(|(_, &end)| end).filter(|&end| end > bytes.start)
    }

    fn insert(&mut self, mut bytes: Range<u64>) {
        while let Some((&start, &end)) = self.0.range(..=bytes.end).next_back()
            && end >= bytes.start
        {
            self.0.remove(&start);
            bytes = start.min(bytes.start)..end.max(bytes.end);
        }
        self.0.insert(bytes.start, bytes.end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_buffer_gets_the_lowest_gap() {
        for steps in 1..40usize {
            let mut occupancy = Occupancy::new(steps);
            let mut placed: Vec<(Range<u64>, RangeInclusive<usize>)> = Vec::new();
            for number in 0..60usize {
                let scrambled = (number + 60 * steps).pow(3) % 10_007;
                let first = scrambled % steps;
                let (bytes, life) =
                    (1 + scrambled as u64 % 7, first..=first + scrambled / 50 % (steps - first));
                let is_free = |&offset: &u64| {
                    placed.iter().all(|(span, other)| {
                        let is_at_another_time = other.end() < life.start() || life.end() < other.start();
                        is_at_another_time || span.end <= offset || offset + bytes <= span.start
                    })
                };
                let lowest = (0..).find(is_free).unwrap();
                assert_eq!(occupancy.place(bytes, life.clone()), lowest);
                placed.push((lowest..lowest + bytes, life));
            }
        }
    }
}
