//! Slices, gathers and other moves whose operands or limits differ in LiteRT.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, expect, require};
use litesmith_ir::{Attrs, DYNAMIC, Op, Type, attrs};
use litesmith_ops::axis_index;
use litesmith_ops::movement::{SliceAxis, StridedSlice};
use litesmith_tensor::DType;
use litesmith_tf::ops as tf;
use litesmith_tfl::ops as tfl;

use super::direct::{replace_by_builtin, twin_attrs};
use crate::toolkit::term::{Emitter, Size, Term, product};

fn constant_axis(ir: &Rewriter, value: litesmith_ir::Value) -> Match<i32> {
    let axis =
        ir.constant(value).and_then(|axis| axis.to_i64().ok()).or_miss("its axis must be a constant")?;
    i32::try_from(axis).ok().or_miss("its axis is out of range")
}

pub(super) fn lower_concat(ir: &mut Rewriter, op: Op) -> Match {
    let mut parts = ir.operands(op).to_vec();
    let axis = constant_axis(ir, parts.pop().or_skip()?)?;
    replace_by_builtin(ir, op, &tfl::CONCATENATION, &parts, attrs!["axis" => axis])
}

pub(super) fn lower_gather(ir: &mut Rewriter, op: Op) -> Match {
    let axis = ir.operands(op).get(2).map_or(Ok(0), |&axis| constant_axis(ir, axis))?;
    let (operands, attrs) = (ir.inputs::<2>(op)?, twin_attrs(ir, op, &tfl::GATHER)?);
    let batch_dims = attrs.get("batch_dims").cloned().unwrap_or(0.into());
    replace_by_builtin(ir, op, &tfl::GATHER, &operands, attrs!["axis" => axis, "batch_dims" => batch_dims])
}

/// One with an entry for each of the first axes, which is all that LiteRT slices reliably.
pub(super) fn lower_plain_slice(ir: &mut Rewriter, op: Op) -> Match {
    let masks = StridedSlice::of(ir.op(op))?;
    let is_tidy = masks.shrink_axis_mask & (masks.begin_mask | masks.end_mask) == 0;
    expect(masks.ellipsis_mask == 0 && masks.new_axis_mask == 0 && is_tidy)?;
    let (operands, attrs) = (ir.operands(op).to_vec(), twin_attrs(ir, op, &tfl::STRIDED_SLICE)?);
    replace_by_builtin(ir, op, &tfl::STRIDED_SLICE, &operands, attrs)
}

/// Writes the ellipsis out, slices, and then adds the new axes.
pub(super) fn spell_out_slice(ir: &mut Rewriter, op: Op) -> Match {
    let ([input, begin, end, strides], result) = (ir.inputs(op)?, ir.ty(ir.result(op)));
    let entries = ir.ty(begin).element_count().or_miss("the number of its indices is not known")?;
    let (given, rank) = (StridedSlice::of(ir.op(op))?, ir.shape(input)?.len());
    expect(
        given.ellipsis_mask
            | given.new_axis_mask
            | given.shrink_axis_mask & (given.begin_mask | given.end_mask)
            != 0,
    )?;
    let items = given.axes(rank, entries)?;
    let (mut picks, mut masks) = (Vec::new(), [0i64; 3]);
    for (axis, item) in items.iter().filter(|&&item| item != SliceAxis::New).enumerate() {
        let (entry, bits) = match *item {
            SliceAxis::Index { entry } => (entry, [false, false, true]),
            SliceAxis::Range { entry, open_begin, open_end } => (entry, [open_begin, open_end, false]),
            _ => (entries, [true, true, false]),
        };
        picks.push(entry as i64);
        masks.iter_mut().zip(bits).for_each(|(mask, bit)| *mask |= i64::from(bit) << axis.min(62));
    }
    ir.constant_op = &tf::CONST;
    let mut sliced = input;
    if items.iter().any(|item| matches!(item, SliceAxis::Index { .. } | SliceAxis::Range { .. })) {
        let mut operands = vec![input];
        for (bounds, whole) in [(begin, 0), (end, 0), (strides, 1)] {
            let spare =
                ir.make_constant(litesmith_tensor::Tensor::from_i64s(ir.dtype(bounds)?, &[1], &[whole])?);
            let (first_axis, picks) = (ir.make_scalar(DType::I32, 0.0)?, ir.make_i32s(&picks)?);
            let all = ir.build(&tf::CONCAT_V2, &[bounds, spare, first_axis], Attrs::new())?;
            operands.push(ir.build(&tf::GATHER, &[all, picks], Attrs::new())?);
        }
        let masks = attrs!["begin_mask" => masks[0], "end_mask" => masks[1], "shrink_axis_mask" => masks[2]];
        sliced = ir.build(&tf::STRIDED_SLICE, &operands, masks)?;
    }
    let kept = items.iter().filter(|item| !matches!(item, SliceAxis::Index { .. }));
    for (axis, _) in kept.enumerate().filter(|(_, item)| **item == SliceAxis::New) {
        let axis = ir.make_scalar(DType::I32, axis as f64)?;
        sliced = ir.build(&tf::EXPAND_DIMS, &[sliced, axis], Attrs::new())?;
    }
    require(
        ir.ty(sliced).shape_is_compatible_with(result),
        "its result has another shape than its bounds give",
    )?;
    ir.replace(op, sliced)
}

