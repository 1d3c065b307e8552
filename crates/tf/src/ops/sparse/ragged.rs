//! Ragged tensors: flat values, and for each ragged axis a partition of them.

use litesmith_ir::Attr;
use litesmith_ir::rewrite::{Match, OrMiss};

use super::{Partition, unravel};
use crate::ops::prelude::*;
use crate::ops::{BROADCAST_ARGS, PAD_V2, PROD, SLICE, UNSORTED_SEGMENT_MAX};

rows! {
    RAGGED_TO_TENSOR = tf!(RaggedTensorToTensor(shape, values, default_value, row_partition_tensors[]) -> result: T)
        .attrs(&[attr("row_partition_types", AttrKind::Array)])
        .formula(|f| expand(f, to_dense));
    RAGGED_TO_SPARSE = tf!(
        RaggedTensorToSparse(rt_nested_splits[], rt_dense_values) -> sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64
    )
        .formula(|f| expand(f, to_sparse));
    RAGGED_RANGE = tf!(RaggedRange(starts, limits, deltas) -> rt_nested_splits: Tsplits | int64, rt_dense_values: T | int32)
        .formula(|f| expand(f, ranges));
    RAGGED_GATHER = tf!(
        RaggedGather(params_nested_splits[], params_dense_values, indices)
            -> output_nested_splits[OUTPUT_RAGGED_RANK]: Tsplits | int64, output_dense_values: Tvalues
    )
        .formula(|f| expand(f, gather));
}

/// The partitions of a `RaggedTensorToTensor`, from the outermost on.
fn partitions<'g>(g: &'g Graph<'g>) -> Match<Vec<Partition<'g>>> {
    let kinds: Vec<String> = g.read(|op| {
        let kinds = op.attr("row_partition_types").and_then(Attr::as_array).unwrap_or_default();
        kinds.iter().filter_map(Attr::as_str).map(str::to_owned).collect()
    });
    let (mut partitions, mut row_count) = (Vec::new(), None);
    for (kind, &tensor) in kinds.iter().zip(&g.all_operands()[3..]) {
        let partition = match kind.as_str() {
            "FIRST_DIM_SIZE" => {
                row_count = Some(tensor);
                continue;
            }
            "ROW_SPLITS" => Partition::from_splits(tensor),
            "VALUE_ROWIDS" => {
                Partition::from_lengths(tensor.tally(row_count.or_miss("it lacks its number of rows")?))
            }
            _ => return None.or_miss("it has an unknown kind of partition"),
        };
        row_count = Some(partition.item_count());
        partitions.push(partition);
    }
    Ok(partitions)
}

/// The size that `shape` asks for along `axis`, or else `own`. A scalar shape asks for nothing.
fn wanted_size<'g>(shape: Expr<'g>, axis: usize, own: Expr<'g>) -> Expr<'g> {
    if let Some(sizes) = shape.known_ints() {
        return sizes.get(axis).filter(|&&size| size >= 0).map_or(own, |&size| shape.g.int(size));
    }
    let size = shape.cast(DType::I32).at(axis as i64);
    size.when(size.ge(0.0), own)
}

/// `values`, with their inner axes cut or padded to the sizes that `shape` has from `first` on.
fn with_inner_sizes<'g>(values: Expr<'g>, shape: Expr<'g>, first: usize, default: Expr<'g>) -> Expr<'g> {
    if shape.known_ints().is_some_and(|sizes| sizes.iter().skip(first).all(|&size| size < 0)) {
        return values;
    }
    let g = values.g;
    // The axis of the values themselves is kept whole.
    let asked = g.concat(&[g.ints(&[-1]), shape.cast(DType::I32).after(first as i64)], 0);
    let own = g.concat(&[g.ints(&[-1]), values.shape().after(1)], 0);
    let wanted = asked.when(asked.ge(0.0), own);
    let zeros = g.int(0).broadcast(own.shape());
    let kept = g.op(&SLICE, &[values, zeros, wanted.min(own)]);
    let amounts = g.pack(&[zeros, (wanted - own).max(0.0)], 1);
    g.op(&PAD_V2, &[kept, amounts, default.flatten().at(0)])
}

