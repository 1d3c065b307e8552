//! Fourier transforms, and the short-time one.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::fourier::fft;
use litesmith_lower::toolkit::padding::{Border, pad};
use litesmith_lower::toolkit::scalar::{from_parts, parts};
use litesmith_lower::toolkit::slicing::{Span, add_windows, roll, slice, windows};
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
    one(&["_fft_r2c"], |c| core_transform(c, real_kind(c)?)),
    one(&["_fft_c2r"], |c| core_transform(c, FftKind::InverseReal)),
    one(&["_fft_c2c"], |c| {
        core_transform(c, if c.flag("forward", true)? { FftKind::Forward } else { FftKind::Inverse })
    }),
    one(&["fft_fftshift"], |c| shift(c, 1)),
    one(&["fft_ifftshift"], |c| shift(c, -1)),
    one(&["stft"], short_time_transform),
    one(&["istft"], inverse_short_time_transform),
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
    let scale = match (c.text("norm", "backward")?, is_inverse(kind) != is_hermitian) {
        ("ortho", _) => Scale::ByRoot,
        ("backward", true) | ("forward", false) => Scale::ByCount,
        ("backward", false) | ("forward", true) => Scale::None,
        _ => return c.unsupported("norm"),
    };
    let mirrored = |x| if is_hermitian { conjugate(x) } else { Ok(x) };
    mirrored(along_axes(mirrored(c.x()?)?, signal_axes(c, kind)?, kind, scale)?)
}

/// What the others decompose into.
fn core_transform<'e>(c: &Call<'e>, kind: FftKind) -> Match<Term<'e>> {
    let scale = match c.int("normalization", None)? {
        0 => Scale::None,
        1 => Scale::ByRoot,
        2 => Scale::ByCount,
        _ => return c.unsupported("normalization"),
    };
    let mut axes = signal_axes(c, kind)?;
    if kind == FftKind::InverseReal {
        axes.last_mut().or_skip()?.1 = c.positive("last_dim_size", None)?;
    }
    along_axes(c.x()?, axes, kind, scale)
}

/// How the sums of a transform are divided, by the number of their terms.
#[derive(Clone, Copy)]
enum Scale {
    None,
    ByRoot,
    ByCount,
}

fn is_inverse(kind: FftKind) -> bool {
    matches!(kind, FftKind::Inverse | FftKind::InverseReal)
}

/// Of a real signal, it is the last of `axes` whose spectrum is halved.
fn along_axes(mut x: Term, mut axes: Vec<(usize, i64)>, kind: FftKind, scale: Scale) -> Match<Term> {
    require(x.dtype != DType::F64, "LiteRT does not compute with float64")?;
    if !x.dtype.is_complex() {
        x = x.cast(DType::F32);
    }
    let (halved, zero) = (axes.last().or_skip()?.0, x.e.number(DType::F32, 0.0));
    let complex_kind = if is_inverse(kind) { FftKind::Inverse } else { FftKind::Forward };
    if !is_inverse(kind) {
        axes.reverse();
    }
    for &(axis, len) in &axes {
        let own = if axis == halved { kind } else { complex_kind };
        let mut amounts = vec![[0; 3]; x.rank()?];
        amounts[axis][1] = if own == FftKind::InverseReal { len / 2 + 1 } else { len } - x.len(axis)?;
        if amounts[axis][1] != 0 {
            x = on_parts(x, |part| part.pad(&amounts, zero))?;
        }
        x = x.along_last(axis, |rows| fft(rows, own, &[len]))?;
    }
    let count: f64 = axes.iter().map(|&(_, len)| len as f64).product();
    let divisor = match scale {
        Scale::None => 1.0,
        Scale::ByRoot => count.sqrt(),
        Scale::ByCount => count,
    };
    // The toolkit's inverse transforms have divided by the count already.
    let factor = if is_inverse(kind) { count } else { 1.0 } / divisor;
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

fn real_kind(c: &Call) -> Match<FftKind> {
    Ok(if c.flag("onesided", true)? { FftKind::Real } else { FftKind::Forward })
}

/// The argument `window`, in the middle of `len` zeros.
fn padded_window<'e>(c: &Call<'e>, len: i64) -> Match<Term<'e>> {
    let window_len = c.positive("win_length", len)?;
    let ones = || c.e.number(DType::F32, 1.0).broadcast(&[Size::Known(window_len)]);
    let window = c.maybe_tensor("window")?.map_or_else(ones, Ok)?.widened();
    require(window.rank()? == 1, "its window is not a vector")?;
    let before = (len - window_len) / 2;
    window.pad(&[[before, len - window_len - before, 0]], c.e.number(DType::F32, 0.0))
}

fn short_time_transform<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (mut signal, len) = (c.x()?.widened(), c.positive("n_fft", None)?);
    require(signal.dtype == DType::F32 && signal.rank()? > 0, "its signal is not float32")?;
    let last = signal.rank()? - 1;
    let border: Border = border(c, "pad_mode", "reflect")?;
    if c.flag("center", c.name.ends_with(".center"))? {
        let mut amounts = vec![[Size::Known(0); 2]; last + 1];
        amounts[last] = [Size::Known(len / 2); 2];
        signal = pad(signal, &amounts, border)?;
    }
    let mut window = padded_window(c, len)?;
    if c.flag("normalized", false)? {
        window = window * (len as f64).sqrt().recip();
    }
    let frames = windows(signal, last, len, c.positive("hop_length", len / 4)?, 1)? * window;
    let spectrum = fft(frames, real_kind(c)?, &[len])?.move_axis(last + 1, last)?;
    if c.flag("return_complex", false)? { Ok(spectrum) } else { spectrum.bitcast(DType::F32) }
}

fn inverse_short_time_transform<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (spectrum, len) = (c.x()?, c.positive("n_fft", None)?);
    if c.flag("return_complex", false)? {
        return c.unsupported("return_complex");
    }
    // The other half of a real signal's spectrum adds nothing.
    c.ignore(&["onesided"]);
    let last = spectrum.rank()?.checked_sub(2).or_miss("its spectrum has no frames")?;
    let scale = if c.flag("normalized", false)? { Scale::ByRoot } else { Scale::ByCount };
    let rows = on_parts(spectrum, |part| part.move_axis(last, last + 1))?;
    let frames = along_axes(rows, vec![(last + 1, len)], FftKind::InverseReal, scale)?;
    let (window, hop) = (padded_window(c, len)?, c.positive("hop_length", len / 4)?);
    let weights = (window * window).broadcast(&[frames.dim(last)?, Size::Known(len)])?;
    let margin = Size::Known(if c.flag("center", true)? { len / 2 } else { 0 });
    let (sums, envelope) = (add_windows(frames * window, hop)?, add_windows(weights, hop)?);
    let (whole, wanted) = (envelope.dim(0)?, c.maybe_size("length")?);
    let kept = Span::between(margin, wanted.map_or(whole - margin, |wanted| margin + wanted));
    let signal = slice(sums, last, kept)? / slice(envelope, 0, kept)?;
    let Some(wanted) = wanted else { return Ok(signal) };
    let mut amounts = vec![[Size::Known(0); 2]; last + 1];
    amounts[last][1] = wanted - signal.dim(last)?;
    pad(signal, &amounts, Border::Constant(c.e.number(DType::F32, 0.0)))
}
