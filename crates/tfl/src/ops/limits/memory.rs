//! What the reference kernels of tflite-micro take from the arena, in bytes, on a 64-bit build.

use litesmith_ir::def::QuantRule;
use litesmith_ir::{OpRef, Type};

use super::shape;
use crate::passes::support::has_many_scales;

pub const ALIGNMENT: u64 = 16;
/// Of an index, a sum, a multiplier or a shift.
const INT_BYTES: u64 = 4;
const POINTER_BYTES: u64 = 8;

/// Far more than any device has, and little enough to add up.
pub fn elements(ty: Type) -> u64 {
    ty.element_count().unwrap_or(0).min(1 << 36) as u64
}

pub fn element_bytes(ty: Type) -> u64 {
    ty.storage().map_or(INT_BYTES, |dtype| dtype.size() as u64)
}

pub fn aligned(bytes: u64) -> u64 {
    bytes.next_multiple_of(ALIGNMENT)
}

pub fn bytes(ty: Type) -> u64 {
    aligned(elements(ty) * element_bytes(ty))
}

pub fn operand_bytes(op: OpRef, operands: &[usize]) -> u64 {
    let values = operands.iter().filter_map(|&index| op.operands().get(index));
    values.map(|&value| bytes(op.module.ty(value))).sum()
}

fn size(op: OpRef, operand: usize, axis: usize) -> u64 {
    shape(op, operand).get(axis).map_or(0, |&size| size.max(0) as u64)
}

/// A copy of the type's shape, with its length.
fn shape_bytes(ty: Type) -> u64 {
    aligned((1 + ty.rank().unwrap_or(0) as u64) * INT_BYTES)
}

/// A sum for each element of a quantized result.
fn sums(op: OpRef) -> u64 {
    if op.is_quantized() { op.result_type(0).map_or(0, elements) * INT_BYTES } else { 0 }
}

/// Two lists with up to an index for each axis.
pub(crate) fn indices(op: OpRef) -> Vec<u64> {
    vec![shape(op, 0).len().max(1) as u64 * INT_BYTES; 2]
}

pub(crate) fn pointers(op: OpRef) -> Vec<u64> {
    vec![op.operands().len() as u64 * POINTER_BYTES]
}

pub(crate) fn reduction(op: OpRef) -> Vec<u64> {
    [vec![sums(op)], indices(op)].concat()
}

/// The sums of a 16-bit kernel are twice as wide.
pub(crate) fn transposed_convolution(op: OpRef) -> Vec<u64> {
    vec![sums(op) * element_bytes(op.operand_type(2))]
}

/// A buffer like the cell's state for each gate.
pub(crate) fn lstm(op: OpRef) -> Vec<u64> {
    const CELL_STATE: usize = 19;
    const GATES: usize = 4;
    vec![operand_bytes(op, &[CELL_STATE]); GATES]
}

/// A sum for each filter, and in integers one for each output.
pub(crate) fn svdf(op: OpRef) -> Vec<u64> {
    let (batch, filters) = (size(op, 0, 0), size(op, 1, 0));
    vec![batch * filters * INT_BYTES, sums(op)]
}

/// A multiplier and a shift for each output channel, even in float.
pub(crate) fn channel_factors(op: OpRef) -> u64 {
    let QuantRule::Affine { weights, axis: Some(axis), .. } = op.def().quant else { return 0 };
    2 * aligned(size(op, weights, axis) * INT_BYTES)
}

pub(crate) fn dense_factors(op: OpRef) -> u64 {
    if has_many_scales(op.operand_type(1)) { channel_factors(op) } else { 0 }
}

pub(crate) fn result_shape(op: OpRef) -> u64 {
    op.result_type(0).map_or(0, shape_bytes)
}

/// The kernel keeps a transposed copy of each operand that does not have the summed axis last.
pub(crate) fn batch_matmul(op: OpRef) -> u64 {
    const TENSOR_RECORD: u64 = 32;
    const SCALING_RECORD: u64 = 32;
    let is_copied = [op.bool("adj_x").unwrap_or(false), !op.bool("adj_y").unwrap_or(false)];
    let copied = (0..2).filter(|&operand| is_copied[operand]).map(|operand| op.operand_type(operand));
    let copies: u64 = copied.map(|ty| TENSOR_RECORD + shape_bytes(ty) + bytes(ty)).sum();
    let scaling = if op.is_quantized() { SCALING_RECORD } else { 0 };
    copies + scaling + result_shape(op)
}

/// Two lookup tables, for 16 bits.
pub(crate) fn softmax(op: OpRef) -> u64 {
    const TABLE_BYTES: u64 = 1040;
    if element_bytes(op.operand_type(0)) == 2 { 2 * TABLE_BYTES } else { 0 }
}

pub(crate) fn log_softmax(op: OpRef) -> u64 {
    const SCALING_RECORD: u64 = 48;
    if op.is_quantized() { SCALING_RECORD } else { 0 }
}
