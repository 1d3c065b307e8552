//! Convolutions, pools and matrix products in forms that more runtimes take.

use litesmith_ir::def::types::{QI4, QI8, class_of};

use super::axes::dense_rows;
use super::build::*;

pub static REWRITES: &[Rewrite] = rewrites![
    pad_by_joining: [CONV_2D, DEPTHWISE_CONV_2D, MAX_POOL_2D, AVERAGE_POOL_2D],
    stride_by_slicing: [CONV_2D, DEPTHWISE_CONV_2D, MAX_POOL_2D, AVERAGE_POOL_2D],
    repeat_channels: [DEPTHWISE_CONV_2D],
    convolve_plane_by_plane: [CONV_3D],
    transpose_beforehand: [BATCH_MATMUL],
    dense_as_convolution: [FULLY_CONNECTED],
];

/// How a window moves along one spatial axis.
#[derive(Clone, Copy)]
struct Slide {
    size: i64,
    /// From the window's first tap to its last.
    reach: i64,
    stride: i64,
    is_padded: bool,
}

impl Slide {
    fn all(ir: &Rewriter, op: Op) -> Match<Vec<Self>> {
        let (window, shape) = (window(ir.op(op))?, fixed_shape(ir, ir.operand(op, 0))?);
        let taps = match ir.view::<PoolOp>(op) {
            Ok(pool) => vec![pool.filter_height, pool.filter_width],
            Err(_) => {
                fixed_shape(ir, ir.view::<ConvOp>(op)?.filter)?[usize::from(!ir.is(op, &CONV_3D))..].to_vec()
            }
        };
        let is_padded = window.padding == Padding::Same;
        let slide = |(axis, &stride): (usize, &i64)| {
            let reach = (taps[axis] - 1) * window.dilations.get(axis).unwrap_or(&1) + 1;
            Self { size: shape[axis + 1], reach, stride, is_padded }
        };
        Ok(window.strides.iter().enumerate().map(slide).collect())
    }

    fn padding(self) -> [i64; 2] {
        let last_start = (self.size - 1) / self.stride * self.stride;
        let all = if self.is_padded { (last_start + self.reach - self.size).max(0) } else { 0 };
        [all / 2, all - all / 2]
    }
}

fn paddings_of(slides: &[Slide]) -> Vec<[i64; 2]> {
    [[0; 2]].into_iter().chain(slides.iter().map(|slide| slide.padding())).chain([[0; 2]]).collect()
}

/// conv(x, SAME) or conv(pad(x))  =>  conv(concatenation(zeros, x, zeros), VALID)
///
/// Vela would fuse a `pad` back into the layer.
fn pad_by_joining(ir: &mut Rewriter, op: Op) -> Match {
    let (mut input, mut amounts) = (ir.operand(op, 0), paddings_of(&Slide::all(ir, op)?));
    let is_pool = ir.operands(op).len() == 1;
    require(!is_pool || amounts.iter().all(|&own| own == [0; 2]), "a pool does not pad with zeros")?;
    match ir.producer(input, &PAD) {
        Ok(pad) => {
            let pad: PadOp = ir.view(pad)?;
            let explicit = ir.ints(pad.paddings)?;
            amounts.as_flattened_mut().iter_mut().zip(explicit).for_each(|(amount, more)| *amount += more);
            input = pad.input;
        }
        Err(_) => expect(window(ir.op(op))?.padding == Padding::Same)?,
    }
    for (axis, sides) in amounts.into_iter().enumerate() {
        let shape = fixed_shape(ir, input)?;
        let [before, behind] = sides
            .map(|len| (len > 0).then(|| filled(ir, input, &with_size(shape, axis, len), 0.0)).transpose());
        let parts: Vec<_> = [before?, Some(input), behind?].into_iter().flatten().collect();
        input = concatenate(ir, &parts, axis)?;
    }
    ir.set_operand(op, 0, input);
    ir.set_attr(op, "padding", "VALID");
    Ok(())
}

/// The layer takes every position, and a slice keeps those that it would have taken.
fn stride_by_slicing(ir: &mut Rewriter, op: Op) -> Match {
    let (slides, operands) = (Slide::all(ir, op)?, ir.operands(op).to_vec());
    expect(slides.iter().any(|slide| slide.stride > 1))?;
    let mut shape = fixed_shape(ir, ir.result(op))?.to_vec();
    let mut spans = whole(&shape);
    for (axis, slide) in (1..).zip(slides) {
        let dense = Slide { stride: 1, ..slide }.padding();
        spans[axis] = [dense[0] - slide.padding()[0], slide.stride, shape[axis]];
        shape[axis] = slide.size + dense[0] + dense[1] - slide.reach + 1;
    }
    ["stride_h", "stride_w"].into_iter().for_each(|name| ir.set_attr(op, name, 1));
    let everywhere = rebuild(ir, op, &operands, &shape)?;
    let kept = slice(ir, everywhere, &spans)?;
    ir.replace(op, kept)
}

