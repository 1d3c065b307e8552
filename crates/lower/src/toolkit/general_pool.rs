//! Pools along one to three axes, with any padding, rounding and dilation, and adaptive ones. The channels come last.

use std::ops::Range;

use litesmith_ir::DYNAMIC;
use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_ops::Slide;
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

use super::indexing::take_along;
use super::interpolate::{MAX_TABLE, weighted_sums};
use super::pool::{Pooling, pool};
use super::sort::{Extreme, arg_extremum};
use super::term::{Size, Term, product, sizes};
use super::window::{self, pads_as_same};

/// How a window moves along each spatial axis.
#[derive(Clone)]
pub struct PoolWindow {
    pub slides: Vec<Slide>,
    /// Whether a last window counts that reaches past the padding, if it starts before that. Known as ceil mode.
    pub rounds_up: bool,
}

/// What the sum over a window is divided by.
#[derive(Clone, Copy, PartialEq)]
pub enum Divisor {
    /// The number of its elements that lie in the input or in the padding.
    WithPadding,
    WithoutPadding,
    Fixed(i64),
}

/// For each spatial axis and each window along it, the positions that the window covers.
pub struct Coverage(Vec<Vec<Vec<i64>>>);

impl PoolWindow {
    /// The number of windows along axes of these lengths.
    pub fn positions(&self, lengths: &[i64]) -> Vec<i64> {
        let count =
            |(slide, &len): (Slide, &i64)| slide.positions(litesmith_ir::Dim::from_size(len)).to_size();
        self.padded_slides(lengths).into_iter().zip(lengths).map(count).collect()
    }

    /// The slides, with padding at the end in place of rounding up.
    fn padded_slides(&self, lengths: &[i64]) -> Vec<Slide> {
        let extend = |(slide, &len): (&Slide, &i64)| {
            let [low, high] = slide.padding;
            let mut most = (high + slide.stride - 1).min(slide.span() - 1).max(high);
            if len != DYNAMIC {
                let unreached = (len + low + most - slide.span()).rem_euclid(slide.stride);
                most = (most - unreached).max(high);
            }
            Slide { padding: [low, if self.rounds_up { most } else { high }], ..*slide }
        };
        self.slides.iter().zip(lengths).map(extend).collect()
    }

