//! Vela's constraints for the Ethos-U55 and U65 that span ops, or that take more than a line.

use litesmith_ir::def::QuantRule;
use litesmith_ir::def::types::{F32, QI2, QI4, QI8, QI16, QU4, class_of};
use litesmith_ir::{OpRef, Result, ensure, error};
use litesmith_tfl::ops::{
    ARG_MAX, CUSTOM, DEQUANTIZE, HARD_SWISH, PAD, QUANTIZE, UNIDIRECTIONAL_SEQUENCE_LSTM, window,
};
use litesmith_tfl::passes::support::{count, with_rank};

use super::{Row, check_kernel, data_type, ints, named_axes, result_shape, shape, tensor_types};

/// The longest axis, and the largest area, that the hardware counts to.
const MOST: i64 = 1 << 16;
const LONGEST_STRIDE: i64 = 3;

pub(crate) fn check(op: OpRef, awaits_integers: bool) -> Result<()> {
    // What Vela has compiled already.
    if op.def() == &CUSTOM && op.str("custom_code")? == "ethos-u" {
        return Ok(());
    }
    check_readable(op)?;
    let mut class = data_type(op).map(class_of);
    if awaits_integers && class == Some(F32) && op.def().quant != QuantRule::Float {
        class = Some(QI8);
    } else if op.def() == &DEQUANTIZE || op.def() == &QUANTIZE && class == Some(F32) {
        return Err(error!("it converts between floats and integers")
            .help("this goes away with the float op, input or output next to it"));
    } else if class == Some(F32) && Row::of(op.def()).is_some_and(|row| row.ethos.is_some()) {
        return Err(
            error!("it computes in float").help("`convert --target ethos-u` quantizes it, or says why not")
        );
    }
    check_kernel(op, class, |row| row.ethos)?;
    let is_scalar = |&value| op.module.constant(value).is_none() && op.module.ty(value).rank() == Some(0);
    ensure!(!op.operands().iter().chain(op.results()).any(is_scalar), "it has a tensor without axes");
    Ok(())
}

/// For an op that the NPU does not take: fails unless Vela passes it on to the CPU.
pub(crate) fn check_passed_on(op: OpRef) -> Result<()> {
    let must_be_quantized = [&ARG_MAX, &HARD_SWISH, &UNIDIRECTIONAL_SEQUENCE_LSTM].contains(&op.def());
    ensure!(!must_be_quantized || op.is_quantized(), "Vela fails on it unless it is quantized");
    check_readable(op)
}

/// Fails for what Vela fails on, wherever it would run.
fn check_readable(op: OpRef) -> Result<()> {
    let is_narrow = |ty| class_of(ty) & (QI2 | QI4 | QU4) != 0;
    ensure!(!tensor_types(op).any(is_narrow), "Vela reads no integers of fewer than 8 bits");
    if op.is_quantized() && op.def().attr("stride_h").is_some() {
        let has_fixed_filter = !op.has_operand(1) || op.constant_operand(1).is_some();
        ensure!(has_fixed_filter, "Vela fails on a filter that is not a constant");
        check_padding_stays(op)?;
    }
    Ok(())
}

fn check_padding_stays(op: OpRef) -> Result<()> {
    let follows_pad = op.module.defining_op(op.operands()[0]).is_some_and(|own| op.module.is(own, &PAD));
    ensure!(
        !follows_pad || longest_stride(op)? <= LONGEST_STRIDE,
        "Vela fuses the `pad` before it, and then fails on its stride above {LONGEST_STRIDE}"
    );
    Ok(())
}

fn longest_stride(op: OpRef) -> Result<i64> {
    Ok(op.int("stride_h")?.max(op.int("stride_w")?))
}

pub(super) fn short_strides(op: OpRef) -> Result<()> {
    ensure!(longest_stride(op)? <= LONGEST_STRIDE, "it has a stride above {LONGEST_STRIDE}");
    Ok(())
}

pub(super) fn plain_long_strides(op: OpRef) -> Result<()> {
    let is_plain = op.str("padding")? == "VALID" && window(op)?.dilations.iter().all(|&step| step == 1);
    ensure!(
        is_plain || longest_stride(op)? <= LONGEST_STRIDE,
        "it has a stride above {LONGEST_STRIDE}, with padding or dilation"
    );
    check_padding_stays(op)
}

/// The weights of one output must not overflow its sum.
pub(super) fn light_weights(op: OpRef) -> Result<()> {
    const HEAVIEST: i64 = 127 * MOST;
    let per_output = count(shape(op, 1).get(1..).unwrap_or_default());
    if per_output > MOST / 2 {
        let zero = op.operand_type(1).quantization().and_then(|grid| grid.zero_points.first().copied());
        let weight = |row: &[i64]| row.iter().map(|level| (level - zero.unwrap_or(0)).abs()).sum::<i64>();
        let heaviest = ints(op, 1).chunks(per_output as usize).map(weight).max().unwrap_or(0);
        ensure!(heaviest <= HEAVIEST, "the weights of an output sum to {heaviest} steps, above {HEAVIEST}");
    }
    Ok(())
}

