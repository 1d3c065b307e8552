//! Local, global and adaptive pooling.

use litesmith_ir::rewrite::{Match, require};
use litesmith_lower::toolkit::general_pool::adaptive_pool;
use litesmith_lower::toolkit::layout::Channels;
use litesmith_lower::toolkit::pool::{Pooling, pool};
use litesmith_lower::toolkit::term::{Size, Term};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::convolution::Kernel;
use crate::call::Call;

fn pooling(call: &Call) -> Pooling {
    if call.layer.class.contains("Max") { Pooling::Max } else { Pooling::Average }
}

pub fn local<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    call.on_channels_last(call.floats()?, |x| over_windows(call, x))
}

/// The channels of `x` come last.
pub fn over_windows<'e>(call: &Call<'_, 'e>, x: Term<'e>) -> Match<Term<'e>> {
    let rank = x.rank()?.saturating_sub(2);
    require((1..=3).contains(&rank), "LiteRT pools along 1 to 3 axes")?;
    let mut kernel = Kernel::with_size(call, call.get("pool_size").per_axis(rank, |size| size.count())?)?;
    if !call.get("strides").is_given() {
        kernel.window.strides = kernel.size.clone();
    }
    kernel.as_image(x, |x, kernel| pool(pooling(call), x, &kernel.size, &kernel.window))
}

pub fn global<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (x, rank, keeps_axes) = (call.floats()?, call.spatial_rank()?, call.get("keepdims").flag()?);
    require(x.rank()? == rank + 2, "its input has the wrong rank")?;
    let (first, channel_axis) = if call.channels()? == Channels::Last { (1, rank + 1) } else { (2, 1) };
    let axes = Vec::from_iter(first..first + rank);
    match (pooling(call), call.mask()) {
        (Pooling::Max, _) => x.reduce_over(&tfl::REDUCE_MAX, &axes, keeps_axes),
        (Pooling::Average, Some(mask)) if rank == 1 => {
            require(mask.rank()? == 2, "its mask has the wrong rank")?;
            let counts = mask.cast(DType::F32).with_axis(channel_axis)?;
            let sum = |terms: Term<'e>| terms.reduce_over(&tfl::SUM, &axes, keeps_axes);
            Ok(sum(x * counts)? / sum(counts)?)
        }
        (Pooling::Average, _) => x.reduce_over(&tfl::MEAN, &axes, keeps_axes),
    }
}

pub fn adaptive<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let counts = call.get("output_size").per_axis(call.spatial_rank()?, |count| count.count())?;
    call.on_channels_last(call.floats()?, |x| {
        // Keras has windows of only two sizes, and takes the smaller where neither fits.
        for (axis, &count) in (1..).zip(&counts) {
            require(x.len(axis)? >= count, "its `output_size` is larger than its input")?;
        }
        adaptive_pool(pooling(call), x, &Vec::from_iter(counts.iter().copied().map(Size::Known)))
    })
}
