//! The same ops on fewer axes, between reshapes.

use super::build::*;

pub static REWRITES: &[Rewrite] = rewrites![
    align_ranks: [],
    merge_elementwise_axes: [],
    spread_operands: [],
    spread_dynamic_operands: [ADD, SUB, MUL],
    merge_transposed_axes: [TRANSPOSE],
    transpose_in_steps: [TRANSPOSE],
    merge_leading_axes: [SOFTMAX, LOG_SOFTMAX, L2_NORMALIZATION],
    reduce_one_axis: [SUM, MEAN, REDUCE_PROD, REDUCE_MAX, REDUCE_MIN, REDUCE_ANY, REDUCE_ALL, ARG_MAX, ARG_MIN],
    merge_other_axes: [CONCATENATION, CUMSUM, GATHER],
    slice_axis_by_axis: [SLICE, STRIDED_SLICE],
    grow_axis_by_axis: [PAD, PADV2, MIRROR_PAD, TILE],
    merge_batch_axes: [BATCH_MATMUL],
    flatten_rows: [FULLY_CONNECTED],
];

/// The result's shape, if `op` works element by element.
fn elementwise_shape(ir: &Rewriter, op: Op) -> Match<&'static [i64]> {
    expect(ir.def(op).has(traits::ELEMENTWISE) || [&QUANTIZE, &DEQUANTIZE].contains(&ir.def(op)))?;
    expect(!has_many_scales(ir.ty(ir.result(op))))?;
    fixed_shape(ir, ir.result(op))
}

/// Replaces `op` by itself in `shape`, on changed operands. Scalars stay.
fn on_operands(
    ir: &mut Rewriter,
    op: Op,
    shape: &[i64],
    change: impl Fn(&mut Rewriter, Value) -> Match<Value>,
) -> Match {
    let old = ir.operands(op).to_vec();
    let changed = |&value: &Value| if ir.shape(value)?.is_empty() { Ok(value) } else { change(ir, value) };
    let operands = old.iter().map(changed).collect::<Match<Vec<_>>>()?;
    expect(operands != old)?;
    replace_rebuilt(ir, op, &operands, shape)
}

fn replace_rebuilt(ir: &mut Rewriter, op: Op, operands: &[Value], shape: &[i64]) -> Match {
    let result = rebuild(ir, op, operands, shape)?;
    replace_reshaped(ir, op, result)
}

/// add([b, t, c], [t, c])  =>  add([b, t, c], [1, t, c])
fn align_ranks(ir: &mut Rewriter, op: Op) -> Match {
    let shape = elementwise_shape(ir, op)?;
    on_operands(ir, op, shape, |ir, value| {
        let aligned = with_rank(ir.shape(value)?, shape.len());
        reshape(ir, value, &aligned)
    })
}

/// Neighbouring axes along which the same operands are broadcast become one.
fn merge_elementwise_axes(ir: &mut Rewriter, op: Op) -> Match {
    let shape = elementwise_shape(ir, op)?;
    let full = |ir: &Rewriter, value| Ok(with_rank(fixed_shape(ir, value)?, shape.len()));
    let shapes = ir.operands(op).iter().map(|&value| full(ir, value)).collect::<Match<Vec<_>>>()?;
    let axes: Vec<_> = (0..shape.len()).filter(|&axis| shape[axis] != 1).collect();
    let are_alike = |&a: &usize, &b: &usize| shapes.iter().all(|own| (own[a] == 1) == (own[b] == 1));
    let merged = |own: &[i64]| {
        with_rank(&axes.chunk_by(are_alike).map(|run| count(&permuted(own, run))).collect::<Vec<_>>(), 4)
    };
    require(merged(shape).len() < shape.len(), "no axes merge")?;
    on_operands(ir, op, &merged(shape), |ir, value| {
        let narrow = merged(&full(ir, value)?);
        reshape(ir, value, &narrow)
    })
}

/// The operands are broadcast beforehand.
fn spread_operands(ir: &mut Rewriter, op: Op) -> Match {
    let shape = elementwise_shape(ir, op)?;
    on_operands(ir, op, shape, |ir, value| broadcast_to(ir, value, shape))
}

/// As [`spread_operands`], to a shape that is computed as the model runs.
fn spread_dynamic_operands(ir: &mut Rewriter, op: Op) -> Match {
    let ([left, right], shape) = (ir.inputs(op)?, ir.shape(ir.result(op))?);
    expect(!is_static(shape))?;
    let own = [ir.build(&SHAPE, &[left], attrs![])?, ir.build(&SHAPE, &[right], attrs![])?];
    let whole = ir.build(&BROADCAST_ARGS, &own, attrs![])?;
    let [left, right] = [left, right].map(|value| {
        let ty = ir.ty(value).with_shape(shape);
        ir.build_as(&BROADCAST_TO, &[value, whole], attrs![], ty)
    });
    ir.set_operands(op, &[left?, right?]);
    Ok(())
}

