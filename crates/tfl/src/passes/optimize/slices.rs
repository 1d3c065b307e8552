//! Slices and gathers that a simpler op can do.

use litesmith_ops::movement::{SliceAxis, StridedSlice};

use crate::is_as_in_version_1;
use crate::passes::support::*;

pub static IDLE: &[Rewrite] = rewrites![
    drop_whole_slice: [SLICE],
    drop_whole_strided_slice: [STRIDED_SLICE],
];
pub static REWRITES: &[Rewrite] = rewrites![
    strided_slice_as_slice: [STRIDED_SLICE],
    gather_of_a_run_as_slice: [GATHER, GATHER_ND],
    merge_slices: [SLICE],
    join_neighbouring_slices: [CONCATENATION],
    drop_scatter_in_order: [SCATTER_ND],
    gather_before_cast: [GATHER],
];

fn drop_whole_slice(ir: &mut Rewriter, op: Op) -> Match {
    let [input, starts, lengths] = ir.inputs(op)?;
    let (shape, lengths) = (ir.shape(input)?, ir.ints(lengths)?);
    expect(ir.ints(starts)?.iter().all(|&start| start == 0) && lengths.len() == shape.len())?;
    expect(lengths.iter().zip(shape).all(|(length, size)| *length == -1 || length == size))?;
    ir.replace(op, input)
}

/// The start and the length of `begin:end` along an axis of `size`. A length of -1 runs to the end.
fn span(size: i64, begin: Option<i64>, end: Option<i64>) -> Option<(i64, i64)> {
    if size == DYNAMIC {
        return (begin.unwrap_or(0) == 0 && end.is_none()).then_some((0, -1));
    }
    let position = |index: i64| (if index < 0 { index + size } else { index }).clamp(0, size);
    let (start, end) = (begin.map_or(0, position), end.map_or(size, position));
    (start < end).then_some((start, end - start))
}

/// The starts and lengths along the input's axes of a strided slice that skips nothing, and whether
/// the result has just those axes.
fn plain_spans(ir: &Rewriter, op: Op) -> Match<(Vec<i64>, Vec<i64>, bool)> {
    let [input, begins, ends, strides] = ir.inputs(op)?;
    let (shape, begins, ends, strides) =
        (ir.shape(input)?, ir.ints(begins)?, ir.ints(ends)?, ir.ints(strides)?);
    let masks = StridedSlice::of(ir.op(op))?;
    expect(
        strides.iter().all(|&stride| stride == 1)
            && !masks.end_is_offset
            && [ends.len(), strides.len()] == [begins.len(); 2],
    )?;
    let items = masks.axes(shape.len(), begins.len())?;
    let spans =
        items.iter().filter(|&&item| item != SliceAxis::New).zip(shape).map(|(&item, &size)| match item {
            SliceAxis::Range { entry, open_begin, open_end } => {
                span(size, (!open_begin).then_some(begins[entry]), (!open_end).then_some(ends[entry]))
            }
            SliceAxis::Index { .. } if size != 1 => None,
            _ => span(size, None, None),
        });
    let (starts, lengths): (Vec<_>, Vec<_>) = spans.collect::<Option<_>>().or_skip()?;
    let keeps_axes = items.iter().all(|item| matches!(item, SliceAxis::Whole | SliceAxis::Range { .. }));
    Ok((starts, lengths, keeps_axes))
}

fn drop_whole_strided_slice(ir: &mut Rewriter, op: Op) -> Match {
    let ((_, lengths, keeps_axes), input) = (plain_spans(ir, op)?, ir.operand(op, 0));
    expect(keeps_axes && lengths == ir.shape(input)?)?;
    ir.replace(op, input)
}

/// A plain slice is faster, more delegates take it, and transposes can move past it.
fn strided_slice_as_slice(ir: &mut Rewriter, op: Op) -> Match {
    let ((starts, lengths, keeps_axes), input) = (plain_spans(ir, op)?, ir.operand(op, 0));
    if !keeps_axes {
        require(lengths == ir.shape(input)?, "a slice and a reshape would be two ops")?;
        return replace_reshaped(ir, op, input);
    }
    let operands = [input, ir.make_i32s(&starts)?, ir.make_i32s(&lengths)?];
    ir.replace_with(op, &SLICE, &operands, attrs![])
}

fn merge_slices(ir: &mut Rewriter, op: Op) -> Match {
    let [inner, starts] = ir.inputs(op)?;
    let [source, offsets] = consumed(ir, inner, &SLICE)?;
    let (starts, offsets, lengths) = (ir.ints(starts)?, ir.ints(offsets)?, ir.shape(ir.result(op))?);
    require(is_static(lengths) && is_static(ir.shape(inner)?), "a length is not known")?;
    let starts: Vec<_> =
        starts.iter().zip(offsets).map(|(start, offset)| start.saturating_add(offset)).collect();
    let operands = [source, ir.make_i32s(&starts)?, ir.make_i32s(lengths)?];
    ir.replace_with(op, &SLICE, &operands, attrs![])
}

