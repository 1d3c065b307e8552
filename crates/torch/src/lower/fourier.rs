//! Fourier transforms, and the short-time one.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::fourier::fft;
use litesmith_lower::toolkit::padding::{Border, pad};
use litesmith_lower::toolkit::scalar::{from_parts, parts};
use litesmith_lower::toolkit::slicing::{roll, windows};
use litesmith_lower::toolkit::term::{Size, Term};
use litesmith_ops::FftKind;
use litesmith_tensor::DType;

use super::call::{Call, axes_of};
use super::slicing::border;
use super::table::{Row, one};

pub static ROWS: &[Row] = &[
    one(&["fft_fft", "fft_fft2", "fft_fftn"], |c| transform(c, FftKind::Forward, false)),
    one(&["fft_ifft", "fft_ifft2", "fft_ifftn"], |c| transform(c, FftKind::Inverse, false)),
    one(&["fft_rfft", "fft_rfft2", "fft_rfftn"], |c| transform(c, FftKind::Real, false)),
    one(&["fft_irfft", "fft_irfft2", "fft_irfftn"], |c| transform(c, FftKind::InverseReal, false)),
    one(&["fft_hfft", "fft_hfft2", "fft_hfftn"], |c| transform(c, FftKind::InverseReal, true)),
    one(&["fft_ihfft", "fft_ihfft2", "fft_ihfftn"], |c| transform(c, FftKind::Real, true)),
    one(&["fft_fftshift"], |c| shift(c, 1)),
    one(&["fft_ifftshift"], |c| shift(c, -1)),
    one(&["stft"], short_time_transform),
];

/// Applies a function of real numbers to each part of `x`, which may be complex.
fn on_parts<'e>(x: Term<'e>, change: impl Fn(Term<'e>) -> Match<Term<'e>>) -> Match<Term<'e>> {
    if !x.dtype.is_complex() {
        return change(x);
    }
    let [real, imaginary] = parts(x)?;
    from_parts(change(real)?, change(imaginary)?)
}

fn conjugate(x: Term) -> Match<Term> {
    if x.dtype.is_complex() {
        parts(x).and_then(|[real, imaginary]| from_parts(real, -imaginary))
    } else {
        Ok(x)
    }
}

/// The axes to transform, each with the length of the signal along it.
fn signal_axes(c: &Call, kind: FftKind) -> Match<Vec<(usize, i64)>> {
    let (x, lengths, mut axes) = (c.x()?, c.ints(c.either(&["n", "s"]))?, c.ints("dim")?);
    if axes.is_empty() {
        let count = match c.function().chars().last() {
            Some('2') => 2,
            Some('n') if lengths.is_empty() => x.rank()?,
            _ => lengths.len().max(1),
        };
        axes = (-(count as i64)..0).collect();
    }
    let axes = axes_of(&axes, x.rank()?)?;
    let with_length = |(index, &axis): (usize, &usize)| match lengths.get(index) {
        Some(&len @ 1..) => Ok((axis, len)),
        _ if kind == FftKind::InverseReal && index + 1 == axes.len() => Ok((axis, 2 * (x.len(axis)? - 1))),
        _ => Ok((axis, x.len(axis)?)),
    };
    axes.iter().enumerate().map(with_length).collect()
}

/// A Hermitian transform is the conjugate of the real one that goes the other way, but for its scale.
fn transform<'e>(c: &Call<'e>, kind: FftKind, is_hermitian: bool) -> Match<Term<'e>> {
    require(!matches!(c.x()?.dtype, DType::F64), "LiteRT does not compute with float64")?;
    let (mut x, mut axes) =
        (if c.x()?.dtype.is_complex() { c.x()? } else { c.x()?.cast(DType::F32) }, signal_axes(c, kind)?);
    let (is_inverse, halved) =
        (matches!(kind, FftKind::Inverse | FftKind::InverseReal), axes.last().or_skip()?.0);
    if !is_inverse {
        axes.reverse();
    }
    if is_hermitian {
        x = conjugate(x)?;
    }
    for &(axis, len) in &axes {
        let own = if axis == halved {
            kind
        } else if is_inverse {
            FftKind::Inverse
        } else {
            FftKind::Forward
        };
        let mut amounts = vec![[0; 3]; x.rank()?];
        amounts[axis][1] = if own == FftKind::InverseReal { len / 2 + 1 } else { len } - x.len(axis)?;
        if amounts[axis][1] != 0 {
            x = on_parts(x, |part| part.pad(&amounts, c.e.number(DType::F32, 0.0)))?;
        }
        x = x.along_last(axis, |rows| fft(rows, own, &[len]))?;
    }
    if is_hermitian {
        x = conjugate(x)?;
    }
    let count: f64 = axes.iter().map(|&(_, len)| len as f64).product();
    let divisor = match (c.text("norm", "backward")?, is_inverse != is_hermitian) {
        ("ortho", _) => count.sqrt(),
        ("backward", true) | ("forward", false) => count,
        ("backward", false) | ("forward", true) => 1.0,
        _ => return c.unsupported("norm"),
    };
    // The toolkit's inverse transforms have divided by the count already.
    let factor = if is_inverse { count } else { 1.0 } / divisor;
    if factor == 1.0 { Ok(x) } else { on_parts(x, |part| Ok(part * factor)) }
}

fn shift<'e>(c: &Call<'e>, direction: i64) -> Match<Term<'e>> {
    let axes = c.axes_or_all("dim", c.x()?.rank()?)?;
    on_parts(c.x()?, |part| {
        axes.iter().try_fold(part, |x, &axis| {
            roll(x, axis, x.dim(axis)?.floor_div(Size::Known(2)) * Size::Known(direction))
        })
    })
}

fn short_time_transform<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (mut signal, len) = (c.x()?.widened(), c.positive("n_fft", None)?);
    require(signal.dtype == DType::F32 && signal.rank()? > 0, "its signal is not float32")?;
    let (last, window_len) = (signal.rank()? - 1, c.positive("win_length", len)?);
    let border: Border = border(c, "pad_mode", "reflect")?;
    if c.flag("center", c.name.ends_with(".center"))? {
        let mut amounts = vec![[Size::Known(0); 2]; last + 1];
        amounts[last] = [Size::Known(len / 2); 2];
        signal = pad(signal, &amounts, border)?;
    }
    let ones = || c.e.number(DType::F32, 1.0).broadcast(&[Size::Known(window_len)]);
    let mut window = c.maybe_tensor("window")?.map_or_else(ones, Ok)?.widened();
    require(window.rank()? == 1, "its window is not a vector")?;
    let before = (len - window_len) / 2;
    window = window.pad(&[[before, len - window_len - before, 0]], c.e.number(DType::F32, 0.0))?;
    if c.flag("normalized", false)? {
        window = window * (len as f64).sqrt().recip();
    }
    let frames = windows(signal, last, len, c.positive("hop_length", len / 4)?, 1)? * window;
    let kind = if c.flag("onesided", true)? { FftKind::Real } else { FftKind::Forward };
    let spectrum = fft(frames, kind, &[len])?.move_axis(last + 1, last)?;
    if c.flag("return_complex", false)? { Ok(spectrum) } else { spectrum.bitcast(DType::F32) }
}
