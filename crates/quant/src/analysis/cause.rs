//! Why an op's rounding does harm, judged from the values that it rounds.

use litesmith_kernels::statistics::bin_bounds;
use litesmith_tensor::Quantization;

use crate::calibration::Activation;
use crate::params::Range;

/// The widest channel is this many times as wide as the middle one.
const UNEVEN: f64 = 8.0;
/// The range spans this many times the values' root mean square. A bell curve needs about eight.
const FAR_OUT: f64 = 40.0;
const BARS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Values lie outside the range.
    Clipping,
    /// A few channels set a step that is too coarse for the others.
    UnevenChannels,
    /// A few values do.
    Outliers,
    /// The values lie far from zero, which the range has to hold too.
    Offset,
    Weights,
    /// Nothing stands out: there are too few bits.
    Rounding,
}

impl Cause {
    /// `weight_share` is the part of the op's own error that its weights cause.
    pub(super) fn find(
        rounded: Option<(&Activation, &Quantization)>,
        weight_share: f64,
        input: Option<&Activation>,
    ) -> Self {
        let Some((activation, params)) = rounded.filter(|_| weight_share.is_nan() || weight_share < 0.5)
        else {
            // Weights that make up for uneven inputs are uneven themselves.
            return if input.is_some_and(is_uneven) { Self::UnevenChannels } else { Self::Weights };
        };
        let (covered, bins) = (covered(params), || bins(activation));
        let count: f64 = bins().map(|(_, count)| count).sum();
        let clipped: f64 =
            bins().map(|(x, count)| count * (x - x.clamp(covered.min, covered.max)).powi(2)).sum();
        if clipped > count * params.scales[0].powi(2) / 12.0 {
            return Self::Clipping;
        }
        Self::in_range(activation, covered)
    }

    /// Why values that get a range which just holds them may still be lost.
    pub(super) fn of_values(activation: &Activation) -> Self {
        Self::in_range(activation, activation.range())
    }

    fn in_range(activation: &Activation, covered: Range) -> Self {
        let whole = activation.whole();
        let (mean, variance) = (whole.moments(0).0, whole.variance(0));
        if is_uneven(activation) {
            Self::UnevenChannels
        } else if covered.width() > FAR_OUT * (variance + mean * mean).sqrt() {
            Self::Outliers
        } else if covered.width() > FAR_OUT * variance.sqrt() {
            Self::Offset
        } else {
            Self::Rounding
        }
    }

    /// A few words for a table.
    pub fn name(self) -> &'static str {
        match self {
            Self::Clipping => "clipping",
            Self::UnevenChannels => "uneven channels",
            Self::Outliers => "outliers",
            Self::Offset => "far from zero",
            Self::Weights => "rounded weights",
            Self::Rounding => "too few bits",
        }
    }

    /// A clause about the place that has this cause.
    pub fn explain(self) -> &'static str {
        match self {
            Self::Clipping => "its values lie outside the range that its integers cover",
            Self::UnevenChannels => {
                "its columns differ widely in range, and the widest sets the step for all"
            }
            Self::Outliers => "a few large values set a step that is too coarse for the rest",
            Self::Offset => "its values vary little and lie far from zero, which the integers must cover too",
            Self::Weights => "its weights have too few bits",
            Self::Rounding => "its values need more bits",
        }
    }
}

fn is_uneven(activation: &Activation) -> bool {
    let bounds = activation.channels.min.iter().zip(&activation.channels.max);
    let mut widths: Vec<f32> = bounds.map(|(min, max)| max.max(-min)).filter(|&width| width > 0.0).collect();
    widths.sort_by(f32::total_cmp);
    widths.last().is_some_and(|widest| f64::from(widest / widths[(widths.len() - 1) / 2]) > UNEVEN)
}

fn covered(params: &Quantization) -> Range {
    let [min, max] =
        [params.min, params.max].map(|level| (level - params.zero_points[0]) as f64 * params.scales[0]);
    Range { min, max }
}

/// The inner bound and the count of each bin of ordinary values.
fn bins(activation: &Activation) -> impl Iterator<Item = (f64, f64)> {
    let range = activation.range();
    let bins = activation
        .histogram
        .iter()
        .map(|&(bin, count)| (f64::from(bin_bounds(bin.into()).0), f64::from(count)));
    bins.filter(move |(x, _)| (range.min..=range.max).contains(x))
}

/// The values of one tensor, for a plot.
#[derive(Clone, Debug)]
pub struct Distribution {
    pub observed: Range,
    /// The range that its integers cover.
    pub covered: Option<Range>,
    /// The counts in equal parts of both ranges together.
    pub bars: Vec<f64>,
}

impl Distribution {
    pub(super) fn new(activation: &Activation, params: Option<&Quantization>) -> Self {
        let (observed, covered) = (activation.range(), params.map(covered));
        let (whole, mut bars) =
            (covered.map_or(observed, |covered| covered.union(observed)), vec![0.0; BARS]);
        for (x, count) in bins(activation) {
            bars[(((x - whole.min) / whole.width() * BARS as f64) as usize).min(BARS - 1)] += count;
        }
        Self { observed, covered, bars }
    }
}
