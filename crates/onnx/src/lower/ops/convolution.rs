//! Convolutions, and adding patches back into an image.

use litesmith_lower::toolkit::activation::silu;
use litesmith_lower::toolkit::general_conv::Convolution;
use litesmith_lower::toolkit::indexing::{only_along, put};
use litesmith_lower::toolkit::layout::Channels;
use litesmith_lower::toolkit::padding::{Border, pad};
use litesmith_lower::toolkit::scatter::Update;
use litesmith_lower::toolkit::slicing::{Span, slice};
use litesmith_ops::Slide;

use super::prelude::*;
use super::window::{Same, listed_slides, slides};

pub static OPERATORS: &[Operator] = &[
    one("Conv", convolve),
    one("ConvTranspose", convolve_transposed),
    many("CausalConvWithState", convolve_causally),
    one("Col2Im", add_patches),
];

/// The sizes of a filter: its first two, and those of its window.
pub fn filter_shape(filter: Term) -> Match<([i64; 2], &'static [i64])> {
    let (&channels, taps) =
        filter.static_shape()?.split_first_chunk().or_miss("its weights have too few axes")?;
    require((1..=3).contains(&taps.len()), "LiteRT convolves along 1 to 3 axes")?;
    require(!channels.contains(&0), "its weights are empty")?;
    Ok((channels, taps))
}

/// `x`, whose channels come last, with the type saying how many there are. Only the weights may tell.
fn with_channels(x: Term, channels: i64) -> Match<Term> {
    let mut dims = x.dims()?;
    let own = dims.last_mut().or_skip()?;
    require(
        own.known().is_none_or(|own| own == channels),
        "its weights do not suit the channels of its input",
    )?;
    if own.is(channels) {
        return Ok(x);
    }
    *own = Size::Known(channels);
    x.reshape(&dims)
}

fn on_channels_last<'e>(
    x: Term<'e>,
    taps: &[i64],
    layer: impl FnOnce(Term<'e>) -> Match<Term<'e>>,
) -> Match<Term<'e>> {
    require(x.rank()? == taps.len() + 2, "its weights do not suit its input")?;
    Channels::First.apply(x, layer)
}

pub fn convolve<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let (filter, groups, bias) = (n.term(1)?, n.count("group", 1)?, n.optional(2)?);
    let ([outputs, inputs], taps) = filter_shape(filter)?;
    require(outputs % groups == 0, "its channels do not divide into its groups")?;
    on_channels_last(n.x()?, taps, |x| {
        let (input, slides) = slides(n, with_channels(x, inputs.saturating_mul(groups))?, taps, Some(0.0))?;
        Ok(plus(Convolution { input, filter: filter.move_axis(1, taps.len() + 1)?, slides }.emit()?, bias))
    })
}

fn convolve_transposed<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let (x, filter, groups, bias) = (n.x()?, n.term(1)?, n.count("group", 1)?, n.optional(2)?);
    let ([inputs, _], taps) = filter_shape(filter)?;
    require(!x.shape()?.iter().skip(2).any(|&len| len == 0), "its images are empty")?;
    let (mut slides, mut extra) = (listed_slides(n, taps)?, n.per_axis("output_padding", taps.len(), 0)?);
    let (same, wanted) = (Same::of(n)?, n.ints("output_shape")?.unwrap_or_default());
    let wanted = wanted.get(wanted.len().wrapping_sub(taps.len())..);
    for (axis, slide) in slides.iter_mut().enumerate().filter(|_| same.is_some() || wanted.is_some()) {
        let mut surplus = slide.span() + extra[axis] - slide.stride;
        if let Some(wanted) = wanted {
            require((0..=i32::MAX.into()).contains(&wanted[axis]), "a size of its output is out of range")?;
            surplus += slide.stride * x.len(axis + 2)? - wanted[axis];
        }
        slide.padding = same.unwrap_or(Same::Lower).share(Size::Known(surplus.max(0))).map(Size::declared);
        extra[axis] -= surplus.min(0);
    }
    on_channels_last(x, taps, |x| {
        Ok(plus(
            Convolution::transposing(with_channels(x, inputs)?, filter, &slides, &extra, groups)?.emit()?,
            bias,
        ))
    })
}

