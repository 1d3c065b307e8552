//! What the reference kernels of tflite-micro take from the arena, in bytes, on a 64-bit build.

use litesmith_ir::{OpRef, Type};

pub const ALIGNMENT: u64 = 16;
/// The indices with which a kernel walks its axes.
const INDEX_BYTES: u64 = 64;
const SUM_BYTES: u64 = 4;

/// Far more than any device has, and little enough to add up.
fn elements(ty: Type) -> u64 {
    ty.element_count().unwrap_or(0).min(1 << 36) as u64
}

pub fn bytes(ty: Type) -> u64 {
    (elements(ty) * ty.storage().map_or(4, |dtype| dtype.size() as u64)).next_multiple_of(ALIGNMENT)
}

pub fn operand_bytes(op: OpRef, operands: &[usize]) -> u64 {
    let values = operands.iter().filter_map(|&index| op.operands().get(index));
    values.map(|&value| bytes(op.module.ty(value))).sum()
}

/// A sum for each element of a quantized result.
fn sums(op: OpRef) -> u64 {
    if op.is_quantized() { op.result_type(0).map_or(0, elements) * SUM_BYTES } else { 0 }
}

pub(crate) fn indices(_: OpRef) -> u64 {
    INDEX_BYTES
}

pub(crate) fn reduction(op: OpRef) -> u64 {
    INDEX_BYTES + sums(op)
}

/// The sums of a 16-bit kernel are twice as wide.
pub(crate) fn transposed_convolution(op: OpRef) -> u64 {
    sums(op) * op.operand_type(2).storage().map_or(1, |dtype| dtype.size() as u64)
}

/// Two lookup tables, for 16 bits.
pub(crate) fn softmax(op: OpRef) -> u64 {
    const TABLE_BYTES: u64 = 1056;
    if op.operand_type(0).storage().is_some_and(|dtype| dtype.size() == 2) { 2 * TABLE_BYTES } else { 0 }
}
