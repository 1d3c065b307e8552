//! Vela's constraints on single ops, for the Ethos-U55 and U65.

use litesmith_ir::def::types::{QI16, class_of};
use litesmith_ir::{OpRef, Result, ensure, error};

use super::{ints, named_axes, result_shape, shape};
use crate::ops::{PAD, window};
use crate::passes::support::{count, with_rank};

/// The longest axis, and the largest area, that the hardware counts to.
const MAX_COUNT: i64 = 1 << 16;
const MAX_STRIDE: i64 = 3;

pub fn check_padding_stays(op: OpRef) -> Result<()> {
    let follows_pad = op.module.defining_op(op.operands()[0]).is_some_and(|own| op.module.is(own, &PAD));
    ensure!(
        !follows_pad || longest_stride(op)? <= MAX_STRIDE,
        "Vela fuses the `pad` before it, and then fails on its stride above {MAX_STRIDE}"
    );
    Ok(())
}

fn longest_stride(op: OpRef) -> Result<i64> {
    Ok(op.int("stride_h")?.max(op.int("stride_w")?))
}

pub(crate) fn short_strides(op: OpRef) -> Result<()> {
    ensure!(longest_stride(op)? <= MAX_STRIDE, "it has a stride above {MAX_STRIDE}");
    Ok(())
}

pub(crate) fn plain_long_strides(op: OpRef) -> Result<()> {
    let is_plain = op.str("padding")? == "VALID" && window(op)?.dilations.iter().all(|&step| step == 1);
    ensure!(
        is_plain || longest_stride(op)? <= MAX_STRIDE,
        "it has a stride above {MAX_STRIDE}, with padding or dilation"
    );
    check_padding_stays(op)
}

/// The weights of one output must not overflow its sum.
pub(crate) fn light_weights(op: OpRef) -> Result<()> {
    const HEAVIEST: i64 = 127 * MAX_COUNT;
    let per_output = count(shape(op, 1).get(1..).unwrap_or_default());
    if per_output > MAX_COUNT / 2 {
        let zero = op.operand_type(1).quantization().and_then(|grid| grid.zero_points.first().copied());
        let weight = |row: &[i64]| row.iter().map(|level| (level - zero.unwrap_or(0)).abs()).sum::<i64>();
        let heaviest = ints(op, 1).chunks(per_output as usize).map(weight).max().unwrap_or(0);
        ensure!(heaviest <= HEAVIEST, "the weights of an output sum to {heaviest} steps, above {HEAVIEST}");
    }
    Ok(())
}

/// For a product of two activations.
pub(crate) fn small_product(op: OpRef) -> Result<()> {
    let sizes = [shape(op, 1), result_shape(op)].map(|shape| shape.iter().rev().take(2).copied().max());
    ensure!(class_of(op.operand_type(0)) != QI16, "it multiplies two 16-bit activations");
    ensure!(
        sizes.into_iter().flatten().all(|size| size <= MAX_COUNT),
        "a matrix has a side above {MAX_COUNT}"
    );
    Ok(())
}

pub(crate) fn dense(op: OpRef) -> Result<()> {
    if op.constant_operand(1).is_some() { light_weights(op) } else { small_product(op) }
}

fn pool_size(op: OpRef) -> Result<[i64; 2]> {
    Ok([op.int("filter_height")?, op.int("filter_width")?])
}

pub(crate) fn pool(op: OpRef) -> Result<()> {
    let size @ [height, _] = pool_size(op)?;
    ensure!(
        height <= 256 && count(&size) <= MAX_COUNT,
        "its window is above 256 high, or above {MAX_COUNT} in all"
    );
    plain_long_strides(op)
}

pub(crate) fn average_pool(op: OpRef) -> Result<()> {
    let is_small = pool_size(op)?.iter().all(|&size| size <= 8);
    ensure!(is_small || op.str("padding")? == "VALID", "it pads, and its window has a side above 8");
    pool(op)
}

