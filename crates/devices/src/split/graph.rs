//! The main subgraph as the search sees it: a list of nodes, with the figures that a split is judged by.

use std::ops::Range;

use litesmith_ir::def::types::{F32, I8, I16, I32, QI8, QI16, class_of};
use litesmith_ir::{Module, Op, OpRef, Type, Value};
use litesmith_tensor::Granularity;
use litesmith_tfl::builtin::Devices;
use litesmith_tfl::ops::limits::memory::{bytes, element_bytes, elements};
use rustc_hash::FxHashMap;

use super::region::{MAX_RANK, Shape};
use super::rules::Rule;
use crate::memory::lifetimes::Lifetimes;
use crate::memory::subgraphs::{Subgraphs, inputs_of, is_state};
use crate::memory::{kernels, records, sharing};
use crate::runtime::is_operator;
use crate::work::layer_macs;

/// Work is counted in multiply-accumulates. An op without any takes about this many for each element.
const WORK_PER_ELEMENT: u64 = 4;
/// Larger tensors are not split, which keeps all sums of sizes far from overflow.
const MAX_ELEMENTS: u64 = 1 << 31;

pub(super) type TensorId = usize;

pub(super) struct Tensor {
    pub value: Value,
    /// Both are meaningful only for the tensors of nodes that have a rule.
    pub shape: Shape,
    pub rank: usize,
    pub element_bytes: u64,
    /// In the arena. It is 0 for a constant.
    pub bytes: u64,
    /// The node that makes it.
    pub maker: Option<usize>,
    /// One past the last node that reads it. For an output of the model, that is past all nodes.
    pub needed_until: usize,
}

impl Tensor {
    pub fn is_constant(&self) -> bool {
        self.bytes == 0
    }

    /// The first node at which it is there.
    fn available_from(&self) -> usize {
        self.maker.map_or(0, |maker| maker + 1)
    }
}

/// One result of an op.
pub(super) struct Node {
    pub op: Op,
    pub operands: Vec<TensorId>,
    pub result: TensorId,
    /// `None` if it cannot be split.
    pub rule: Option<Rule>,
    /// The bytes in use while it runs unsplit.
    pub live_bytes: u64,
    pub work: u64,
    /// What each copy of it adds to the runtime's records, apart from its result.
    pub record_bytes: u64,
    /// More of those, in proportion to the channels of the result.
    pub channel_record_bytes: u64,
    /// In proportion to the elements of the result.
    pub scratch_bytes: u64,
    /// In proportion to its channels.
    pub unpacked_weight_bytes: u64,
    /// The operands that its result may replace.
    pub replaceable: Vec<TensorId>,
}

pub(super) struct Graph {
    pub tensors: Vec<Tensor>,
    pub nodes: Vec<Node>,
    /// The bytes that are alive before each node, and after the last.
    pub cut_bytes: Vec<u64>,
    /// The bytes in use at the fullest step that no node stands for.
    pub fixed_bytes: u64,
    pub constant_bytes: u64,
    pub work: u64,
    /// Whether tensors may share bytes, as they do only under a plan of our own.
    pub shares_bytes: bool,
}

impl Graph {
    pub fn of(subgraphs: &Subgraphs, lifetimes: &Lifetimes, shares_bytes: bool) -> Self {
        let (module, main, timeline) = (subgraphs.module, &subgraphs.all[0], &lifetimes.timeline);
        let aliases = if shares_bytes { &timeline.aliases[..] } else { &[] };
        let live = sharing::live_bytes(timeline, &sharing::groups(timeline, aliases));
        let mut builder = Builder {
            module,
            tensors: Vec::new(),
            ids: FxHashMap::default(),
            nodes: Vec::new(),
            follows_hidden_op: false,
        };
        module
            .arguments(main.body)
            .iter()
            .for_each(|&value| _ = builder.add(value, bytes(module.ty(value)), None));
        let mut fixed_bytes = live[0];
        for &op in &main.operators {
            let live_bytes = live[lifetimes.steps[&op].clone()].iter().copied().max().unwrap_or(0);
            builder.add_nodes(module.op(op), live_bytes);
            if module.results(op).is_empty() {
                fixed_bytes = fixed_bytes.max(live_bytes);
            }
        }
        for &output in module.yielded(main.body) {
            builder.read(output, builder.nodes.len() + 1);
        }

        let Builder { tensors, nodes, .. } = builder;
        let cut_bytes = cut_bytes(&tensors, nodes.len());
        let constants = tensors.iter().filter(|tensor| tensor.is_constant());
        let constant_bytes = constants.map(|tensor| bytes(module.ty(tensor.value))).sum();
        let work = nodes.iter().map(|node| node.work).fold(1, u64::saturating_add);
        Self { tensors, nodes, cut_bytes, fixed_bytes, constant_bytes, work, shares_bytes }
    }

    /// The results of `stretch` that are needed after it.
    pub fn outputs(&self, stretch: &Range<usize>) -> Vec<TensorId> {
        let results = self.nodes[stretch.clone()].iter().map(|node| node.result);
        results.filter(|&result| self.tensors[result].needed_until > stretch.end).collect()
    }