/// Above LiteRT's highest rank, slices one axis at a time.
pub(super) fn slice_by_axes<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let (operands, masks) = (e.all_operands()?, e.read(StridedSlice::of).unwrap_or_default());
    let (mut sliced, is_strided) = (operands[0], e.def() == &tf::STRIDED_SLICE);
    expect(masks.ellipsis_mask | masks.new_axis_mask == 0 && sliced.rank()? > 5)?;
    let count = operands[1].static_shape()?.iter().product::<i64>() as usize;
    let bounds =
        operands[1..].iter().map(|list| list.entries(&vec![DYNAMIC; count])).collect::<Match<Vec<_>>>()?;
    for axis in (0..count).rev() {
        let bit = |mask: i64| (mask >> axis & 1) as i32;
        let middle = |list: usize, others: i64| {
            e.vector(&[Size::Known(others), bounds[list][axis], Size::Known(others)])
        };
        if bit(masks.shrink_axis_mask) == 1 {
            let (at, len) = (bounds[0][axis].term(e), sliced.dims()?[axis].term(e));
            sliced = sliced.gather(axis, at.floor_mod(len), 0)?;
            continue;
        }
        sliced = sliced.along(axis, |lines| match is_strided {
            true => {
                let open = attrs!["begin_mask" => 5 | bit(masks.begin_mask) << 1, "end_mask" => 5 | bit(masks.end_mask) << 1];
                e.build(&tfl::STRIDED_SLICE, &[lines.widened(), middle(0, 0)?, middle(1, 0)?, middle(2, 1)?], open)
            }
            false => e.build(&tfl::SLICE, &[lines.widened(), middle(0, 0)?, middle(1, -1)?], Attrs::new()),
        })?;
    }
    Ok(sliced)
}

pub(super) fn pad<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let operands = e.all_operands()?;
    let (input, filler) =
        (operands[0], operands.get(2).copied().unwrap_or_else(|| e.number(operands[0].dtype, 0.0)));
    let count = 2 * input.rank()?;
    let amounts = operands[1].reshape(&[Size::Known(count as i64)])?.entries(&vec![DYNAMIC; count])?;
    input.surround(amounts.as_chunks().0, filler)
}

fn constant_axes(axes: Term, rank: usize) -> Match<Vec<usize>> {
    let axes = axes.data().or_miss("its axes must be constants")?.to_i64s()?;
    Ok(axes.into_iter().map(|axis| axis_index(axis, rank)).collect::<Result<_, _>>()?)
}

pub(super) fn reverse<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [input, axes] = e.operands()?;
    input.reverse(&constant_axes(axes, input.rank()?)?)
}

pub(super) fn unpack<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let ([input], count) = (e.operands()?, e.read(|op| op.results().len()));
    let axis = axis_index(e.read(|op| op.int("axis"))?, input.rank()?)?;
    (0..count as i64).map(|index| input.gather(axis, e.integer(DType::I32, index), 0)).collect()
}