    fn lengths(&self, x: Term) -> Match<&'static [i64]> {
        let lengths = spatial_shape(x)?;
        require(lengths.len() == self.slides.len(), "its window does not suit its input")?;
        require((1..=3).contains(&lengths.len()), "LiteRT pools along at most 3 axes")?;
        Ok(lengths)
    }

    pub fn max<'e>(&self, x: Term<'e>) -> Match<Term<'e>> {
        let lengths = self.lengths(x)?;
        if !x.dtype.is_float() || self.slides.iter().any(|slide| slide.dilation > 1) {
            return Ok(self.coverage(x)?.max(x)?[0]);
        }
        let (mut x, mut slides) = (x.widened(), self.padded_slides(lengths));
        let is_same = is_padded(&slides) && pads_as_same(&slides, lengths);
        // Delegates take a pad with zeros, but not one with minus infinity.
        if !is_same && is_never_negative(x) {
            x = window::padded(x, &window::of_slides(&slides, false), 0.0)?;
            slides.iter_mut().for_each(|slide| slide.padding = [0, 0]);
        }
        with_kernel(Pooling::Max, x, &slides, is_same)
    }

    pub fn average<'e>(&self, x: Term<'e>, divisor: Divisor) -> Match<Term<'e>> {
        let (x, lengths) = (x.widened(), self.lengths(x)?);
        require(self.slides.iter().all(|slide| slide.dilation == 1), "LiteRT averages only neighbours")?;
        let slides = self.padded_slides(lengths);
        if divisor == Divisor::WithoutPadding && is_padded(&slides) && pads_as_same(&slides, lengths) {
            return with_kernel(Pooling::Average, x, &slides, true);
        }
        // The kernel divides by the size of the window, which is then made up for.
        let means = with_kernel(Pooling::Average, x, &slides, false)?;
        match divisor {
            Divisor::Fixed(count) => {
                let size: f64 = slides.iter().map(|slide| slide.size as f64).product();
                Ok(means * (size / count as f64))
            }
            Divisor::WithPadding if slides == self.slides => Ok(means),
            _ if !is_padded(&slides) => Ok(means),
            _ => Ok(means * self.corrections(x, divisor == Divisor::WithPadding)?),
        }
    }

    /// For each window, its size over the number of elements that count.
    fn corrections<'e>(&self, x: Term<'e>, counts_padding: bool) -> Match<Term<'e>> {
        let lengths = known_lengths(x)?;
        let counts = self.positions(lengths);
        check_table(&counts)?;
        let mut factors = vec![1.0];
        for ((slide, len), &count) in self.slides.iter().zip(lengths).zip(&counts) {
            let [before, after] = if counts_padding { slide.padding } else { [0, 0] };
            let counted = |start: i64| (start + slide.size).min(len + after) - start.max(-before);
            let starts = (0..count).map(|index| index * slide.stride - slide.padding[0]);
            let own: Vec<f64> = starts.map(|start| slide.size as f64 / counted(start) as f64).collect();
            factors = factors.iter().flat_map(|outer| own.iter().map(move |inner| outer * inner)).collect();
        }
        let shape = super::layout::around(counts.iter().map(|&count| count as usize), 1);
        Ok(x.e.constant(Tensor::from_f64s(DType::F32, &shape, &factors)))
    }

    pub fn coverage(&self, x: Term) -> Match<Coverage> {
        self.lengths(x)?;
        let lengths = known_lengths(x)?;
        let along = |((slide, &len), count): ((&Slide, &i64), i64)| {
            check_table(&[count, slide.size])?;
            let covered = |index: i64| {
                let taps =
                    (0..slide.size).map(|tap| index * slide.stride - slide.padding[0] + tap * slide.dilation);
                taps.filter(|position| (0..len).contains(position)).collect()
            };
            Ok((0..count).map(covered).collect())
        };
        self.slides
            .iter()
            .zip(lengths)
            .zip(self.positions(lengths))
            .map(along)
            .collect::<Match<_>>()
            .map(Coverage)
    }
}

fn spatial_shape(x: Term) -> Match<&'static [i64]> {
    let [_, lengths @ .., _] = x.shape()? else { return None.or_miss("its input has no channels") };
    Ok(lengths)
}

fn known_lengths(x: Term) -> Match<&'static [i64]> {
    Some(spatial_shape(x)?).filter(|lengths| !lengths.contains(&DYNAMIC)).or_miss("its sizes must be known")
}

fn check_table(shape: &[i64]) -> Match {
    let len = shape.iter().fold(1, |len: i64, &size| len.saturating_mul(size));
    require(
        (0..=MAX_TABLE).contains(&len),
        "it has too many windows for a step that LiteRT has no kernel for",
    )
}

fn is_padded(slides: &[Slide]) -> bool {
    slides.iter().any(|slide| slide.padding != [0, 0])
}

fn is_never_negative(x: Term) -> bool {
    match x.made_by(&tfl::TRANSPOSE) {
        Ok([source]) => is_never_negative(source),
        Err(_) => [&tfl::RELU, &tfl::RELU6].into_iter().any(|def| x.made_by::<1>(def).is_ok()),
    }
}

fn with_kernel<'e>(pooling: Pooling, x: Term<'e>, slides: &[Slide], is_same: bool) -> Match<Term<'e>> {
    if let [slide] = *slides {
        return with_kernel(pooling, x.with_axis(1)?, &[Slide::STILL, slide], is_same)?.without_axes(&[1]);
    }
    let size: Vec<i64> = slides.iter().map(|slide| slide.size).collect();
    pool(pooling, x, &size, &window::of_slides(slides, is_same))
}

impl Coverage {
    /// `counts` windows along each spatial axis, as even as they can be. They overlap where the count does not divide.
    pub fn adaptive(x: Term, counts: &[i64]) -> Match<Self> {
        let lengths = known_lengths(x)?;
        require(lengths.len() == counts.len(), "its output size does not suit its input")?;
        let along = |(&len, &count): (&i64, &i64)| {
            check_table(&[len.saturating_add(count)])?;
            Ok((0..count).map(|index| adaptive_window(index, len, count).collect()).collect())
        };
        lengths.iter().zip(counts).map(along).collect::<Match<_>>().map(Self)
    }

