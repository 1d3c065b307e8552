//! The limits of devices' kernels that take more than a line, and those that several ops share.

pub mod ethos;
pub(crate) mod gpu;
pub mod memory;
pub mod micro;

use litesmith_ir::{OpRef, Type};
use litesmith_tensor::Granularity;

use super::prelude::*;

/// What most of the microcontrollers' kernels compute with, and what most move.
pub(crate) const SIGNED: Types = F32 | QI8 | QI16;
pub(crate) const MOVABLE: Types = F32 | INT8 | INT16 | I32;
pub(crate) const MICRO_CASTABLE: Types = F32 | I1 | I8 | I16 | I32 | U32;
pub(crate) const COMPARABLE_ON_MICRO: Types = F32 | QI8 | I32 | I64;
/// The GPU computes in float between the roundings of a quantized model.
pub(crate) const ON_GPU: Types = F32 | F16 | QI8 | QU8;

pub(crate) const BLOCKWISE: When = Holds(|op| {
    op.operand_type(1).quantization().is_some_and(|own| matches!(own.granularity, Granularity::Blocks(_)))
});
pub(crate) const NIBBLES_WITH_BYTES: Demand =
    Never(All(&[In(0, !QI8), In(1, QI4)]), "weights of 4 bits need an int8 input");
pub(crate) const FIXED_SECOND: &[Demand] = &[Constants(&[1])];
pub(crate) const PLAIN_INTEGERS: &[Demand] =
    &[Never(All(&[In(0, I32), Set(ACTIVATION)]), "it has an activation on plain integers")];
pub(crate) const GPU_BINARY: &[Demand] = &[MaxVersion(2), Check(gpu::equal_ranks)];
pub(crate) const GPU_COMPARISON: &[Demand] = &[Check(gpu::comparison)];

pub fn tensor_types(op: OpRef) -> impl Iterator<Item = Type> {
    op.operands()
        .iter()
        .chain(op.results())
        .map(move |&value| op.module.ty(value))
        .filter(|ty| ty.is_tensor())
}

/// Empty for an operand that is left out.
fn shape(op: OpRef, operand: usize) -> &'static [i64] {
    op.operands().get(operand).and_then(|&value| op.module.ty(value).shape()).unwrap_or_default()
}

fn result_shape(op: OpRef) -> &'static [i64] {
    op.result_type(0).ok().and_then(Type::shape).unwrap_or_default()
}

/// The elements of a constant operand; none for any other.
pub(crate) fn ints(op: OpRef, operand: usize) -> Vec<i64> {
    op.constant_operand(operand).and_then(|data| data.to_i64s().ok()).unwrap_or_default()
}

/// The axes of the first operand that the second names, sorted.
fn named_axes(op: OpRef) -> Vec<usize> {
    let (rank, named) = (shape(op, 0).len(), ints(op, 1));
    (0..rank).filter(|&axis| named.iter().any(|own| own.rem_euclid(rank as i64) == axis as i64)).collect()
}
