//! `Resize` and `Upsample`: by LiteRT's kernels where they give the same, and else from tables of weights.

use litesmith_lower::toolkit::interpolate::{Anchor, Filter, NewAxis, Sampling, Taps, weighted_sums};
use litesmith_lower::toolkit::layout::Channels;
use litesmith_ops::{Interpolation, Resize};

use super::prelude::*;
use super::slicing::listed_axes;

pub static OPERATORS: &[Operator] = &[one("Resize", resize), one("Upsample", resize)];

/// The most taps, of all results along one axis.
const MAX_TAPS: f64 = (1 << 24) as f64;

/// How a position in the result becomes one in the input.
#[derive(Clone, Copy, PartialEq)]
enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    /// As half-pixel, but a single result comes from the first pixel.
    PyTorchHalfPixel,
    HalfPixelOfResult,
    AlignCorners,
    Asymmetric,
    CropAndResize,
}

#[derive(Clone, Copy, PartialEq)]
enum Rounding {
    HalfDown,
    HalfUp,
    Down,
    Up,
    /// Before opset 11: down where the axis grows, and up where it shrinks.
    BySize,
}

struct Method {
    filter: Filter,
    coordinates: Coordinates,
    rounding: Rounding,
    antialiases: bool,
    excludes_outside: bool,
    /// For the positions that a crop has outside the input.
    filler: f64,
}

/// What becomes of one axis.
#[derive(Clone, Copy)]
struct Change<'e> {
    axis: usize,
    len: Size<'e>,
    /// Where it is given, and so need not be the ratio of the lengths.
    scale: Option<f32>,
    /// The ends of the crop, as shares of the axis.
    crop: [f64; 2],
}

fn resize<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let (x, method) = (n.x()?, Method::of(n)?);
    let changes = changes(n, method.coordinates == Coordinates::CropAndResize)?;
    let input = if method.filter == Filter::Nearest { x } else { x.cast(DType::F32) };
    let resized = match method.sampling(input, &changes)? {
        Some(sampling) => {
            let new_axis = |axis: usize| {
                let change = changes.iter().find(|change| change.axis == axis);
                // The nearest pixels are known to be the kernel's.
                let interpolated = change.filter(|_| sampling.filter != Filter::Nearest);
                let step = interpolated.and_then(|change| step_unless_ratio(x, change));
                Ok(NewAxis { len: change.map_or(x.dim(axis)?, |change| change.len), step })
            };
            let axes = (2..x.rank()?).map(new_axis).collect::<Match<Vec<_>>>()?;
            Channels::First.apply(input, |images| sampling.apply(images, &axes))?
        }
        None => changes.iter().try_fold(input, |x, change| method.by_table(x, change))?,
    };
    let is_rounded = resized.dtype != x.dtype && x.dtype.is_integer();
    require(!is_rounded, "runtimes disagree on how interpolated integers are rounded")?;
    Ok(resized)
}

/// A whole scale is the ratio of the lengths, whatever they are.
fn step_unless_ratio(x: Term, change: &Change) -> Option<f64> {
    let is_ratio = |scale: f32| scale.fract() == 0.0 && x.len(change.axis).is_err();
    change.scale.filter(|&scale| !is_ratio(scale)).map(|scale| f64::from(scale).recip())
}

