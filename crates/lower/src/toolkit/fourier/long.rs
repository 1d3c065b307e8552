//! Transforms of any length along the last axis, by LiteRT's kernel for real signals whose length is a power of two.

use std::f64::consts::PI;

use litesmith_ir::Attrs;
use litesmith_ir::rewrite::Match;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use crate::toolkit::scalar::parts;
use crate::toolkit::slicing::part;
use crate::toolkit::term::{Size, Term};

#[derive(Clone, Copy)]
pub(super) struct Complex<'e> {
    pub real: Term<'e>,
    /// `None` for real numbers.
    pub imaginary: Option<Term<'e>>,
}

impl<'e> Complex<'e> {
    fn new(real: Term<'e>, imaginary: Term<'e>) -> Self {
        Self { real, imaginary: Some(imaginary) }
    }

    pub fn map(self, change: impl Fn(Term<'e>) -> Match<Term<'e>>) -> Match<Self> {
        Ok(Self { real: change(self.real)?, imaginary: self.imaginary.map(change).transpose()? })
    }

    fn conjugate(self) -> Self {
        Self { imaginary: self.imaginary.map(|part| -part), ..self }
    }

    fn times(self, [real, imaginary]: [Term<'e>; 2]) -> Self {
        match self.imaginary {
            Some(own) => Self::new(self.real * real - own * imaginary, self.real * imaginary + own * real),
            None => Self::new(self.real * real, self.real * imaginary),
        }
    }

    pub fn parts(self) -> Match<[Term<'e>; 2]> {
        Ok([self.real, self.imaginary.map_or_else(|| self.real.filled_with(0.0), Ok)?])
    }

    pub fn first(self, len: Size<'e>) -> Match<Self> {
        self.map(|own| part(own, own.rank()? - 1, Size::Known(0), len))
    }

    /// The whole spectrum of a real signal of `len` points, of which this is the first half.
    pub fn mirrored(self, len: Size<'e>) -> Match<Self> {
        let last = self.real.rank()? - 1;
        let count = (len - Size::Known(1)).floor_div(Size::Known(2));
        let tail = self.map(|own| part(own, last, Size::Known(1), count)?.reverse(&[last]))?.conjugate();
        let join = |head: Term<'e>, tail| head.e.concat(&[head, tail], last);
        let imaginary = self.imaginary.zip(tail.imaginary).map(|(head, tail)| join(head, tail));
        Ok(Self { real: join(self.real, tail.real)?, imaginary: imaginary.transpose()? })
    }
}

pub(super) fn forward<'e>(signal: Complex<'e>, len: Size<'e>) -> Match<Complex<'e>> {
    match len.known() {
        Some(known) if (known as u64).is_power_of_two() => by_kernel(signal, len),
        _ => by_chirps(signal, len),
    }
}

pub(super) fn inverse<'e>(spectrum: Complex<'e>, len: Size<'e>) -> Match<Complex<'e>> {
    inverse_by(forward, spectrum, len)
}

type Transform<'e> = fn(Complex<'e>, Size<'e>) -> Match<Complex<'e>>;

fn inverse_by<'e>(forward: Transform<'e>, spectrum: Complex<'e>, len: Size<'e>) -> Match<Complex<'e>> {
    let count = len.term(spectrum.real.e).cast(DType::F32);
    forward(spectrum.conjugate(), len)?.conjugate().map(|part| Ok(part / count))
}

/// `len` is a power of two, to which the kernel pads the signal. It transforms each part by itself.
fn by_kernel<'e>(signal: Complex<'e>, len: Size<'e>) -> Match<Complex<'e>> {
    let of_real = |part: Term<'e>| {
        let (e, mut dims) = (part.e, part.dims()?);
        let last = dims.len() - 1;
        let half =
            e.build(&tfl::RFFT2D, &[part.with_axis(last)?, e.vector(&[Size::Known(1), len])?], Attrs::new())?;
        dims[last] = len.floor_div(Size::Known(2)) + Size::Known(1);
        let [real, imaginary] = parts(half.reshape(&dims)?)?;
        Complex::new(real, imaginary).mirrored(len)?.parts()
    };
    let [real, imaginary] = of_real(signal.real)?;
    Ok(match signal.imaginary.map(of_real).transpose()? {
        Some([other_real, other_imaginary]) => Complex::new(real - other_imaginary, imaginary + other_real),
        None => Complex::new(real, imaginary),
    })
}

/// Bluestein's method: the transform is a convolution with a chirp, which transforms of a longer length compute.
fn by_chirps<'e>(signal: Complex<'e>, len: Size<'e>) -> Match<Complex<'e>> {
    let (e, count) = (signal.real.e, len.term(signal.real.e));
    let powers = e.list(&(2..31).map(|exponent| 1 << exponent).collect::<Vec<i32>>());
    let longer =
        Size::of(powers.when(powers.ge(count * 2 - 1), i64::from(i32::MAX)).reduce(&tfl::REDUCE_MIN, &[0])?);
    let chirp = |index: Term<'e>| {
        // Whole turns are taken off in integers, where that is exact.
        let (index, period) = (index.cast(DType::I64), count.cast(DType::I64) * 2);
        let angle = (index * index).floor_mod(period).cast(DType::F32) * (-PI / count.cast(DType::F32));
        [angle.cos(), angle.sin()]
    };
    let (own, lags) = (chirp(e.count(len, 0, 1)?), e.count(longer, 0, 1)?);
    let [real, imaginary] = chirp(lags.min(longer.term(e) - lags));
    let filter = by_kernel(Complex::new(real, -imaginary), longer)?.parts()?;
    let product = by_kernel(signal.times(own), longer)?.times(filter);
    Ok(inverse_by(by_kernel, product, longer)?.first(len)?.times(own))
}