/// A transpose's input, with the shape and the order in which axes that stay neighbours are one.
fn merged_transposition(ir: &Rewriter, op: Op) -> Match<(Value, Vec<i64>, Vec<usize>)> {
    let (input, mut order) = transposition(ir, op)?;
    let shape = fixed_shape(ir, input)?;
    order.retain(|&axis| shape[axis] != 1);
    let runs: Vec<_> = order.chunk_by(|&a, &b| a < b && count(&shape[a + 1..b]) == 1).collect();
    let mut by_source: Vec<_> = (0..runs.len()).collect();
    by_source.sort_by_key(|&run| runs[run][0]);
    let sizes = by_source.iter().map(|&run| count(&permuted(shape, runs[run]))).collect();
    Ok((input, sizes, inverse(&by_source)))
}

fn merge_transposed_axes(ir: &mut Rewriter, op: Op) -> Match {
    let (input, shape, order) = merged_transposition(ir, op)?;
    require(shape.len() < ir.shape(input)?.len(), "no axes merge")?;
    let moved = shuffle(ir, input, &shape, &order)?;
    replace_reshaped(ir, op, moved)
}

/// Each step takes one axis forward to its place, which swaps the middle two of four.
fn transpose_in_steps(ir: &mut Rewriter, op: Op) -> Match {
    let (mut value, shape, order) = merged_transposition(ir, op)?;
    let mut present: Vec<_> = (0..shape.len()).collect();
    for (place, axis) in order.into_iter().enumerate() {
        let (from, sizes) =
            (present.iter().position(|&own| own == axis).or_skip()?, permuted(&shape, &present));
        if from != place {
            let parts = [&sizes[..place], &sizes[place..from], &sizes[from..=from], &sizes[from + 1..]];
            value = shuffle(ir, value, &parts.map(count), &[0, 2, 1, 3])?;
            present[place..=from].rotate_right(1);
        }
    }
    replace_reshaped(ir, op, value)
}

/// For an op along the last axis.
fn merge_leading_axes(ir: &mut Rewriter, op: Op) -> Match {
    let input = ir.operand(op, 0);
    let (&last, leading) = fixed_shape(ir, input)?.split_last().or_skip()?;
    let shape = [1, count(leading), last];
    let rows = reshape(ir, input, &shape)?;
    replace_rebuilt(ir, op, &[rows], &shape)
}

/// The reduced axes become one, after a transpose if others lie between them.
fn reduce_one_axis(ir: &mut Rewriter, op: Op) -> Match {
    let [input, axes] = ir.inputs(op)?;
    let (shape, finds_position) = (fixed_shape(ir, input)?, ir.view::<ReduceOp>(op).is_err());
    let named = named_axes(ir, axes, shape.len())?;
    let (mut order, mut first): (Vec<_>, _) = ((0..shape.len()).collect(), *named.first().or_skip()?);
    if finds_position || named.last() != Some(&(first + named.len() - 1)) {
        order.sort_by_key(|axis| named.contains(axis));
        first = shape.len() - named.len();
    }
    let image @ [_, rows, size, depth] = around(&permuted(shape, &order), first..first + named.len());
    let moved = transpose(ir, input, &order)?;
    if finds_position {
        let operands = [reshape(ir, moved, &[1, rows, size])?, ir.make_i32s(&[2])?];
        return replace_rebuilt(ir, op, &operands, &[1, rows]);
    }
    let operands = [reshape(ir, moved, &image)?, make_axes(ir, &[MIDDLE])?];
    ir.set_attr(op, "keep_dims", true);
    replace_rebuilt(ir, op, &operands, &[1, rows, 1, depth])
}

/// For an op along one axis: those before it become one, and so do those after it.
fn merge_other_axes(ir: &mut Rewriter, op: Op) -> Match {
    let (def, operands) = (ir.def(op), ir.operands(op).to_vec());
    let rank = fixed_shape(ir, operands[0])?.len();
    let result = if def == &CUMSUM {
        let axis = *named_axes(ir, operands[1], rank)?.first().or_skip()?;
        let operands = [view(ir, operands[0], axis)?, ir.make_scalar(DType::I32, MIDDLE as f64)?];
        let shape = ir.shape(operands[0])?;
        rebuild(ir, op, &operands, shape)?
    } else if def == &GATHER {
        require(ir.view::<GatherOp>(op)?.batch_dims == 0, "it has a batch of indices")?;
        let (axis, len) = (axis_attr(ir, op, rank)?, count(fixed_shape(ir, operands[1])?));
        let (table, narrow) = (view(ir, operands[0], axis)?, cast(ir, operands[1], DType::I32)?);
        let indices = reshape(ir, narrow, &[len])?;
        gather(ir, table, MIDDLE, indices)?
    } else {
        expect(activation_of(ir, op) == Fused::None)?;
        let axis = axis_attr(ir, op, rank)?;
        let parts = operands.iter().map(|&part| view(ir, part, axis)).collect::<Match<Vec<_>>>()?;
        concatenate(ir, &parts, MIDDLE)?
    };
    replace_reshaped(ir, op, result)
}

