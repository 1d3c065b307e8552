//! Interpolation along one axis. Resizing an image is this, once for each spatial axis.

use crate::simd::vectorized;
use crate::threads::for_rows;

/// The two neighbours that an output position lies between.
#[derive(Clone, Copy, Debug)]
pub struct Between {
    pub low: usize,
    pub high: usize,
    /// How far it is from `low` towards `high`.
    pub fraction: f32,
}

/// Resamples the middle axis of `input`, of the shape `[_, len, inner]`, at `positions`.
pub fn linear(input: &[f32], len: usize, inner: usize, positions: &[Between], output: &mut [f32]) {
    for_rows(output, inner, inner, &|first, output| {
        vectorized(
            #[inline(always)]
            || {
                for (row, output) in (first..).zip(output.chunks_exact_mut(inner)) {
                    let Between { low, high, fraction } = positions[row % positions.len()];
                    let input = &input[row / positions.len() * len * inner..];
                    for ((output, low), high) in
                        output.iter_mut().zip(&input[low * inner..]).zip(&input[high * inner..])
                    {
                        *output = low + (high - low) * fraction;
                    }
                }
            },
        );
    });
}

/// LiteRT's kernels for signed integers know a position to this many bits after the point.
pub const POSITION_BITS: u32 = 10;

/// As [`linear`], exactly, for fractions of [`POSITION_BITS`] bits. The results have that many more bits.
pub fn linear_in_integers(
    input: &[i64],
    len: usize,
    inner: usize,
    positions: &[Between],
    output: &mut [i64],
) {
    for (row, output) in output.chunks_exact_mut(inner).enumerate() {
        let Between { low, high, fraction } = positions[row % positions.len()];
        let weight = (fraction * (1 << POSITION_BITS) as f32) as i64;
        let input = &input[row / positions.len() * len * inner..];
        for ((output, low), high) in output.iter_mut().zip(&input[low * inner..]).zip(&input[high * inner..])
        {
            *output = (low << POSITION_BITS) + (high - low) * weight;
        }
    }
}
