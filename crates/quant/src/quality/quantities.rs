//! Telling the quantities in one output apart, such as boxes in pixels beside scores from 0 to 1.

use std::fmt;

use super::{OutputKind, decibels};
use crate::params::Range;

/// Indices whose deviations differ by more than this factor hold different quantities.
const UNLIKE: f64 = 8.0;
/// Up to this many indices, each may be a quantity of its own. More are features, of which some are always faint.
const MAX_NARROW: usize = 32;
/// Fewer values do not show how much a quantity varies, so its magnitude stands in.
const MIN_VALUES: f64 = 8.0;
/// A variance below this share of the power is the rounding of float32.
const CONSTANT: f64 = 1e-12;
const MAX_RUNS_SHOWN: usize = 4;

/// Sums over expected values, and over the squares of their errors.
#[derive(Clone, Copy, Debug)]
pub struct Totals {
    pub count: f64,
    pub zeros: f64,
    pub sum: f64,
    pub squares: f64,
    pub range: Range,
    pub error: f64,
}

impl Totals {
    pub const EMPTY: Self = Self {
        count: 0.0,
        zeros: 0.0,
        sum: 0.0,
        squares: 0.0,
        range: Range { min: f64::INFINITY, max: f64::NEG_INFINITY },
        error: 0.0,
    };

    pub fn of(expected: f64, actual: f64) -> Self {
        if !(expected.is_finite() && actual.is_finite()) {
            let matches = expected == actual || expected.is_nan() && actual.is_nan();
            return Self { error: if matches { 0.0 } else { f64::INFINITY }, ..Self::EMPTY };
        }
        Self {
            count: 1.0,
            zeros: f64::from(expected == 0.0),
            sum: expected,
            squares: expected * expected,
            range: Range { min: expected, max: expected },
            error: (expected - actual).powi(2),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.zeros += other.zeros;
        self.sum += other.sum;
        self.squares += other.squares;
        self.range = self.range.union(other.range);
        self.error += other.error;
    }

    /// The energy around the mean, if the values vary.
    fn variation(&self) -> Option<f64> {
        let energy = self.squares - self.sum * self.sum / self.count;
        (self.count >= MIN_VALUES && energy > CONSTANT * self.squares).then_some(energy)
    }

    /// What is mostly zero, as after a ReLU, shows no scale of its own.
    fn deviation(&self) -> Option<f64> {
        let energy = self.variation().filter(|_| 2.0 * self.zeros <= self.count)?;
        Some((energy / self.count).sqrt())
    }
}

/// The totals for each index of one axis.
#[derive(Clone, Debug)]
pub struct Axis(pub Vec<Totals>);

/// A part of an output that is judged on its own.
#[derive(Clone, Debug)]
pub struct Quantity {
    pub snr_db: f64,
    /// The axis, and the indices along it. `None` for the whole output.
    part: Option<(usize, Vec<usize>)>,
}

impl Quantity {
    pub(super) const EXACT: Self = Self { snr_db: f64::INFINITY, part: None };

    pub fn is_whole(&self) -> bool {
        self.part.is_none()
    }
}

/// As in `indices 4-9 of axis 2`.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((axis, indices)) = &self.part else { return f.write_str("all of it") };
        let run = |run: &[usize]| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        };
        let mut runs: Vec<String> = indices.chunk_by(|a, b| a + 1 == *b).map(run).collect();
        if runs.len() > MAX_RUNS_SHOWN {
            runs.splice(MAX_RUNS_SHOWN.., ["…".into()]);
        }
        let noun = if indices.len() == 1 { "index" } else { "indices" };
        write!(f, "{noun} {} of axis {axis}", runs.join(", "))
    }
}

impl Axis {
    /// The quantities along this axis, which has this `number` in the output.
    pub fn quantities(&self, number: usize, kind: OutputKind) -> Vec<Quantity> {
        let is_bounded = |&index: &usize| {
            let own = self.0[index].range;
            kind.bounds.is_some_and(|bounds| bounds.min <= own.min && own.max <= bounds.max)
        };
        let (bounded, free): (Vec<usize>, Vec<usize>) = (0..self.0.len()).partition(is_bounded);
        // A class that the samples never show has a score near zero throughout, and is right if it stays there.
        let scores = (!bounded.is_empty()).then(|| (self.pooled_variation(&bounded), bounded));
        let (varying, constant): (Vec<usize>, Vec<usize>) =
            free.into_iter().partition(|&index| self.0[index].variation().is_some());
        // A constant's error counts against its size, or against all that varies if that is more.
        let constants = (!constant.is_empty())
            .then(|| (self.total(&constant).squares + self.own_variation(&varying), constant));
        let others = self.by_scale(varying).into_iter().map(|group| (self.own_variation(&group), group));
        let quantity = |(signal, mut indices): (f64, Vec<usize>)| {
            indices.sort_unstable();
            let snr_db = decibels(signal, self.total(&indices).error);
            Quantity { snr_db, part: (indices.len() < self.0.len()).then_some((number, indices)) }
        };
        scores.into_iter().chain(constants).chain(others).map(quantity).collect()
    }

    /// Groups of indices that vary about as much as each other, from the widest down.
    fn by_scale(&self, indices: Vec<usize>) -> Vec<Vec<usize>> {
        let is_narrow = indices.len() <= MAX_NARROW;
        let least_size = indices.len().div_ceil(MAX_NARROW);
        let (mut ranked, unscaled): (Vec<usize>, Vec<usize>) =
            indices.into_iter().partition(|&index| self.0[index].deviation().is_some());
        let deviation = |index: usize| self.0[index].deviation().unwrap_or(0.0);
        ranked.sort_by(|&a, &b| deviation(b).total_cmp(&deviation(a)));

        let mut groups: Vec<Vec<usize>> = Vec::new();
        for index in ranked {
            // Among many features, only a gap parts two groups.
            let yardstick = |group: &[usize]| group[if is_narrow { 0 } else { group.len() - 1 }];
            match groups.last_mut() {
                Some(group) if deviation(index) * UNLIKE >= deviation(yardstick(group)) => group.push(index),
                _ => groups.push(vec![index]),
            }
        }
        let mut groups = groups.into_iter();
        let mut widest = groups.next().unwrap_or_default();
        let (mut own, faint): (Vec<_>, Vec<_>) = groups.partition(|group| group.len() >= least_size);
        widest.extend(faint.into_iter().flatten().chain(unscaled));
        own.extend((!widest.is_empty()).then_some(widest));
        own
    }

    /// The energy of the values around the mean of each one's own index.
    fn own_variation(&self, indices: &[usize]) -> f64 {
        indices.iter().filter_map(|&index| self.0[index].variation()).sum()
    }

    /// The energy of the values around their common mean.
    fn pooled_variation(&self, indices: &[usize]) -> f64 {
        let total = self.total(indices);
        total.variation().unwrap_or(total.squares)
    }

    fn total(&self, indices: &[usize]) -> Totals {
        let mut total = Totals::EMPTY;
        indices.iter().for_each(|&index| total.merge(&self.0[index]));
        total
    }
}
