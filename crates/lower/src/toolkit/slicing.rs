//! Parts of one axis, with bounds that may be computed as the model runs. Negative ones count from the end.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_ir::{Attrs, DYNAMIC, Type, attrs};
use litesmith_tfl::ops as tfl;

use super::indexing::{self, from_start};
use super::scatter::Update;
use super::term::{Emitter, Size, Term, sizes};

/// The highest rank that LiteRT slices.
const MAX_RANK: usize = 5;

/// Python's `start:end:step` with a positive step. Bounds outside the axis are clamped.
#[derive(Clone, Copy)]
pub struct Span<'e> {
    pub start: Size<'e>,
    /// `None` for the end of the axis.
    pub end: Option<Size<'e>>,
    pub step: i64,
}

impl<'e> Span<'e> {
    pub fn between(start: Size<'e>, end: Size<'e>) -> Self {
        Self { start, end: Some(end), step: 1 }
    }

    pub fn starting_at(start: Size<'e>) -> Self {
        Self { start, end: None, step: 1 }
    }

    /// The first position and the one past the last, if they and the axis are known.
    fn known_bounds(self, len: i64) -> Option<[i64; 2]> {
        let resolve = |bound: i64| if bound < 0 { (bound + len).max(0) } else { bound.min(len) };
        let start = resolve(self.start.known().filter(|_| len != DYNAMIC)?);
        let end = resolve(self.end.map_or(Some(len), Size::known)?);
        Some([start, end.max(start)])
    }

    /// The end, unless no axis can be that long.
    fn real_end(self) -> Option<Size<'e>> {
        self.end.filter(|end| end.known().is_none_or(|end| end < i32::MAX.into()))
    }
}

pub fn slice<'e>(x: Term<'e>, axis: usize, span: Span<'e>) -> Match<Term<'e>> {
    require(span.step > 0, "its step is not positive")?;
    let (e, mut shape) = (x.e, x.shape()?.to_vec());
    match span.known_bounds(*shape.get(axis).or_miss("a tensor has too few axes")?) {
        Some([start, end]) if span.step == 1 => {
            return part(x, axis, Size::Known(start), Size::Known(end - start));
        }
        Some([start, end]) => return x.slice_axis(axis, [start, end, span.step]),
        None if span.start.is(0) && span.real_end().is_none() && span.step == 1 => return Ok(x),
        None if shape.len() > MAX_RANK => return x.along(axis, |lines| slice(lines, 1, span)),
        None => {}
    }
    let only_here = |own: Size<'e>, others: i64| {
        let mut all = sizes(&vec![others; shape.len()]);
        all[axis] =
            own.known().map_or(own, |own| Size::Known(own.clamp(-i64::from(i32::MAX), i32::MAX.into())));
        e.vector(&all)
    };
    let starts = only_here(span.start, 0)?;
    let ends = only_here(span.real_end().unwrap_or(Size::Known(0)), 0)?;
    let steps = only_here(Size::Known(span.step), 1)?;
    let all_axes = (1 << shape.len()) - 1;
    let open_ends: i32 = all_axes & !(i32::from(span.real_end().is_some()) << axis);
    shape[axis] = DYNAMIC;
    let input = if tfl::STRIDED_SLICE.operands[0].takes_element(x.ty()) { x } else { x.widened() };
    let ty = Type::tensor(input.dtype, &shape);
    let sliced =
        e.build_as(&tfl::STRIDED_SLICE, &[input, starts, ends, steps], attrs!["end_mask" => open_ends], ty)?;
    Ok(sliced.cast(x.dtype))
}

/// The `len` elements from `start` on, which lie inside the axis.
pub fn part<'e>(x: Term<'e>, axis: usize, start: Size<'e>, len: Size<'e>) -> Match<Term<'e>> {
    let shape = x.shape()?;
    require(axis < shape.len(), "a tensor has too few axes")?;
    require(len.known().is_none_or(|len| len >= 0), "the length of a part is negative")?;
    if start.is(0) && len.is(shape[axis]) {
        return Ok(x);
    }
    // The kernel takes all of an axis for a size of -1, which is also how a dynamic size is declared.
    let (mut starts, mut dims) = (sizes(&vec![0; shape.len()]), sizes(shape));
    (starts[axis], dims[axis]) = (start, len);
    x.block(&starts, &dims)
}

/// `position`, counted from the start of an axis of this length.
pub fn position_from_start<'e>(position: Size<'e>, len: Size<'e>) -> Size<'e> {
    match position {
        Size::Known(0..) => position,
        Size::Known(_) => len + position,
        Size::Dynamic(term) => Size::of(from_start(term, len)),
    }
}

/// The elements at one position of `axis`, which the result lacks.
pub fn select<'e>(x: Term<'e>, axis: usize, position: Size<'e>) -> Match<Term<'e>> {
    let position = position_from_start(position, x.dim(axis)?);
    part(x, axis, position, Size::Known(1))?.without_axes(&[axis])
}

