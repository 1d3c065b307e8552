//! What the runtime itself takes from the arena: its records, the kernels' data, and room to work while it starts.
//!
//! The sizes are those of a 64-bit build with the reference kernels and the recording allocator.

use litesmith_ir::def::QuantRule;
use litesmith_ir::{Module, OpDef, OpRef, Type, Value};
use litesmith_tfl::builtin::{Builtin, Devices};
use litesmith_tfl::ops::limits::memory::{ALIGNMENT, aligned, bytes, operand_bytes};
use litesmith_tfl::ops::{ASSIGN_VARIABLE, LSTM_INTERMEDIATES, VAR_HANDLE};
use litesmith_tfl::quantfork::without_statistics;
use rustc_hash::{FxHashMap, FxHashSet};

use super::kernels::scratch_bytes;
use super::lifetimes::Lifetimes;
use super::subgraphs::{Subgraph, Subgraphs, inputs_of};

/// The allocator and the planner.
const INTERPRETER: u64 = 464;
const PER_SUBGRAPH: u64 = 24;
pub(crate) const PER_TENSOR: u64 = 24;
const PER_NODE: u64 = 64;
const POINTER: u64 = 8;
const INT: u64 = 4;
/// A tensor's full record, which inputs and outputs keep, and the others have while their op is prepared.
const FULL_TENSOR: u64 = 64;
/// Its scales, before the zero points.
const QUANTIZATION: u64 = 28;
const VARIABLE_TABLE: u64 = 16;
const PER_VARIABLE: u64 = 48;

/// While it starts, the runtime lists the requests for scratch buffers, with room for those of one more op.
const PER_REQUEST: u64 = 16;
const SPARE_REQUESTS: u64 = 12;
/// While it plans, it holds the lifetime of every tensor, and the planner's entry for each that needs a place.
const PER_LIFETIME: u64 = 32;
const PER_PLANNED_BUFFER: u64 = 40;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Overhead {
    /// What stays beside the activations.
    pub lasting: u64,
    /// The most that is in use before there are any activations.
    pub starting: u64,
}

/// What any op of this kind keeps in the arena, apart from its tensors.
pub(crate) fn node_bytes(def: &OpDef) -> u64 {
    let records = Builtin::of(def).map_or(Devices::NONE.records, |builtin| builtin.devices.records);
    // Options are packed, and aligned only as their widest field asks. Those with a pointer are a multiple of 16.
    let has_pointer = records.options > 0 && records.options.is_multiple_of(ALIGNMENT);
    let options = records.options.next_multiple_of(INT) + if has_pointer { INT } else { 0 };
    PER_NODE + options + aligned(records.data)
}

/// `tensors` is the file's own count, where there is a file.
pub(crate) fn overhead(subgraphs: &Subgraphs, lifetimes: &Lifetimes, tensors: usize) -> Overhead {
    let module = subgraphs.module;
    let counted: usize = subgraphs.all.iter().map(|subgraph| tensor_count(module, subgraph)).sum();
    let tensors = tensors.max(counted) as u64;
    let graphs = subgraphs.all.len() as u64;
    let nodes: u64 = subgraphs.operators().map(|op| node_bytes(module.def(op))).sum();
    let mut lasting = aligned(INTERPRETER + graphs * PER_SUBGRAPH + tensors * PER_TENSOR + nodes);
    lasting += variable_bytes(subgraphs);

    let (mut starting, mut requests) = (0, SPARE_REQUESTS);
    for op in subgraphs.operators().map(|op| module.op(op)) {
        lasting += (Devices::of(op).persistent_bytes)(op);
        starting = starting.max(lasting + requests * PER_REQUEST + preparing_bytes(op));
        requests += scratch_bytes(op).len() as u64;
    }

    let scratch_buffers = lifetimes.scratch_buffers() as u64;
    lasting += aligned(scratch_buffers * POINTER);
    for op in subgraphs.operators().map(|op| module.op(op)) {
        lasting += operand_bytes(op, Builtin::states_of(op.def()));
    }
    let listing = requests * PER_REQUEST + graphs * POINTER + (tensors + scratch_buffers) * PER_LIFETIME;
    let planning = aligned(listing) + aligned(lifetimes.timeline.buffers.len() as u64 * PER_PLANNED_BUFFER);
    starting = starting.max(lasting + planning);

    let main = subgraphs.all[0].body;
    for ends in [module.arguments(main), module.yielded(main)] {
        lasting += aligned(ends.len() as u64 * POINTER);
        lasting += ends.iter().map(|&value| full_tensor_bytes(module.ty(value))).sum::<u64>();
    }
    Overhead { lasting, starting }
}

/// How many tensors the writer gives a subgraph.
fn tensor_count(module: &Module, subgraph: &Subgraph) -> usize {
    let mut values: FxHashSet<Value> = module.arguments(subgraph.body).iter().copied().collect();
    values.extend(module.yielded(subgraph.body).iter().map(|&value| without_statistics(module, value)));
    let mut unnamed = 0;
    for op in subgraph.operators.iter().map(|&op| module.op(op)) {
        values.extend(inputs_of(module, op.id).chain(op.results().iter().copied()));
        let lacks_bias =
            Builtin::of(op.def()).is_some_and(|builtin| builtin.needs_bias) && !op.has_operand(2);
        unnamed += usize::from(lacks_bias);
        unnamed += LSTM_INTERMEDIATES.iter().filter(|name| op.attr(name).is_some()).count();
    }
    values.len() + unnamed
}

fn full_tensor_bytes(ty: Type) -> u64 {
    let quantization = ty.quantization().map_or(0, |params| QUANTIZATION + params.scales.len() as u64 * INT);
    FULL_TENSOR + quantization.next_multiple_of(POINTER)
}

/// The full records that a kernel unpacks as it is prepared.
fn preparing_bytes(op: OpRef) -> u64 {
    let tensors = inputs_of(op.module, op.id).chain(op.results().iter().copied());
    let all: u64 = tensors.map(|value| full_tensor_bytes(op.module.ty(value))).sum();
    if !op.module.regions(op.id).is_empty() {
        return 0;
    }
    if !Devices::of(op).records.reads_twice {
        return all;
    }
    match op.def().quant {
        QuantRule::Affine { bias: Some(bias), .. } if op.has_operand(bias) => {
            2 * all - full_tensor_bytes(op.operand_type(bias))
        }
        // The writer adds a bias with the scales of the weights.
        QuantRule::Affine { weights, .. } => 2 * all + full_tensor_bytes(op.operand_type(weights)),
        _ => 2 * all,
    }
}

/// The table of resource variables, and their values.
fn variable_bytes(subgraphs: &Subgraphs) -> u64 {
    let module = subgraphs.module;
    let name_of = |handle: Value| {
        let op = module.op(module.defining_op(handle).filter(|&op| module.is(op, &VAR_HANDLE))?);
        Some((op.str("container").ok()?, op.str("shared_name").ok()?))
    };
    let (mut named, mut passed_in) = (FxHashMap::<_, u64>::default(), 0);
    for op in subgraphs.operators() {
        if module.is(op, &VAR_HANDLE) {
            named.entry(name_of(module.result(op))).or_default();
        } else if module.is(op, &ASSIGN_VARIABLE) {
            let size = bytes(module.ty(module.operand(op, 1)));
            match name_of(module.operand(op, 0)) {
                None => passed_in += size,
                name => _ = named.insert(name, size),
            }
        }
    }
    let table = if named.is_empty() { 0 } else { VARIABLE_TABLE + named.len() as u64 * PER_VARIABLE };
    table + named.values().sum::<u64>() + passed_in
}
