//! Reading images at coordinates that the model computes.

use litesmith_lower::toolkit::general_conv::Convolution;
use litesmith_lower::toolkit::grid_sample::{GridSampling, Outside};
use litesmith_lower::toolkit::interpolate::Filter;
use litesmith_lower::toolkit::matmul::matmul;
use litesmith_lower::toolkit::slicing::{part, select};
use litesmith_ops::Slide;

use super::convolution::filter_shape;
use super::pooling::on_channels_last;
use super::prelude::*;
use super::window::listed_slides;

pub static OPERATORS: &[Operator] = &[
    one("GridSample", grid_sample),
    one("com.microsoft.GridSample", grid_sample),
    one("AffineGrid", affine_grid),
    one("DeformConv", deformed_convolution),
];

fn grid_sample<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let filter = match n.text("mode", "linear")? {
        "linear" | "bilinear" => Filter::Linear,
        "nearest" => Filter::Nearest,
        "cubic" | "bicubic" => Filter::Cubic(-0.75),
        _ => return n.unsupported("mode"),
    };
    let outside = match n.text("padding_mode", "zeros")? {
        "zeros" => Outside::Zeros,
        "border" => Outside::Edge,
        "reflection" => Outside::Reflection,
        _ => return n.unsupported("padding_mode"),
    };
    let (sampling, grid) =
        (GridSampling { filter, outside, aligns_corners: n.flag("align_corners", false)? }, n.term(1)?);
    require(n.x()?.dtype.is_float() && grid.rank()? == n.x()?.rank()?, "its grid does not suit its input")?;
    on_channels_last(n.x()?, |x| sampling.apply(x, grid))
}

fn affine_grid<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let (matrices, dims, aligns_corners) = (n.x()?, n.sizes(1)?, n.flag("align_corners", false)?);
    let (spatial, [batch, _, _]) = (dims.get(2..).unwrap_or_default(), dims_of(matrices)?);
    require(matches!(spatial.len(), 2 | 3), "its grid has neither 2 nor 3 axes")?;
    let points = [spatial, &[Size::Known(1)]].concat();
    let coordinate = |axis: usize| {
        let (at, len) = (
            n.e.count(spatial[axis], axis, points.len())?.cast(DType::F32),
            spatial[axis].term(n.e).cast(DType::F32),
        );
        let share = if aligns_corners { at / (len - 1.0).max(1.0) } else { (at + 0.5) / len };
        (share * 2.0 - 1.0).broadcast(&points)
    };
    let ones = n.e.number(DType::F32, 1.0).broadcast(&points);
    let columns = (0..spatial.len()).rev().map(coordinate).chain([ones]).collect::<Match<Vec<_>>>()?;
    let rows = n.e.concat(&columns, spatial.len())?.reshape(&[
        Size::Known(1),
        product(spatial),
        Size::Known(columns.len() as i64),
    ])?;
    let moved = matmul(rows, matrices.transpose(&[0, 2, 1])?)?;
    moved.reshape(&[&[batch], spatial, &[Size::Known(spatial.len() as i64)]].concat())
}

/// Samples the input under each tap of each window, and then convolves along the taps.
fn deformed_convolution<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let (x, filter, offsets, mask) = (n.x()?, n.term(1)?, n.term(2)?, n.optional(4)?);
    let (([outputs, inputs], taps), [batch, _, height, width]) = (filter_shape(filter)?, dims_of(offsets)?);
    let (slides, channels, groups) = (listed_slides(n, taps)?, x.len(1)?, n.count("offset_group", 1)?);
    require(taps.len() == 2 && x.rank()? == 4, "LiteRT deforms convolutions only along 2 axes")?;
    require(
        channels == inputs * n.count("group", 1)? && channels % groups == 0,
        "its channels do not divide into its groups",
    )?;
    let (count, points) = (Size::Known(taps[0] * taps[1]), height * width);
    let offsets = offsets.reshape(&[batch, Size::Known(groups), count, Size::Known(2), points])?;
    let mask = mask.map(|mask| mask.reshape(&[batch, Size::Known(groups), count, points])).transpose()?;

    // Where each tap of each window lies along one axis, as `[taps, points]`.
    let undeformed = |axis: usize| {
        let of_tap = n.e.count(Size::Known(taps[axis]), axis, 4)? * slides[axis].dilation;
        let of_window =
            n.e.count([height, width][axis], 2 + axis, 4)? * slides[axis].stride - slides[axis].padding[0];
        let all =
            (of_tap + of_window).broadcast(&[Size::Known(taps[0]), Size::Known(taps[1]), height, width])?;
        all.cast(DType::F32).reshape(&[count, points])
    };
    let (images, sampling) = (
        x.move_axis(1, 3)?,
        GridSampling { filter: Filter::Linear, outside: Outside::Zeros, aligns_corners: false },
    );
    let sample_group = |group: i64| {
        let coordinate = |axis: usize| {
            let shift = select(select(offsets, 1, Size::Known(group))?, 2, Size::Known(axis as i64))?;
            let len = x.dim(2 + axis)?.term(n.e).cast(DType::F32);
            (((shift + undeformed(axis)?) * 2.0 + 1.0) / len - 1.0).with_axis(3)
        };
        let own = part(images, 3, Size::Known(group * channels / groups), Size::Known(channels / groups))?;
        let sampled = sampling.apply(own, n.e.concat(&[coordinate(1)?, coordinate(0)?], 3)?)?;
        mask.map_or(Ok(sampled), |mask| Ok(sampled * select(mask, 1, Size::Known(group))?.with_axis(3)?))
    };
    let input = n.e.concat(&(0..groups).map(sample_group).collect::<Match<Vec<_>>>()?, 3)?;
    let filter = filter.move_axis(1, 3)?.reshape(&[
        Size::Known(outputs),
        count,
        Size::Known(1),
        Size::Known(inputs),
    ])?;
    let slides = vec![Slide { size: count.declared(), ..Slide::STILL }, Slide::STILL];
    let sums = plus(Convolution { input, filter, slides }.emit()?, n.optional(3)?);
    sums.reshape(&[batch, height, width, Size::Known(outputs)])?.move_axis(3, 1)
}