pub(super) fn roll<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [mut rolled, shifts, axes] = e.operands()?;
    let axes = constant_axes(axes, rolled.rank()?)?;
    let shifts = shifts.reshape(&[Size::Known(axes.len() as i64)])?.entries(&vec![DYNAMIC; axes.len()])?;
    for (axis, shift) in axes.into_iter().zip(shifts) {
        let len = rolled.dims()?[axis];
        rolled = match (len.known(), shift.known()) {
            (Some(len @ 1..), Some(shift)) => {
                let split = len - shift.rem_euclid(len);
                let parts = [[split, len, 1], [0, split, 1]].into_iter().filter(|range| range[0] < range[1]);
                e.concat(
                    &parts.map(|range| rolled.slice_axis(axis, range)).collect::<Match<Vec<_>>>()?,
                    axis,
                )?
            }
            _ => {
                rolled.gather(axis, (e.count(len, 0, 1)? - shift.term(e)).floor_mod(len.term(e).max(1)), 0)?
            }
        };
    }
    Ok(rolled)
}

pub(super) fn size<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let input = e.read(|op| op.operands()[0]);
    e.term(e.with_ir(|ir| ir.build(&tfl::SHAPE, &[input], Attrs::new()))?)?.reduce(&tfl::REDUCE_PROD, &[0])
}

pub(super) fn lower_shape_n(ir: &mut Rewriter, op: Op) -> Match {
    let pairs: Vec<(_, Type)> = ir.operands(op).iter().copied().zip(ir.types(ir.results(op))).collect();
    let shapes = pairs
        .into_iter()
        .map(|(input, ty)| ir.build_as(&tfl::SHAPE, &[input], Attrs::new(), ty))
        .collect::<Match<Vec<_>>>()?;
    ir.replace_all(op, &shapes)
}

/// Its promise is in the types by now, and a converted model does not check it.
pub(super) fn drop_shape_check(ir: &mut Rewriter, op: Op) -> Match {
    ir.replace(op, ir.operand(op, 0))
}

/// How far above the diagonal each element of a matrix lies.
fn diagonal_offsets(matrices: Term) -> Match<Term> {
    let dims = matrices.dims()?;
    let &[rows, columns] = dims.last_chunk().or_skip()?;
    Ok(matrices.e.count(columns, 1, 2)? - matrices.e.count(rows, 0, 2)?)
}

pub(super) fn band_part<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [matrices, lower, upper] = e.operands()?;
    let (above, [lower, upper]) =
        (diagonal_offsets(matrices)?, [lower, upper].map(|limit| limit.cast(DType::I32)));
    Ok(matrices.when((lower.lt(0) | (-above).le(lower)) & (upper.lt(0) | above.le(upper)), 0.0))
}

pub(super) fn lower_main_diagonal(ir: &mut Rewriter, op: Op) -> Match {
    let (operands, is_set) = (ir.operands(op).to_vec(), ir.is(op, &tf::MATRIX_SET_DIAG_V3));
    let (builtin, count, plain): (_, _, &[f64]) = if is_set {
        (&tfl::MATRIX_SET_DIAG, 2, &[0.0])
    } else {
        (&tfl::MATRIX_DIAG, 1, &[0.0, -1.0, -1.0, 0.0])
    };
    let holds = |(&operand, &value): (_, &f64)| {
        ir.constant(operand).and_then(|data| data.uniform_value()) == Some(value)
    };
    require(
        operands[count..].iter().zip(plain).all(holds),
        "only the main diagonal, with zeros round it, is converted",
    )?;
    replace_by_builtin(ir, op, builtin, &operands[..count], Attrs::new())
}

pub(super) fn diagonal_part<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [matrices, diagonal] = e.operands()?;
    require(diagonal.uniform() == Some(0.0), "only the main diagonal is converted")?;
    let dims = matrices.dims()?;
    let (batch, &[rows, columns]) = dims.split_last_chunk().or_skip()?;
    let positions = e.count(Size::of(rows.term(e).min(columns.term(e))), 0, 1)? * (columns.term(e) + 1);
    matrices.reshape(&[batch, &[product(&[rows, columns])]].concat())?.gather(batch.len(), positions, 0)
}
