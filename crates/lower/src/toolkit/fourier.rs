//! Fourier transforms: LiteRT's one kernel where it fits, and else products with a matrix.

use std::f64::consts::TAU;

use litesmith_ir::Attrs;
use litesmith_ir::rewrite::{Match, require};
use litesmith_ops::movement::data::{inverse, other_axes};
use litesmith_ops::{Dot, FftKind};
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

use crate::toolkit::dot::dot;
use crate::toolkit::scalar::{from_parts, parts};
use crate::toolkit::term::{Size, Term};

/// A transform that LiteRT has no kernel for is a product with a matrix of this length squared.
const LONGEST_DENSE_TRANSFORM: i64 = 2048;

/// Along the last axes, which must already have the sizes that `lengths` imply.
pub fn fft<'e>(input: Term<'e>, kind: FftKind, lengths: &[i64]) -> Match<Term<'e>> {
    let (e, rank) = (input.e, input.rank()?);
    let is_native = lengths.last() > Some(&1) && lengths.iter().all(|&len| (len as u64).is_power_of_two());
    if kind == FftKind::Real && lengths.len() <= 2 && is_native {
        let plane = if lengths.len() == 1 { input.with_axis(rank - 1)? } else { input };
        let spectrum = e.build(
            &tfl::RFFT2D,
            &[plane, e.list(&[&[1], lengths].concat()[lengths.len() - 1..])],
            Attrs::new(),
        )?;
        let mut dims = input.dims()?;
        dims[rank - 1] = Size::Known(lengths[lengths.len() - 1] / 2 + 1);
        return spectrum.reshape(&dims);
    }
    let mut signal = if input.dtype == DType::C64 { parts(input)?.to_vec() } else { vec![input] };
    let mut axes: Vec<(usize, i64)> = (rank - lengths.len()..rank).zip(lengths.iter().copied()).collect();
    if kind == FftKind::Real {
        axes.reverse();
    }
    for (axis, len) in axes {
        let is_inverse = matches!(kind, FftKind::Inverse | FftKind::InverseReal);
        let is_halved = axis == rank - 1 && matches!(kind, FftKind::Real | FftKind::InverseReal);
        signal = dense_transform(&signal, axis, len, is_inverse, is_halved)?;
    }
    if kind == FftKind::InverseReal { Ok(signal[0]) } else { from_parts(signal[0], signal[1]) }
}

/// The discrete Fourier transform along one axis of a real part and, if there is one, an imaginary part.
pub fn dense_transform<'e>(
    signal: &[Term<'e>],
    axis: usize,
    len: i64,
    is_inverse: bool,
    is_halved: bool,
) -> Match<Vec<Term<'e>>> {
    require((1..=LONGEST_DENSE_TRANSFORM).contains(&len), "LiteRT has no FFT of this kind and length")?;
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
