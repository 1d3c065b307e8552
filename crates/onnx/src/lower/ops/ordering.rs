//! The largest elements, and the distinct ones.

use litesmith_lower::toolkit::indexing::take_along;
use litesmith_lower::toolkit::sort::{Extreme, arg_extremum, top_k};

use super::prelude::*;

/// Finding the distinct slices compares each element with its like in every other slice.
const MAX_COMPARISONS: i64 = 1 << 26;

pub static OPERATORS: &[Operator] = &[
    many("TopK", |n| {
        let (x, axis) = n.along(-1)?;
        let k = if n.has(1) { n.size(1)? } else { Size::Known(n.int("k", None)?) };
        // Sorted results serve where any order would.
        n.flag("sorted", true)?;
        let first = if n.flag("largest", true)? { Extreme::Largest } else { Extreme::Smallest };
        let [values, positions] = top_k(x, axis, k, first)?;
        Ok(vec![values.cast(x.dtype), positions.cast(DType::I64)])
    }),
    many("Unique", unique),
];

fn unique<'e>(n: &Node<'e>) -> Match<Vec<Term<'e>>> {
    let (x, axis) = if n.attr("axis").is_some() { n.along(0)? } else { (n.x()?.flatten()?, 0) };
    let (len, elements) = (x.len(axis)?, product(&sizes(x.static_shape()?)).declared());
    require(
        elements > 0 && len.saturating_mul(elements) <= MAX_COMPARISONS,
        "it compares too many elements, or none",
    )?;
    let rows = x.move_axis(axis, 0)?.reshape(&sizes(&[len, elements / len]))?;
    let (own, other) = (rows.with_axis(1)?, rows.with_axis(0)?);
    let differs = own.ne(other);
    let first_alike = arg_extremum(differs.reduce(&tfl::REDUCE_ANY, &[2])?, 1, Extreme::Smallest)?;
    let is_first = first_alike.eq(n.e.count(Size::Known(len), 0, 1)?);
    let other_comes_first = if n.flag("sorted", true)? {
        let first_difference = arg_extremum(differs, 2, Extreme::Largest)?.with_axis(2)?;
        take_along(other.lt(own), 2, first_difference)?.without_axes(&[2])?
    } else {
        first_alike.with_axis(0)?.lt(first_alike.with_axis(1)?)
    };
    let places = (other_comes_first & is_first).cast(DType::I32).reduce(&tfl::SUM, &[1])?;
    let count = Size::of(is_first.cast(DType::I32).reduce(&tfl::SUM, &[0])?);
    let is_at_place = n.e.count(count, 0, 2)?.eq(places).cast(DType::I32);
    let sources = arg_extremum(is_at_place, 1, Extreme::Largest)?;
    let [indices, inverse, counts] =
        [sources, places, is_at_place.reduce(&tfl::SUM, &[1])?].map(|own| own.cast(DType::I64));
    Ok(vec![x.gather(axis, sources, 0)?, indices, inverse, counts])
}
