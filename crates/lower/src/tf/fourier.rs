//! Fourier transforms, which first cut or pad their input to the lengths that they are given.

use litesmith_ir::DYNAMIC;
use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_ops::FftKind;
use litesmith_tensor::DType;
use litesmith_tf::ops as tf;

use crate::toolkit::term::{Emitter, Size, Term};
use crate::toolkit::{fourier, scalar, slicing};

pub(super) fn fft<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let kinds = [
        (FftKind::Real, [&tf::RFFT, &tf::RFFT_2D, &tf::RFFT_3D]),
        (FftKind::InverseReal, [&tf::IRFFT, &tf::IRFFT_2D, &tf::IRFFT_3D]),
        (FftKind::Forward, [&tf::FFT, &tf::FFT_2D, &tf::FFT_3D]),
        (FftKind::Inverse, [&tf::IFFT, &tf::IFFT_2D, &tf::IFFT_3D]),
    ];
    let find = |(kind, defs): (FftKind, [&litesmith_ir::OpDef; 3])| {
        Some((kind, 1 + defs.iter().position(|&def| def == e.def())?))
    };
    let ((kind, count), operands) = (kinds.into_iter().find_map(find).or_skip()?, e.all_operands()?);
    let (input, first) = (operands[0], operands[0].rank()?.checked_sub(count).or_skip()?);
    let lengths = match operands.get(1) {
        Some(lengths) => lengths.entries(&vec![DYNAMIC; count])?,
        None => input.dims()?[first..].to_vec(),
    };
    let mut needed = lengths.clone();
    if kind == FftKind::InverseReal {
        needed[count - 1] = lengths[count - 1].floor_div(Size::Known(2)) + Size::Known(1);
    }
    let resize = |part: Term<'e>| {
        needed.iter().zip(first..).try_fold(part, |part, (&len, axis)| with_length(part, axis, len))
    };
    let fits = |(&own, needed): (&i64, &Size)| needed.is(own);
    let fitted = match input.dtype {
        _ if operands.len() == 1 || input.shape()?[first..].iter().zip(&needed).all(fits) => input,
        DType::C64 => {
            let [real, imaginary] = scalar::parts(input)?;
            scalar::from_parts(resize(real)?, resize(imaginary)?)?
        }
        _ => resize(input)?,
    };
    fourier::fft_of_sizes(fitted, kind, &lengths)
}

/// Cut, or padded with zeros, at the end of `axis`.
fn with_length<'e>(term: Term<'e>, axis: usize, len: Size<'e>) -> Match<Term<'e>> {
    let mut amounts = vec![[Size::Known(0); 2]; term.rank()?];
    amounts[axis][1] = Size::of((len.term(term.e) - term.dims()?[axis].term(term.e)).max(0));
    let padded = term.surround(&amounts, term.e.number(term.dtype, 0.0))?;
    match len.known() {
        Some(len) => padded.slice_axis(axis, [0, len, 1]),
        None => slicing::part(padded, axis, Size::Known(0), len),
    }
}
