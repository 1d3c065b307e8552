//! Layers that move, drop or repeat elements.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::layout::{Channels, around};
use litesmith_lower::toolkit::slicing::{self, Span};
use litesmith_lower::toolkit::term::{Size, Term, product, sizes};
use litesmith_ops::movement::data::checked_permutation;
use litesmith_tensor::DType;

use super::images::Resize;
use crate::call::Call;

/// `wanted`, where a size of -1 is worked out so that it holds as many elements as `own`.
pub fn completed<'e>(wanted: &[Size<'e>], own: &[Size<'e>]) -> Match<Vec<Size<'e>>> {
    let (open, given): (Vec<Size>, Vec<Size>) = wanted.iter().partition(|size| size.is(-1));
    let are_sizes = given.iter().all(|size| size.known().is_none_or(|size| size > 0));
    require(are_sizes && open.len() <= 1, "its shape must have positive sizes, and at most one -1")?;
    if let (Some(count), Some(given)) = (product(own).known(), product(&given).known()) {
        let fits = if open.is_empty() { count == given } else { count % given == 0 };
        require(fits, "its shape does not hold the elements of its input")?;
    }
    Ok(wanted
        .iter()
        .map(|&size| if size.is(-1) { product(own).floor_div(product(&given)) } else { size })
        .collect())
}

/// The batch, and the other sizes.
fn split_batch<'e>(x: Term<'e>) -> Match<(Size<'e>, Vec<Size<'e>>)> {
    let dims = x.dims()?;
    let (&batch, others) = dims.split_first().or_miss("its input is a scalar")?;
    Ok((batch, others.to_vec()))
}

pub fn reshape<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.input()?.term;
    let (batch, own) = split_batch(x)?;
    x.reshape(&[vec![batch], completed(&call.get("target_shape").sizes()?, &own)?].concat())
}

pub fn flatten<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let mut x = call.input()?.term;
    if call.channels()? == Channels::First && x.rank()? > 1 {
        x = x.move_axis(1, x.rank()? - 1)?;
    }
    let (batch, own) = split_batch(x)?;
    x.reshape(&[batch, product(&own)])
}

pub fn permute<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.input()?.term;
    let order = [vec![0], call.get("dims").each(|axis| axis.int())?].concat();
    x.transpose(&checked_permutation(&order, x.rank()?)?)
}

pub fn repeat_vector<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.input()?.term;
    require(x.rank()? == 2, "its input has the wrong rank")?;
    slicing::tile(x.with_axis(1)?, &sizes(&[1, call.get("n").count()?, 1]))
}

/// What `key` takes from or adds to both ends of each spatial axis.
fn margins(call: &Call, key: &'static str) -> Match<Vec<[i64; 2]>> {
    match call.spatial_rank()? {
        1 => Ok(vec![call.get(key).margins()?]),
        rank => call.get(key).per_axis(rank, |pair| pair.margins()),
    }
}

pub fn cropping<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let margins = margins(call, "cropping")?;
    call.on_channels_last(call.input()?.term, |x| {
        (1..).zip(margins).try_fold(x, |x, (axis, [before, after])| {
            let end = (after > 0).then_some(Size::Known(-after));
            slicing::slice(x, axis, Span { start: Size::Known(before), end, step: 1 })
        })
    })
}

pub fn zero_padding<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let margins = margins(call, "padding")?.into_iter().map(|pair| pair.map(Size::Known));
    let amounts = around(margins, [Size::Known(0); 2]);
    call.on_channels_last(call.input()?.term, |x| x.surround(&amounts, call.e.number(x.dtype, 0.0)))
}

pub fn upsampling<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let factors = call.get("size").per_axis(call.spatial_rank()?, |factor| factor.count())?;
    let resize = Resize::with_default(call, "nearest")?;
    call.on_channels_last(call.input()?.term, |x| match factors[..] {
        [height, width] if x.dtype == DType::F32 || !resize.is_nearest() => {
            resize.apply(x, [x.dim(1)? * Size::Known(height), x.dim(2)? * Size::Known(width)])
        }
        _ => (1..).zip(&factors).try_fold(x, |x, (axis, &count)| repeat(x, axis, count)),
    })
}

/// Each element `count` times along `axis`.
pub fn repeat(x: Term, axis: usize, count: i64) -> Match<Term> {
    if count == 1 {
        return Ok(x);
    }
    let sources = x.e.count(x.dim(axis)? * Size::Known(count), 0, 1)? / count;
    x.gather(axis, sources, 0)
}
