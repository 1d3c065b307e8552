//! Padding with a number, or with the tensor's own elements.

use litesmith_ir::rewrite::{Match, require};
use litesmith_ir::{Type, attrs};
use litesmith_tfl::ops as tfl;

use super::slicing::part;
use super::term::{Size, Term, sizes};

#[derive(Clone, Copy)]
pub enum Border<'e> {
    /// A scalar.
    Constant(Term<'e>),
    /// The mirror image, without the outermost element.
    Reflect,
    /// The outermost element, repeated.
    Edge,
    /// The elements of the other end.
    Wrap,
}

/// `amounts` has what comes before and after each axis. A negative amount crops.
pub fn pad<'e>(x: Term<'e>, amounts: &[[Size<'e>; 2]], border: Border<'e>) -> Match<Term<'e>> {
    require(amounts.len() == x.rank()?, "it does not pad each axis")?;
    let zero = Size::Known(0);
    let outward: Vec<_> = amounts.iter().map(|pair| pair.map(|amount| amount.max(zero))).collect();
    let inward: Vec<_> = amounts.iter().map(|pair| pair.map(|amount| (zero - amount).max(zero))).collect();
    match border {
        Border::Constant(filler) => crop(x.surround(&outward, filler)?, &inward),
        Border::Reflect if reflects_twice(x, &outward)? => {
            crop(by_positions(x, &outward, mirrored)?, &inward)
        }
        Border::Reflect => crop(reflect(x, &outward)?, &inward),
        Border::Edge => crop(by_positions(x, &outward, |at, len| at.max(0).min(len - 1))?, &inward),
        Border::Wrap => by_positions(crop(x, &inward)?, &outward, Term::floor_mod),
    }
}

fn changed_axes<'a, 'e>(amounts: &'a [[Size<'e>; 2]]) -> impl Iterator<Item = (usize, [Size<'e>; 2])> + 'a {
    amounts.iter().copied().enumerate().filter(|(_, [low, high])| !low.is(0) || !high.is(0))
}

fn crop<'e>(x: Term<'e>, amounts: &[[Size<'e>; 2]]) -> Match<Term<'e>> {
    changed_axes(amounts).try_fold(x, |x, (axis, [low, high])| part(x, axis, low, x.dim(axis)? - low - high))
}

/// Whether an amount is known to pass the whole mirror image, which is more than the kernel pads with.
fn reflects_twice(x: Term, amounts: &[[Size; 2]]) -> Match<bool> {
    let passes =
        |(&len, pair): (&i64, &[Size; 2])| len > 0 && pair.iter().any(|amount| amount.declared() >= len);
    Ok(x.shape()?.iter().zip(amounts).any(passes))
}

fn mirrored<'e>(at: Term<'e>, len: Term<'e>) -> Term<'e> {
    let last = len - 1;
    last - (at.floor_mod((last * 2).max(1)) - last).abs()
}

fn reflect<'e>(x: Term<'e>, amounts: &[[Size<'e>; 2]]) -> Match<Term<'e>> {
    if changed_axes(amounts).next().is_none() {
        return Ok(x);
    }
    let padded = |(size, &[low, high]): (Size<'e>, &[Size<'e>; 2])| (size + low + high).declared();
    let shape: Vec<i64> = x.dims()?.into_iter().zip(amounts).map(padded).collect();
    let table = x.e.vector(amounts.as_flattened())?.reshape(&sizes(&[amounts.len() as i64, 2]))?;
    let (input, mode) = (x.widened(), attrs!["mode" => tfl::mirror_mode(false)]);
    Ok(x.e
        .build_as(&tfl::MIRROR_PAD, &[input, table], mode, Type::tensor(input.dtype, &shape))?
        .cast(x.dtype))
}

/// `inside` takes positions, which may lie outside an axis of the given length, to those that they copy.
fn by_positions<'e>(
    x: Term<'e>,
    amounts: &[[Size<'e>; 2]],
    inside: fn(Term<'e>, Term<'e>) -> Term<'e>,
) -> Match<Term<'e>> {
    changed_axes(amounts).try_fold(x, |x, (axis, [low, high])| {
        let len = x.dim(axis)?;
        let positions = x.e.count(len + low + high, 0, 1)? - low.term(x.e);
        x.gather(axis, inside(positions, len.term(x.e)), 0)
    })
}
