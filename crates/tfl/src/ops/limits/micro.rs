//! The constraints of LiteRT for Microcontrollers on single ops.

use litesmith_ir::{OpRef, Result, Type, ensure};

use super::{ints, shape};
use crate::ops::{Fused, SOFTMAX};

/// A concatenation takes this many tensors.
pub const MAX_PARTS: usize = 10;

pub(crate) fn few_parts(op: OpRef) -> Result<()> {
    let count = op.operands().len();
    ensure!(count <= MAX_PARTS, "it joins {count} tensors, and at most {MAX_PARTS} are taken");
    Ok(())
}

pub(crate) fn bounds_for_each_axis(op: OpRef) -> Result<()> {
    ensure!(shape(op, 1) == [shape(op, 0).len() as i64], "it lacks bounds for some axes");
    Ok(())
}

/// The kernel only clamps stored values.
pub(crate) fn keeps_scale(op: OpRef) -> Result<()> {
    ensure!(op.operand_type(0).element() == op.result_type(0)?.element(), "its kernel does not rescale");
    Ok(())
}

/// The 8-bit kernels abort unless a step of the input exceeds their unit of 2^-26.
pub(crate) fn coarse_logits(op: OpRef) -> Result<()> {
    let grid = op.operand_type(0).quantization().filter(|grid| grid.bits == 8);
    let step = grid.and_then(|grid| grid.scales.first()).map(|scale| scale * op.float("beta").unwrap_or(1.0));
    ensure!(step.is_none_or(|step| step > 0.5f64.powi(26)), "the scale of its input is too small");
    Ok(())
}

/// From this step on, the 8-bit kernels of `logistic` and `tanh` give their lowest result for zero.
pub(crate) fn fine_steps(op: OpRef) -> Result<()> {
    const TOO_COARSE: f64 = 8.0;
    let grid = op.operand_type(0).quantization().filter(|grid| grid.bits == 8);
    let step = grid.and_then(|grid| grid.scales.first());
    ensure!(step.is_none_or(|&step| step < TOO_COARSE), "the scale of its input is too large");
    Ok(())
}

/// The 8-bit kernels sum a term of up to 1 for each class, with 12 bits before the point. An 8-bit softmax
/// aborts at a smaller sum already, as it would have to shift by more than 31 bits.
pub(crate) fn few_classes(op: OpRef) -> Result<()> {
    const OVERFLOWING: i64 = 4096;
    const ABORTING: i64 = 512;
    let is_narrow = |ty: Type| ty.quantization().is_some_and(|grid| grid.bits == 8);
    let classes = shape(op, 0).last().copied().unwrap_or(1);
    let shifts_too_far = op.def() == &SOFTMAX && is_narrow(op.result_type(0)?);
    let too_many = if shifts_too_far && classes < OVERFLOWING { ABORTING } else { OVERFLOWING };
    ensure!(
        !is_narrow(op.operand_type(0)) || classes < too_many,
        "its 8-bit kernel overflows from {too_many} classes, and it has {classes}"
    );
    Ok(())
}

/// The kernel never sets the value that it pads with.
pub(crate) fn no_padding(op: OpRef) -> Result<()> {
    ensure!(ints(op, 2).iter().all(|&amount| amount == 0), "its kernel pads with arbitrary values");
    Ok(())
}

/// Vela has the same limits.
pub(crate) fn plain_lstm(op: OpRef) -> Result<()> {
    ensure!(op.has_operand(1), "its input and forget gates are coupled");
    ensure!(!op.has_operand(10), "it has peepholes");
    ensure!(!op.has_operand(16), "it has a projection");
    ensure!(!op.has_operand(21), "it has layer norm");
    ensure!(!op.bool("diagonal_recurrent_tensors")?, "its recurrent weights are diagonal");
    ensure!(Fused::of(op) == Fused::Tanh, "its activation is not tanh");
    Ok(())
}