/// A depthwise convolution with a multiplier is a plain one on copies of each channel.
fn repeat_channels(ir: &mut Rewriter, op: Op) -> Match {
    let ConvOp { input, filter, .. } = ir.view(op)?;
    let (shape, outputs) = (fixed_shape(ir, input)?, fixed_shape(ir, filter)?[3]);
    expect(outputs > shape[3])?;
    let elements = reshape(ir, input, &[1, count(&shape[..3]), shape[3], 1])?;
    let copies = tile(ir, elements, &[1, 1, 1, outputs / shape[3]])?;
    let repeated = reshape(ir, copies, &with_size(shape, 3, outputs))?;
    ir.set_operand(op, 0, repeated);
    ir.set_attr(op, "depth_multiplier", 1);
    Ok(())
}

/// The planes under the window become the channels of a batch of images, for one 2D convolution.
fn convolve_plane_by_plane(ir: &mut Rewriter, op: Op) -> Match {
    let [input, filter, bias] = ir.inputs(op)?;
    let (&[taps, rows, columns, channels, outputs], &[batch, planes, height, width, _]) =
        (fixed_shape(ir, filter)?, fixed_shape(ir, ir.result(op))?)
    else {
        return Err(Miss::OTHER_PATTERN);
    };
    let (slides, dilation) = (Slide::all(ir, op)?, window(ir.op(op))?.dilations[0]);
    let padded =
        pad(ir, input, &paddings_of(&slides[..1]).into_iter().chain([[0; 2]; 2]).collect::<Vec<_>>())?;
    let under = |tap| slice_axis(ir, padded, 1, [tap * dilation, slides[0].stride, planes]);
    let parts = (0..taps).map(under).collect::<Match<Vec<_>>>()?;
    let stacked = concatenate(ir, &parts, 4)?;
    let images = reshape(ir, stacked, &[batch * planes, slides[1].size, slides[2].size, taps * channels])?;
    let moved = transpose(ir, filter, &[4, 1, 2, 0, 3])?;
    let filter = reshape(ir, moved, &[outputs, rows, columns, taps * channels])?;
    let (mut attrs, ty) =
        (ir.attrs(op).clone(), ir.ty(input).with_shape(&[batch * planes, height, width, outputs]));
    attrs.retain(|name, _| CONV_2D.attr(name).is_some());
    let convolved = ir.build_as(&CONV_2D, &[images, filter, bias], attrs, ty)?;
    replace_reshaped(ir, op, convolved)
}

/// batch_matmul(x, y) {adj_y}  =>  batch_matmul(x, transpose(y))
fn transpose_beforehand(ir: &mut Rewriter, op: Op) -> Match {
    let BatchMatMulOp { adj_x, adj_y, .. } = ir.view(op)?;
    expect(adj_x || adj_y)?;
    for (index, (name, is_set)) in [("adj_x", adj_x), ("adj_y", adj_y)].into_iter().enumerate() {
        if is_set {
            let operand = ir.operand(op, index);
            let order = swapping_last_two(ir.shape(operand)?.len());
            let moved = transpose(ir, operand, &order)?;
            ir.set_operand(op, index, moved);
            ir.set_attr(op, name, false);
        }
    }
    Ok(())
}

/// Convolutions took a scale for each output long before dense layers did. Each row is an image of one pixel.
fn dense_as_convolution(ir: &mut Rewriter, op: Op) -> Match {
    let ([input, weights, bias], [rows, depth, outputs]) = (ir.inputs(op)?, dense_rows(ir, op)?);
    let ty = ir.ty(weights);
    expect(
        [QI8, QI4].contains(&class_of(ty))
            && ty.quantization().is_some_and(|params| params.scales.len() == outputs as usize),
    )?;
    expect(ir.op(op).str("weights_format")? == "DEFAULT")?;
    let shape = [outputs, 1, 1, depth];
    let stored = ir.constant(weights).or_skip()?.reshaped(&sizes(&shape)?)?;
    let filter = make_typed_constant(ir, stored, ty.with_shape(&shape));
    let pixels = reshape(ir, input, &[rows, 1, 1, depth])?;
    let (mut attrs, ty) = (same_activation(ir, op), ir.ty(ir.result(op)).with_shape(&[rows, 1, 1, outputs]));
    attrs.set("padding", "VALID");
    let convolved = ir.build_as(&CONV_2D, &[pixels, filter, bias], attrs, ty)?;
    replace_reshaped(ir, op, convolved)
}
