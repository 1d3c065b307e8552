//! The gradients of convolutions, pools, resizes and sparse lookups.

use litesmith_ir::rewrite::OrMiss;
use litesmith_ir::{Attr, Type};

use crate::ops::prelude::*;
use crate::ops::{
    DILATING, EXPLICIT, KSIZE, MAX_POOL, NDHWC, NHWC, PADDING, PLANE, POOLING_WITH_ARGMAX, RESIZING, STRIDES,
    SUM, VOLUME, is_channels_first,
};

const PLANE_POOL: &[AttrSpec] = &[KSIZE, STRIDES, PADDING, EXPLICIT, NHWC];
const VOLUME_POOL: &[AttrSpec] = &[KSIZE, STRIDES, PADDING, NDHWC];

/// The gradient of a `SparseSegment…` op, which divides by `divisor` of each segment's size.
macro_rules! sparse_segments_gradient {
    ($name:ident -> $($output:ident: $($ty:ident)|+),+; $divisor:expr) => {
        tf!($name(grad, indices, segment_ids, rows) -> $($output: $($ty)|+),+)
            .formula(|f| expand(f, |g| sparse_segments_gradient(g, $divisor)))
    };
}

rows! {
    BIAS_ADD_GRAD = tf!(BiasAddGrad(out_backprop) -> output: T).attrs(&[NHWC]).formula(|f| expand(f, bias_gradient));
    CONV_2D_BACKPROP_FILTER = tf!(Conv2DBackpropFilter(input, filter_sizes, out_backprop) -> output: T).attrs(PLANE)
        .flow(shaped_by::<1, 0>);
    CONV_3D_BACKPROP_FILTER_V2 = tf!(Conv3DBackpropFilterV2(input, filter_sizes, out_backprop) -> output: T).attrs(VOLUME)
        .flow(shaped_by::<1, 0>);
    DEPTHWISE_BACKPROP_FILTER = tf!(DepthwiseConv2dNativeBackpropFilter(input, filter_sizes, out_backprop) -> output: T)
        .attrs(PLANE).flow(shaped_by::<1, 0>);
    DEPTHWISE_BACKPROP_INPUT = tf!(DepthwiseConv2dNativeBackpropInput(input_sizes, filter, out_backprop) -> output: T)
        .attrs(PLANE).flow(shaped_by::<0, 1>);
    DILATION_2D_BACKPROP_INPUT = tf!(Dilation2DBackpropInput(input, filter, out_backprop) -> in_backprop: T)
        .attrs(DILATING).flow(like::<0>);
    DILATION_2D_BACKPROP_FILTER = tf!(Dilation2DBackpropFilter(input, filter, out_backprop) -> filter_backprop: T)
        .attrs(DILATING).flow(like::<1>);

    AVG_POOL_GRAD = tf!(AvgPoolGrad(orig_input_shape, grad) -> output: T).attrs(PLANE_POOL).flow(shaped_by::<0, 1>);
    AVG_POOL_3D_GRAD = tf!(AvgPool3DGrad(orig_input_shape, grad) -> output: T).attrs(VOLUME_POOL).flow(shaped_by::<0, 1>);
    MAX_POOL_GRAD = tf!(MaxPoolGrad(orig_input, orig_output, grad) -> output: T | float32).attrs(PLANE_POOL).flow(like::<0>);
    MAX_POOL_3D_GRAD = tf!(MaxPool3DGrad(orig_input, orig_output, grad) -> output: T | float32).attrs(VOLUME_POOL)
        .flow(like::<0>);
    MAX_POOL_GRAD_GRAD = tf!(MaxPoolGradGrad(orig_input, orig_output, grad) -> output: T).attrs(PLANE_POOL).flow(like::<1>);
    MAX_POOL_3D_GRAD_GRAD = tf!(MaxPool3DGradGrad(orig_input, orig_output, grad) -> output: T).attrs(VOLUME_POOL)
        .flow(like::<1>);
    MAX_POOL_V2 = tf!(MaxPoolV2(input, ksize, strides) -> output: T | float32).attrs(&[PADDING, NHWC])
        .formula(|f| expand(f, |g| with_window_as_attributes(g, &MAX_POOL)));
    MAX_POOL_GRAD_V2 = tf!(MaxPoolGradV2(orig_input, orig_output, grad, ksize, strides) -> output: T | float32)
        .attrs(&[PADDING, NHWC]).formula(|f| expand(f, |g| with_window_as_attributes(g, &MAX_POOL_GRAD)));
    MAX_POOL_GRAD_GRAD_V2 = tf!(MaxPoolGradGradV2(orig_input, orig_output, grad, ksize, strides) -> output: T)
        .attrs(&[PADDING, NHWC]).formula(|f| expand(f, |g| with_window_as_attributes(g, &MAX_POOL_GRAD_GRAD)));
    MAX_POOL_GRAD_WITH_ARGMAX = tf!(MaxPoolGradWithArgmax(input, grad, argmax) -> output: T).attrs(POOLING_WITH_ARGMAX)
        .formula(|f| expand(f, unpool));

    RESIZE_BILINEAR_GRAD = tf!(ResizeBilinearGrad(grads, original_image) -> output: T).attrs(RESIZING).flow(like::<1>);
    RESIZE_NEAREST_NEIGHBOR_GRAD = tf!(ResizeNearestNeighborGrad(grads, size) -> output: T).attrs(RESIZING)
        .flow(|_, _, inputs| resized(&inputs[0], &inputs[1]));

    SPARSE_SEGMENT_SUM_GRAD = sparse_segments_gradient!(SparseSegmentSumGrad -> output: T; None);
    SPARSE_SEGMENT_MEAN_GRAD = sparse_segments_gradient!(SparseSegmentMeanGrad -> output: T; Some(|size| size));
    SPARSE_SEGMENT_SQRT_N_GRAD = sparse_segments_gradient!(SparseSegmentSqrtNGrad -> output: T; Some(|size| size.sqrt()));
    SPARSE_SEGMENT_SUM_GRAD_V2 =
        sparse_segments_gradient!(SparseSegmentSumGradV2 -> output: T, sorted_unique_indices: Tidx | int32; None);
    SPARSE_SEGMENT_MEAN_GRAD_V2 =
        sparse_segments_gradient!(SparseSegmentMeanGradV2 -> output: T, sorted_unique_indices: Tidx | int32; Some(|size| size));
    SPARSE_SEGMENT_SQRT_N_GRAD_V2 =
        sparse_segments_gradient!(SparseSegmentSqrtNGradV2 -> output: T, sorted_unique_indices: Tidx | int32; Some(|size| size.sqrt()));
}

