//! The gradients of convolutions, pools and resizes, and the layers that share their patches.

use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_ir::{DYNAMIC, attrs};
use litesmith_ops::{Pool, ReduceFn};
use litesmith_tensor::{DType, Tensor};
use litesmith_tf::ops as tf;
use litesmith_tfl::ops as tfl;

use super::convolution::channels;
use crate::toolkit::gradients::{self, is_first_maximum, routed};
use crate::toolkit::layout::Channels;
use crate::toolkit::patches::Patches;
use crate::toolkit::sort::{Extreme, arg_extremum};
use crate::toolkit::term::{Emitter, Size, Term, product};

/// The axis of patches that holds the taps.
const TAPS: usize = 2;
/// In three dimensions, TensorFlow gives the gradient to each element that comes this near to the maximum.
const NEAR_MAXIMUM: f64 = 1e-5;

fn channels_last(x: Term) -> Match<Term> {
    match channels(x.e)? {
        Channels::First => x.widened().move_axis(1, x.rank()?.saturating_sub(1)),
        Channels::Last => Ok(x.widened()),
    }
}

/// The shape of the op's result, which the vector `sizes` holds, with the channels last.
fn result_dims(sizes: Term) -> Match<Vec<Size>> {
    let mut dims = sizes.entries(sizes.e.result_shape()?)?;
    if channels(sizes.e)? == Channels::First && dims.len() > 1 {
        dims[1..].rotate_left(1);
    }
    Ok(dims)
}

/// Of a convolution by a filter of `shape`, whose spatial axes come first.
fn filter_patches<'e>(e: &Emitter, input: &[Size<'e>], shape: &[i64]) -> Match<Patches<'e>> {
    let (size, _) = shape
        .split_last_chunk::<2>()
        .filter(|_| !shape.contains(&DYNAMIC))
        .or_miss("the filter's shape must be known")?;
    Patches::new(input, size, &e.read(tf::window)?)
}

fn pool_patches<'e>(e: &Emitter, input: &[Size<'e>]) -> Match<Patches<'e>> {
    let Pool { size, window, .. } = e.read(|op| tf::pool(op, ReduceFn::Max))?;
    Patches::new(input, &size, &window)
}

pub(super) fn filter<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let ([x, _, dy], shape) = (e.operands()?, e.result_shape()?);
    let (x, dy) = (channels_last(x)?, channels_last(dy)?);
    let is_depthwise = e.def() == &tf::DEPTHWISE_BACKPROP_FILTER;
    let gradient = if is_depthwise { gradients::depthwise_filter } else { gradients::conv_filter };
    gradient(&filter_patches(e, &x.dims()?, shape)?, x, dy, shape)
}

pub(super) fn depthwise_input<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [sizes, filter, dy] = e.operands()?;
    let patches = filter_patches(e, &result_dims(sizes)?, filter.shape()?)?;
    channels(e)?.apply(dy.widened(), |dy| gradients::depthwise_input(&patches, filter.widened(), dy))
}

pub(super) fn average_pool<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [sizes, dy] = e.operands()?;
    let dims = result_dims(sizes)?;
    channels(e)?.apply(dy.widened(), |dy| gradients::average_pool(&pool_patches(e, &dims)?, &dims, dy))
}

pub(super) fn max_pool<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [x, y, dy] = e.operands()?;
    let (x, y) = (channels_last(x)?, channels_last(y)?);
    let patches = pool_patches(e, &x.dims()?)?;
    let under = patches.gather(x, f64::NEG_INFINITY)?;
    let is_chosen = match e.def() == &tf::MAX_POOL_3D_GRAD {
        true => (patches.by_position(y)? - under).lt(NEAR_MAXIMUM),
        false => is_first_maximum(under)?,
    };
    channels(e)?.apply(dy.widened(), |dy| patches.scatter(routed(&patches, is_chosen, dy)?))
}