/// For a product of two activations.
pub(super) fn small_product(op: OpRef) -> Result<()> {
    let sizes = [shape(op, 1), result_shape(op)].map(|shape| shape.iter().rev().take(2).copied().max());
    ensure!(class_of(op.operand_type(0)) != QI16, "it multiplies two 16-bit activations");
    ensure!(sizes.into_iter().flatten().all(|size| size <= MOST), "a matrix has a side above {MOST}");
    Ok(())
}

pub(super) fn dense(op: OpRef) -> Result<()> {
    if op.constant_operand(1).is_some() { light_weights(op) } else { small_product(op) }
}

fn pool_size(op: OpRef) -> Result<[i64; 2]> {
    Ok([op.int("filter_height")?, op.int("filter_width")?])
}

pub(super) fn pool(op: OpRef) -> Result<()> {
    let size @ [height, _] = pool_size(op)?;
    ensure!(height <= 256 && count(&size) <= MOST, "its window is above 256 high, or above {MOST} in all");
    plain_long_strides(op)
}

pub(super) fn average_pool(op: OpRef) -> Result<()> {
    let is_small = pool_size(op)?.iter().all(|&size| size <= 8);
    ensure!(is_small || op.str("padding")? == "VALID", "it pads, and its window has a side above 8");
    pool(op)
}

pub(super) fn transposed_convolution(op: OpRef) -> Result<()> {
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

pub(super) fn mean(op: OpRef) -> Result<()> {
    let (shape, axes) = (shape(op, 0), named_axes(op));
    let padded = with_rank(shape, 4);
    let (batch, image) = padded.split_at(padded.len() - 3);
    let reduced: Vec<i64> = axes.iter().map(|&axis| shape[axis]).collect();
    let most = if class_of(op.operand_type(0)) == QI16 { MOST } else { 1 << 23 };
    ensure!(count(batch) == 1, "its batch is not 1");
    ensure!(
        axes.last().is_none_or(|axis| axis + 1 < shape.len()) || image.contains(&1),
        "it averages over the channels of an image"
    );
    ensure!(reduced.iter().all(|&size| size <= 4096), "it averages along an axis longer than 4096");
    ensure!(count(&reduced) <= most, "it averages more than {most} elements");
    Ok(())
}

pub(super) fn arg_max(op: OpRef) -> Result<()> {
    let shape = shape(op, 0);
    ensure!(
        named_axes(op).first().is_some_and(|axis| axis + 1 == shape.len()),
        "it is not along the last axis"
    );
    ensure!(shape.last() <= Some(&127), "it chooses among more than 127 elements");
    Ok(())
}

pub(super) fn softmax(op: OpRef) -> Result<()> {
    let area: Vec<i64> = shape(op, 0).iter().rev().skip(1).take(2).copied().collect();
    ensure!(count(&area) <= MOST, "its image has more than {MOST} positions");
    ensure!(
        op.operand_type(0).storage() == op.result_type(0)?.storage(),
        "its input and output differ in width"
    );
    Ok(())
}

pub(super) fn strided_slice(op: OpRef) -> Result<()> {
    let (rank, strides) = (shape(op, 0).len(), ints(op, 3));
    let has_entry_for_each_axis = op.int("ellipsis_mask")? == 0 && op.int("new_axis_mask")? == 0;
    let is_taken = |(axis, &stride): (usize, &i64)| {
        stride == 1 || stride > 1 && has_entry_for_each_axis && [axis + 2, axis + 3].contains(&rank)
    };
    ensure!(strides.iter().enumerate().all(is_taken), "it steps backwards, or not along height or width");
    Ok(())
}

pub(super) fn transpose(op: OpRef) -> Result<()> {
    let mut sizes = shape(op, 0).to_vec();
    let is_one_image = sizes.iter().rev().skip(3).all(|&size| size == 1);
    sizes.sort_unstable();
    let largest = if is_one_image { sizes.last().copied().unwrap_or(1) } else { count(&sizes[2..]) };
    ensure!(largest <= MOST, "its axes are too long to move at once");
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

pub(super) fn resize_nearest(op: OpRef) -> Result<()> {
    resize(op, &[2, 4, 8])
}

pub(super) fn resize_bilinear(op: OpRef) -> Result<()> {
    resize(op, if op.bool("half_pixel_centers")? { &[2] } else { &[2, 4, 8] })
}