fn bias_gradient<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [dy] = g.operands()?;
    let axes = (dy.rank() - 1.0).count();
    let others = if g.read(is_channels_first)? { axes + axes.min(1.0) } else { axes };
    Ok(vec![g.op(&SUM, &[dy, others])])
}

/// The op `def`, for one that has the size and the strides of its window as its last operands.
fn with_window_as_attributes<'g>(g: &'g Graph<'g>, def: &'static OpDef) -> Results<'g> {
    let operands = g.all_operands();
    let (data, window) = operands.split_last_chunk::<2>().or_skip()?;
    let mut attrs = g.read(|op| op.module.attrs(op.id).clone());
    for (name, list) in ["ksize", "strides"].into_iter().zip(window) {
        attrs.set(name, Attr::array(list.known_ints().or_miss("its window must be a constant")?));
    }
    Ok(vec![g.op_as(def, data, attrs, Type::unranked(g.result_dtype(0)?))])
}

fn unpool<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [x, dy, argmax] = g.operands()?;
    let mut positions = argmax.cast(DType::I32);
    if !g.flag("include_batch_in_index")? {
        let image_size = x.dim(1) * x.dim(2) * x.dim(3);
        positions = positions + (x.dim(0).count() * image_size).reshape_to(&[-1, 1, 1, 1]);
    }
    Ok(vec![dy.flatten().sum_by(positions.flatten(), x.size()).reshape(x.shape())])
}

fn resized(images: &Fact, size: &Fact) -> Result<Vec<Fact>> {
    let (interpolation, result_type) = (Interpolation::Nearest, None);
    let resize = Resize { interpolation, align_corners: false, half_pixel_centers: false, result_type };
    resize.infer(&[images.clone(), size.clone()])
}

/// With two results, it gives only the rows that were looked up, and their numbers.
fn sparse_segments_gradient<'g>(g: &'g Graph<'g>, divisor: Option<fn(Expr) -> Expr>) -> Results<'g> {
    let [mut dy, indices, segments, rows] = g.operands()?;
    if let Some(divisor) = divisor {
        let sizes = divisor(segments.tally(dy.dim(0)).max(1.0).cast(dy.dtype()));
        let column = g.concat(&[g.ints(&[-1]), g.int(1).broadcast((dy.rank() - 1.0).with_axis(0))], 0);
        dy = dy / sizes.reshape(column);
    }
    let dense = dy.take(segments).sum_by(indices, rows);
    if g.read(|op| op.results().len()) == 1 {
        return Ok(vec![dense]);
    }
    let used = indices.tally(rows).gt(0.0).true_positions();
    Ok(vec![dense.take(used), used.cast(indices.dtype())])
}