pub(crate) fn transposed_convolution(op: OpRef) -> Result<()> {
    let (&[_, kernel_h, kernel_w, _], &[_, height, width, _]) = (shape(op, 1), shape(op, 2)) else {
        return Err(error!("its operands do not have four axes"));
    };
    let strides = [op.int("stride_h")?, op.int("stride_w")?];
    let is_taken = match strides {
        [1, 1] | [2, 2] => true,
        [1, 2] => height == 1 && kernel_h == 1,
        [2, 1] => width == 1 && kernel_w == 1,
        _ => false,
    };
    ensure!(is_taken, "its strides are {strides:?}, not both 1 or both 2");
    let is_same = op.str("padding")? == "SAME";
    let full =
        |size: i64, kernel: i64, stride: i64| size * stride + if is_same { 0 } else { kernel - stride };
    let expected = [full(height, kernel_h, strides[0]), full(width, kernel_w, strides[1])];
    ensure!(result_shape(op).get(1..3) == Some(&expected), "its result is not {expected:?} in size");
    Ok(())
}

pub(crate) fn mean(op: OpRef) -> Result<()> {
    let (shape, axes) = (shape(op, 0), named_axes(op));
    let padded = with_rank(shape, 4);
    let (batch, image) = padded.split_at(padded.len() - 3);
    let reduced: Vec<i64> = axes.iter().map(|&axis| shape[axis]).collect();
    let most = if class_of(op.operand_type(0)) == QI16 { MAX_COUNT } else { 1 << 23 };
    ensure!(count(batch) == 1, "its batch is not 1");
    ensure!(
        axes.last().is_none_or(|axis| axis + 1 < shape.len()) || image.contains(&1),
        "it averages over the channels of an image"
    );
    ensure!(reduced.iter().all(|&size| size <= 4096), "it averages along an axis longer than 4096");
    ensure!(count(&reduced) <= most, "it averages more than {most} elements");
    Ok(())
}

pub(crate) fn arg_max(op: OpRef) -> Result<()> {
    let shape = shape(op, 0);
    ensure!(
        named_axes(op).first().is_some_and(|axis| axis + 1 == shape.len()),
        "it is not along the last axis"
    );
    ensure!(shape.last() <= Some(&127), "it chooses among more than 127 elements");
    Ok(())
}

pub(crate) fn softmax(op: OpRef) -> Result<()> {
    let area: Vec<i64> = shape(op, 0).iter().rev().skip(1).take(2).copied().collect();
    ensure!(count(&area) <= MAX_COUNT, "its image has more than {MAX_COUNT} positions");
    ensure!(
        op.operand_type(0).storage() == op.result_type(0)?.storage(),
        "its input and output differ in width"
    );
    Ok(())
}

pub(crate) fn strided_slice(op: OpRef) -> Result<()> {
    let (rank, strides) = (shape(op, 0).len(), ints(op, 3));
    let has_entry_for_each_axis = op.int("ellipsis_mask")? == 0 && op.int("new_axis_mask")? == 0;
    let is_taken = |(axis, &stride): (usize, &i64)| {
        stride == 1 || stride > 1 && has_entry_for_each_axis && [axis + 2, axis + 3].contains(&rank)
    };
    ensure!(strides.iter().enumerate().all(is_taken), "it steps backwards, or not along height or width");
    Ok(())
}

pub(crate) fn transpose(op: OpRef) -> Result<()> {
    let mut sizes = shape(op, 0).to_vec();
    let is_one_image = sizes.iter().rev().skip(3).all(|&size| size == 1);
    sizes.sort_unstable();
    let largest = if is_one_image { sizes.last().copied().unwrap_or(1) } else { count(&sizes[2..]) };
    ensure!(largest <= MAX_COUNT, "its axes are too long to move at once");
    Ok(())
}

/// Checks that both sides grow by one of `factors`.
fn resize(op: OpRef, factors: &[i64]) -> Result<()> {
    let (&[_, height, width, _], &[_, new_height, new_width, _]) = (shape(op, 0), result_shape(op)) else {
        return Err(error!("its tensors do not have four axes"));
    };
    let less = i64::from(op.bool("align_corners")?);
    let grows_by = |factor: &i64| {
        let grows = |old: i64, new: i64| (old - less) * factor == new - less || [old, new] == [1, 1];
        grows(height, new_height) && grows(width, new_width)
    };
    let is_trivial = [height, width] == [1, 1] || [height, width] == [new_height, new_width];
    ensure!(is_trivial || factors.iter().any(grows_by), "it does not scale both sides by one of {factors:?}");
    Ok(())
}

pub(crate) fn resize_nearest(op: OpRef) -> Result<()> {
    resize(op, &[2, 4, 8])
}

pub(crate) fn resize_bilinear(op: OpRef) -> Result<()> {
    resize(op, if op.bool("half_pixel_centers")? { &[2] } else { &[2, 4, 8] })
}
