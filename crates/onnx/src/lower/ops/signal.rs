//! Fourier transforms and their windows. A last axis of 2 holds real and imaginary parts, and one of 1 real numbers.

use std::f64::consts::TAU;

use litesmith_lower::toolkit::fourier::transform;
use litesmith_lower::toolkit::slicing::{select, windows};

use super::prelude::*;

pub static OPERATORS: &[Operator] = &[
    one("DFT", |n| {
        let (x, is_inverse, is_halved) = (n.x()?, n.flag("inverse", false)?, n.flag("onesided", false)?);
        let listed = n.constant(2)?.map(|axis| axis.to_i64()).transpose()?;
        let axis =
            axis_among(listed.unwrap_or(n.int("axis", if n.opset < 20 { 1 } else { -2 })?), x.rank()?)?;
        require(axis + 1 < x.rank()?, "its axis is that of the complex parts")?;
        let (own, gives_reals) = (x.len(axis)?, is_inverse && is_halved);
        let given = n.constant(1)?.map(|len| len.to_i64()).transpose()?;
        let len = given.unwrap_or(if gives_reals { 2 * (own - 1) } else { own });
        require((1..=i32::MAX.into()).contains(&len), "its length is not positive")?;
        let mut amounts = vec![[0; 3]; x.rank()?];
        amounts[axis][1] = if gives_reals { len / 2 + 1 } else { len } - own;
        let signal = parts(x.pad(&amounts, n.e.number(x.dtype, 0.0))?)?;
        let result = transform(&signal, axis, Size::Known(len), is_inverse, is_halved)?;
        joined(&result[..if gives_reals { 1 } else { 2 }])
    }),
    one("STFT", |n| {
        let (x, window) = (n.x()?, n.optional(2)?);
        dims_of::<3>(x)?;
        let step = n.constant(1)?.or_miss("it lacks its step")?.to_i64()?;
        let len = match (n.constant(3)?, window) {
            (Some(len), _) => len.to_i64()?,
            (None, Some(window)) => window.len(0)?,
            (None, None) => x.len(1)?,
        };
        require(
            [len, step].iter().all(|size| (1..=1 << 24).contains(size)),
            "its frames are empty or too long",
        )?;
        let framed = |part| {
            windows(part, 1, len, step, 1).map(|frames| window.map_or(frames, |window| frames * window))
        };
        let frames = parts(x)?.into_iter().map(framed).collect::<Match<Vec<_>>>()?;
        joined(&transform(&frames, 2, Size::Known(len), false, n.flag("onesided", true)?)?)
    }),
    one("HannWindow", |n| cosine_window(n, &[0.5, -0.5])),
    one("HammingWindow", |n| {
        let [alpha, beta] = if n.opset < 29 { [25.0 / 46.0, 21.0 / 46.0] } else { [0.54, 0.46] };
        cosine_window(n, &[n.float("alpha", alpha)?, -n.float("beta", beta)?])
    }),
    one("BlackmanWindow", |n| cosine_window(n, &[0.42, -0.5, 0.08])),
];

fn parts(x: Term) -> Match<Vec<Term>> {
    let last = x.rank()?.checked_sub(1).or_skip()?;
    require(matches!(x.len(last)?, 1 | 2), "its last axis is neither 1 nor 2 long")?;
    (0..x.len(last)?).map(|index| select(x, last, Size::Known(index))).collect()
}

fn joined<'e>(parts: &[Term<'e>]) -> Match<Term<'e>> {
    let last = parts[0].rank()?;
    parts[0].e.concat(&parts.iter().map(|part| part.with_axis(last)).collect::<Match<Vec<_>>>()?, last)
}

/// The sum of cosines with 0, 1, … periods over the window, in these amplitudes.
fn cosine_window<'e>(n: &Node<'e>, amplitudes: &[f64]) -> Match<Term<'e>> {
    let len = n.size(0)?;
    let period = (len - Size::Known((!n.flag("periodic", true)?).into())).term(n.e).cast(DType::F32);
    let angles = n.e.count(len, 0, 1)?.cast(DType::F32) * TAU / period;
    let waves = (1..)
        .zip(&amplitudes[1..])
        .map(|(periods, &amplitude)| (angles * f64::from(periods)).cos() * amplitude);
    let window = waves.fold(n.e.number(DType::F32, amplitudes[0]), |sum, wave| sum + wave);
    Ok(window.cast(n.dtype("output_datatype", DType::F32)?))
}
