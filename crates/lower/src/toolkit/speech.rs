//! Spectrograms, and their mel-frequency cepstral coefficients.

use std::f64::consts::{PI, TAU};

use litesmith_ir::rewrite::{Match, require};
use litesmith_ops::FftKind;
use litesmith_tensor::{DType, Tensor};

use super::fourier::fft;
use super::matmul::linear;
use super::precision::in_float;
use super::scalar::parts;
use super::slicing::{part, windows};
use super::term::{Size, Term};

const NEEDS_FLOAT: &str = "8 bits would lose the quiet frequencies of a spectrum";

/// Every `stride`th run of `size` samples of `[signals, samples]`, as `[signals, frames, size]`.
fn frames(signals: Term, size: i64, stride: i64) -> Match<Term> {
    // Gathering whole blocks keeps the table of positions small.
    let (mut block, mut rest) = (size, stride);
    while rest != 0 {
        (block, rest) = (rest, block % rest);
    }
    let (count, blocks) = (signals.dim(0)?, signals.dim(1)?.floor_div(Size::Known(block)));
    let whole_blocks = part(signals, 1, Size::Known(0), blocks * Size::Known(block))?;
    let by_block = whole_blocks.reshape(&[count, blocks, Size::Known(block)])?;
    let framed = windows(by_block, 1, size / block, stride / block, 1)?;
    framed.reshape(&[count, framed.dim(1)?, Size::Known(size)])
}

/// The power at each frequency of each frame, under a periodic Hann window and padded to a power of two.
pub fn power_spectrogram(signals: Term, size: i64, stride: i64) -> Match<Term> {
    let (e, padded) = (signals.e, (size as usize).next_power_of_two() as i64);
    let hann = (0..size).map(|index| (0.5 - 0.5 * (TAU * index as f64 / size as f64).cos()) as f32);
    in_float(e, NEEDS_FLOAT, || {
        let windowed = frames(signals, size, stride)?
            * e.constant(Ok::<_, litesmith_ir::Error>(Tensor::vector(hann.collect())));
        let windowed = windowed.pad(&[[0; 3], [0; 3], [0, padded - size, 0]], e.number(DType::F32, 0.0))?;
        let [real, imaginary] = parts(fft(windowed, FftKind::Real, &[padded])?)?;
        Ok(real * real + imaginary * imaginary)
    })
}

/// The settings of a cepstrum in the manner of HTK.
pub struct Mfcc<'e> {
    /// A scalar, in hertz, as are the limits.
    pub sample_rate: Term<'e>,
    pub lowest_frequency: f64,
    pub highest_frequency: f64,
    pub bands: i64,
    pub coefficients: i64,
}

/// The scale's factor of 1127 cancels out of the filters.
fn mel(hertz: Term) -> Term {
    (hertz / 700.0 + 1.0).log()
}

impl<'e> Mfcc<'e> {
    /// From the powers in the last axis, whose frequencies run from zero to half the sample rate.
    pub fn apply(&self, powers: Term<'e>) -> Match<Term<'e>> {
        const MAX_BANDS: i64 = 4096;
        const LEAST_ENERGY: f64 = 1e-12;
        let (e, bins) = (powers.e, powers.len(powers.rank()?.saturating_sub(1))?);
        require(
            (1..=self.bands).contains(&self.coefficients) && self.bands <= MAX_BANDS,
            "it needs at least one coefficient, as many bands, and no more than 4096 of those",
        )?;
        require(
            bins > 1 && (0.0..self.highest_frequency).contains(&self.lowest_frequency),
            "its range of frequencies is empty",
        )?;
        in_float(e, NEEDS_FLOAT, || {
            let energies = linear(powers.sqrt(), self.filters(bins)?)?;
            linear(energies.max(LEAST_ENERGY).log(), e.constant(self.cosine_transform()))
        })
    }

    /// `[bands, bins]`: triangles of one width in mel, each from its neighbours' centres.
    fn filters(&self, bins: i64) -> Match<Term<'e>> {
        let e = self.sample_rate.e;
        let numbers = |count, axis| Match::Ok(e.count(Size::Known(count), axis, 2)?.cast(DType::F32));
        let bin_width = self.sample_rate.cast(DType::F32) / (2 * (bins - 1));
        let [low, high] =
            [self.lowest_frequency, self.highest_frequency].map(|hertz| mel(e.number(DType::F32, hertz)));
        let in_bands = (mel(numbers(bins, 1)? * bin_width) - low) / (high - low) * (self.bands + 1);
        let triangles = (1.0 - (in_bands - (numbers(self.bands, 0)? + 1.0)).abs()).max(0.0);
        // The bin nearest to the lowest frequency is left out, and with it the constant one.
        let (first, last) =
            ((self.lowest_frequency / bin_width + 1.5).floor(), self.highest_frequency / bin_width);
        Ok(triangles.when(numbers(bins, 1)?.ge(first) & numbers(bins, 1)?.lt(last), 0.0))
    }

    /// `[coefficients, bands]`
    fn cosine_transform(&self) -> litesmith_tensor::Result<Tensor> {
        let bands = self.bands as f64;
        let wave = |order: i64| {
            (0..self.bands).map(move |band| (PI / bands * order as f64 * (band as f64 + 0.5)).cos())
        };
        let values = (0..self.coefficients).flat_map(wave).map(|value| (value * (2.0 / bands).sqrt()) as f32);
        Tensor::new(&[self.coefficients as usize, self.bands as usize], values.collect())
    }
}
