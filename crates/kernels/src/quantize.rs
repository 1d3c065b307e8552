//! Rounding weights to integers, and finding the ranges that they are rounded over.
//!
//! A tensor is a series of runs of equal length, which take their parameters from a list in turn.

use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, SimdOp};

use crate::binary::{maximum, minimum};
use crate::reduce::{inlined_range, range};
use crate::simd::{self, Run, vectorized};
use crate::threads::for_rows;

/// The least and the greatest value of each of `groups`.
pub fn ranges(values: &[f32], run: usize, groups: usize) -> Vec<(f32, f32)> {
    let mut ranges = vec![(0.0, 0.0); groups];
    let len = values.len() / groups.max(1);
    for_rows(&mut ranges, 1, len, &|first, ranges| {
        for (group, bounds) in (first..).zip(ranges) {
            let runs = values.chunks(run).skip(group).step_by(groups).map(range);
            *bounds = runs.reduce(|a, b| (minimum(a.0, b.0), maximum(a.1, b.1))).unwrap_or_default();
        }
    });
    ranges
}

/// The greatest magnitude in each run.
pub fn peaks(values: &[f32], run: usize) -> Vec<f32> {
    let mut peaks = vec![0.0; values.len() / run];
    vectorized(
        #[inline(always)]
        || {
            for (peak, run) in peaks.iter_mut().zip(values.chunks_exact(run)) {
                // The bits of magnitudes sort as the floats do, and integer maxima vectorize.
                *peak = f32::from_bits(run.iter().fold(0, |peak, value| peak.max(value.abs().to_bits())));
            }
        },
    );
    peaks
}

/// Multiplies each row, element by element, by `factors`.
pub fn scale_columns(rows: &mut [f32], factors: &[f32]) {
    vectorized(
        #[inline(always)]
        || {
            for row in rows.chunks_exact_mut(factors.len()) {
                row.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
            }
        },
    );
}

/// Moves `values` to the nearest of 255 levels around zero, as a kernel with quantized weights does to its input.
pub fn round_symmetrically(values: &mut [f32]) {
    let (low, high) = range(values);
    let largest = maximum(-low, high);
    if largest > 0.0 {
        vectorized(
            #[inline(always)]
            || {
                values
                    .iter_mut()
                    .for_each(|value| *value = round(*value * (127.0 / largest)) * (largest / 127.0))
            },
        );
    }
}

/// The same with 256 levels that span the values and zero.
pub fn round_asymmetrically(values: &mut [f32]) {
    let (low, high) = range(values);
    let (min, max) = (f64::from(low).min(0.0), f64::from(high).max(0.0));
    if min < max {
        let scale = (max - min) / 255.0;
        let (zero_point, scale) = ((-128.0 - min / scale).round() as f32, scale as f32);
        let level = |value: f32| round(zero_point + value * (1.0 / scale)).clamp(-128.0, 127.0);
        vectorized(
            #[inline(always)]
            || values.iter_mut().for_each(|value| *value = (level(*value) - zero_point) * scale),
        );
    }
}

/// `output = weights · vector`, where each `run` of a row of weights has the next of `scales`.
pub fn row_product(vector: &[f32], weights: &[i8], scales: &[f64], run: usize, output: &mut [f32]) {
    const LANES: usize = 16;
    let runs = vector.len() / run;
    for_rows(output, 1, vector.len(), &|first, output| {
        let rows = weights[first * vector.len()..].chunks_exact(vector.len());
        let rows = rows.zip(scales[first * runs..].chunks_exact(runs));
        vectorized(
            #[inline(always)]
            || {
                for (output, (row, scales)) in output.iter_mut().zip(rows) {
                    let mut totals = [0.0f32; LANES];
                    for ((weights, inputs), &scale) in row.chunks(run).zip(vector.chunks(run)).zip(scales) {
                        let (weights, inputs) = (weights.as_chunks::<LANES>(), inputs.as_chunks::<LANES>());
                        let mut sums = [0.0f32; LANES];
                        for (weights, inputs) in weights.0.iter().zip(inputs.0) {
                            (0..LANES).for_each(|lane| sums[lane] += f32::from(weights[lane]) * inputs[lane]);
                        }
                        let rest: f32 = weights.1.iter().zip(inputs.1).map(|(&a, b)| f32::from(a) * b).sum();
                        let rest = rest / LANES as f32;
                        (0..LANES).for_each(|lane| totals[lane] += (sums[lane] + rest) * scale as f32);
                    }
                    *output = totals.iter().sum();
                }
            },
        );
    });
}

/// The parameters of one group: `real = scale * (stored - zero_point)`.
#[derive(Clone, Copy, Debug)]
pub struct Params {
    pub scale: f32,
    pub zero_point: f32,
}

