//! The gradients of layers with a window, from `dy`, the gradient of their output. The channels come last.

use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::einsum::einsum;
use super::patches::Patches;
use super::sort::{Extreme, arg_extremum};
use super::term::{Size, Term, sizes};

/// The axis of patches that holds the taps.
const TAPS: usize = 2;

/// For a filter of `shape`, which is `[spatial…, inputs of a group, outputs]`.
pub fn conv_filter<'e>(patches: &Patches<'e>, x: Term<'e>, dy: Term<'e>, shape: &[i64]) -> Match<Term<'e>> {
    let &[inputs, outputs] = shape.last_chunk().or_skip()?;
    let (under, rows) = (patches.gather(x, 0.0)?, x.dim(0)? * patches.positions());
    let groups = under.len(3)?.checked_div(inputs).filter(|&groups| groups > 0 && outputs % groups == 0);
    let groups = groups.or_miss("its channels do not divide into groups")?;
    let [groups, inputs, outputs] = [groups, inputs, outputs / groups].map(Size::Known);
    let (equation, left, right) = match groups.is(1) {
        true => ("ri,ro->io", vec![rows, patches.taps() * inputs], vec![rows, outputs]),
        false => ("rtgi,rgo->tigo", vec![rows, patches.taps(), groups, inputs], vec![rows, groups, outputs]),
    };
    einsum(equation, &[under.reshape(&left)?, dy.reshape(&right)?], DType::F32)?.reshape(&sizes(shape))
}

/// A depthwise layer's `dy` as `[batch and positions, 1, channels, outputs of each]`.
fn by_channel<'e>(patches: &Patches<'e>, dy: Term<'e>, filter_shape: &[i64]) -> Match<Term<'e>> {
    let &[channels, multiplier] = filter_shape.last_chunk().or_skip()?;
    dy.reshape(&[&[dy.dim(0)? * patches.positions()], &sizes(&[1, channels, multiplier])[..]].concat())
}

/// For a filter of `shape`, which is `[spatial…, channels, outputs of each]`.
pub fn depthwise_filter<'e>(
    patches: &Patches<'e>,
    x: Term<'e>,
    dy: Term<'e>,
    shape: &[i64],
) -> Match<Term<'e>> {
    let dy = by_channel(patches, dy, shape)?;
    let under = patches.gather(x, 0.0)?.reshape(&[dy.dim(0)?, patches.taps(), dy.dim(2)?, Size::Known(1)])?;
    (under * dy).reduce(&tfl::SUM, &[0])?.reshape(&sizes(shape))
}

pub fn depthwise_input<'e>(patches: &Patches<'e>, filter: Term<'e>, dy: Term<'e>) -> Match<Term<'e>> {
    let (batch, dy) = (dy.dim(0)?, by_channel(patches, dy, filter.static_shape()?)?);
    let (channels, multiplier) = (dy.dim(2)?, dy.dim(3)?);
    let mut shares = dy * filter.reshape(&[patches.taps(), channels, multiplier])?;
    if !multiplier.is(1) {
        shares = shares.reduce(&tfl::SUM, &[3])?;
    }
    patches.scatter(shares.reshape(&[batch, patches.positions(), patches.taps(), channels])?)
}

/// For an input of the shape `dims`. The padding does not count toward an average.
pub fn average_pool<'e>(patches: &Patches<'e>, dims: &[Size<'e>], dy: Term<'e>) -> Match<Term<'e>> {
    let image = [&[Size::Known(1)], &dims[1..dims.len() - 1], &[Size::Known(1)]].concat();
    let is_inside = patches.gather(dy.e.number(dy.dtype, 1.0).broadcast(&image)?, 0.0)?;
    let shares = patches.by_position(dy)? / is_inside.reduce_over(&tfl::SUM, &[TAPS], true)?;
    patches.scatter(shares.broadcast(&[dims[0], patches.positions(), patches.taps(), shares.dim(3)?])?)
}

/// For patches, whether each tap is the first with the greatest value.
pub fn is_first_maximum(under: Term) -> Match<Term> {
    let best = arg_extremum(under, TAPS, Extreme::Largest)?.with_axis(TAPS)?;
    Ok(best.eq(under.e.count(under.dim(TAPS)?, 0, 2)?))
}

/// `dy` at the taps that `is_chosen` marks, as patches.
pub fn routed<'e>(patches: &Patches<'e>, is_chosen: Term<'e>, dy: Term<'e>) -> Match<Term<'e>> {
    Ok(patches.by_position(dy)?.when(is_chosen, 0.0))
}

/// The transpose of a resize along `axis`, whose matrix is `[new size, old size]`.
pub fn unresize<'e>(dy: Term<'e>, axis: usize, matrix: Term<'e>) -> Match<Term<'e>> {
    dy.along_last(axis, |rows| super::matmul::matmul(rows, matrix))
}
