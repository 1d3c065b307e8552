//! Weights of 4 bits, of which each block shares a scale.

use crate::quantize::within;
use crate::simd::vectorized;

pub const BLOCK: usize = 32;
/// The least and the greatest stored value.
pub const LEVELS: [f32; 2] = [-8.0, 7.0];

/// The scales that are tried, as shares of the least that clips nothing. They fill a vector.
const SHARES: [f32; 16] =
    [1.12, 1.08, 1.05, 1.025, 1.0, 0.98, 0.96, 0.94, 0.92, 0.9, 0.875, 0.85, 0.82, 0.79, 0.75, 0.7];
/// Float16 has the eight digits of a bfloat16 from here up to [`MAX_SCALE`].
const MIN_SCALE: f32 = 1.0 / (1 << 17) as f32;
const MAX_SCALE: f32 = 65_280.0;
/// Adding and subtracting this rounds a small number to a whole one, and the sum's low bits are that number.
const ROUNDER: f32 = (3 << 22) as f32;

/// The file holds a scale as float16, and XNNPACK narrows it to bfloat16. This one passes both unchanged.
#[inline(always)]
fn storable(scale: f32) -> f32 {
    f32::from_bits((within(scale, MIN_SCALE, MAX_SCALE).to_bits() + 0x8000) & 0xffff_0000)
}

/// For each block of `rows`, the scale with the least squared error, where each column's counts by its `importance`.
pub fn search_scales(rows: &[f32], importance: &[f32], scales: &mut [f32]) {
    let [min, max] = LEVELS;
    let (blocks, importance) = (rows.as_chunks::<BLOCK>().0, importance.as_chunks::<BLOCK>().0);
    vectorized(
        #[inline(always)]
        || {
            for ((best, block), importance) in scales.iter_mut().zip(blocks).zip(importance.iter().cycle()) {
                // The bits of floats that are not negative sort as the floats do, and integer maxima vectorize.
                let mut least_unclipped = 0;
                for &weight in block {
                    let needed = weight * if weight < 0.0 { 1.0 / min } else { 1.0 / max };
                    least_unclipped = least_unclipped.max(needed.abs().to_bits());
                }
                let (mut candidates, mut inverses, mut errors) = (SHARES, SHARES, [0.0f32; SHARES.len()]);
                for lane in 0..SHARES.len() {
                    candidates[lane] = storable(SHARES[lane] * f32::from_bits(least_unclipped));
                    inverses[lane] = 1.0 / candidates[lane];
                }
                add_errors(block, importance, &inverses, &mut errors);
                // The lane rides in the low bits of its error.
                let mut least = u32::MAX;
                for lane in 0..SHARES.len() {
                    let error = errors[lane] * candidates[lane] * candidates[lane];
                    least = least.min(error.to_bits() & !LANE_BITS | lane as u32);
                }
                *best = candidates[(least & LANE_BITS) as usize];
            }
        },
    );
}

const LANE_BITS: u32 = SHARES.len() as u32 - 1;

/// Adds each candidate's weighted squared errors, in units of its scale.
#[inline(always)]
fn add_errors(block: &[f32; BLOCK], importance: &[f32; BLOCK], inverses: &[f32; 16], errors: &mut [f32; 16]) {
    for (&weight, &importance) in block.iter().zip(importance) {
        for (error, inverse) in errors.iter_mut().zip(inverses) {
            let steps = weight * inverse;
            let miss = steps - within(steps.round_ties_even(), LEVELS[0], LEVELS[1]);
            *error += miss * miss * importance;
        }
    }
}

/// Rounds each block by its scale, and joins two weights into a byte, the first in the low bits.
pub fn pack(weights: &[f32], scales: &[f32], packed: &mut [u8]) {
    let (blocks, packed) = (weights.as_chunks::<BLOCK>().0, packed.as_chunks_mut::<{ BLOCK / 2 }>().0);
    vectorized(
        #[inline(always)]
        || {
            for ((packed, block), scale) in packed.iter_mut().zip(blocks).zip(scales) {
                let inverse = 1.0 / scale;
                let nibble =
                    |weight: f32| (within(weight * inverse, LEVELS[0], LEVELS[1]) + ROUNDER).to_bits() & 0xf;
                for (byte, &[low, high]) in packed.iter_mut().zip(block.as_chunks().0) {
                    *byte = (nibble(low) | nibble(high) << 4) as u8;
                }
            }
        },
    );
}

/// The weights that [`pack`] stored.
pub fn unpack(packed: &[u8], scales: &[f32], weights: &mut [f32]) {
    let (blocks, packed) = (weights.as_chunks_mut::<BLOCK>().0, packed.as_chunks::<{ BLOCK / 2 }>().0);
    vectorized(
        #[inline(always)]
        || {
            for ((block, packed), &scale) in blocks.iter_mut().zip(packed).zip(scales) {
                for (pair, &byte) in block.as_chunks_mut().0.iter_mut().zip(packed) {
                    let byte = i32::from(byte);
                    *pair = [(byte << 28 >> 28) as f32 * scale, (byte << 24 >> 28) as f32 * scale];
                }
            }
        },
    );
}
