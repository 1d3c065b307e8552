//! Steering clear of input that LiteRT's kernels fail on, though their ops have a meaning for it.

use litesmith_ir::{OpRef, Pass, Result, ensure};

use super::support::*;

pub static AVOID_KERNEL_FAULTS: Pass = Pass::rewriting(
    "Keep empty tensors, high ranks and segments with gaps from the kernels that fail on them",
    &[rewrites![
        use_empty_constant: [],
        drop_empty_parts: [CONCATENATION],
        reduce_fewer_axes: [SUM, MEAN, REDUCE_MAX, REDUCE_MIN],
        join_fewer_axes: [CONCATENATION],
        multiply_rows: [FULLY_CONNECTED],
        allow_gaps_in_segments: [SEGMENT_SUM],
    ]],
);

/// Given a tensor without elements, these fail, crash, or give a wrong shape or no bias.
static NEEDING_ELEMENTS: [&OpDef; 20] = [
    &AVERAGE_POOL_2D,
    &BATCH_MATMUL,
    &BATCH_TO_SPACE_ND,
    &CONV_2D,
    &CONV_3D,
    &CONV_3D_TRANSPOSE,
    &DEPTHWISE_CONV_2D,
    &DEPTH_TO_SPACE,
    &FULLY_CONNECTED,
    &LOG_SOFTMAX,
    &MAX_POOL_2D,
    &RESIZE_BILINEAR,
    &RESIZE_NEAREST_NEIGHBOR,
    &REVERSE_V2,
    &SOFTMAX,
    &SPACE_TO_BATCH_ND,
    &SPACE_TO_DEPTH,
    &STRIDED_SLICE,
    &TRANSPOSE_CONV,
    &UNPACK,
];

/// XNNPACK claims reductions, concatenations and dense layers of more axes too, and then fails.
pub(super) const MAX_DELEGATED_AXES: usize = 6;

fn is_empty(ty: Type) -> bool {
    ty.shape().is_some_and(|shape| shape.contains(&0))
}

/// For the ops that the pass could not fold away.
pub(super) fn check_elements(op: OpRef) -> Result<()> {
    let mut values = op.operands().iter().chain(op.results()).map(|&value| op.module.ty(value));
    let empty = values.find(|&ty| is_empty(ty) && ty.rank() > Some(1) && ty.static_shape().is_none());
    ensure!(
        empty.is_none() || !NEEDING_ELEMENTS.contains(&op.def()),
        "the kernel fails on a tensor without elements; with `--input-shape` it is not needed"
    );
    Ok(())
}

/// What gave the operand is then dead, and what takes it mostly folds.
fn use_empty_constant(ir: &mut Rewriter, op: Op) -> Match {
    let is_computed =
        |&value: &Value| ir.ty(value).element_count() == Some(0) && ir.constant(value).is_none();
    let index = ir.operands(op).iter().position(is_computed).or_skip()?;
    let value = ir.operand(op, index);
    let empty = Tensor::full(ir.dtype(value)?, &sizes(ir.shape(value)?)?, 0.0)?;
    let empty = ir.make_constant(empty);
    ir.set_operand(op, index, empty);
    Ok(())
}

fn drop_empty_parts(ir: &mut Rewriter, op: Op) -> Match {
    let mut parts = ir.operands(op).to_vec();
    expect(!is_empty(ir.ty(ir.result(op))))?;
    parts.retain(|&part| !is_empty(ir.ty(part)));
    expect(!parts.is_empty() && parts.len() < ir.operands(op).len())?;
    ir.set_operands(op, &parts);
    Ok(())
}

/// Takes one axis off, as the middle one of three.
fn reduce_fewer_axes(ir: &mut Rewriter, op: Op) -> Match {
    let [input, axes] = ir.inputs(op)?;
    let (def, shape) = (ir.def(op), ir.shape(input)?);
    expect(shape.len() > MAX_DELEGATED_AXES && is_float(ir, input))?;
    let mut axes = named_axes(ir, axes, shape.len())?;
    let last = axes.pop().or_skip()?;
    let (before, after) = (&shape[..last], &shape[last + 1..]);
    let lines = [reshape(ir, input, &[count(before), shape[last], count(after)])?, make_axes(ir, &[1])?];
    let mut reduced = ir.build(def, &lines, attrs![])?;
    if !axes.is_empty() {
        let rest = [reshape(ir, reduced, &[before, after].concat())?, make_axes(ir, &axes)?];
        reduced = ir.build(def, &rest, attrs![])?;
    }
    replace_reshaped(ir, op, reduced)
}

fn join_fewer_axes(ir: &mut Rewriter, op: Op) -> Match {
    let (shape, attrs) = (ir.shape(ir.result(op))?, ir.attrs(op).clone());
    expect(shape.len() > MAX_DELEGATED_AXES && is_float(ir, ir.result(op)))?;
    let axis = axis_index(ir.op(op).int("axis")?, shape.len()).or_skip()?;
    let mut parts = ir.operands(op).to_vec();
    for part in &mut parts {
        let own = *ir.shape(*part)?.get(axis).or_skip()?;
        *part = reshape(ir, *part, &[count(&shape[..axis]), own, count(&shape[axis + 1..])])?;
    }
    let joined = ir.build(&CONCATENATION, &parts, attrs.with("axis", 1))?;
    replace_reshaped(ir, op, joined)
}

fn multiply_rows(ir: &mut Rewriter, op: Op) -> Match {
    let [input, filter, bias] = ir.inputs(op)?;
    let (&width, rows) = ir.shape(input)?.split_last().or_skip()?;
    expect(
        rows.len() >= MAX_DELEGATED_AXES
            && ir.view::<FullyConnectedOp>(op)?.keep_num_dims
            && is_float(ir, input),
    )?;
    let (matrix, attrs) = (reshape(ir, input, &[count(rows), width])?, ir.attrs(op).clone());
    let product = ir.build(&FULLY_CONNECTED, &[matrix, filter, bias], attrs)?;
    replace_reshaped(ir, op, product)
}

/// The kernel for sorted segments stops at one that has no rows.
fn allow_gaps_in_segments(ir: &mut Rewriter, op: Op) -> Match {
    let [data, ids] = ir.inputs(op)?;
    let has_no_gaps =
        |ids: Vec<i64>| ids.first() == Some(&0) && ids.is_sorted_by(|&a, &b| b <= a.saturating_add(1));
    expect(!ir.ints(ids).is_ok_and(has_no_gaps))?;
    let [axes, one, least] = [0, 1, -1].map(|number| ir.make_i32s(&[number]));
    let last = ir.build(&REDUCE_MAX, &[ids, axes?], attrs!["keep_dims" => true])?;
    let last = ir.build(&MAXIMUM, &[last, least?], attrs![])?;
    let count = ir.build(&ADD, &[last, one?], attrs![])?;
    ir.replace_with(op, &UNSORTED_SEGMENT_SUM, &[data, ids, count], attrs![])
}