    /// The maxima, and the position of the first of each in the flattened spatial axes.
    pub fn max<'e>(&self, x: Term<'e>) -> Match<[Term<'e>; 2]> {
        let (e, mut dims) = (x.e, x.dims()?);
        let spatial = &dims[1..dims.len() - 1];
        let mut positions =
            e.count(product(spatial), 0, 2)?.reshape(&[spatial, &[Size::Known(1)]].concat())?;
        positions = positions.broadcast(&dims)?;
        let mut values = x.widened();
        // Going from the last axis to the first finds the same element as reading each window row by row.
        for (index, windows) in self.0.iter().enumerate().rev() {
            let (axis, table) = (index + 1, table(x, windows)?);
            let lines = [product(&dims[..axis]), dims[axis], product(&dims[axis + 1..])];
            let candidates = values.reshape(&lines)?.gather(1, table, 0)?;
            let best = arg_extremum(candidates, 2, Extreme::Largest)?.with_axis(2)?;
            dims[axis] = Size::Known(windows.len() as i64);
            values = candidates.reduce(&tfl::REDUCE_MAX, &[2])?.reshape(&dims)?;
            positions =
                take_along(positions.reshape(&lines)?.gather(1, table, 0)?, 2, best)?.reshape(&dims)?;
        }
        Ok([values, positions])
    }

    fn average<'e>(&self, x: Term<'e>) -> Match<Term<'e>> {
        (1..).zip(&self.0).try_fold(x.widened(), |x, (axis, windows)| {
            let shares =
                |window: &Vec<i64>| window.iter().map(|&at| (at, 1.0 / window.len() as f64)).collect();
            weighted_sums(x, axis, &windows.iter().map(shares).collect::<Vec<_>>())
        })
    }
}

fn adaptive_window(index: i64, len: i64, count: i64) -> Range<i64> {
    index * len / count..((index + 1) * len + count - 1) / count
}

/// A row for each window. The shorter ones repeat their last position, which changes no maximum.
fn table<'e>(x: Term<'e>, windows: &[Vec<i64>]) -> Match<Term<'e>> {
    require(windows.iter().all(|window| !window.is_empty()), "a window covers only padding")?;
    let width = windows.iter().map(Vec::len).max().unwrap_or(0);
    let rows = windows.iter().flat_map(|window| (0..width).map(|tap| window[tap.min(window.len() - 1)]));
    x.e.list(&rows.collect::<Vec<_>>()).reshape(&sizes(&[windows.len() as i64, width as i64]))
}

/// Pools each spatial axis down to its entry of `counts`.
pub fn adaptive_pool<'e>(pooling: Pooling, x: Term<'e>, counts: &[Size<'e>]) -> Match<Term<'e>> {
    let lengths = spatial_shape(x)?;
    require(lengths.len() == counts.len(), "its output size does not suit its input")?;
    let whole: Vec<usize> = (1..=counts.len()).filter(|&axis| counts[axis - 1].is(1)).collect();
    let x =
        x.reduce_over(if pooling == Pooling::Max { &tfl::REDUCE_MAX } else { &tfl::MEAN }, &whole, true)?;
    let counts: Option<Vec<i64>> =
        counts.iter().map(|count| count.known().filter(|&count| count > 0)).collect();
    let (lengths, counts) = (known_lengths(x)?, counts.or_miss("its sizes must be known")?);
    if lengths == counts {
        return Ok(x);
    }
    let even = |(&len, &count): (&i64, &i64)| {
        (len > 0 && len % count == 0).then_some(Slide {
            size: len / count,
            stride: len / count,
            ..Slide::STILL
        })
    };
    let slides: Option<Vec<Slide>> = lengths.iter().zip(&counts).map(even).collect();
    match (slides.map(|slides| PoolWindow { slides, rounds_up: false }), pooling) {
        (Some(window), Pooling::Max) => window.max(x),
        (Some(window), Pooling::Average) => window.average(x, Divisor::WithPadding),
        (None, Pooling::Max) => Ok(Coverage::adaptive(x, &counts)?.max(x)?[0]),
        (None, Pooling::Average) => Coverage::adaptive(x, &counts)?.average(x),
    }
}
