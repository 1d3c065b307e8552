//! Resizing along any spatial axes with any filter: by LiteRT's kernels where they agree, and else from tables.
//! The channels come last.

use litesmith_ir::attrs;
use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_ops::{Interpolation, Resize};
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

use super::matmul::linear;
use super::term::{Size, Term};

/// The most entries of a table of positions or weights.
pub(super) const MAX_TABLE: i64 = 1 << 24;
/// Up to this many taps, gathering each is less work than a product with a matrix.
const MAX_GATHERED_TAPS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Filter {
    Nearest,
    Linear,
    /// Keys's kernel, with this slope at a distance of 1.
    Cubic(f64),
}

/// Which points of the old and the new image coincide.
#[derive(Clone, Copy, PartialEq)]
pub enum Anchor {
    /// The centres of their corner pixels.
    CornerPixels,
    /// Their outer edges, which is known as half-pixel centres.
    Edges,
    /// The centres of their first pixels.
    FirstPixels,
}

#[derive(Clone, Copy)]
pub struct Sampling {
    pub filter: Filter,
    pub anchor: Anchor,
    /// Whether the filter widens as the image shrinks.
    pub antialiases: bool,
}

/// What becomes of one spatial axis.
#[derive(Clone, Copy)]
pub struct NewAxis<'e> {
    pub len: Size<'e>,
    /// How many old pixels a new one spans, where that is not the ratio of the lengths.
    pub step: Option<f64>,
}

/// The positions that one result comes from, each with its weight.
pub type Taps = Vec<(i64, f64)>;

impl Sampling {
    pub fn apply<'e>(self, x: Term<'e>, axes: &[NewAxis<'e>]) -> Match<Term<'e>> {
        require(x.rank()? == axes.len() + 2, "its output size does not suit its input")?;
        let lengths = &x.shape()?[1..];
        let kernel = self.kernel().filter(|_| x.dtype.is_float() && axes.len() <= 2);
        if let Some(kernel) = kernel
            && axes.iter().zip(lengths).all(|(&axis, &len)| self.agrees(kernel, len, axis))
        {
            return with_kernel(kernel, x.widened(), axes);
        }
        let x = if self.filter == Filter::Nearest { x } else { x.cast(DType::F32) };
        (1..).zip(axes).try_fold(x, |x, (axis, new)| {
            let (from, to) = (x.len(axis)?, new.len.known().or_miss("its sizes must be known")?);
            let sizes = 1..=MAX_TABLE / MAX_GATHERED_TAPS as i64;
            require(sizes.contains(&from) && sizes.contains(&to), "an axis is empty or too long")?;
            let step = self.step(from, to, new.step);
            require(
                step * to as f32 <= 2.0 * from as f32 || step == 0.0 || to == 1 || !self.antialiases,
                "its scale does not suit its sizes",
            )?;
            weighted_sums(
                x,
                axis,
                &(0..to).map(|position| self.taps(position, from, step)).collect::<Vec<_>>(),
            )
        })
    }

    fn kernel(self) -> Option<Resize> {
        let interpolation = match self.filter {
            Filter::Nearest => Interpolation::Nearest,
            Filter::Linear if !self.antialiases => Interpolation::Bilinear,
            _ => return None,
        };
        let (align_corners, half_pixel_centers) =
            (self.anchor == Anchor::CornerPixels, self.anchor == Anchor::Edges);
        Some(Resize { interpolation, align_corners, half_pixel_centers, result_type: None })
    }

    /// Whether `kernel`, whose step is always the ratio of the lengths, gives the same result along this axis.
    fn agrees(self, kernel: Resize, from: i64, axis: NewAxis) -> bool {
        let Some(step) = axis.step.filter(|_| self.anchor != Anchor::CornerPixels) else { return true };
        let Some(to @ 1..=MAX_TABLE) = axis.len.known().filter(|_| from > 0) else { return false };
        let takes_same_pixel = |position: i64| {
            let taken = kernel.nearest(position as usize, from as usize, to as usize);
            self.taps(position, from, step as f32)[0].0 == taken as i64
        };
        step as f32 == self.step(from, to, None)
            || self.filter == Filter::Nearest && (0..to).all(takes_same_pixel)
    }

    /// In float32 as the frameworks have it, so that ties fall the same way.
    fn step(self, from: i64, to: i64, given: Option<f64>) -> f32 {
        match self.anchor {
            Anchor::CornerPixels if to == 1 => 0.0,
            Anchor::CornerPixels => (from - 1) as f32 / (to - 1) as f32,
            _ => given.map_or(from as f32 / to as f32, |step| step as f32),
        }
    }

    fn taps(self, position: i64, len: i64, step: f32) -> Taps {
        if self.antialiases {
            return self.widened_taps(position, len, step);
        }
        let shift = if self.anchor == Anchor::Edges { 0.5 } else { 0.0 };
        let scaled = (position as f32 + shift) * step;
        let inside = |at: i64| at.clamp(0, len - 1);
        if self.filter == Filter::Nearest {
            let at = if self.anchor == Anchor::CornerPixels { scaled.round() } else { scaled };
            return vec![(inside(at as i64), 1.0)];
        }
        let (source, reach) = (f64::from(scaled - shift).min(MAX_TABLE as f64), self.filter.reach() as i64);
        let neighbours = (1 - reach..=reach).map(|offset| source.floor() as i64 + offset);
        neighbours.map(|at| (inside(at), self.filter.weight(at as f64 - source))).collect()
    }

    /// As in Pillow: the pixels outside are left out, and the weights of the others add up to 1.
    fn widened_taps(self, position: i64, len: i64, step: f32) -> Taps {
        let (centre, width) = ((position as f64 + 0.5) * f64::from(step), f64::from(step.max(1.0)));
        let reach = self.filter.reach() * width;
        let covered = ((centre - reach + 0.5) as i64).max(0)..((centre + reach + 0.5) as i64).min(len);
        let taps: Taps =
            covered.map(|at| (at, self.filter.weight((at as f64 + 0.5 - centre) / width))).collect();
        let total: f64 = taps.iter().map(|(_, weight)| weight).sum();
        taps.into_iter()
            .map(|(at, weight)| (at, if total == 0.0 { weight } else { weight / total }))
            .collect()
    }
}

impl Filter {
    /// The distance from which the weight is zero.
    pub fn reach(self) -> f64 {
        if let Self::Cubic(_) = self { 2.0 } else { 1.0 }
    }

