//! Choosing the scale and the zero point for a range of real numbers.

use litesmith_ir::def::FixedRange;
use litesmith_tensor::{Granularity, Quantization};

/// A range narrower than this is taken to be a rounding error around a single value.
const MIN_WIDTH: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub min: f64,
    pub max: f64,
}

impl Range {
    pub const ZERO: Self = Self { min: 0.0, max: 0.0 };

    pub fn around_zero(magnitude: f64) -> Self {
        Self { min: -magnitude, max: magnitude }
    }

    /// The real numbers that the first scale of `params` covers.
    pub fn of(params: &Quantization) -> Self {
        let real = |level: i64| (level - params.zero_points[0]) as f64 * params.scales[0];
        Self { min: real(params.min), max: real(params.max) }
    }

    /// The range around it whose signed 8-bit scale has the zero point 0.
    pub fn without_zero_point(self) -> Self {
        Self { min: -self.magnitude() * 128.0 / 127.0, max: self.magnitude() }
    }

    pub fn union(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    pub fn width(self) -> f64 {
        self.max - self.min
    }

    pub fn magnitude(self) -> f64 {
        self.max.max(-self.min)
    }

    /// An observed range with zero in it, and wide enough to divide by.
    pub fn padded(self) -> Self {
        let Self { min, max } = self.union(Self::ZERO);
        if max - min < MIN_WIDTH {
            Self { min: min - MIN_WIDTH, max: max + MIN_WIDTH }
        } else {
            Self { min, max }
        }
    }

    /// A constant's range, or a small one in place of none. `largest` is the magnitude of the whole tensor.
    pub fn or_least(self, largest: f64) -> Self {
        let relative = largest * MIN_WIDTH;
        let least = if relative > 1e-30 { relative.min(MIN_WIDTH / 2.0) } else { MIN_WIDTH / 2.0 };
        if self.magnitude() < least { Self::around_zero(least) } else { self }
    }
}

impl From<(f32, f32)> for Range {
    fn from((min, max): (f32, f32)) -> Self {
        Self { min: min.into(), max: max.into() }
    }
}

impl From<std::ops::Range<f64>> for Range {
    fn from(bounds: std::ops::Range<f64>) -> Self {
        Self { min: bounds.start, max: bounds.end }
    }
}

/// The integers that a tensor is stored in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    pub bits: u32,
    pub signed: bool,
    /// Whether the least integer goes unused, so that zero is in the middle.
    pub narrow: bool,
    /// Whether the zero point must be 0.
    pub symmetric: bool,
}

impl Format {
    /// LiteRT's 16-bit kernels take no zero point.
    pub fn activations(bits: u32, signed: bool) -> Self {
        Self { bits, signed, narrow: false, symmetric: bits > 8 }
    }

    pub fn weights(bits: u32, signed: bool) -> Self {
        Self { bits, signed, narrow: true, symmetric: signed }
    }

    pub fn of(params: &Quantization) -> Self {
        Self::activations(params.bits, params.signed)
    }

    pub fn params(self, range: Range) -> Quantization {
        self.per_group(&[range], Granularity::Tensor)
    }

    pub fn per_group(self, ranges: &[Range], granularity: Granularity) -> Quantization {
        let (min, max) = Quantization::full_range(self.bits, self.signed);
        let min = min + i64::from(self.narrow);
        let fit = |range: &Range| match self.symmetric {
            true => (range.magnitude() / max as f64, 0),
            false => {
                let range = range.union(Range::ZERO);
                let scale = range.width() / (max - min) as f64;
                (scale, zero_point(range, scale, min, max))
            }
        };
        let (scales, zero_points) = ranges.iter().map(fit).unzip();
        Quantization { bits: self.bits, signed: self.signed, min, max, granularity, scales, zero_points }
    }

    /// The parameters that a kernel dictates for its result.
    pub fn fixed(self, range: FixedRange) -> Quantization {
        let (min, max) = Quantization::full_range(self.bits, self.signed);
        let levels = (max - min + 1) as f64;
        let (scale, zero_point) = match range {
            FixedRange::Unit if !self.symmetric => (1.0 / levels, min),
            FixedRange::Unit | FixedRange::SignedUnit => (2.0 / levels, (min + max + 1) / 2),
            FixedRange::LogProbability => (16.0 / levels, max),
        };
        Quantization::per_tensor(self.bits, self.signed, scale, zero_point)
    }
}

/// Worked out from the end of the range at which rounding errs least.
fn zero_point(range: Range, scale: f64, min: i64, max: i64) -> i64 {
    let from =
        |level: i64, bound: f64| (level as f64 - bound / scale, (level as f64).abs() + (bound / scale).abs());
    let (low, high) = (from(min, range.min), from(max, range.max));
    ((if low.1 < high.1 { low.0 } else { high.0 }).round() as i64).clamp(min, max)
}

/// Parameters for activations that hold `range` and all that `others` do, if those are signed and have one scale each.
pub fn covering<'a>(
    others: impl IntoIterator<Item = &'a Quantization>,
    mut range: Range,
) -> Option<Quantization> {
    let mut bits = None;
    for params in others {
        if params.granularity != Granularity::Tensor || !params.signed {
            return None;
        }
        range = range.union(Range::of(params));
        bits = bits.max(Some(params.bits));
    }
    Some(Format::activations(bits?, true).params(range))
}

/// The same real numbers on signed or unsigned integers.
pub fn with_sign(params: &Quantization, signed: bool) -> Quantization {
    let shift = Quantization::full_range(params.bits, signed).0
        - Quantization::full_range(params.bits, params.signed).0;
    let zero_points = params.zero_points.iter().map(|zero_point| zero_point + shift).collect();
    Quantization { signed, min: params.min + shift, max: params.max + shift, zero_points, ..params.clone() }
}

/// The parameters of a bias, which is added to sums of products with these `scales`.
pub fn for_sums(bits: u32, scales: Vec<f64>) -> Quantization {
    let granularity = if scales.len() > 1 { Granularity::Axis(0) } else { Granularity::Tensor };
    Quantization {
        granularity,
        zero_points: vec![0; scales.len()],
        scales,
        ..Quantization::per_tensor(bits, true, 1.0, 0)
    }
}
