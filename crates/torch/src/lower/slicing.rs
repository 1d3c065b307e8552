//! Slices, splits and pads.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::padding::{Border, pad};
use litesmith_lower::toolkit::slicing::{self, Span, part, position_from_start, select, slice, split};
use litesmith_lower::toolkit::term::{Size, Term};

use super::call::Call;
use super::table::{Row, many, one};

pub static ROWS: &[Row] = &[
    one(&["slice"], |c| slice(c.x()?, c.along(0)?.1, span(c)?)),
    one(&["select"], |c| select(c.x()?, c.along(None)?.1, c.size("index")?)),
    one(&["narrow"], |c| {
        let (x, axis) = c.along(None)?;
        part(x, axis, position_from_start(c.size("start")?, x.dim(axis)?), c.size("length")?)
    }),
    many(&["unbind"], |c| {
        let (x, axis) = c.along(0)?;
        (0..c.result_count()).map(|index| select(x, axis, Size::Known(index as i64))).collect()
    }),
    many(&["split", "unsafe_split", "split_with_sizes", "unsafe_split_with_sizes"], |c| {
        let ((x, axis), name) = (c.along(0)?, c.either(&["split_size", "split_sizes"]));
        if c.is_list(name) { split(x, axis, &c.dims(name)?) } else { split_evenly(c, x, axis, c.size(name)?) }
    }),
    many(&["chunk", "unsafe_chunk"], |c| {
        let ((x, axis), chunks) = (c.along(0)?, c.positive("chunks", None)?);
        split_evenly(c, x, axis, (x.dim(axis)? + Size::Known(chunks - 1)).floor_div(Size::Known(chunks)))
    }),
    many(&["tensor_split"], |c| tensor_split(c, c.along(0)?.1)),
    many(&["vsplit"], |c| tensor_split(c, 0)),
    many(&["hsplit"], |c| tensor_split(c, usize::from(c.x()?.rank()? > 1))),
    many(&["dsplit"], |c| tensor_split(c, 2)),
    one(&["unfold"], |c| {
        let x = c.x()?.with_rank(1)?;
        let axis = c.axis("dimension", None, x.rank()?)?;
        let windows = slicing::windows(x, axis, c.positive("size", None)?, c.positive("step", None)?, 1)?;
        if c.x()?.rank()? == 0 { windows.flatten() } else { windows.move_axis(axis + 1, x.rank()?) }
    }),
    one(&["as_strided"], as_strided),
    one(&["pad", "constant_pad_nd"], |c| padded(c, "pad", border(c, "mode", "constant")?)),
    one(&["reflection_pad1d", "reflection_pad2d", "reflection_pad3d"], |c| {
        padded(c, "padding", Border::Reflect)
    }),
    one(&["replication_pad1d", "replication_pad2d", "replication_pad3d"], |c| {
        padded(c, "padding", Border::Edge)
    }),
];

pub fn span<'e>(c: &Call<'e>) -> Match<Span<'e>> {
    let start = c.maybe_size("start")?.unwrap_or(Size::Known(0));
    Ok(Span { start, end: c.maybe_size("end")?, step: c.positive("step", 1)? })
}

/// The last part has what is left.
fn split_evenly<'e>(c: &Call<'e>, x: Term<'e>, axis: usize, len: Size<'e>) -> Match<Vec<Term<'e>>> {
    let whole_parts = c.result_count().checked_sub(1).or_skip()?;
    let rest = x.dim(axis)? - len * Size::Known(whole_parts as i64);
    split(x, axis, &[vec![len; whole_parts], vec![rest]].concat())
}

fn tensor_split<'e>(c: &Call<'e>, axis: usize) -> Match<Vec<Term<'e>>> {
    let (x, count) = (c.x()?, c.result_count() as i64);
    let mut cuts = c.sizes("indices")?;
    let mut is_even = c.has("sections");
    if let Some(given) = c.maybe_tensor("tensor_indices_or_sections")? {
        is_even = given.rank()? == 0;
        cuts = if is_even {
            Vec::new()
        } else {
            given.entries(&vec![litesmith_ir::DYNAMIC; given.len(0)? as usize])?
        };
    }
    if is_even {
        // The first parts are longer by one where the length does not divide.
        let len = x.dim(axis)?;
        let part = |index: i64| (len + Size::Known(count - 1 - index)).floor_div(Size::Known(count));
        return split(x, axis, &(0..count).map(part).collect::<Vec<_>>());
    }
    let starts = [Size::Known(0)].into_iter().chain(cuts.iter().copied());
    let ends = cuts.iter().copied().map(Some).chain([None]);
    starts.zip(ends).map(|(start, end)| slice(x, axis, Span { start, end, step: 1 })).collect()
}

fn as_strided<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    require(c.flag("is_plainly_stored", false)?, "its input is not contiguous")?;
    let (dims, strides) = (c.dims("size")?, c.dims("stride")?);
    require(dims.len() == strides.len(), "it lacks a stride")?;
    let mut positions = c.maybe_size("storage_offset")?.unwrap_or(Size::Known(0)).term(c.e);
    for (axis, (&len, stride)) in dims.iter().zip(strides).enumerate() {
        positions = positions + c.e.count(len, axis, dims.len())? * stride.term(c.e);
    }
    c.x()?.flatten()?.gather(0, positions, 0)
}

/// The border that the argument `name` asks for.
pub fn border<'e>(c: &Call<'e>, name: &'static str, usual: &'static str) -> Match<Border<'e>> {
    let dtype = c.x()?.dtype;
    let filler = if c.has("value") { c.term_as("value", dtype)? } else { c.e.number(dtype, 0.0) };
    match c.text(name, usual)? {
        "constant" => Ok(Border::Constant(filler)),
        "reflect" => Ok(Border::Reflect),
        "replicate" => Ok(Border::Edge),
        "circular" => Ok(Border::Wrap),
        _ => c.unsupported(name),
    }
}

/// PyTorch lists the amounts from the last axis backwards.
fn padded<'e>(c: &Call<'e>, amounts: &'static str, border: Border<'e>) -> Match<Term<'e>> {
    let (x, listed) = (c.x()?, c.sizes(amounts)?);
    let mut amounts = vec![[Size::Known(0); 2]; x.rank()?];
    let (pairs, rest) = listed.as_chunks::<2>();
    require(rest.is_empty() && pairs.len() <= amounts.len(), "its amounts do not suit its input")?;
    amounts.iter_mut().rev().zip(pairs).for_each(|(own, pair)| *own = *pair);
    pad(x, &amounts, border)
}