/// The gradient of the pool's gradient: it reads `ddx` where the maxima are.
pub(super) fn max_pool_again<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [x, _, ddx] = e.operands()?;
    let x = channels_last(x)?;
    let patches = pool_patches(e, &x.dims()?)?;
    let is_chosen = is_first_maximum(patches.gather(x, f64::NEG_INFINITY)?)?;
    let read =
        |ddx| patches.as_output(patches.gather(ddx, 0.0)?.when(is_chosen, 0.0).reduce(&tfl::SUM, &[TAPS])?);
    channels(e)?.apply(ddx.widened(), read)
}

/// The maxima, and the place of each in its flattened image, or in the flattened batch.
pub(super) fn max_pool_with_argmax<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let [x] = e.operands()?.map(Term::widened);
    let (dims, patches) = (x.dims()?, pool_patches(e, &x.dims()?)?);
    let under = patches.gather(x, f64::NEG_INFINITY)?;
    let pixels = patches.pixels(arg_extremum(under, TAPS, Extreme::Largest)?)?;
    let mut places = pixels * dims[3].term(e) + e.count(dims[3], 0, 1)?;
    if e.read(|op| op.bool("include_batch_in_index"))? {
        places = places + e.count(dims[0], 0, 3)? * product(&dims[1..]).term(e);
    }
    Ok(vec![patches.as_output(under.reduce(&tfl::REDUCE_MAX, &[TAPS])?)?, patches.as_output(places)?])
}

/// The greatest sum of an element and its tap of the filter, or a gradient of that.
pub(super) fn dilation<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [x, filter] = e.operands()?.map(Term::widened);
    let &[height, width, _] = filter.shape()? else { return None.or_miss("its filter does not have 3 axes") };
    let patches = Patches::new(&x.dims()?, &[height, width], &e.read(tf::dilating_window)?)?;
    // Half of the least integer leaves room for the sum.
    let least = if x.dtype.is_float() { f64::NEG_INFINITY } else { f64::from(i32::MIN / 2) };
    let sums = patches.gather(x, least)? + filter.reshape(&[patches.taps(), filter.dim(2)?])?;
    if e.def() == &tf::DILATION_2D {
        return patches.as_output(sums.reduce(&tfl::REDUCE_MAX, &[TAPS])?);
    }
    let [_, _, dy] = e.operands()?;
    let shares = routed(&patches, is_first_maximum(sums)?, dy.widened())?;
    match e.def() == &tf::DILATION_2D_BACKPROP_INPUT {
        true => patches.scatter(shares),
        false => shares.reduce(&tfl::SUM, &[0, 1])?.reshape(&filter.dims()?),
    }
}

/// A resize is linear along each axis, so resizing an identity matrix gives its matrix.
pub(super) fn resize<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [dy, original] = e.operands()?;
    let (kernel, old_sizes) = match e.def() == &tf::RESIZE_BILINEAR_GRAD {
        true => (&tfl::RESIZE_BILINEAR, vec![original.dim(1)?, original.dim(2)?]),
        false => (&tfl::RESIZE_NEAREST_NEIGHBOR, original.entries(e.result_shape()?.get(1..3).or_skip()?)?),
    };
    let [aligns, centres] = ["align_corners", "half_pixel_centers"].map(|name| e.read(|op| op.bool(name)));
    let attrs = attrs!["align_corners" => aligns?, "half_pixel_centers" => centres?];
    (1..).zip(old_sizes).try_fold(dy.widened(), |dy, (axis, old)| {
        let (new, one) = (dy.dim(axis)?, Size::Known(1));
        let identity = e.count(old, 1, 4)?.eq(e.count(old, 3, 4)?).cast(DType::F32);
        let matrix = e.build(kernel, &[identity, e.vector(&[new, one])?], attrs.clone())?;
        gradients::unresize(dy, axis, matrix.reshape(&[new, old])?)
    })
}

pub(super) fn bicubic_resize<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let ([dy, original], resampling) = (e.operands()?, e.read(tf::Resampling::of)?);
    let new_size = [Tensor::vector(vec![dy.len(1)?, dy.len(2)?])];
    [1, 2].into_iter().try_fold(dy, |dy, axis| {
        let matrix = resampling.matrix(&new_size, axis - 1, original.len(axis)? as usize);
        gradients::unresize(dy, axis, e.constant(matrix))
    })
}
