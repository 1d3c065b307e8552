//! Fourier transforms: LiteRT's one kernel where it fits, products with a matrix where those are small, and else
//! that kernel several times.

mod long;

use std::f64::consts::TAU;

use litesmith_ir::Attrs;
use litesmith_ir::rewrite::{Match, require};
use litesmith_ops::movement::data::{inverse, other_axes};
use litesmith_ops::{Dot, FftKind};
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

use self::long::Complex;
use crate::toolkit::dot::dot;
use crate::toolkit::precision::in_float;
use crate::toolkit::scalar::{from_parts, parts};
use crate::toolkit::term::{Size, Term, sizes};

/// Up to this length, a transform that LiteRT has no kernel for is a product with a matrix of the length squared.
const LONGEST_DENSE_TRANSFORM: i64 = 1024;
const LONGEST_DENSE_TRANSFORM_IN_VERSION_1: i64 = 2048;
/// Twice this still fits in 32 bits as a power of two.
const LONGEST_TRANSFORM: i64 = 1 << 29;

/// Along the last axes, which must already have the sizes that `lengths` imply.
pub fn fft<'e>(input: Term<'e>, kind: FftKind, lengths: &[i64]) -> Match<Term<'e>> {
    fft_of_sizes(input, kind, &sizes(lengths))
}

/// As [`fft`], for lengths that may be computed as the model runs.
pub fn fft_of_sizes<'e>(input: Term<'e>, kind: FftKind, lengths: &[Size<'e>]) -> Match<Term<'e>> {
    let (e, rank) = (input.e, input.rank()?);
    let known: Vec<i64> = lengths.iter().map(|len| len.declared()).collect();
    let is_native = known.last() > Some(&1) && known.iter().all(|&len| (len as u64).is_power_of_two());
    if kind == FftKind::Real && known.len() <= 2 && is_native {
        let plane = if known.len() == 1 { input.with_axis(rank - 1)? } else { input };
        let spectrum = e.build(
            &tfl::RFFT2D,
            &[plane, e.list(&[&[1], &known[..]].concat()[known.len() - 1..])],
            Attrs::new(),
        )?;
        let mut dims = input.dims()?;
        dims[rank - 1] = Size::Known(known[known.len() - 1] / 2 + 1);
        return spectrum.reshape(&dims);
    }
    let mut signal = if input.dtype == DType::C64 { parts(input)?.to_vec() } else { vec![input] };
    let mut axes: Vec<(usize, Size)> = (rank - lengths.len()..rank).zip(lengths.iter().copied()).collect();
    if kind == FftKind::Real {
        axes.reverse();
    }
    for (axis, len) in axes {
        let is_inverse = matches!(kind, FftKind::Inverse | FftKind::InverseReal);
        let is_halved = axis == rank - 1 && matches!(kind, FftKind::Real | FftKind::InverseReal);
        signal = transform(&signal, axis, len, is_inverse, is_halved)?;
    }
    if kind == FftKind::InverseReal { Ok(signal[0]) } else { from_parts(signal[0], signal[1]) }
}

/// The discrete Fourier transform along one axis of a real part and, if there is one, an imaginary part.
/// With `is_halved`, the spectrum is that of a real signal, without its mirror image.
pub fn transform<'e>(
    signal: &[Term<'e>],
    axis: usize,
    len: Size<'e>,
    is_inverse: bool,
    is_halved: bool,
) -> Match<Vec<Term<'e>>> {
    let (e, last) = (signal[0].e, signal[0].rank()? - 1);
    require(
        len.known().is_none_or(|len| (1..=LONGEST_TRANSFORM).contains(&len)),
        "its length is zero, or too great",
    )?;
    let is_as_in_version_1 = e.read(|op| litesmith_tfl::is_as_in_version_1(op.module));
    let longest_dense =
        if is_as_in_version_1 { LONGEST_DENSE_TRANSFORM_IN_VERSION_1 } else { LONGEST_DENSE_TRANSFORM };
    if let Some(len) = len.known().filter(|&len| len <= longest_dense) {
        return dense_transform(signal, axis, len, is_inverse, is_halved);
    }
    let signal = Complex { real: signal[0], imaginary: signal.get(1).copied() };
    in_float(e, "LiteRT has no integer kernel for a Fourier transform", || {
        let rows = signal.map(|part| part.widened().move_axis(axis, last))?;
        let result = match (is_inverse, is_halved) {
            (false, false) => long::forward(rows, len)?,
            (false, true) => {
                long::forward(rows, len)?.first(len.floor_div(Size::Known(2)) + Size::Known(1))?
            }
            (true, false) => long::inverse(rows, len)?,
            (true, true) => long::inverse(rows.mirrored(len)?, len)?,
        };
        result.map(|part| part.move_axis(last, axis))?.parts().map(Vec::from)
    })
}

fn dense_transform<'e>(
    signal: &[Term<'e>],
    axis: usize,
    len: i64,
    is_inverse: bool,
    is_halved: bool,
) -> Match<Vec<Term<'e>>> {
    let (e, rank, len) = (signal[0].e, signal[0].rank()?, len as usize);
    let frequencies = if is_halved { len / 2 + 1 } else { len };
    let (inputs, outputs) = if is_inverse { (frequencies, len) } else { (len, frequencies) };
    // A half spectrum stands for its mirror image too.
    let weight = |input: usize| match (is_inverse, is_halved && input > 0 && 2 * input < len) {
        (true, true) => 2.0 / len as f64,
        (true, false) => 1.0 / len as f64,
        (false, _) => 1.0,
    };
    let times = |term: Term<'e>, wave: fn(f64) -> f64| {
        let angle = |index: usize| {
            (index / inputs * (index % inputs) % len) as f64 * if is_inverse { TAU } else { -TAU }
                / len as f64
        };
        let values = (0..outputs * inputs).map(|index| (wave(angle(index)) * weight(index % inputs)) as f32);
        let matrix = e.constant(Tensor::new(&[outputs, inputs], values.collect()));
        let along = Dot { contracted: [vec![axis as i64], vec![1]], ..Dot::default() };
        dot(term, matrix, &along, DType::F32)?
            .transpose(&inverse(&[other_axes(rank, &[axis])?, vec![axis]].concat()))
    };
    let (real, imaginary) = (times(signal[0], f64::cos)?, times(signal[0], f64::sin)?);
    Ok(match signal.get(1) {
        Some(&other) => vec![real - times(other, f64::sin)?, imaginary + times(other, f64::cos)?],
        None => vec![real, imaginary],
    })
}
