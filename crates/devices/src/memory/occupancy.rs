//! Which bytes of an arena are in use at which steps, in time and memory that grow little faster than the buffers do.
//!
//! This is a segment tree over the steps. Each of its nodes keeps sets of bytes, in which neighbouring buffers merge.

use std::ops::{Range, RangeInclusive};

use smallvec::SmallVec;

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

/// Runs of bytes that neither overlap nor touch, in order. Most sets hold only a few.
#[derive(Clone, Default)]
struct Spans(SmallVec<[Range<u64>; 2]>);

impl Occupancy {
    pub fn new(steps: usize) -> Self {
        Self { nodes: vec![Node::default(); 2 * steps.next_power_of_two()] }
    }

    /// The lowest offset, from `least` on, at which `bytes` are free during all `steps`.
    pub fn lowest_gap(&self, bytes: u64, steps: RangeInclusive<usize>, least: u64) -> u64 {
        // Another buffer is in the way if it is in use at the first step, or if it begins at a later one.
        let in_use = self.path_to(*steps.start()).map(|node| &self.nodes[node].throughout);
        let beginning = self.cover(steps).into_iter().map(|node| &self.nodes[node].beginning);
        let taken: SmallVec<[&Spans; 32]> =
            in_use.chain(beginning).filter(|spans| !spans.0.is_empty()).collect();
        let mut offset = least;
        while let Some(end) =
            taken.iter().filter_map(|spans| spans.end_of_overlap(offset..offset + bytes)).max()
        {
            offset = end;
        }
        offset
    }

    pub fn take(&mut self, bytes: Range<u64>, steps: RangeInclusive<usize>) {
        self.path_to(*steps.start()).for_each(|node| self.nodes[node].beginning.insert(bytes.clone()));
        self.cover(steps).into_iter().for_each(|node| self.nodes[node].throughout.insert(bytes.clone()));
    }

    /// The nodes that hold `step`.
    fn path_to(&self, step: usize) -> impl Iterator<Item = usize> + use<> {
        let leaf = self.nodes.len() / 2 + step;
        std::iter::successors(Some(leaf), |&node| (node > 1).then_some(node / 2))
    }

    /// The fewest nodes that together hold just `steps`.
    fn cover(&self, steps: RangeInclusive<usize>) -> SmallVec<[usize; 16]> {
        let first_leaf = self.nodes.len() / 2;
        let (mut start, mut end) = (first_leaf + steps.start(), first_leaf + steps.end() + 1);
        let mut nodes = SmallVec::new();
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
        let starting_before = self.0.partition_point(|run| run.start < bytes.end);
        self.0[..starting_before].last().map(|run| run.end).filter(|&end| end > bytes.start)
    }

    fn insert(&mut self, bytes: Range<u64>) {
        let first = self.0.partition_point(|run| run.end < bytes.start);
        let past = self.0.partition_point(|run| run.start <= bytes.end);
        if first == past {
            return self.0.insert(first, bytes);
        }
        self.0[first] = self.0[first].start.min(bytes.start)..self.0[past - 1].end.max(bytes.end);
        self.0.drain(first + 1..past);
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
                assert_eq!(occupancy.lowest_gap(bytes, life.clone(), 0), lowest);
                occupancy.take(lowest..lowest + bytes, life.clone());
                placed.push((lowest..lowest + bytes, life));
            }
        }
    }
}
