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
