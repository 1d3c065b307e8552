//! What a split stretch needs of the arena, and what it adds in work and in flash.

use std::ops::Range;

use litesmith_tfl::ops::{CONCATENATION, PAD, SLICE};
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Graph, Node, TensorId};
use super::program::{Action, Instruction, Program, Source};
use super::region::{Shape, element_count};
use super::rules::Kind;
use crate::memory::records::{PER_TENSOR, node_bytes};
use crate::memory::sharing;
use crate::memory::timeline::{Overlap, Timeline, contiguous_start, joins_end_to_end};

/// In multiply-accumulates. Slices and pads go element by element, and concatenations copy whole runs.
const WORK_PER_SLICED_ELEMENT: f64 = 3.0;
const WORK_PER_JOINED_ELEMENT: f64 = 0.5;
const WORK_PER_UNPACKED_WEIGHT: f64 = 1.0;
const WORK_PER_OP: f64 = 300.0;
/// The bytes of the file that an op takes with its result, and that a constant takes besides large data.
const FILE_BYTES_PER_OP: f64 = 90.0;
const FILE_BYTES_PER_CONSTANT: f64 = 75.0;
/// A file that grows by 1% counts as this many percent of extra work.
const WEIGHT_OF_FLASH: f64 = 2.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Price {
    /// The most bytes of activations that are alive at once.
    pub peak: u64,
    /// What the runtime's records grow by.
    pub records: u64,
    /// The extra work, as a share of the model's, with a toll for the growth of the file.
    pub cost: f64,
}

impl Price {
    pub fn of(graph: &Graph, stretch: &Range<usize>, program: &Program) -> Self {
        let mut tally = Tally::default();
        program.instructions.iter().for_each(|instruction| tally.count(graph, program, instruction));
        let replaced = &graph.nodes[stretch.clone()];
        let constants = (tally.index_lists.len() + tally.constant_parts.len()) as u64;
        let old_records: u64 = replaced.iter().map(|node| copy_records(node, 1.0)).sum();
        let extra_work = tally.work - replaced.iter().map(|node| node.work as f64).sum::<f64>();
        let extra_ops = program.instructions.len() as f64 - replaced.len() as f64;
        let extra_file_bytes = extra_ops * FILE_BYTES_PER_OP + constants as f64 * FILE_BYTES_PER_CONSTANT;
        // Names, scales and shapes make a layer take several times the bytes of a bare op.
        let file_bytes = graph.constant_bytes as f64 + 4.0 * FILE_BYTES_PER_OP * graph.nodes.len() as f64;
        Self {
            peak: peak(graph, stretch, program),
            records: (tally.records + constants * PER_TENSOR).saturating_sub(old_records),
            cost: (extra_work / graph.work as f64 + WEIGHT_OF_FLASH * extra_file_bytes / file_bytes).max(0.0),
        }
    }

    /// Of two stretches that run one after the other.
    pub fn and(self, other: Self) -> Self {
        Self {
            peak: self.peak.max(other.peak),
            records: self.records + other.records,
            cost: self.cost + other.cost,
        }
    }

    pub fn arena_bytes(self) -> u64 {
        self.peak + self.records
    }
}

fn copy_records(node: &Node, channel_share: f64) -> u64 {
    node.record_bytes + PER_TENSOR + (node.channel_record_bytes as f64 * channel_share) as u64
}

/// The shares of a node's elements, and of its channels, that a copy with a result of `shape` computes.
fn shares(graph: &Graph, node: &Node, shape: Shape) -> (f64, f64) {
    let whole = &graph.tensors[node.result];
    let channels = whole.rank.saturating_sub(1);
    (
        element_count(shape) as f64 / element_count(whole.shape) as f64,
        shape[channels] as f64 / whole.shape[channels] as f64,
    )
}

#[derive(Default)]
struct Tally {
    work: f64,
    records: u64,
    /// The starts, sizes and amounts that become constants. Equal ones are stored once.
    index_lists: FxHashSet<[Shape; 2]>,
    constant_parts: FxHashSet<Source>,
}

impl Tally {
    fn count(&mut self, graph: &Graph, program: &Program, instruction: &Instruction) {
        let elements = element_count(instruction.shape) as f64;
        let alone = |list: Shape| [list, Shape::default()];
        let (work, records) = match instruction.action {
            Action::Slice(start) => {
                let whole = instruction.operands[0].shape(graph, &program.instructions);
                self.index_lists.extend([alone(start), alone(slice_size(whole, instruction.shape))]);
                (elements * WORK_PER_SLICED_ELEMENT, node_bytes(&SLICE) + PER_TENSOR)
            }
            Action::Pad(amounts) => {
                self.index_lists.insert([0, 1].map(|side| amounts.map(|own| own[side])));
                (elements * WORK_PER_SLICED_ELEMENT, node_bytes(&PAD) + PER_TENSOR)
            }
            Action::Join(_) => (elements * WORK_PER_JOINED_ELEMENT, node_bytes(&CONCATENATION) + PER_TENSOR),
            Action::Run { node, .. } => {
                let node = &graph.nodes[node];
                let kind = node.rule.as_ref().map(|rule| rule.kind);
                if matches!(kind, Some(Kind::Reshape | Kind::Resize | Kind::TransposedConv | Kind::Pad)) {
                    self.index_lists.insert(alone(instruction.shape));
                }
                let (share, channel_share) = shares(graph, node, instruction.shape);
                let unpacking = node.unpacked_weight_bytes as f64 * channel_share * WORK_PER_UNPACKED_WEIGHT;
                (node.work as f64 * share + unpacking, copy_records(node, channel_share))
            }
        };
        self.work += work + WORK_PER_OP;
        self.records += records;
        let parts = instruction.operands.iter().filter(|source| matches!(source, Source::PartOfConstant(..)));
        self.constant_parts.extend(parts);
    }
}

