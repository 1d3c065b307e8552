//! Convolutions, and the ops that rearrange an image's pixels and patches.

use litesmith_ir::attrs;
use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::general_conv::Convolution;
use litesmith_lower::toolkit::indexing::put;
use litesmith_lower::toolkit::layout::{Channels, shuffle_channels};
use litesmith_lower::toolkit::scatter::Update;
use litesmith_lower::toolkit::slicing::windows;
use litesmith_lower::toolkit::term::{Size, Term, product, sizes};
use litesmith_ops::Slide;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::call::Call;
use super::products::with_bias;
use super::table::{Row, one};

pub static ROWS: &[Row] = &[
    one(&["conv1d", "conv2d", "conv3d"], |c| convolve(c, false)),
    one(&["conv_transpose1d", "conv_transpose2d", "conv_transpose3d"], |c| convolve(c, true)),
    one(&["convolution", "_convolution"], |c| convolve(c, c.flag("transposed", false)?)),
    one(&["pixel_shuffle"], |c| {
        let block = c.positive("upscale_factor", None)?;
        on_images(c.x()?, |x| {
            let by_place = shuffle_channels(x, 3, x.len(3)? / (block * block))?;
            x.e.build(&tfl::DEPTH_TO_SPACE, &[by_place.widened()], attrs!["block_size" => block as i32])
        })
    }),
    one(&["pixel_unshuffle"], |c| {
        let block = c.positive("downscale_factor", None)?;
        on_images(c.x()?, |x| {
            let by_place =
                x.e.build(&tfl::SPACE_TO_DEPTH, &[x.widened()], attrs!["block_size" => block as i32])?;
            shuffle_channels(by_place, 3, block * block)
        })
    }),
    one(&["channel_shuffle", "native_channel_shuffle"], |c| {
        shuffle_channels(c.x()?, 1, c.positive("groups", None)?)
    }),
    one(&["im2col"], |c| batched(c.x()?, 4, |x| patches(c, pad_plane(c, x, 1)?))),
    one(&["col2im"], |c| batched(c.input()?, 3, |columns| add_patches(c, columns))),
];

/// Applies `layer` to `x` with a batch, which it lacks if it has fewer axes than `rank`.
pub fn batched<'e>(
    x: Term<'e>,
    rank: usize,
    layer: impl FnOnce(Term<'e>) -> Match<Term<'e>>,
) -> Match<Term<'e>> {
    match rank.checked_sub(x.rank()?) {
        Some(0) => layer(x),
        Some(1) => layer(x.with_axis(0)?)?.without_axes(&[0]),
        _ => None.or_miss("its input has the wrong number of axes"),
    }
}

/// Applies `layer` to `x` with a batch and with its channels last.
pub fn channels_last<'e>(
    x: Term<'e>,
    spatial_rank: usize,
    layer: impl FnOnce(Term<'e>) -> Match<Term<'e>>,
) -> Match<Term<'e>> {
    batched(x, spatial_rank + 2, |x| Channels::First.apply(x, layer))
}

/// As [`channels_last`], for any number of batch axes.
fn on_images<'e>(x: Term<'e>, layer: impl FnOnce(Term<'e>) -> Match<Term<'e>>) -> Match<Term<'e>> {
    let dims = x.dims()?;
    let (batch, image) =
        dims.split_at_checked(dims.len().wrapping_sub(3)).or_miss("its input is not an image")?;
    if batch.len() == 1 {
        return channels_last(x, 2, layer);
    }
    let result = channels_last(x.reshape(&[&[product(batch)], image].concat())?, 2, layer)?;
    result.reshape(&[batch, &result.dims()?[1..]].concat())
}