/// The source of which `first` and then `second` are all, along `axis`.
fn halved(ir: &Rewriter, [first, second]: [Value; 2], axis: usize) -> Match<Value> {
    let ([source, start], [other, middle]) =
        (operands_of(ir, first, &SLICE)?, operands_of(ir, second, &SLICE)?);
    let mut whole = ir.shape(first)?.to_vec();
    expect(source == other && is_static(&whole) && is_static(ir.shape(second)?))?;
    let mut starts = vec![0; whole.len()];
    expect(ir.ints(start)? == starts)?;
    starts[axis] = whole[axis];
    whole[axis] += ir.shape(second)?[axis];
    expect(ir.ints(middle)? == starts && ir.shape(source)? == whole)?;
    expect([first, second].iter().all(|&part| ir.ty(part).element() == ir.ty(source).element()))
        .map(|()| source)
}

/// concatenation(x[:n], x[n:], y)  =>  concatenation(x, y), as in YOLO's blocks
fn join_neighbouring_slices(ir: &mut Rewriter, op: Op) -> Match {
    expect(!is_as_in_version_1(ir))?;
    let axis = axis_index(ir.view::<JoinOp>(op)?.axis, ir.shape(ir.result(op))?.len()).or_skip()?;
    let mut parts = ir.operands(op).to_vec();
    let whole_at = |index: usize| Some((index, halved(ir, [parts[index - 1], parts[index]], axis).ok()?));
    let (index, source) = (1..parts.len()).find_map(whole_at).or_skip()?;
    parts.splice(index - 1..=index, [source]);
    ir.set_operands(op, &parts);
    Ok(())
}

/// The first of the indices in a constant of `shape`, and their number, if each is one more than the last.
fn run_of_indices(ir: &Rewriter, indices: Value, trailing: &[i64]) -> Match<(i64, i64)> {
    let (&length, rest) = ir.shape(indices)?.split_first().or_skip()?;
    expect(rest == trailing)?;
    let indices = ir.ints(indices)?;
    expect(indices.is_sorted_by(|a, b| a.checked_add(1) == Some(*b)))?;
    Ok((*indices.first().or_skip()?, length))
}

fn gather_of_a_run_as_slice(ir: &mut Rewriter, op: Op) -> Match {
    let [input, indices] = ir.inputs(op)?;
    let mut lengths = ir.shape(input)?.to_vec();
    let (axis, (start, length)) = match ir.is(op, &GATHER) {
        true => (
            ir.view::<GatherOp>(op)?.axis,
            expect(ir.view::<GatherOp>(op)?.batch_dims == 0)
                .and_then(|()| run_of_indices(ir, indices, &[]))?,
        ),
        false => (0, run_of_indices(ir, indices, &[1])?),
    };
    let axis = axis_index(axis, lengths.len()).or_skip()?;
    require(
        start >= 0 && start.saturating_add(length) <= lengths[axis],
        "the indices may lie outside the axis",
    )?;
    expect(!has_many_scales(ir.ty(input)))?;
    let mut starts = vec![0; lengths.len()];
    (starts[axis], lengths[axis]) = (start, length);
    let operands = [input, ir.make_i32s(&starts)?, ir.make_i32s(&lengths)?];
    ir.replace_with(op, &SLICE, &operands, attrs![])
}

fn drop_scatter_in_order(ir: &mut Rewriter, op: Op) -> Match {
    let [indices, updates, shape] = ir.inputs(op)?;
    expect(run_of_indices(ir, indices, &[1])?.0 == 0)?;
    require(ir.ints(shape)? == ir.shape(updates)?, "the updates do not fill the result")?;
    ir.replace(op, updates)
}

/// gather(cast(x))  =>  cast(gather(x)), so that a table stays in its narrow type
fn gather_before_cast(ir: &mut Rewriter, op: Op) -> Match {
    let [table, indices] = ir.inputs(op)?;
    let [narrow] = consumed(ir, table, &CAST)?;
    require(ir.dtype(narrow)?.size() < ir.dtype(table)?.size(), "the cast does not widen")?;
    let (attrs, ty) = (ir.attrs(op).clone(), ir.ty(ir.result(op)).with_element(ir.ty(narrow).element()));
    let rows = ir.build_as(&GATHER, &[narrow, indices], attrs, ty)?;
    ir.replace_with(op, &CAST, &[rows], attrs![])
}
