//! What one op needs of the arena as it runs, and which of its tensors its kernel lets overlap.

use litesmith_ir::def::traits::ELEMENTWISE;
use litesmith_ir::def::types::{QI4, class_of};
use litesmith_ir::def::{AxisRule, View};
use litesmith_ir::{Fact, OpRef, Type, Value};
use litesmith_ops::movement::StridedSlice;
use litesmith_tfl::builtin::Devices;
use litesmith_tfl::ops::limits::memory::{element_bytes, elements};
use litesmith_tfl::ops::{
    CONCATENATION, DYNAMIC_UPDATE_SLICE, JoinOp, QUANTIZE, SLICE, SPLIT, SPLIT_V, STRIDED_SLICE, SliceOp,
};
use litesmith_tfl::passes::support::axis_index;

use super::timeline::{Overlap, contiguous_start, joins_end_to_end};

/// The value `inner` may lie `offset` bytes into `outer`.
pub(super) struct Allowed {
    pub overlap: Overlap,
    pub inner: Value,
    pub outer: Value,
    pub offset: u64,
}

/// A 4-bit layer unpacks all its weights into the arena each time that it runs.
pub(crate) fn unpacked_weight_bytes(op: OpRef) -> u64 {
    let is_packed = op.has_operand(1) && class_of(op.operand_type(1)) == QI4;
    if is_packed { elements(op.operand_type(1)) } else { 0 }
}

/// The buffers that the op needs only while it runs.
pub(crate) fn scratch_bytes(op: OpRef) -> Vec<u64> {
    let mut buffers = (Devices::of(op).scratch_bytes)(op);
    buffers.push(unpacked_weight_bytes(op));
    buffers.retain(|&bytes| bytes > 0);
    buffers
}

/// The operands that the op's result may replace. Element-wise kernels, vectorized ones too, go through their
/// tensors once, and load each element before they store to its place. Layers and pools come back to elements.
pub(crate) fn replaceable_operands(op: OpRef) -> impl Iterator<Item = Value> {
    let candidates = match op.def() {
        def if def.has(ELEMENTWISE) || def == &QUANTIZE => op.operands(),
        def if def == &DYNAMIC_UPDATE_SLICE => &op.operands()[..1],
        _ => &[],
    };
    let is_alike = |a: Type, b: Type| {
        // A C++ compiler may assume that pointers to two types differ, unless one of them is a byte.
        let may_alias = a.storage() == b.storage() || (element_bytes(a), element_bytes(b)) == (1, 1);
        may_alias && elements(a) == elements(b)
    };
    let fits =
        move |&operand: &Value| op.result_type(0).is_ok_and(|own| is_alike(own, op.module.ty(operand)));
    candidates.iter().copied().filter(fits)
}

pub(crate) fn is_reshape(op: OpRef) -> bool {
    op.def().axes == AxisRule::Regroups
}

/// For a slice with steps of 1 or a split: its data, and where in that each result starts.
pub(crate) fn sliced(op: OpRef) -> Option<(Value, Vec<Vec<i64>>)> {
    let data = *op.operands().get(Devices::of(op).data)?;
    let whole = op.module.ty(data).shape()?;
    let starts = match op.def() {
        def if def == &SLICE => vec![op.module.constant(SliceOp::of(op)?.begin)?.to_i64s().ok()?],
        def if def == &STRIDED_SLICE => {
            let spans = StridedSlice::of(op).ok()?.known_spans(&Fact::of_operands(op)).ok()??;
            let starts = spans.iter().map(|&[start, step, _]| (step == 1).then_some(start));
            vec![starts.collect::<Option<_>>()?]
        }
        def if def == &SPLIT || def == &SPLIT_V => split_starts(op, whole)?,
        _ => return None,
    };
    let lies_within = |(start, &result): (&Vec<i64>, &Value)| {
        let size = op.module.ty(result).shape().unwrap_or_default();
        let fits =
            |axis: usize| start[axis] >= 0 && size[axis] > 0 && size[axis] <= whole[axis] - start[axis];
        start.len() == whole.len() && size.len() == whole.len() && (0..whole.len()).all(fits)
    };
    starts.iter().zip(op.results()).all(lies_within).then_some((data, starts))
}

fn split_starts(op: OpRef, whole: &[i64]) -> Option<Vec<Vec<i64>>> {
    let (mut starts, mut next) = (Vec::new(), vec![0; whole.len()]);
    for &result in op.results() {
        starts.push(next.clone());
        let size = op.module.ty(result).shape()?;
        for ((start, len), whole_len) in next.iter_mut().zip(size).zip(whole) {
            *start += if len == whole_len { 0 } else { *len };
        }
    }
    Some(starts)
}

pub(crate) fn concatenation_axis(op: OpRef) -> Option<usize> {
    let join = JoinOp::of(op).filter(|_| op.def() == &CONCATENATION)?;
    axis_index(join.axis, op.result_type(0).ok()?.rank()?)
}

pub(super) fn allowed_overlaps(op: OpRef) -> Vec<Allowed> {
    let Some(&result) = op.results().first() else { return Vec::new() };
    let shape = |value: Value| op.module.ty(value).shape().unwrap_or_default();
    let width = element_bytes(op.module.ty(result));
    if is_reshape(op) {
        return vec![Allowed { overlap: Overlap::View, inner: result, outer: op.operands()[0], offset: 0 }];
    }
    if let Some((data, starts)) = sliced(op) {
        let view = |(start, &inner): (&Vec<i64>, &Value)| {
            let offset = contiguous_start(shape(data), start, shape(inner))? * width;
            Some(Allowed { overlap: Overlap::View, inner, outer: data, offset })
        };
        return starts.iter().zip(op.results()).filter_map(view).collect();
    }
    if concatenation_axis(op).is_some_and(|axis| joins_end_to_end(shape(result), axis)) {
        let (mut parts, mut offset) = (Vec::new(), 0);
        for &inner in op.operands() {
            parts.push(Allowed { overlap: Overlap::Part, inner, outer: result, offset });
            offset += elements(op.module.ty(inner)) * width;
        }
        return parts;
    }
    let in_place = |outer| Allowed { overlap: Overlap::InPlace, inner: result, outer, offset: 0 };
    replaceable_operands(op).map(in_place).collect()
}