    pub fn weight(self, distance: f64) -> f64 {
        let x = distance.abs();
        match self {
            _ if x >= self.reach() => 0.0,
            Self::Cubic(slope) if x <= 1.0 => ((slope + 2.0) * x - (slope + 3.0)) * x * x + 1.0,
            Self::Cubic(slope) => (((x - 5.0) * x + 8.0) * x - 4.0) * slope,
            _ => 1.0 - x,
        }
    }
}

fn with_kernel<'e>(kernel: Resize, x: Term<'e>, axes: &[NewAxis<'e>]) -> Match<Term<'e>> {
    if let [axis] = *axes {
        let height = NewAxis { len: Size::Known(1), step: None };
        return with_kernel(kernel, x.with_axis(1)?, &[height, axis])?.without_axes(&[1]);
    }
    let lengths: Vec<Size> = axes.iter().map(|axis| axis.len).collect();
    if lengths.iter().zip(&x.shape()?[1..]).all(|(new, &old)| new.is(old)) {
        return Ok(x);
    }
    let is_nearest = kernel.interpolation == Interpolation::Nearest;
    let def = if is_nearest { &tfl::RESIZE_NEAREST_NEIGHBOR } else { &tfl::RESIZE_BILINEAR };
    let attrs =
        attrs!["align_corners" => kernel.align_corners, "half_pixel_centers" => kernel.half_pixel_centers];
    x.e.build(def, &[x, x.e.vector(&lengths)?], attrs)
}

/// Gives `axis` an element for each of `results`.
pub fn weighted_sums<'e>(x: Term<'e>, axis: usize, results: &[Taps]) -> Match<Term<'e>> {
    let (e, len) = (x.e, x.len(axis)?);
    let width = results.iter().map(Vec::len).max().unwrap_or(0);
    if width > MAX_GATHERED_TAPS {
        require(
            len.saturating_mul(results.len() as i64) <= MAX_TABLE,
            "its table of weights would be too large",
        )?;
        let mut matrix = vec![0.0f32; results.len() * len as usize];
        for (row, taps) in matrix.chunks_exact_mut(len as usize).zip(results) {
            taps.iter().for_each(|&(at, weight)| row[at as usize] += weight as f32);
        }
        let matrix = e.constant(Tensor::new(&[results.len(), len as usize], matrix));
        return x.along_last(axis, |rows| linear(rows, matrix));
    }
    let mut total: Option<Term> = None;
    for tap in 0..width {
        let (positions, weights): (Vec<i64>, Vec<f64>) =
            results.iter().map(|taps| taps.get(tap).copied().unwrap_or((0, 0.0))).unzip();
        if weights.iter().all(|&weight| weight == 0.0) {
            continue;
        }
        let is_identity = positions.iter().copied().eq(0..len);
        let mut term = if is_identity { x } else { x.gather(axis, e.list(&positions), 0)? };
        if weights.iter().any(|&weight| weight != 1.0) {
            let weights = e.constant(Tensor::from_f64s(x.dtype, &[weights.len()], &weights));
            term = term * weights.spread(&[0], x.rank()? - axis)?;
        }
        total = Some(total.map_or(term, |total| total + term));
    }
    total.or_miss("no element has a weight")
}