/// A depthwise convolution in time, over the steps that the state remembers and the new ones.
fn convolve_causally<'e>(n: &Node<'e>) -> Match<Vec<Term<'e>>> {
    let (x, filter) = (n.x()?, n.term(1)?);
    let (([channels, 1], taps @ &[size]), [_, _, steps]) = (filter_shape(filter)?, dims_of(x)?) else {
        return None.or_miss("its weights do not suit its input");
    };
    let slide = Slide { size, dilation: n.count("dilation", 1)?, ..Slide::STILL };
    let none = [Size::Known(0); 2];
    let history = match n.optional(3)? {
        Some(past) => n.e.concat(&[past, x], 2)?,
        None => x.surround(
            &[none, none, [Size::Known(slide.span() - 1), Size::Known(0)]],
            n.e.number(x.dtype, 0.0),
        )?,
    };
    let (bias, activation) = (n.optional(2)?, n.text("activation", "none")?);
    let convolved = |history: Term<'e>| {
        let input = with_channels(history, channels)?;
        let sums =
            plus(Convolution { input, filter: filter.move_axis(1, 2)?, slides: vec![slide] }.emit()?, bias);
        match activation {
            "none" => Ok(sums),
            "silu" | "swish" => Ok(silu(sums)),
            _ => n.unsupported("activation"),
        }
    };
    let output = if steps.is(0) { x } else { on_channels_last(history, taps, convolved)? };
    Ok(vec![output, slice(history, 2, Span::starting_at(steps))?])
}

fn add_patches<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let list = |index| {
        n.constant(index)?.or_miss("it lacks an input")?.to_i64s().map_err(litesmith_ir::rewrite::Miss::from)
    };
    let (columns, image, taps) = (n.x()?, list(1)?, list(2)?);
    let (slides, [batch, _, _]) = (listed_slides(n, &taps)?, dims_of(columns)?);
    let fits = image.len() == taps.len() && image.iter().all(|len| (1..=i32::MAX.into()).contains(len));
    require(fits && taps.len() <= 3, "its image does not suit its blocks")?;
    // The position in the padded image of each tap of each block, as `[taps…, blocks…]`.
    let (rank, mut positions, mut padded) = (taps.len(), n.e.integer(DType::I32, 0), Vec::new());
    for (axis, (slide, &len)) in slides.iter().zip(&image).enumerate() {
        let blocks = Size::Known(slide.positions(litesmith_ir::Dim::Known(len)).to_size());
        let of_tap = n.e.count(Size::Known(slide.size), axis, 2 * rank)? * slide.dilation;
        padded.push(len + slide.padding[0] + slide.padding[1]);
        positions =
            positions * padded[axis] + of_tap + n.e.count(blocks, rank + axis, 2 * rank)? * slide.stride;
    }
    let (positions, padded) = (positions.flatten()?, sizes(&padded));
    let channels = Size::Known(columns.len(1)?).floor_div(product(&sizes(&taps)));
    let blank = n.e.number(columns.dtype, 0.0).broadcast(&[batch, channels, product(&padded)])?;
    let values = columns.reshape(&[batch, channels, positions.dim(0)?])?;
    let sums = put(blank, &only_along(2, positions), values, Update::Add)?;
    let cuts = [[0; 2]; 2].into_iter().chain(slides.iter().map(|slide| slide.padding));
    let amounts: Vec<_> = cuts.map(|cut| cut.map(|amount| Size::Known(-amount))).collect();
    pad(sums.reshape(&[&[batch, channels], &padded[..]].concat())?, &amounts, Border::Edge)
}
