//! Sums and sums of products of what a layer's windows see.
//!
//! A feature is one tap of one channel, and those of a channel come together. Products are kept as lower triangles.

use std::ops::Range;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use crate::simd::{self, Run};
use crate::window::PADDING;
use crate::{Clamp, statistics};

/// With two vectors of columns, twelve sums stay in registers.
const TILE_ROWS: usize = 6;
/// This many patches are multiplied while they are in the nearest caches.
const PATCHES_AT_ONCE: usize = 256;
/// As many sums as can be in flight at once.
const TAPS_AT_ONCE: usize = 5;

/// Some windows of a layer's input. Windows overlap, so each pixel is kept once where that is less.
#[derive(Default)]
pub struct Patches {
    /// A row of channels for each.
    pixels: Vec<f32>,
    /// For each window, the pixel under each tap, or [`PADDING`].
    taps: Vec<usize>,
}

impl Patches {
    /// Adds the windows whose `taps` are pixels of `input`.
    pub fn add(&mut self, input: &[f32], channels: usize, taps: &[usize]) {
        let known = self.pixels.len() / channels;
        if input.len() <= taps.len() * channels {
            self.pixels.extend_from_slice(input);
            self.taps.extend(taps.iter().map(|tap| tap.saturating_add(known)));
            return;
        }
        self.pixels.reserve(taps.len() * channels);
        for &tap in taps {
            self.taps.push(if tap == PADDING { PADDING } else { self.pixels.len() / channels });
            if tap != PADDING {
                self.pixels.extend_from_slice(&input[tap * channels..][..channels]);
            }
        }
    }

    /// Keeps the memory.
    pub fn clear(&mut self) {
        self.pixels.clear();
        self.taps.clear();
    }

    /// The taps of all windows.
    pub fn tap_count(&self) -> usize {
        self.taps.len()
    }
}

/// The windows of several samples.
pub struct Observations<'a> {
    /// For each window, the channels under each tap.
    rows: Vec<&'a [f32]>,
    taps: usize,
}

impl<'a> Observations<'a> {
    /// `zeros` stands for padding, and has an element for each channel.
    pub fn new(samples: &[&'a Patches], taps: usize, zeros: &'a [f32]) -> Self {
        let rows = samples.iter().flat_map(|&Patches { pixels, taps }| {
            taps.iter()
                .map(|&tap| if tap == PADDING { zeros } else { &pixels[tap * zeros.len()..][..zeros.len()] })
        });
        Self { rows: rows.collect(), taps }
    }

    pub fn count(&self) -> usize {
        self.rows.len() / self.taps
    }

    /// Adds the moments of the features of some `channels` together.
    pub fn add_block(&self, channels: Range<usize>, sums: &mut [f32], products: &mut [f32]) {
        let (taps, depth) = (self.taps, channels.len());
        // Rows are copied with the channels of a tap together, as they lie in the input.
        let (features, width) =
            (taps * depth, (taps * depth + TILE_ROWS).next_multiple_of(2 * simd::lanes()));
        let mut matrix = vec![0.0; PATCHES_AT_ONCE.min(self.count()) * width];
        let (mut totals, mut square) = (vec![0.0; features], vec![0.0; (features + TILE_ROWS) * width]);
        for windows in self.rows.chunks(PATCHES_AT_ONCE * taps) {
            let matrix = &mut matrix[..windows.len() / taps * width];
            for (row, window) in matrix.chunks_exact_mut(width).zip(windows.chunks_exact(taps)) {
                for (part, pixel) in row.chunks_exact_mut(depth).zip(window) {
                    part.copy_from_slice(&pixel[channels.clone()]);
                }
                statistics::add(&mut totals, row);
            }
            Gram { matrix, width, features, square: &mut square }.run();
        }
        let places: Vec<usize> =
            (0..features).map(|feature| feature % taps * depth + feature / taps).collect();
        let mut entries = products.iter_mut();
        for (feature, &row) in places.iter().enumerate() {
            sums[feature] += totals[row];
            for (&column, entry) in places[..=feature].iter().zip(&mut entries) {
                *entry += square[row.max(column) * width + row.min(column)];
            }
        }
    }

    /// Adds the moments of each channel alone, as a depthwise layer needs them.
    pub fn add_each_channel(&self, sums: &mut [f32], products: &mut [f32]) {
        EachChannel { observations: self, sums, products }.run();
    }
}

/// Adds `matrixᵀ · matrix` to `square`, at least on and below its diagonal. The rows of both have `width`.
struct Gram<'a> {
    matrix: &'a [f32],
    width: usize,
    features: usize,
    square: &'a mut [f32],
}

impl SimdOp for Gram<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (ops, lanes, Self { matrix, width, features, square }) = (isa.f32(), isa.f32().len(), self);
        for left in (0..features).step_by(2 * lanes) {
            for top in (left..features).step_by(TILE_ROWS) {
                let mut sums = [[ops.zero(); 2]; TILE_ROWS];
                for row in matrix.chunks_exact(width) {
                    let (columns, own) = (ops.load_many::<2>(&row[left..]), &row[top..top + TILE_ROWS]);
                    for r in 0..TILE_ROWS {
                        for v in 0..2 {
                            sums[r][v] = ops.mul_add(ops.splat(own[r]), columns[v], sums[r][v]);
                        }
                    }
                }
                for r in 0..TILE_ROWS {
                    for v in 0..2 {
                        let target = &mut square[(top + r) * width + left + v * lanes..];
                        simd::store(isa, ops.add(ops.load(target), sums[r][v]), Clamp::NONE, target);
                    }
                }
            }
        }
    }
}

/// Each lane takes a channel.
struct EachChannel<'a> {
    observations: &'a Observations<'a>,
    sums: &'a mut [f32],
    products: &'a mut [f32],
}

impl SimdOp for EachChannel<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (ops, lanes, &Observations { ref rows, taps }) = (isa.f32(), isa.f32().len(), self.observations);
        let (triangle, width) = (taps * (taps + 1) / 2, taps.next_multiple_of(TAPS_AT_ONCE));
        let mut vectors = vec![ops.zero(); rows.len() / taps * width];
        let groups = self.sums.chunks_mut(lanes * taps).zip(self.products.chunks_mut(lanes * triangle));
        for (first, (sums, products)) in (0..).step_by(lanes).zip(groups) {
            for (vectors, window) in vectors.chunks_exact_mut(width).zip(rows.chunks_exact(taps)) {
                for (vector, pixel) in vectors.iter_mut().zip(window) {
                    *vector = simd::load(isa, &pixel[first..]);
                }
            }
            for tap in 0..taps {
                for left in (0..=tap).step_by(TAPS_AT_ONCE) {
                    let (mut sum, mut totals) = (ops.zero(), [ops.zero(); TAPS_AT_ONCE]);
                    for window in vectors.chunks_exact(width) {
                        sum = ops.add(sum, window[tap]);
                        for (total, &other) in totals.iter_mut().zip(&window[left..left + TAPS_AT_ONCE]) {
                            *total = ops.mul_add(window[tap], other, *total);
                        }
                    }
                    for (other, total) in (left..=tap).zip(totals) {
                        add_lanes::<I>(total, &mut products[tap * (tap + 1) / 2 + other..], triangle);
                    }
                    if left == 0 {
                        add_lanes::<I>(sum, &mut sums[tap..], taps);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn add_lanes<I: Isa>(vector: I::F32, totals: &mut [f32], stride: usize) {
    let values = rten_simd::Simd::to_array(vector);
    totals.iter_mut().step_by(stride).zip(values.as_ref()).for_each(|(total, value)| *total += value);
}