/// Replaces `op` by a `step` along the [`MIDDLE`] for each axis that changes to one of `sizes`.
pub(super) fn axis_by_axis(
    ir: &mut Rewriter,
    op: Op,
    sizes: &[i64],
    step: impl Fn(&mut Rewriter, Value, usize) -> Match<Value>,
) -> Match {
    let mut value = ir.operand(op, 0);
    let mut shape = fixed_shape(ir, value)?.to_vec();
    expect(shape.len() == sizes.len())?;
    for (axis, &size) in sizes.iter().enumerate() {
        if size != shape[axis] {
            let image = reshape(ir, value, &around(&shape, axis..axis + 1))?;
            (value, shape[axis]) = (step(ir, image, axis)?, size);
        }
    }
    replace_reshaped(ir, op, value)
}

fn slice_axis_by_axis(ir: &mut Rewriter, op: Op) -> Match {
    let spans = spans_of(ir, op)?;
    require(spans.iter().all(|&[_, step, len]| step > 0 || len == 1), "it steps backwards")?;
    let sizes: Vec<_> = spans.iter().map(|&[.., len]| len).collect();
    axis_by_axis(ir, op, &sizes, |ir, image, axis| slice_axis(ir, image, MIDDLE, spans[axis]))
}

fn grow_axis_by_axis(ir: &mut Rewriter, op: Op) -> Match {
    let (amounts, sizes) = (ir.ints(ir.operand(op, 1))?, fixed_shape(ir, ir.result(op))?);
    expect(amounts.len() == sizes.len() * if ir.is(op, &TILE) { 1 } else { 2 })?;
    axis_by_axis(ir, op, sizes, |ir, image, axis| {
        if ir.is(op, &TILE) {
            return tile(ir, image, &[1, 1, amounts[axis], 1]);
        }
        let own = paddings(ir, &[[0; 2], [0; 2], [amounts[2 * axis], amounts[2 * axis + 1]], [0; 2]])?;
        let operands = [&[image, own], &ir.operands(op)[2..]].concat();
        let shape = with_size(ir.shape(image)?, MIDDLE, sizes[axis]);
        rebuild(ir, op, &operands, &shape)
    })
}

/// Both operands get the result's batch, as one axis.
fn merge_batch_axes(ir: &mut Rewriter, op: Op) -> Match {
    let (batch, matrix) = fixed_shape(ir, ir.result(op))?.split_last_chunk::<2>().or_skip()?;
    let merged = |&[rows, columns]: &[i64; 2]| [1, count(batch), rows, columns];
    on_operands(ir, op, &merged(matrix), |ir, value| {
        let (own_batch, own) = fixed_shape(ir, value)?.split_last_chunk::<2>().or_skip()?;
        let is_whole = count(own_batch) == count(batch);
        let spread = if is_whole { value } else { broadcast_to(ir, value, &[batch, own].concat())? };
        reshape(ir, spread, &merged(own))
    })
}

/// The input of a dense layer as rows of its weights' depth, and the number of its outputs.
pub(super) fn dense_rows(ir: &Rewriter, op: Op) -> Match<[i64; 3]> {
    let &[outputs, depth] = fixed_shape(ir, ir.view::<FullyConnectedOp>(op)?.filter)? else {
        return Err(Miss::OTHER_PATTERN);
    };
    let elements = count(ir.shape(ir.operand(op, 0))?);
    expect(ir.results(op).len() == 1)?;
    Ok([if elements == DYNAMIC { DYNAMIC } else { elements / depth }, depth, outputs])
}

fn flatten_rows(ir: &mut Rewriter, op: Op) -> Match {
    let ([rows, depth, outputs], mut operands) = (dense_rows(ir, op)?, ir.operands(op).to_vec());
    expect(ir.shape(operands[0])? != [rows, depth])?;
    operands[0] = reshape(ir, operands[0], &[rows, depth])?;
    ir.set_attr(op, "keep_num_dims", false);
    replace_rebuilt(ir, op, &operands, &[rows, outputs])
}
