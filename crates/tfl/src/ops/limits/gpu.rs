//! The GPU delegate's constraints on single ops.

use litesmith_ir::def::types::{I1, class_of};
use litesmith_ir::{OpRef, Result, ensure};

use super::{ints, named_axes, result_shape, shape};
use crate::ops::{CAST, DENSIFY, DEQUANTIZE, SELECT, SELECT_V2, YIELD, mirror_mode};
use crate::passes::support::count;

/// Whether the delegate knows the operand when it loads the model.
fn is_constant(op: OpRef, operand: usize) -> bool {
    let widens =
        |own| [&DEQUANTIZE, &DENSIFY].contains(&op.module.def(own)) && is_constant(op.module.op(own), 0);
    op.constant_operand(operand).is_some()
        || op.module.defining_op(op.operands()[operand]).is_some_and(widens)
}

pub(crate) fn runtime_input(op: OpRef) -> Result<()> {
    ensure!(!is_constant(op, 0), "it reads from a constant");
    Ok(())
}

/// The delegate lays out a shape of two or three axes with its first as the batch, unlike broadcasting.
pub(crate) fn equal_ranks(op: OpRef) -> Result<()> {
    let (left, right) = (shape(op, 0).len(), shape(op, 1).len());
    ensure!(left == right || left.min(right) <= 1, "it broadcasts between {left} axes and {right}");
    Ok(())
}

pub(crate) fn comparison(op: OpRef) -> Result<()> {
    // A yield stands in for the users of an op that is being rewritten.
    let is_taken = |user| [&CAST, &SELECT, &SELECT_V2, &YIELD].contains(&op.module.def(user));
    let user = op.results().first().and_then(|&result| op.module.only_user(result));
    ensure!(user.is_some_and(is_taken), "its result does not go to just one cast or select");
    equal_ranks(op)
}

/// Of booleans, the delegate casts only those that one op makes for it, and only for one op to use.
pub(crate) fn cast(op: OpRef) -> Result<()> {
    let (module, input) = (op.module, op.operands()[0]);
    let is_chained = module.defining_op(input).is_some()
        && module.has_one_use(input)
        && module.has_one_use(op.results()[0]);
    ensure!(
        is_chained || class_of(op.operand_type(0)) != I1,
        "its booleans, or their floats, are used elsewhere"
    );
    Ok(())
}

pub(crate) fn select(op: OpRef) -> Result<()> {
    let is_whole = |operand| shape(op, operand) == result_shape(op) || count(shape(op, operand)) == 1;
    ensure!((0..3).all(is_whole), "it broadcasts an operand that is not a scalar");
    Ok(())
}

pub(crate) fn prelu(op: OpRef) -> Result<()> {
    let (input, alpha) = (shape(op, 0), shape(op, 1));
    let is_per_channel = alpha.last() == input.last() && input.last() == Some(&count(alpha));
    ensure!(
        is_per_channel || input.get(1..) == Some(alpha),
        "its slopes are not for each channel or element"
    );
    Ok(())
}

pub(crate) fn depthwise(op: OpRef) -> Result<()> {
    let channels = shape(op, 0).last();
    ensure!(channels == Some(&1) || channels == result_shape(op).last(), "it multiplies several channels");
    Ok(())
}

pub(crate) fn dense(op: OpRef) -> Result<()> {
    let input = shape(op, 0);
    let keeps_axes = input.len() == result_shape(op).len() && input.last() == shape(op, 1).last();
    ensure!(keeps_axes, "it reshapes its input");
    runtime_input(op)
}

pub(crate) fn batch_matmul(op: OpRef) -> Result<()> {
    let batch = |operand| shape(op, operand).split_last_chunk::<2>().map(|(batch, _)| batch);
    ensure!(!op.bool("adj_x")? && !op.bool("adj_y")?, "the delegate ignores `adj_x` and `adj_y`");
    match is_constant(op, 1) {
        true => ensure!(shape(op, 1).len() == 2, "its constant operand has a batch"),
        false => ensure!(batch(0) == batch(1), "it broadcasts its batch"),
    }
    runtime_input(op)
}

/// Only between the batch and the channels do dropped axes leave the layout alone.
pub(crate) fn mean(op: OpRef) -> Result<()> {
    let middle = 1..shape(op, 0).len().saturating_sub(1);
    ensure!(
        op.bool("keep_dims")? || named_axes(op).into_iter().eq(middle),
        "it drops axes that shift the others"
    );
    Ok(())
}

/// Slices, paddings and running sums read three axes otherwise than the rest of the delegate.
pub(crate) fn four_axes(op: OpRef) -> Result<()> {
    ensure!(shape(op, 0).len() == 4, "its input does not have four axes");
    Ok(())
}

pub(crate) fn slice(op: OpRef) -> Result<()> {
    ensure!(shape(op, 0).len() >= 3, "its input has fewer than three axes");
    runtime_input(op)
}

pub(crate) fn strided_slice(op: OpRef) -> Result<()> {
    ensure!(shape(op, 1) == [4] && result_shape(op).len() == 4, "it adds, drops or leaves out axes");
    ensure!(ints(op, 3).iter().all(|&stride| stride > 0), "it steps backwards");
    let is_inside = ints(op, 2).iter().zip(shape(op, 0)).all(|(end, size)| end <= size);
    ensure!(is_inside && !op.bool("offset")?, "its bounds lie outside its input");
    four_axes(op)
}

pub(crate) fn cumsum(op: OpRef) -> Result<()> {
    ensure!(!op.bool("exclusive")? && !op.bool("reverse")?, "the delegate ignores `exclusive` and `reverse`");
    ensure!(ints(op, 1).iter().all(|&axis| axis >= 0), "its axis counts from the end");
    four_axes(op)
}

pub(crate) fn mirror_pad(op: OpRef) -> Result<()> {
    ensure!(op.attr("mode") == Some(&mirror_mode(false)), "it repeats the border");
    four_axes(op)
}

pub(crate) fn gather(op: OpRef) -> Result<()> {
    ensure!(shape(op, 1).len() == 1, "its indices are not a vector");
    runtime_input(op)
}

pub(crate) fn one_hot(op: OpRef) -> Result<()> {
    ensure!(
        op.int("axis")? == -1 && count(shape(op, 0)) == 1,
        "it has several indices, or another axis than -1"
    );
    Ok(())
}