/// The size operand of a slice. With -1 for the axes that it takes whole, slices of many tensors can share it.
pub(super) fn slice_size(whole: Shape, part: Shape) -> Shape {
    std::array::from_fn(|axis| if part[axis] == whole[axis] { -1 } else { part[axis] })
}

fn peak(graph: &Graph, stretch: &Range<usize>, program: &Program) -> u64 {
    let mut schedule = Schedule {
        graph,
        program,
        timeline: Timeline::default(),
        inputs: FxHashMap::default(),
        results: vec![0; program.instructions.len()],
    };
    for (step, &index) in (1..).zip(&program.order) {
        schedule.run(index, step);
    }
    let Schedule { mut timeline, inputs, results, .. } = schedule;
    let end = program.order.len() + 1;
    program.outputs.iter().for_each(|&(_, index)| timeline.keep_until(results[index], end));
    let mut untouched_bytes = graph.cut_bytes[stretch.start];
    for (&input, &buffer) in &inputs {
        untouched_bytes -= graph.tensors[input].bytes;
        if graph.tensors[input].needed_until > stretch.end {
            timeline.keep_until(buffer, end);
        }
    }
    let aliases = if graph.shares_bytes { &timeline.aliases[..] } else { &[] };
    let live = sharing::live_bytes(&timeline, &sharing::groups(&timeline, aliases));
    untouched_bytes + live.into_iter().max().unwrap_or(0)
}

/// Builds the timeline of a program.
struct Schedule<'a> {
    graph: &'a Graph,
    program: &'a Program,
    timeline: Timeline,
    /// The buffers of the tensors from outside, and of the instructions.
    inputs: FxHashMap<TensorId, usize>,
    results: Vec<usize>,
}

impl Schedule<'_> {
    /// `None` for a constant.
    fn buffer(&mut self, source: Source) -> Option<usize> {
        match source {
            Source::Made(index) => Some(self.results[index]),
            Source::Outside(input) if !self.graph.tensors[input].is_constant() => Some(
                *self
                    .inputs
                    .entry(input)
                    .or_insert_with(|| self.timeline.add(self.graph.tensors[input].bytes, 0)),
            ),
            _ => None,
        }
    }

    fn run(&mut self, index: usize, step: usize) {
        let (graph, instructions) = (self.graph, &self.program.instructions);
        let instruction = &instructions[index];
        let width = graph.tensors[instruction.tensor].element_bytes;
        let result = self.timeline.add(element_count(instruction.shape) * width, step);
        self.results[index] = result;
        let mut joined_bytes = 0;
        for (position, &source) in instruction.operands.iter().enumerate() {
            let shape = source.shape(graph, instructions);
            let part_offset = joined_bytes;
            if let Action::Join(_) = instruction.action {
                joined_bytes += element_count(shape) * width;
            }
            let Some(operand) = self.buffer(source) else { continue };
            self.timeline.keep_until(operand, step);
            match instruction.action {
                Action::Slice(start) => {
                    if let Some(first) = contiguous_start(&shape, &start, &instruction.shape) {
                        self.timeline.allow(Overlap::View, result, operand, first * width);
                    }
                }
                Action::Join(axis) if joins_end_to_end(&shape, axis) => {
                    self.timeline.allow(Overlap::Part, operand, result, part_offset);
                }
                Action::Run { node, .. } => {
                    let node = &graph.nodes[node];
                    if node.rule.as_ref().is_some_and(|rule| rule.kind == Kind::Reshape) {
                        self.timeline.allow(Overlap::View, result, operand, 0);
                    } else if node.replaceable.contains(&node.operands[position]) {
                        self.timeline.allow(Overlap::InPlace, result, operand, 0);
                    }
                }
                Action::Join(_) | Action::Pad(_) => {}
            }
        }
        if let Action::Run { node, .. } = instruction.action {
            let node = &graph.nodes[node];
            let (share, channel_share) = shares(graph, node, instruction.shape);
            let scratch =
                node.scratch_bytes as f64 * share + node.unpacked_weight_bytes as f64 * channel_share;
            if scratch > 0.0 {
                self.timeline.add(scratch as u64, step);
            }
        }
    }
}
