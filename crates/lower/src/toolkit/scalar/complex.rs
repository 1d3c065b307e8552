//! Complex numbers, computed on their parts.

use litesmith_ir::Attrs;
use litesmith_ir::rewrite::Match;
use litesmith_ops::{BinaryFn, Unary};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::float::same_shape;
use super::lacks;
use crate::toolkit::term::Term;

/// The real and the imaginary part.
pub fn parts(z: Term) -> Match<[Term; 2]> {
    Ok([z.e.build(&tfl::REAL, &[z], Attrs::new())?, z.e.build(&tfl::IMAG, &[z], Attrs::new())?])
}

/// LiteRT has no op for this, but a complex number is laid out as a pair of floats.
pub fn from_parts<'e>(real: Term<'e>, imaginary: Term<'e>) -> Match<Term<'e>> {
    let [real, imaginary] = same_shape(real, imaginary)?;
    let rank = real.rank()?;
    real.e.concat(&[real.with_axis(rank)?, imaginary.with_axis(rank)?], rank)?.bitcast(DType::C64)
}

pub(super) fn unary(function: Unary, z: Term) -> Match<Term> {
    let [x, y] = parts(z)?;
    match function {
        Unary::Real => Ok(x),
        Unary::Imag => Ok(y),
        Unary::Abs => z.e.build(&tfl::COMPLEX_ABS, &[z], Attrs::new()),
        Unary::Neg => from_parts(-x, -y),
        Unary::Conj => from_parts(x, -y),
        Unary::Exp => from_parts(x.exp() * y.cos(), x.exp() * y.sin()),
        _ => lacks(z.dtype),
    }
}

pub(super) fn binary<'e>(function: BinaryFn, left: Term<'e>, right: Term<'e>) -> Match<Term<'e>> {
    let ([a, b], [c, d]) = (parts(left)?, parts(right)?);
    match function {
        BinaryFn::Add => from_parts(a + c, b + d),
        BinaryFn::Sub => from_parts(a - c, b - d),
        BinaryFn::Mul => from_parts(a * c - b * d, a * d + b * c),
        BinaryFn::Div => {
            // Scaling the divisor to about 1 keeps its square from overflowing.
            let scale = c.abs().max(d.abs());
            let (c, d) = (c / scale, d / scale);
            let norm = (c * c + d * d) * scale;
            from_parts((a * c + b * d) / norm, (b * c - a * d) / norm)
        }
        _ => lacks(left.dtype),
    }
}