/// The scales of a tensor's runs.
#[derive(Clone, Copy)]
pub struct RunParams<'a> {
    pub run: usize,
    pub each: &'a [Params],
    /// The least and the greatest level.
    pub levels: [f32; 2],
}

/// Rounds to the nearest level, halves away from zero. `stored` has one or two bytes for each value.
pub fn to_integers(values: &[f32], params: RunParams, stored: &mut [u8]) {
    // Unlike `as`, which saturates, taking the low bits of this sum vectorizes.
    const UNITS_IN_LAST_PLACE: f32 = (3 << 22) as f32;
    let [min, max] = params.levels;
    let bits = move |x: f32, params: Params| {
        (within(round(x / params.scale) + params.zero_point, min, max) + UNITS_IN_LAST_PLACE).to_bits()
    };
    if stored.len() == values.len() {
        convert(values, params, stored, move |x, params| bits(x, params) as u8);
    } else {
        convert(values, params, stored.as_chunks_mut().0, move |x, params| {
            (bits(x, params) as u16).to_le_bytes()
        });
    }
}

/// As `f32::round`, in a form that vectorizes: the addend is the greatest float below a half.
#[inline(always)]
fn round(x: f32) -> f32 {
    (x + 0.499_999_97f32.copysign(x)).trunc()
}

/// NaN gives `min`.
#[inline(always)]
pub(crate) fn within(x: f32, min: f32, max: f32) -> f32 {
    let x = if x > min { x } else { min };
    if x < max { x } else { max }
}

/// The values that `stored`, of one or two bytes each, stands for.
pub fn from_integers(stored: &[u8], signed: bool, params: RunParams, values: &mut [f32]) {
    let real = |level: f32, params: Params| (level - params.zero_point) * params.scale;
    match (stored.len() == values.len(), signed) {
        (true, true) => convert(stored, params, values, |x, params| real((x as i8).into(), params)),
        (true, false) => convert(stored, params, values, |x, params| real(x.into(), params)),
        (false, true) => convert(stored.as_chunks().0, params, values, |x, params| {
            real(i16::from_le_bytes(x).into(), params)
        }),
        (false, false) => convert(stored.as_chunks().0, params, values, |x, params| {
            real(u16::from_le_bytes(x).into(), params)
        }),
    }
}

fn convert<A: Copy + Sync, B: Send>(
    input: &[A],
    params: RunParams,
    output: &mut [B],
    function: impl Fn(A, Params) -> B + Copy + Sync,
) {
    for_rows(output, params.run, params.run, &|first, output| {
        vectorized(
            #[inline(always)]
            // What the closure owns cannot be changed by its stores, and so stays in registers.
            move || {
                let (function, run) = (function, params.run);
                let each = params.each.iter().cycle().skip(first % params.each.len());
                for ((output, input), &params) in
                    output.chunks_mut(run).zip(input[first * run..].chunks(run)).zip(each)
                {
                    output.iter_mut().zip(input).for_each(|(y, &x)| *y = function(x, params));
                }
            },
        );
    });
}

/// For each run, the scale with the least squared error on the levels from `min` to `max`, among a few
/// that clip its largest magnitude a little or not at all.
pub fn best_scales(values: &[f32], run: usize, levels: [f32; 2]) -> Vec<f32> {
    let mut scales = vec![0.0; values.len() / run];
    for_rows(&mut scales, 1, run * SHARES.len(), &|first, scales| {
        ScaleSearch { values: &values[first * run..], run, levels, scales }.run();
    });
    scales
}

const SHARES: [f32; 6] = [1.0, 0.96, 0.92, 0.88, 0.84, 0.8];

struct ScaleSearch<'a> {
    values: &'a [f32],
    run: usize,
    levels: [f32; 2],
    scales: &'a mut [f32],
}

impl SimdOp for ScaleSearch<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (ops, [min, max]) = (isa.f32(), self.levels);
        for (best, values) in self.scales.iter_mut().zip(self.values.chunks_exact(self.run)) {
            let (low, high) = inlined_range(values);
            let whole = maximum(low / min, high / max);
            let (per_step, mut squares) = (ops.splat(1.0 / whole), [ops.zero(); SHARES.len()]);
            for part in values.chunks(ops.len()) {
                let whole_steps = ops.mul(simd::load(isa, part), per_step);
                for (squares, share) in squares.iter_mut().zip(SHARES) {
                    let steps = ops.mul(whole_steps, ops.splat(1.0 / share));
                    let level = ops.clamp(ops.round_ties_even(steps), ops.splat(min), ops.splat(max));
                    *squares = ops.mul_add(ops.sub(steps, level), ops.sub(steps, level), *squares);
                }
            }
            let mut least = (f32::INFINITY, 1.0);
            for (squares, share) in squares.into_iter().zip(SHARES) {
                let error = ops.sum(squares) * (share * share);
                least = if error < least.0 { (error, share) } else { least };
            }
            *best = whole * least.1;
        }
    }
}