/// The axes that change.
fn changes<'e>(n: &Node<'e>, crops: bool) -> Match<Vec<Change<'e>>> {
    let x = n.x()?;
    let is_given = |index: usize| n.term(index).is_ok_and(|list| list.ty().element_count() != Some(0));
    let numbers = |index: usize| Ok(n.constant(index)?.or_skip()?.to_f64s()?);
    let has_crop_input = n.operator == "Resize" && n.opset >= 11;
    let scales_input = if has_crop_input { 2 } else { 1 };
    let (has_crop, has_scales, has_sizes) =
        (has_crop_input && is_given(1), is_given(scales_input), is_given(3));
    let scales: Match<Vec<f64>> =
        if has_scales { numbers(scales_input) } else { Ok(n.floats("scales")?.unwrap_or_default()) };
    let (scales, lengths) = (scales?, if has_sizes { n.sizes(3)? } else { Vec::new() });
    require(scales.is_empty() != lengths.is_empty(), "it needs either scales or sizes")?;
    let (listed, count) = (n.ints("axes")?, scales.len().max(lengths.len()));
    require(listed.is_some() || count == x.rank()?, "it does not have a scale or a size for each axis")?;
    let axes = listed_axes(listed, count, x.rank()?)?;
    let crop = if crops && has_crop { numbers(1)? } else { [vec![0.0; count], vec![1.0; count]].concat() };
    require(crop.len() == 2 * count, "it does not have a crop for each axis")?;

    let common_scale = common_scale(n, &axes, &lengths)?;
    let (own_symbols, wanted_symbols) = match has_sizes {
        true => (n.walk.shapes.symbols(x)?, n.walk.shapes.fact_of(n.term(3)?).elements().unwrap_or_default()),
        false => Default::default(),
    };
    let mut changes = Vec::new();
    for (index, &axis) in axes.iter().enumerate() {
        let (scale, old) = (common_scale.or(scales.get(index).map(|&scale| scale as f32)), x.dim(axis)?);
        require(scale.is_none_or(|scale| scale.is_normal() && scale > 0.0), "a scale is not positive")?;
        let len = match (scale, old) {
            (None, _) => lengths[index],
            (Some(scale), Size::Known(old)) if common_scale.is_some() => {
                Size::Known((old as f32 * scale).round() as i64)
            }
            (Some(scale), Size::Known(old)) => Size::Known((old as f32 * scale) as i64),
            (Some(scale), _) if scale.fract() == 0.0 => old * Size::Known(scale as i64),
            _ => return None.or_miss("with a scale that is not whole, its sizes must be known"),
        };
        let crop = [crop[index], crop[count + index]];
        let keeps_len = wanted_symbols.get(index).is_some_and(|wanted| wanted.is_same(own_symbols[axis]));
        if crop != [0.0, 1.0] || !scale.map_or(keeps_len, |scale| scale == 1.0) {
            changes.push(Change { axis, len, scale, crop });
        }
    }
    Ok(changes)
}

/// The one scale of all axes, where they keep their ratios.
fn common_scale(n: &Node, axes: &[usize], lengths: &[Size]) -> Match<Option<f32>> {
    let choose = match n.text("keep_aspect_ratio_policy", "stretch")? {
        "stretch" => return Ok(None),
        "not_larger" => f32::min,
        "not_smaller" => f32::max,
        _ => return n.unsupported("keep_aspect_ratio_policy"),
    };
    let ratio = |(&axis, len): (&usize, &Size)| {
        Ok(len.known().or_miss("its sizes must be known")? as f32 / n.x()?.len(axis)? as f32)
    };
    Ok(axes.iter().zip(lengths).map(ratio).collect::<Match<Vec<_>>>()?.into_iter().reduce(choose))
}