fn to_dense<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let ([shape, values, default], partitions) = (g.operands()?, partitions(g)?);
    let row_count = partitions.first().or_skip()?.row_count();
    let mut sizes = vec![wanted_size(shape, 0, row_count)];
    // The place of each item of a level in the dense result up to that level, or -1 where it is cut off.
    let mut slots = row_count.count().when(row_count.count().lt(sizes[0]), -1.0);
    for partition in &partitions {
        let width = wanted_size(shape, sizes.len(), partition.lengths().longest(0));
        let [rows, positions] = partition.places();
        let outer = slots.take(rows);
        slots = (outer * width + positions).when(outer.ge(0.0) & positions.lt(width), -1.0);
        sizes.push(width);
    }
    let values = with_inner_sizes(values, shape, sizes.len(), default);
    let (sizes, inner_shape) = (g.pack(&sizes, 0), values.shape().after(1));
    let filler = default.broadcast(g.concat(&[g.ints(&[1]), inner_shape], 0));
    let numbers = slots.size().count() + 1.0;
    let sources = numbers.by_segment(&UNSORTED_SEGMENT_MAX, slots, sizes.reduce(&PROD, &[0])).max(0.0);
    Ok(vec![g.concat(&[filler, values], 0).take(sources).reshape(g.concat(&[sizes, inner_shape], 0))])
}

fn to_sparse<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let operands = g.all_operands();
    let (&values, splits) = operands.split_last().or_skip()?;
    let partitions: Vec<Partition> = splits.iter().copied().map(Partition::from_splits).collect();
    let row_count = partitions.first().or_skip()?.row_count();
    let (mut coordinates, mut sizes) = (row_count.count().with_axis(1), vec![row_count]);
    for partition in &partitions {
        let [rows, positions] = partition.places();
        coordinates = g.concat(&[coordinates.take(rows), positions.with_axis(1)], 1);
        sizes.push(partition.lengths().longest(0));
    }
    // Each element has its value's coordinates, and then those inside the value.
    let inside = unravel(values.size().count(), values.shape());
    let all = g.concat(&[coordinates.take(inside.column(0)), inside], 1);
    let dense_shape = g.concat(&[g.pack(&sizes, 0), values.shape().after(1)], 0);
    let axes = dense_shape.size().count();
    let columns = axes + axes.ge(sizes.len() as f64).cast(DType::I32);
    Ok(vec![all.gather(1, columns).cast(DType::I64), values.flatten(), dense_shape.cast(DType::I64)])
}

fn ranges<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let bounds: [Expr; 3] = g.operands()?;
    let shape =
        bounds.iter().fold(g.ints(&[1]), |shape, bound| g.op(&BROADCAST_ARGS, &[shape, bound.shape()]));
    let [starts, limits, steps] = bounds.map(|bound| bound.broadcast(shape));
    let lengths = match starts.dtype().is_float() {
        true => ((limits - starts) / steps).ceil(),
        false if bounds[2].known_ints() == Some(vec![1]) => limits - starts,
        false => -(starts - limits).floor_div(steps),
    };
    let partition = Partition::from_lengths(lengths.max(0.0));
    let [rows, positions] = partition.places();
    let values = starts.take(rows) + positions.cast(starts.dtype()) * steps.take(rows);
    Ok(vec![partition.splits.cast(g.result_dtype(0)?), values])
}

fn gather<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let operands = g.all_operands();
    let (splits, &[values, indices]) = operands.split_last_chunk().or_skip()?;
    let uniform_axes = g.read(|op| op.results().len()).checked_sub(splits.len() + 1).or_skip()?;
    let (mut new_splits, mut row_count) = (Vec::new(), g.int(1));
    for axis in 0..uniform_axes as i64 {
        row_count = row_count * indices.dim(axis);
        new_splits.push((row_count + 1.0).count() * indices.dim(axis + 1));
    }
    let mut chosen = indices.flatten().cast(DType::I32);
    for old in splits.iter().copied().map(Partition::from_splits) {
        let new = Partition::from_lengths(old.lengths().take(chosen));
        let [rows, positions] = new.places();
        chosen = old.splits.take(chosen).take(rows) + positions;
        new_splits.push(new.splits);
    }
    let dtype = g.result_dtype(0)?;
    Ok(new_splits.into_iter().map(|splits| splits.cast(dtype)).chain([values.take(chosen)]).collect())
}
