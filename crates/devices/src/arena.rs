//! An estimate of the arena that LiteRT for Microcontrollers needs for a model, with its reference kernels.
//!
//! Activations share memory by the runtime's own greedy plan. The sizes of its records are those of a 64-bit
//! build, so a 32-bit device needs a little less.

use std::cmp::Reverse;

use litesmith_ir::def::QuantRule;
use litesmith_ir::def::types::{QI4, class_of};
use litesmith_ir::{Block, Module, Op, OpRef, Value};
use litesmith_tfl::builtin::{Builtin, Devices};
use litesmith_tfl::ops::limits::memory::{ALIGNMENT, bytes, operand_bytes};
use litesmith_tfl::ops::{CUSTOM, FULLY_CONNECTED};
use rustc_hash::FxHashMap;

use crate::occupancy::Occupancy;
use crate::runtime::is_operator;

/// The allocator, the planner and the interpreter's own records.
const FIXED: u64 = 1024;
const PER_TENSOR: u64 = 24;
/// An input or an output has a full record, with its scale.
const PER_ENDPOINT: u64 = 128;
/// A node, its options and its kernel's data.
const PER_OP: u64 = 160;
const PER_LAYER: u64 = 64;
/// The gates' parameters.
const PER_RECURRENT_OP: u64 = 1024;
/// A multiplier and a shift.
const PER_CHANNEL: u64 = 8;
/// While the plan is made, the space for activations holds its records.
const PLANNING_PER_TENSOR: u64 = 80;

/// Memory that is in use from one op to another, both included.
#[derive(Clone, Copy)]
struct Buffer {
    bytes: u64,
    first: usize,
    last: usize,
}

/// `None` for a model with custom ops, whose needs only their kernels know.
pub fn arena_bytes(module: &Module) -> Option<u64> {
    if module.all_ops().into_iter().any(|op| module.is(op, &CUSTOM)) {
        return None;
    }
    let (mut shared, mut lasting, mut tensors, mut widest) = (0, FIXED, 0, 0);
    // A loop's or a branch's activations are counted as if they were in use all the time.
    for body in module.functions().into_iter().filter_map(|function| module.body(function)) {
        let ops: Vec<Op> = module.ops_in(body).filter(|&op| is_operator(module, op)).collect();
        let (inputs, outputs) = (module.arguments(body).len() as u64, module.yielded(body).len() as u64);
        tensors += inputs + module.ops_in(body).map(|op| module.results(op).len() as u64).sum::<u64>();
        shared += planned_bytes(buffers(module, body, &ops), ops.len() + 1);
        lasting += (inputs + outputs) * PER_ENDPOINT;
        lasting += ops.iter().map(|&op| lasting_bytes(module.op(op))).sum::<u64>();
        widest = ops.iter().map(|&op| channels(module.op(op))).fold(widest, u64::max);
    }
    // While an op is prepared, that space holds the zero points of its weights and its bias.
    let setting_up = (tensors * PLANNING_PER_TENSOR).max(widest * PER_CHANNEL);
    Some((shared.max(setting_up) + lasting + tensors * PER_TENSOR).next_multiple_of(ALIGNMENT))
}

/// The number of outputs that a layer scales one by one.
fn channels(op: OpRef) -> u64 {
    let QuantRule::Affine { weights, axis: Some(axis), .. } = op.def().quant else { return 0 };
    let size = op.operands().get(weights).and_then(|&value| op.module.ty(value).shape()?.get(axis));
    size.filter(|_| op.is_quantized() || op.def() != &FULLY_CONNECTED).map_or(0, |&size| size.max(0) as u64)
}

/// What the op keeps from one call to the next.
fn lasting_bytes(op: OpRef) -> u64 {
    let states = Builtin::states_of(op.def());
    let of_states = if states.is_empty() { 0 } else { operand_bytes(op, states) + PER_RECURRENT_OP };
    let of_layer = if matches!(op.def().quant, QuantRule::Affine { .. }) { PER_LAYER } else { 0 };
    PER_OP + of_layer + channels(op) * PER_CHANNEL + of_states + (Devices::of(op).persistent_bytes)(op)
}

/// What the op needs only while it runs.
fn scratch_bytes(op: OpRef) -> u64 {
    let unpacks_weights = op.has_operand(1) && class_of(op.operand_type(1)) == QI4;
    let unpacked = if unpacks_weights { operand_bytes(op, &[1]) } else { 0 };
    ((Devices::of(op).scratch_bytes)(op) + unpacked).next_multiple_of(ALIGNMENT)
}

/// In the order of the file's tensors. Step 0 comes before the first op.
fn buffers(module: &Module, body: Block, ops: &[Op]) -> Vec<Buffer> {
    let (mut all, mut places) = (Vec::<Buffer>::new(), FxHashMap::<Value, usize>::default());
    let steps = ops.iter().map(|&op| (module.operands(op), module.results(op)));
    let (start, end) = ((&[][..], module.arguments(body)), (module.yielded(body), &[][..]));
    for (step, (used, made)) in [start].into_iter().chain(steps).chain([end]).enumerate() {
        let step = step.min(ops.len());
        used.iter().filter_map(|value| places.get(value)).for_each(|&place| all[place].last = step);
        for &value in made {
            places.insert(value, all.len());
            all.push(Buffer { bytes: bytes(module.ty(value)), first: step, last: step });
        }
    }
    // What a branch takes from around it is read when the branch runs.
    for (step, &op) in (1..).zip(ops) {
        for place in module.captures(op).iter().filter_map(|value| places.get(value)) {
            all[*place].last = all[*place].last.max(step);
        }
        all.push(Buffer { bytes: scratch_bytes(module.op(op)), first: step, last: step });
    }
    all
}

/// Places the largest buffers first, each in the lowest gap among those in use at the same time.
fn planned_bytes(mut buffers: Vec<Buffer>, steps: usize) -> u64 {
    buffers.retain(|buffer| buffer.bytes > 0);
    buffers.reverse();
    buffers.sort_by_key(|buffer| Reverse(buffer.bytes));
    let mut occupancy = Occupancy::new(steps);
    let end_of = |Buffer { bytes, first, last }| occupancy.place(bytes, first..=last) + bytes;
    buffers.into_iter().map(end_of).max().unwrap_or(0)
}