/// Consecutive parts of these lengths.
pub fn split<'e>(x: Term<'e>, axis: usize, lengths: &[Size<'e>]) -> Match<Vec<Term<'e>>> {
    let (mut parts, mut start) = (Vec::new(), Size::Known(0));
    for &len in lengths {
        parts.push(part(x, axis, start, len)?);
        start = start + len;
    }
    Ok(parts)
}

/// `base` with `values`, which have the slice's shape, in the place of that slice.
pub fn replace_slice<'e>(base: Term<'e>, axis: usize, span: Span<'e>, values: Term<'e>) -> Match<Term<'e>> {
    let (e, len) = (base.e, base.dim(axis)?);
    require(values.rank()? == base.rank()?, "the new values have another rank")?;
    if span.step != 1 {
        let positions = slice(e.count(len, 0, 1)?, 0, span)?;
        return indexing::put(base, &indexing::only_along(axis, positions), values, Update::Replace);
    }
    if span.start.is(0) && span.real_end().is_none() {
        return Ok(values);
    }
    if let Some([start, end]) = span.known_bounds(len.declared()) {
        let before = part(base, axis, Size::Known(0), Size::Known(start))?;
        let after = slice(base, axis, Span::starting_at(Size::Known(end)))?;
        return e.concat(&[before, values, after], axis);
    }
    overwrite(base, axis, position_from_start(span.start, len), values)
}

/// `base` with `values` from `start` on. A start from which they would not fit is moved until they do.
pub(super) fn overwrite<'e>(
    base: Term<'e>,
    axis: usize,
    start: Size<'e>,
    values: Term<'e>,
) -> Match<Term<'e>> {
    let mut starts = sizes(&vec![0; base.rank()?]);
    starts[axis] = start;
    let operands = [base.widened(), values.widened(), base.e.vector(&starts)?];
    Ok(base.e.build(&tfl::DYNAMIC_UPDATE_SLICE, &operands, Attrs::new())?.cast(base.dtype))
}

/// Moves the elements up `axis`, and those that leave it to its start.
pub fn roll<'e>(x: Term<'e>, axis: usize, distance: Size<'e>) -> Match<Term<'e>> {
    let len = x.dim(axis)?;
    let distance = distance - distance.floor_div(len) * len;
    let [head, tail] = split(x, axis, &[len - distance, distance])?.try_into().ok().or_skip()?;
    x.e.concat(&[tail, head], axis)
}

/// Repeats all of `x` this many times along each axis.
pub fn tile<'e>(x: Term<'e>, repeats: &[Size<'e>]) -> Match<Term<'e>> {
    require(repeats.len() == x.rank()?, "it does not repeat each axis")?;
    if repeats.iter().all(|count| count.is(1)) {
        return Ok(x);
    }
    Ok(x.e.build(&tfl::TILE, &[x.widened(), x.e.vector(repeats)?], Attrs::new())?.cast(x.dtype))
}

/// Every `step`th run of `size` elements along `axis`. That axis then counts the runs, and a new one after it
/// has their elements, which lie `dilation` apart.
pub fn windows(x: Term, axis: usize, size: i64, step: i64, dilation: i64) -> Match<Term> {
    require(size > 0 && step > 0 && dilation > 0, "its window is empty or does not move")?;
    let span = Size::Known((size - 1) * dilation + 1);
    let count = (x.dim(axis)? - span).floor_div(Size::Known(step)) + Size::Known(1);
    let positions = x.e.count(count, 0, 2)? * step + x.e.count(Size::Known(size), 1, 2)? * dilation;
    x.gather(axis, positions, 0)
}

/// Joins the windows in the last two axes, which start `step` apart, and adds what overlaps.
pub fn add_windows(x: Term, step: i64) -> Match<Term> {
    /// Each takes three ops.
    const MAX_OVERLAPS: i64 = 64;
    let axis = x.rank()?.checked_sub(2).or_skip()?;
    let (size, zero) = (x.len(axis + 1)?, x.e.number(x.dtype, 0.0));
    let overlaps = (size - 1) / step + 1;
    require(overlaps <= MAX_OVERLAPS, "more than 64 of its windows overlap")?;
    let shifted = |index: i64| {
        let len = step.min(size - index * step);
        let mut amounts = vec![[0; 3]; axis];
        amounts.extend([[index, overlaps - 1 - index, 0], [0, step - len, 0]]);
        part(x, axis + 1, Size::Known(index * step), Size::Known(len))?.pad(&amounts, zero)
    };
    let sums = (1..overlaps).try_fold(shifted(0)?, |sum, index| Match::Ok(sum + shifted(index)?))?;
    let (mut dims, step) = (x.dims()?[..axis].to_vec(), Size::Known(step));
    dims.push(sums.dim(axis)? * step);
    let len = (x.dim(axis)? - Size::Known(1)) * step + Size::Known(size);
    part(sums.reshape(&dims)?, axis, Size::Known(0), len)
}

/// For each element of a matrix, how many places it lies to the right of the main diagonal.
pub fn diagonal_offsets<'e>(e: &'e Emitter<'e>, rows: Size<'e>, columns: Size<'e>) -> Match<Term<'e>> {
    Ok(e.count(columns, 1, 2)? - e.count(rows, 0, 2)?)
}
