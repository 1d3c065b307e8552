//! Pools, and putting maxima back.

use litesmith_lower::toolkit::general_pool::{Divisor, PoolWindow};
use litesmith_lower::toolkit::indexing::put;
use litesmith_lower::toolkit::interpolate::{Taps, weighted_sums};
use litesmith_lower::toolkit::layout::Channels;
use litesmith_lower::toolkit::scatter::Update;
use litesmith_lower::toolkit::statistics;
use litesmith_ops::Slide;

use super::prelude::*;
use super::window::{Same, listed_slides, slides};

/// The most taps, of all windows along one axis, of a pool that has no kernel.
const MAX_TAPS: i64 = 1 << 22;

pub static OPERATORS: &[Operator] = &[
    many("MaxPool", max_pool),
    one("AveragePool", average_pool),
    one("LpPool", |n| {
        let order = n.count("p", 2)? as f64;
        on_channels_last(n.x()?, |x| {
            let (powers, window) = window(n, x.abs().pow(order), Some(0.0))?;
            Ok(average(powers, &window, Divisor::Fixed(1))?.pow(order.recip()))
        })
    }),
    one("GlobalAveragePool", global_average_pool),
    one("GlobalMaxPool", |n| globally(n, |x, axes| x.reduce_over(&tfl::REDUCE_MAX, axes, true))),
    one("GlobalLpPool", |n| globally(n, |x, axes| statistics::norm(x, axes, n.count("p", 2)? as f64, true))),
    one("MaxUnpool", unpool),
];

pub fn on_channels_last<'e>(x: Term<'e>, layer: impl FnOnce(Term<'e>) -> Match<Term<'e>>) -> Match<Term<'e>> {
    require(x.rank()? >= 2, "its input has no channels")?;
    Channels::First.apply(x, layer)
}

fn globally<'e>(n: &Node<'e>, reduce: impl FnOnce(Term<'e>, &[usize]) -> Match<Term<'e>>) -> Match<Term<'e>> {
    on_channels_last(n.x()?, |x| reduce(x, &Vec::from_iter(1..x.rank()? - 1)))
}

pub fn global_average_pool<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    globally(n, |x, axes| x.reduce_over(&tfl::MEAN, axes, true))
}

fn taps(n: &Node) -> Match<Vec<i64>> {
    n.ints("kernel_shape")?.or_miss("it lacks the attribute `kernel_shape`")
}

fn window<'e>(n: &Node<'e>, x: Term<'e>, filler: Option<f64>) -> Match<(Term<'e>, PoolWindow)> {
    let (x, slides) = slides(n, x, &taps(n)?, filler)?;
    let rounds_up = n.flag("ceil_mode", false)? && Same::of(n)?.is_none();
    // The standard gives such a pool no result, and ONNX Runtime one.
    let is_disputed = |(slide, &len): (&Slide, &i64)| {
        let overhang = slide.span() - len - slide.padding[0] - slide.padding[1];
        len >= 0 && (1..slide.stride).contains(&overhang)
    };
    require(
        rounds_up || !slides.iter().zip(x.shape()?.iter().skip(1)).any(is_disputed),
        "runtimes disagree on a window that is larger than the padded input",
    )?;
    Ok((x, PoolWindow { slides, rounds_up }))
}

fn max_pool<'e>(n: &Node<'e>) -> Match<Vec<Term<'e>>> {
    let (input, is_column_major) = (n.x()?, n.flag("storage_order", false)?);
    let maxima = on_channels_last(input, |x| {
        let (x, window) = window(n, x, Some(f64::NEG_INFINITY))?;
        Ok(window.max(x)?.cast(input.dtype))
    })?;
    if !n.wants(1) {
        return Ok(vec![maxima]);
    }
    let in_plane = on_channels_last(input, |x| Ok(window(n, x, None)?.1.coverage(x)?.max(x)?[1]))?;
    let (dims, rank) = (input.dims()?, input.rank()?);
    let mut positions = in_plane;
    if is_column_major {
        positions = n.e.integer(DType::I32, 0);
        for axis in 2..rank {
            let coordinate =
                (in_plane / product(&dims[axis + 1..]).term(n.e)).floor_mod(dims[axis].term(n.e));
            positions = positions + coordinate * product(&dims[2..axis]).term(n.e);
        }
    }
    let planes = n.e.count(dims[0], 0, rank)? * dims[1].term(n.e) + n.e.count(dims[1], 1, rank)?;
    Ok(vec![maxima, (planes * product(&dims[2..]).term(n.e) + positions).cast(DType::I64)])
}

pub fn average_pool<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let counts_padding = n.flag("count_include_pad", false)?;
    on_channels_last(n.x()?, |x| {
        let (x, window) = window(n, x, counts_padding.then_some(0.0))?;
        average(x, &window, if counts_padding { Divisor::WithPadding } else { Divisor::WithoutPadding })
    })
}

/// A window with gaps has no kernel, and is averaged along one axis after the other.
fn average<'e>(x: Term<'e>, window: &PoolWindow, divisor: Divisor) -> Match<Term<'e>> {
    if window.slides.iter().all(|slide| slide.dilation == 1) {
        return window.average(x, divisor);
    }
    let lengths = (1..=window.slides.len()).map(|axis| x.len(axis)).collect::<Match<Vec<_>>>()?;
    let counts = window.positions(&lengths);
    window.slides.iter().enumerate().try_fold(x, |x, (index, slide)| {
        require(counts[index].saturating_mul(slide.size) <= MAX_TAPS, "it has too many windows")?;
        let last_tap = (counts[index] - 1) * slide.stride - slide.padding[0] + slide.span() - 1;
        require(
            divisor != Divisor::WithPadding || last_tap < lengths[index] + slide.padding[1],
            "runtimes disagree on how many elements a window with gaps has where it passes the padding",
        )?;
        let shares = |position: i64| -> Taps {
            let taps =
                (0..slide.size).map(|tap| position * slide.stride - slide.padding[0] + tap * slide.dilation);
            let inside = taps.filter(|at| (0..lengths[index]).contains(at));
            let count = match divisor {
                Divisor::WithPadding => slide.size as usize,
                Divisor::WithoutPadding => inside.clone().count(),
                Divisor::Fixed(_) => 1,
            };
            inside.map(|at| (at, (count as f64).recip())).collect()
        };
        weighted_sums(x, index + 1, &Vec::from_iter((0..counts[index]).map(shares)))
    })
}

fn unpool<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let (x, slides) = (n.x()?, listed_slides(n, &taps(n)?)?);
    let mut dims = x.dims()?;
    require(dims.len() == slides.len() + 2, "its window does not suit its input")?;
    for (len, slide) in dims[2..].iter_mut().zip(&slides) {
        let overhang = slide.size - slide.stride - slide.padding[0] - slide.padding[1];
        *len = *len * Size::Known(slide.stride) + Size::Known(overhang);
    }
    if n.has(2) {
        let wanted = n.sizes(2)?;
        let agrees = wanted.len() == dims.len()
            && wanted.iter().zip(&dims).skip(2).all(|(a, b)| a.known().is_some_and(|a| b.is(a)));
        require(agrees, "runtimes disagree on what its indices count where `output_shape` changes the size")?;
    }
    let blank = n.e.number(x.dtype, 0.0).broadcast(&[product(&dims)])?;
    put(blank, &[Some(n.term(1)?.flatten()?)], x.flatten()?, Update::Replace)?.reshape(&dims)
}