impl Method {
    fn of(n: &Node) -> Match<Self> {
        let (is_old, slope) = (n.operator == "Upsample" || n.opset < 11, n.float("cubic_coeff_a", -0.75)?);
        let filter = match n.text("mode", "nearest")? {
            "nearest" => Filter::Nearest,
            "linear" | "bilinear" => Filter::Linear,
            "cubic" => Filter::Cubic(slope),
            _ => return n.unsupported("mode"),
        };
        let coordinates = match n
            .text("coordinate_transformation_mode", if is_old { "asymmetric" } else { "half_pixel" })?
        {
            "half_pixel" => Coordinates::HalfPixel,
            "half_pixel_symmetric" => Coordinates::HalfPixelSymmetric,
            "pytorch_half_pixel" => Coordinates::PyTorchHalfPixel,
            "tf_half_pixel_for_nn" => Coordinates::HalfPixelOfResult,
            "align_corners" => Coordinates::AlignCorners,
            "asymmetric" => Coordinates::Asymmetric,
            "tf_crop_and_resize" => Coordinates::CropAndResize,
            _ => return n.unsupported("coordinate_transformation_mode"),
        };
        let rounding = match n.text("nearest_mode", "round_prefer_floor")? {
            _ if is_old => Rounding::BySize,
            "round_prefer_floor" => Rounding::HalfDown,
            "round_prefer_ceil" => Rounding::HalfUp,
            "floor" => Rounding::Down,
            "ceil" => Rounding::Up,
            _ => return n.unsupported("nearest_mode"),
        };
        Ok(Self {
            filter,
            coordinates,
            rounding,
            antialiases: n.flag("antialias", false)? && filter != Filter::Nearest,
            excludes_outside: n.flag("exclude_outside", false)?,
            filler: n.float("extrapolation_value", 0.0)?,
        })
    }

    /// The toolkit's way to the same result, if there is one. It has kernels, and takes dynamic sizes.
    fn sampling(&self, x: Term, changes: &[Change]) -> Match<Option<Sampling>> {
        let is_spatial = matches!(x.rank()?, 3 | 4) && changes.iter().all(|change| change.axis >= 2);
        if changes.is_empty() || !is_spatial || !x.dtype.is_float() || self.antialiases {
            return Ok(None);
        }
        let has_single_result = changes.iter().any(|change| change.len.is(1));
        let anchor = match (self.filter, self.coordinates) {
            (Filter::Nearest, _) => {
                let agrees =
                    |&anchor: &Anchor| changes.iter().all(|change| self.takes_same_pixels(anchor, x, change));
                [Anchor::FirstPixels, Anchor::Edges].into_iter().find(agrees)
            }
            (Filter::Linear, Coordinates::HalfPixel) => Some(Anchor::Edges),
            (Filter::Linear, Coordinates::PyTorchHalfPixel) if !has_single_result => Some(Anchor::Edges),
            (Filter::Linear, Coordinates::AlignCorners) => Some(Anchor::CornerPixels),
            (Filter::Linear, Coordinates::Asymmetric) => Some(Anchor::FirstPixels),
            _ => None,
        };
        Ok(anchor.map(|anchor| Sampling { filter: self.filter, anchor, antialiases: false }))
    }

    fn takes_same_pixels(&self, anchor: Anchor, x: Term, change: &Change) -> bool {
        let (Ok(from @ 1..), Some(to @ 1..=0xffff)) = (x.len(change.axis), change.len.known()) else {
            let is_whole = change.scale.is_some_and(|scale| scale.fract() == 0.0);
            return match (self.coordinates, self.rounding) {
                (Coordinates::Asymmetric, Rounding::Down) => anchor == Anchor::FirstPixels,
                (Coordinates::Asymmetric, Rounding::BySize) => is_whole,
                (
                    Coordinates::HalfPixel | Coordinates::PyTorchHalfPixel,
                    Rounding::HalfDown | Rounding::HalfUp,
                ) => is_whole,
                (Coordinates::HalfPixelOfResult, Rounding::Down) => anchor == Anchor::Edges,
                _ => false,
            };
        };
        let half_pixel_centers = anchor == Anchor::Edges;
        let kernel = Resize {
            interpolation: Interpolation::Nearest,
            align_corners: false,
            half_pixel_centers,
            result_type: None,
        };
        let agrees = |position: i64| {
            let taken = kernel.nearest(position as usize, from as usize, to as usize) as i64;
            self.taps(position, from, to, change).first().is_some_and(|&(own, _)| own == taken)
        };
        (0..to).all(agrees)
    }

