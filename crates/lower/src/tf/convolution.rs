//! Convolutions and their transposes.

use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_tensor::DType;
use litesmith_tf::ops as tf;

use crate::toolkit::conv::{FilterLayout, conv, spread_taps, transposed_conv};
use crate::toolkit::layout::Channels;
use crate::toolkit::term::{Emitter, Size, Term};

/// From the op's data format.
pub(super) fn channels(e: &Emitter) -> Match<Channels> {
    Ok(if e.read(tf::is_channels_first)? { Channels::First } else { Channels::Last })
}

pub(super) fn convolution<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [input, filter] = e.operands()?.map(Term::widened);
    let window = e.read(tf::window)?;
    let is_depthwise = e.def() == &tf::DEPTHWISE_CONV_2D_NATIVE;
    let layout = if is_depthwise { FilterLayout::Depthwise } else { FilterLayout::OutputsLast };
    channels(e)?.apply(input, |input| conv(input, filter, layout, &window))
}

pub(super) fn transposed_convolution<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [sizes, filter, input] = e.operands()?;
    let mut window = e.read(tf::window)?;
    let filter = spread_taps(filter.widened(), &mut window)?;
    let channels = channels(e)?;
    channels.apply(input.widened(), |input| {
        let is_whole_shape = sizes.shape()? == [filter.rank()? as i64] && channels == Channels::Last;
        let spelled = is_whole_shape.then(|| sizes.cast(DType::I32));
        transposed_conv(input, filter, &window, &result_dims(sizes, input, filter)?, spelled)
    })
}

/// With the channels last. `sizes` is in the op's data format, or has only the spatial axes.
fn result_dims<'e>(sizes: Term<'e>, input: Term<'e>, filter: Term<'e>) -> Match<Vec<Size<'e>>> {
    let rank = filter.rank()?;
    let given = sizes
        .entries(&vec![litesmith_ir::DYNAMIC; sizes.static_shape()?.iter().product::<i64>() as usize])?;
    let spatial = match given.len() {
        len if len == rank - 2 => &given[..],
        len if len == rank && sizes.e.read(tf::is_channels_first)? => &given[2..],
        len if len == rank => &given[1..rank - 1],
        _ => return None.or_miss("the result's sizes do not suit the filter"),
    };
    let batch = if given.len() == rank { given[0] } else { input.dims()?[0] };
    Ok([&[batch], spatial, &[filter.dims()?[rank - 2]]].concat())
}
