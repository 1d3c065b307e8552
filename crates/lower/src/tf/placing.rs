//! Writing to slices, and the gradients of slicing, mirroring and broadcasting.

use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_ir::{DYNAMIC, attrs};
use litesmith_ops::movement::{SliceAxis, StridedSlice};
use litesmith_tfl::ops as tfl;

use crate::toolkit::indexing::nonzero;
use crate::toolkit::placing::{Selection, add_at};
use crate::toolkit::slicing::position_from_start;
use crate::toolkit::term::{Emitter, Size, Term};

/// The part of a tensor of `dims` that the op's bounds and masks name, and the shape that reading it would give.
fn sliced_part<'e>(e: &'e Emitter<'e>, dims: Vec<Size<'e>>) -> Match<(Selection<'e>, Vec<Size<'e>>)> {
    let [_, begin, end, strides] = e.operands()?;
    let unknown = vec![DYNAMIC; begin.len(0)? as usize];
    let (begin, end, strides) =
        (begin.entries(&unknown)?, end.entries(&unknown)?, strides.entries(&unknown)?);
    let (mut positions, mut shape) = (Vec::new(), Vec::new());
    for item in e.read(StridedSlice::of)?.axes(dims.len(), unknown.len())? {
        let len = dims.get(positions.len()).copied().unwrap_or(Size::Known(1));
        match item {
            SliceAxis::New => shape.push(Size::Known(1)),
            SliceAxis::Index { entry } => {
                positions.push(Some(e.vector(&[position_from_start(begin[entry], len)])?))
            }
            SliceAxis::Range { entry, open_begin, open_end }
                if !(strides[entry].is(1) && open_end && (open_begin || begin[entry].is(0))) =>
            {
                let [from, to, step] = [&begin, &end, &strides].map(|bounds| e.vector(&[bounds[entry]]));
                let masks = attrs!["begin_mask" => i32::from(open_begin), "end_mask" => i32::from(open_end)];
                let chosen =
                    e.build(&tfl::STRIDED_SLICE, &[e.count(len, 0, 1)?, from?, to?, step?], masks)?;
                shape.push(chosen.dim(0)?);
                positions.push(Some(chosen));
            }
            SliceAxis::Range { .. } | SliceAxis::Whole => {
                shape.push(len);
                positions.push(None);
            }
        }
    }
    Ok((Selection { dims, positions }, shape))
}

pub(super) fn slice_gradient<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [sizes, _, _, _, dy] = e.operands()?;
    sliced_part(e, sizes.entries(e.result_shape()?)?)?.0.among_zeros(dy)
}

pub(super) fn update_slice<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [base, _, _, _, values] = e.operands()?;
    let (part, shape) = sliced_part(e, base.dims()?)?;
    part.replace(base, values.broadcast(&shape)?)
}

pub(super) fn mirror_gradient<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [mut dy, amounts] = e.operands()?;
    let amounts = amounts.flatten()?.entries(&vec![DYNAMIC; 2 * dy.rank()?])?;
    let repeats_border = i64::from(e.read(|op| op.str("mode").map(|mode| mode == "SYMMETRIC"))?);
    for (axis, &[before, after]) in amounts.as_chunks().0.iter().enumerate() {
        if before.is(0) && after.is(0) {
            continue;
        }
        let len = dy.dim(axis)? - before - after;
        let at = e.count(dy.dim(axis)?, 0, 1)? - before.term(e);
        let at = at.max(-at - repeats_border);
        dy = add_at(dy, axis, at.min((len.term(e) - 1) * 2 + repeats_border - at), len)?;
    }
    Ok(dy)
}

/// For the uses that are no plain sum of a gradient.
pub(super) fn broadcast_axes<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let [first, second] = e.operands()?;
    let lengths = [first.len(0)?, second.len(0)?];
    let rank = lengths.into_iter().max().or_skip()?;
    let aligned = |shape: Term<'e>, len: i64| shape.pad(&[[rank - len, 0, 0]], e.integer(shape.dtype, 1));
    let shapes = [aligned(first, lengths[0])?, aligned(second, lengths[1])?];
    let differ = shapes[0].ne(shapes[1]).reduce(&tfl::REDUCE_ANY, &[0])?;
    let summed = |shape: Term<'e>| {
        nonzero(if lengths[0] == lengths[1] { shape.eq(1) & differ } else { shape.eq(1) })?.flatten()
    };
    shapes.into_iter().map(summed).collect()
}
