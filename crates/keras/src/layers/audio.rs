//! Spectrograms.

use std::f64::consts::{LN_10, TAU};

use litesmith_ir::DYNAMIC;
use litesmith_ir::rewrite::{Match, require};
use litesmith_lower::toolkit::fourier::fft;
use litesmith_lower::toolkit::layout::Channels;
use litesmith_lower::toolkit::matmul::linear;
use litesmith_lower::toolkit::padding::{Border, pad};
use litesmith_lower::toolkit::term::{Size, Term};
use litesmith_lower::toolkit::{scalar, slicing};
use litesmith_ops::{BinaryFn, FftKind};
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

use super::convolution::Kernel;
use super::core::last_size;
use super::normalization::EPSILON;
use crate::call::Call;

/// Bounds the tables that are computed here.
const MAX_FFT_LENGTH: i64 = 1 << 14;
const MAX_MEL_BINS: i64 = 1 << 10;

/// The layer's weights hold the transform, as two convolutions.
pub fn spectrogram<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    call.ignore(&["fft_length", "window", "periodic", "scaling"]);
    let (x, frame) = (call.floats()?, call.get("frame_length").count()?);
    require(x.rank()? == 3, "its input has the wrong rank")?;
    let mut kernel = Kernel::with_size(call, vec![frame])?;
    kernel.window.strides =
        vec![call.get("frame_step").optional(|step| step.count())?.unwrap_or((frame / 2).max(1))];

    let has_channels_last = call.channels()? == Channels::Last;
    let x = if has_channels_last { x.transpose(&[0, 2, 1])? } else { x };
    let (batch, channels) = (x.dim(0)?, x.dim(1)?);
    let signals = x.reshape(&[batch * channels, x.dim(2)?, Size::Known(1)])?;
    let part = |name| kernel.convolve(signals, call.weight(name, &[frame, 1, DYNAMIC])?, Ok);
    let power = || {
        let (real, imaginary) = (part("real_kernel")?, part("imag_kernel")?);
        Match::Ok(real * real + imaginary * imaginary)
    };
    let spectra = match call.get("mode").text()? {
        "real" => part("real_kernel")?,
        "imag" => part("imag_kernel")?,
        "stft" => call.e.concat(&[part("real_kernel")?, part("imag_kernel")?], 2)?,
        "angle" => scalar::binary(BinaryFn::Atan2, part("imag_kernel")?, part("real_kernel")?)?,
        "magnitude" => power()?.max(EPSILON).sqrt(),
        "log" => power()?.max(EPSILON).sqrt().log(),
        "psd" => {
            // All frequencies but the outermost also stand for their negatives.
            let power = power()?;
            let bins = last_size(power)?;
            power
                * call
                    .e
                    .list(&Vec::from_iter((0..bins).map(|bin| 1 + i32::from(bin > 0 && bin < bins - 1))))
                    .cast(DType::F32)
        }
        _ => return Err(call.get("mode").unknown()),
    };

    let (frames, bins) = (spectra.dim(1)?, spectra.dim(2)?);
    let spectra = spectra.reshape(&[batch, channels, frames, bins])?;
    match (has_channels_last, call.get("expand_dims").flag()?) {
        (true, true) => spectra.transpose(&[0, 2, 3, 1]),
        (true, false) => spectra.transpose(&[0, 2, 1, 3])?.reshape(&[batch, frames, channels * bins]),
        (false, true) => Ok(spectra),
        (false, false) => spectra.transpose(&[0, 1, 3, 2])?.reshape(&[batch, channels * bins, frames]),
    }
}

pub fn mel_spectrogram<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (x, length) = (call.floats()?, call.get("fft_length").count()?);
    require(x.rank()? == 2, "its input has the wrong rank")?;
    require((2..=MAX_FFT_LENGTH).contains(&length), "its `fft_length` is too short or too long")?;
    let padded = pad(x, &[[Size::Known(0); 2], [Size::Known(length / 2); 2]], Border::Reflect)?;
    let frames = slicing::windows(padded, 1, length, call.get("sequence_stride").count()?, 1)?;
    let frames = window(call, length)?
        .map_or(frames, |window| frames * call.e.constant(Ok::<_, litesmith_ir::Error>(window)));
    let [real, imaginary] = scalar::parts(fft(frames, FftKind::Real, &[length])?)?;
    let power = real * real + imaginary * imaginary;
    let spectra = match call.get("mag_exp").number()? {
        2.0 => power,
        exponent => power.pow(exponent / 2.0),
    };
    let mut mels = linear(spectra, call.e.constant(mel_filters(call, length / 2 + 1)))?;

    let (floor, reference) = (call.get("min_power").number()?, call.get("ref_power").number()?);
    let range = call.get("top_db").number()?;
    if call.get("power_to_db").flag()? {
        mels = mels.max(floor).log() * (10.0 / LN_10) - 10.0 * reference.abs().max(floor).log10();
        mels = mels.max(mels.reduce(&tfl::REDUCE_MAX, &[0, 1, 2])? - range);
    }
    mels.transpose(&[0, 2, 1])
}

/// TensorFlow's periodic window, in the middle of `length` zeros.
fn window(call: &Call, length: i64) -> Match<Option<Tensor>> {
    let own = call.get("sequence_length").int_or(length)?;
    require((2..=length).contains(&own), "its `sequence_length` does not suit its `fft_length`")?;
    let mean = match call.get("window").optional(|name| name.text())? {
        None => return Ok(None),
        Some("hann") => 0.5,
        Some("hamming") => 0.54,
        Some(_) => return Err(call.get("window").unknown()),
    };
    let (start, period) = ((length - own) / 2, (own - own % 2) as f64);
    let weight = |index: i64| mean - (1.0 - mean) * (TAU * index as f64 / period).cos();
    let weights = (-start..length - start)
        .map(|index| if (0..own).contains(&index) { weight(index) as f32 } else { 0.0 });
    Ok(Some(Tensor::vector(weights.collect())))
}

/// `[mel bins, frequencies]`: triangles that are evenly spaced on the mel scale.
fn mel_filters(call: &Call, frequencies: i64) -> Match<Tensor> {
    let (bins, nyquist) = (call.get("num_mel_bins").count()?, call.get("sampling_rate").number()? / 2.0);
    require(bins <= MAX_MEL_BINS, "it has too many mel bins")?;
    let mel = |hertz: f64| 1127.0 * (hertz / 700.0).ln_1p();
    let (low, high) = (mel(call.get("min_freq").number()?), mel(call.get("max_freq").number_or(nyquist)?));
    let spacing = (high - low) / (bins + 1) as f64;
    let weight = |bin: i64, frequency: i64| {
        let distance =
            mel(nyquist * frequency as f64 / (frequencies - 1) as f64) - (low + spacing * (bin + 1) as f64);
        if frequency == 0 { 0.0 } else { (1.0 - (distance / spacing).abs()).max(0.0) as f32 }
    };
    let weights = (0..bins).flat_map(|bin| (0..frequencies).map(move |frequency| weight(bin, frequency)));
    Ok(Tensor::new(&[bins as usize, frequencies as usize], weights.collect())?)
}
