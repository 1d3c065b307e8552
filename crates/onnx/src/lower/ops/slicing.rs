//! Parts of tensors, and padding.

use litesmith_lower::toolkit::padding::{Border, pad};
use litesmith_lower::toolkit::slicing::{Span, diagonal_offsets, slice, split};

use super::prelude::*;

pub static OPERATORS: &[Operator] = &[
    one("Slice", slice_axes),
    many("Split", |n| {
        let (x, axis) = n.along(0)?;
        let lengths = match (n.has(1), n.ints("split")?) {
            (true, _) => n.sizes(1)?,
            (_, Some(lengths)) => sizes(&lengths),
            _ => {
                let (len, count) = (x.dim(axis)?, n.count("num_outputs", n.output_count() as i64)?);
                require(count == n.output_count() as i64, "it does not have an output for each part")?;
                let most = (len + Size::Known(count - 1)).floor_div(Size::Known(count));
                let mut lengths = vec![most; count as usize - 1];
                lengths.push(len - most * Size::Known(count - 1));
                lengths
            }
        };
        require(lengths.len() == n.output_count(), "it does not have an output for each part")?;
        split(x, axis, &lengths)
    }),
    one("Pad", pad_axes),
    one("CenterCropPad", |n| {
        let (x, wanted) = (n.x()?, n.sizes(1)?);
        let mut amounts = vec![[Size::Known(0); 2]; x.rank()?];
        for (axis, len) in listed_axes(n.ints("axes")?, wanted.len(), x.rank()?)?.into_iter().zip(wanted) {
            let (growth, zero, two) = (len - x.dim(axis)?, Size::Known(0), Size::Known(2));
            let before = growth.max(zero).floor_div(two) - (zero - growth).max(zero).floor_div(two);
            amounts[axis] = [before, growth - before];
        }
        pad(x, &amounts, Border::Constant(n.e.number(x.dtype, 0.0)))
    }),
    one("Trilu", |n| {
        let (x, diagonal) =
            (n.x()?, if n.has(1) { within_i32(n.size(1)?) } else { Size::Known(0) }.term(n.e));
        let &[.., rows, columns] = &x.dims()?[..] else { return None.or_miss("its input is not a matrix") };
        let offsets = diagonal_offsets(n.e, rows, columns)?;
        Ok(x.when(if n.flag("upper", true)? { offsets.ge(diagonal) } else { offsets.le(diagonal) }, 0))
    }),
];

/// The axes that `count` bounds or amounts are for: those listed, or the first ones.
pub fn listed_axes(listed: Option<Vec<i64>>, count: usize, rank: usize) -> Match<Vec<usize>> {
    let axes = axes_among(&listed.unwrap_or_else(|| Vec::from_iter(0..count as i64)), rank)?;
    require(axes.len() == count, "its lists differ in length")?;
    Ok(axes)
}

fn within_i32(bound: Size) -> Size {
    bound.known().map_or(bound, |bound| Size::Known(bound.clamp(i32::MIN.into(), i32::MAX.into())))
}

fn slice_axes<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let bounds = |name: &'static str, index: usize| match n.ints(name)? {
        Some(bounds) => Ok(sizes(&bounds)),
        None => n.sizes(index),
    };
    let (mut x, starts, ends) = (n.x()?, bounds("starts", 1)?, bounds("ends", 2)?);
    let axes = listed_axes(n.list("axes", 3)?, starts.len(), x.rank()?)?;
    let steps = n.list("steps", 4)?.unwrap_or_else(|| vec![1; axes.len()]);
    require(ends.len() == axes.len() && steps.len() == axes.len(), "its lists differ in length")?;
    for (index, axis) in axes.into_iter().enumerate() {
        let (start, end) = (within_i32(starts[index]), within_i32(ends[index]));
        let step = steps[index].saturating_abs().min(i32::MAX.into());
        x = if steps[index] < 0 {
            // The largest integer means the far end in either direction.
            let mirrored = |bound: Size<'e>| Size::Known(-1) - bound;
            let end = (!end.is(i32::MAX.into())).then(|| mirrored(end));
            slice(x.reverse(&[axis])?, axis, Span { start: mirrored(start), end, step })?
        } else {
            slice(x, axis, Span { start, end: Some(end), step })?
        };
    }
    Ok(x)
}

fn pad_axes<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let x = n.x()?;
    let listed = n.ints("pads")?.map_or_else(|| n.sizes(1), |amounts| Ok(sizes(&amounts)))?;
    let (before, after) = listed.split_at(listed.len() / 2);
    let axes = n.list("axes", 3)?;
    require(
        before.len() == after.len() && (axes.is_some() || before.len() == x.rank()?),
        "it does not pad each axis",
    )?;
    let mut amounts = vec![[Size::Known(0); 2]; x.rank()?];
    for (index, axis) in listed_axes(axes, before.len(), x.rank()?)?.into_iter().enumerate() {
        amounts[axis] = [before[index], after[index]].map(within_i32);
    }
    let given = n.optional(2)?.filter(|filler| filler.ty().element_count() != Some(0));
    let filler =
        given.map_or(Ok(n.e.number(x.dtype, n.float("value", 0.0)?)), |filler| filler.reshape(&[]))?;
    let border = match n.text("mode", "constant")? {
        "constant" => Border::Constant(filler),
        "reflect" => Border::Reflect,
        "edge" => Border::Edge,
        "wrap" => Border::Wrap,
        _ => return n.unsupported("mode"),
    };
    pad(x, &amounts, border)
}