    fn by_table<'e>(&self, x: Term<'e>, change: &Change) -> Match<Term<'e>> {
        let (from, to) = (x.len(change.axis)?, change.len.known().or_miss("its sizes must be known")?);
        let widest = 2.0 * self.filter.reach() / self.narrowing(from, to, change);
        require(from > 0 && to > 0 && to as f64 * widest <= MAX_TAPS, "an axis is empty or too long")?;
        let results: Vec<Taps> = (0..to).map(|position| self.taps(position, from, to, change)).collect();
        let is_outside: Vec<i64> = results.iter().map(|taps| taps.is_empty().into()).collect();
        let anywhere = |taps: Taps| if taps.is_empty() { vec![(0, 1.0)] } else { taps };
        let resized = weighted_sums(x, change.axis, &Vec::from_iter(results.into_iter().map(anywhere)))?;
        if !is_outside.contains(&1) {
            return Ok(resized);
        }
        let is_outside = x.e.constant(Tensor::from_i64s(DType::Bool, &[is_outside.len()], &is_outside));
        Ok(resized.unless(is_outside.spread(&[change.axis], x.rank()?)?, self.filler))
    }

    /// What distances are multiplied by before they are weighed.
    fn narrowing(&self, from: i64, to: i64, change: &Change) -> f64 {
        if self.antialiases { f64::from(scale(from, to, change)).min(1.0) } else { 1.0 }
    }

    /// In float32 as the runtimes have it, so that ties fall the same way.
    fn source(&self, position: i64, from: i64, to: i64, change: &Change) -> f32 {
        let (at, scale, last) = (position as f32, scale(from, to, change), (from - 1) as f32);
        let centred = (at + 0.5) / scale - 0.5;
        let [start, end] = change.crop.map(|share| share as f32);
        match self.coordinates {
            Coordinates::PyTorchHalfPixel | Coordinates::AlignCorners if to == 1 => 0.0,
            Coordinates::HalfPixel | Coordinates::PyTorchHalfPixel => centred,
            Coordinates::HalfPixelSymmetric => {
                centred + from as f32 / 2.0 * (1.0 - to as f32 / (scale * from as f32))
            }
            Coordinates::HalfPixelOfResult => (at + 0.5) / scale,
            Coordinates::AlignCorners => at * last / (to - 1) as f32,
            Coordinates::Asymmetric => at / scale,
            Coordinates::CropAndResize if to == 1 => (start + end) * last / 2.0,
            Coordinates::CropAndResize => start * last + at * (end - start) * last / (to - 1) as f32,
        }
    }

    /// None for a position that a crop has outside the input.
    fn taps(&self, position: i64, from: i64, to: i64, change: &Change) -> Taps {
        let source = f64::from(self.source(position, from, to, change));
        if self.coordinates == Coordinates::CropAndResize && !(0.0..=(from - 1) as f64).contains(&source) {
            return Vec::new();
        }
        let inside = |at: i64| at.clamp(0, from - 1);
        if self.filter == Filter::Nearest {
            let nearest = match self.rounding {
                Rounding::HalfDown => (source - 0.5).ceil(),
                Rounding::HalfUp => (source + 0.5).floor(),
                Rounding::Up => source.ceil(),
                Rounding::BySize if to < from => source.ceil(),
                Rounding::Down | Rounding::BySize => source.floor(),
            };
            return vec![(inside(nearest as i64), 1.0)];
        }
        let narrowing = self.narrowing(from, to, change);
        let reach = self.filter.reach() / narrowing;
        let covered = (source - reach).floor() as i64 + 1..(source + reach).ceil() as i64;
        let counted = covered.filter(|&at| !self.excludes_outside || inside(at) == at);
        let taps: Taps =
            counted.map(|at| (inside(at), self.filter.weight((at as f64 - source) * narrowing))).collect();
        let total: f64 = taps.iter().map(|(_, weight)| weight).sum();
        taps.into_iter().map(|(at, weight)| (at, weight / total)).collect()
    }
}

fn scale(from: i64, to: i64, change: &Change) -> f32 {
    change.scale.unwrap_or(to as f32 / from as f32)
}