/// How the window with these `sizes` moves, by the arguments that convolutions and pools share.
pub fn slides(c: &Call, sizes: &[i64], strides: &[i64]) -> Match<Vec<Slide>> {
    let dilations = c.per_axis("dilation", sizes.len(), 1)?;
    let mode = c.attr("padding").and_then(|padding| padding.as_str());
    let amounts = if mode.is_some() { vec![0; sizes.len()] } else { c.per_axis("padding", sizes.len(), 0)? };
    let slide = |axis: usize| {
        let slide =
            Slide { size: sizes[axis], stride: strides[axis], dilation: dilations[axis], ..Slide::STILL };
        match mode {
            None | Some("valid") => Ok(Slide { padding: [amounts[axis]; 2], ..slide }),
            Some("same") => Ok(Slide { padding: [(slide.span() - 1) / 2, slide.span() / 2], ..slide }),
            Some(_) => c.unsupported("padding"),
        }
    };
    require(sizes.iter().all(|&size| size > 0), "its window is empty")?;
    (0..sizes.len()).map(slide).collect()
}

fn convolve<'e>(c: &Call<'e>, is_transposed: bool) -> Match<Term<'e>> {
    let (filter, groups) = (c.term("weight")?, c.positive("groups", 1)?);
    let [_, inputs, taps @ ..] = filter.static_shape()? else {
        return None.or_miss("its weights have too few axes");
    };
    require((1..=3).contains(&taps.len()), "LiteRT convolves along at most 3 axes")?;
    let slides = slides(c, taps, &c.per_axis("stride", taps.len(), 1)?)?;
    let extra = c.per_axis("output_padding", taps.len(), 0)?;
    channels_last(c.input()?, taps.len(), |input| {
        let channels = if is_transposed { filter.len(0)? } else { inputs * groups };
        require(input.len(taps.len() + 1)? == channels, "its weights do not suit the channels of its input")?;
        let convolution = match is_transposed {
            true => Convolution::transposing(input, filter, &slides, &extra, groups)?,
            false => Convolution { input, filter: filter.move_axis(1, taps.len() + 1)?, slides },
        };
        with_bias(c, convolution.emit()?)
    })
}

/// Adds the argument `padding` to the last two of four axes, or with a `sign` of -1 takes it off.
fn pad_plane<'e>(c: &Call<'e>, x: Term<'e>, sign: i64) -> Match<Term<'e>> {
    let plane = c.per_axis("padding", 2, 0)?.into_iter().map(|amount| [sign * amount, sign * amount, 0]);
    x.pad(&[[0; 3]; 2].into_iter().chain(plane).collect::<Vec<_>>(), c.e.number(x.dtype, 0.0))
}

/// A column for each window of padded images: `[batch, channels * taps, windows]`.
fn patches<'e>(c: &Call<'e>, x: Term<'e>) -> Match<Term<'e>> {
    let [size, stride, dilation] = ["kernel_size", "stride", "dilation"].map(|name| c.per_axis(name, 2, 1));
    let (size, stride, dilation) = (size?, stride?, dilation?);
    let along = |x, axis: usize| windows(x, axis + 2, size[axis], stride[axis], dilation[axis]);
    let by_tap = along(along(x, 1)?, 0)?.transpose(&[0, 1, 3, 5, 2, 4])?;
    let dims = by_tap.dims()?;
    by_tap.reshape(&[dims[0], product(&dims[1..4]), product(&dims[4..])])
}

/// The images whose pixels are the sums of what [`patches`] would have taken from them.
fn add_patches<'e>(c: &Call<'e>, columns: Term<'e>) -> Match<Term<'e>> {
    let (padding, mut plane) = (c.per_axis("padding", 2, 0)?, c.dims("output_size")?);
    require(plane.len() == 2, "its output is not a plane")?;
    plane.iter_mut().zip(padding).for_each(|(len, amount)| *len = *len + Size::Known(2 * amount));
    let pixels = c.e.count(product(&plane), 0, 1)?.reshape(&[sizes(&[1, 1]), plane.clone()].concat())?;
    let positions = patches(c, pixels)?.cast(DType::I32);
    let (batch, channels) = (columns.dim(0)?, columns.dim(1)?.floor_div(positions.dim(1)?));
    let values = columns.reshape(&[batch, channels, product(&positions.dims()?)])?;
    let empty = c.e.number(columns.dtype, 0.0).broadcast(&[batch, channels, product(&plane)])?;
    let sums = put(empty, &[None, None, Some(positions.flatten()?)], values, Update::Add)?;
    pad_plane(c, sums.reshape(&[batch, channels, plane[0], plane[1]])?, -1)
}