    /// The position within `stretch` of the node that makes `tensor`.
    pub fn position_in(&self, stretch: &Range<usize>, tensor: TensorId) -> Option<usize> {
        let maker = self.tensors[tensor].maker.filter(|maker| stretch.contains(maker))?;
        Some(maker - stretch.start)
    }
}

fn cut_bytes(tensors: &[Tensor], nodes: usize) -> Vec<u64> {
    let (mut arriving, mut leaving) = (vec![0; nodes + 2], vec![0; nodes + 2]);
    for tensor in tensors.iter().filter(|tensor| tensor.available_from() < tensor.needed_until) {
        arriving[tensor.available_from()] += tensor.bytes;
        leaving[tensor.needed_until] += tensor.bytes;
    }
    let mut alive = 0;
    let at_cut = |cut: usize| {
        alive = alive + arriving[cut] - leaving[cut];
        alive
    };
    (0..=nodes).map(at_cut).collect()
}

struct Builder<'m> {
    module: &'m Module,
    tensors: Vec<Tensor>,
    ids: FxHashMap<Value, TensorId>,
    nodes: Vec<Node>,
    /// Whether the last op has no node.
    follows_hidden_op: bool,
}

impl Builder<'_> {
    fn add(&mut self, value: Value, bytes: u64, maker: Option<usize>) -> TensorId {
        let ty = self.module.ty(value);
        let sizes = ty.shape().unwrap_or_default();
        let shape = std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(1));
        let (rank, element_bytes) = (sizes.len(), element_bytes(ty));
        self.tensors.push(Tensor { value, shape, rank, element_bytes, bytes, maker, needed_until: 0 });
        self.ids.insert(value, self.tensors.len() - 1);
        self.tensors.len() - 1
    }

    fn read(&mut self, value: Value, until: usize) -> TensorId {
        let id = self.ids.get(&value).copied().unwrap_or_else(|| self.add(value, 0, None));
        self.tensors[id].needed_until = self.tensors[id].needed_until.max(until);
        id
    }

    fn add_nodes(&mut self, op: OpRef, live_bytes: u64) {
        let module = self.module;
        // An op without results has no node, and counts as reading its operands at the next.
        let until = self.nodes.len() + op.results().len().max(1);
        inputs_of(module, op.id).for_each(|value| _ = self.read(value, until));
        let operands: Vec<TensorId> = op.operands().iter().map(|&value| self.read(value, until)).collect();
        // No stretch may hold such an op, which would then come before the parts that it reads.
        let can_be_split = !self.follows_hidden_op;
        self.follows_hidden_op = op.results().is_empty();
        let unpacked_weight_bytes = kernels::unpacked_weight_bytes(op);
        for (index, &value) in op.results().iter().enumerate() {
            let result = self.add(value, bytes(module.ty(value)), Some(self.nodes.len()));
            self.nodes.push(Node {
                op: op.id,
                operands: operands.clone(),
                result,
                rule: rule_of(op, index).filter(|_| can_be_split),
                live_bytes,
                work: work(op, value),
                record_bytes: records::node_bytes(op.def()),
                channel_record_bytes: (Devices::of(op).persistent_bytes)(op),
                scratch_bytes: kernels::scratch_bytes(op).into_iter().sum::<u64>() - unpacked_weight_bytes,
                unpacked_weight_bytes,
                replaceable: kernels::replaceable_operands(op).map(|value| self.ids[&value]).collect(),
            });
        }
    }
}

pub(super) fn rule_of(op: OpRef, result: usize) -> Option<Rule> {
    has_plain_tensors(op).then(|| Rule::of(op, result)).flatten()
}

fn work(op: OpRef, result: Value) -> u64 {
    let largest = op.operands().iter().chain([&result]).map(|&value| elements(op.module.ty(value))).max();
    match layer_macs(op) {
        0 => largest.unwrap_or(0) * WORK_PER_ELEMENT,
        macs => macs,
    }
}

/// Whether the runtime can slice and join all that the op computes on, and we can slice its constants.
fn has_plain_tensors(op: OpRef) -> bool {
    let module = op.module;
    let has_plain_shape = |ty: Type| {
        let is_small = ty.rank().is_some_and(|rank| rank <= MAX_RANK);
        is_small && (1..MAX_ELEMENTS).contains(&elements(ty))
    };
    let is_plain = |&value: &Value| {
        let ty = module.ty(value);
        let granularity = ty.quantization().map_or(Granularity::Tensor, |params| params.granularity);
        match module.constant(value) {
            _ if ty.is_none() => true,
            Some(_) => has_plain_shape(ty) && !matches!(granularity, Granularity::Blocks(_)),
            // It only stands for another tensor, or for data that is not at hand.
            None if module.defining_op(value).is_some_and(|maker| !is_operator(module, maker)) => false,
            None => {
                let is_movable = class_of(ty) & (F32 | I8 | QI8 | I16 | QI16 | I32) != 0;
                has_plain_shape(ty)
                    && is_movable
                    && granularity == Granularity::Tensor
                    && !is_state(module, value)
            }
        }
    };
    op.operands().iter().chain(op.results()).all(is_plain)
}
