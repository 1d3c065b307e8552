//! Sparse tensors: a row of int64 coordinates for each value, and the dense shape.

use litesmith_ir::rewrite::{Match, OrMiss};

use super::{ravel, unravel};
use crate::ops::prelude::*;
use crate::ops::{ALL, ANY, INVERT_PERMUTATION, PROD, TENSOR_SCATTER_ADD, UNIQUE, UNSORTED_SEGMENT_MAX};

macro_rules! with_dense {
    ($name:ident, $combine:expr) => {
        tf!($name(sp_indices, sp_values, sp_shape, dense) -> output: T).formula(|f| expand(f, |g| with_dense(g, $combine)))
    };
}

macro_rules! reduction {
    ($name:ident, $function:ident) => {
        tf!($name(input_indices, input_values, input_shape, reduction_axes) -> output: T)
            .attrs(&[flag("keep_dims", false)])
            .formula(|f| expand(f, |g| reduce(g, ReduceFn::$function)))
    };
}

rows! {
    RESHAPE = tf!(SparseReshape(input_indices, input_shape, new_shape) -> output_indices: int64, output_shape: int64)
        .formula(|f| expand(f, reshape));
    REORDER = tf!(SparseReorder(input_indices, input_values, input_shape) -> output_indices: int64, output_values: T)
        .formula(|f| expand(f, |g| Ok(Sparse::of(g, 0)?.sorted().parts()[..2].to_vec())));
    SLICE = tf!(SparseSlice(indices, values, shape, start, size) -> output_indices: int64, output_values: T, output_shape: int64)
        .formula(|f| expand(f, slice));
    CONCAT = tf!(SparseConcat(indices_values_shapes[]) -> output_indices: int64, output_values: T, output_shape: int64)
        .attrs(&[attr("concat_dim", AttrKind::I64)]).formula(|f| expand(f, concat));
    FILL_EMPTY_ROWS = tf!(
        SparseFillEmptyRows(indices, values, dense_shape, default_value)
            -> output_indices: int64, output_values: T, empty_row_indicator: bool, reverse_index_map: int64
    )
        .formula(|f| expand(f, fill_empty_rows));
    FILL_EMPTY_ROWS_GRAD = tf!(SparseFillEmptyRowsGrad(reverse_index_map, grad_values) -> d_values: T, d_default_value: T)
        .formula(|f| expand(f, fill_empty_rows_gradient));

    ADD = tf!(
        SparseAdd(a_indices, a_values, a_shape, b_indices, b_values, b_shape, thresh) -> sum_indices: int64, sum_values: T, sum_shape: int64
    )
        .formula(|f| expand(f, add));
    ADD_TO_DENSE = tf!(SparseTensorDenseAdd(a_indices, a_values, a_shape, b) -> output: T).formula(|f| expand(f, add_to_dense));
    ADD_DENSE = with_dense!(SparseDenseCwiseAdd, |own, other| own + other);
    MUL_DENSE = with_dense!(SparseDenseCwiseMul, |own, other| own * other);
    DIV_DENSE = with_dense!(SparseDenseCwiseDiv, |own, other| own / other);
    MAT_MUL = tf!(SparseTensorDenseMatMul(a_indices, a_values, a_shape, b) -> product: T)
        .attrs(&[flag("adjoint_a", false), flag("adjoint_b", false)]).formula(|f| expand(f, multiply));
    REDUCE_SUM = reduction!(SparseReduceSum, Sum);
    REDUCE_MAX = reduction!(SparseReduceMax, Max);
    SOFTMAX = tf!(SparseSoftmax(sp_indices, sp_values, sp_shape) -> output: T).formula(|f| expand(f, softmax));
}

#[derive(Clone, Copy)]
struct Sparse<'g> {
    indices: Expr<'g>,
    values: Expr<'g>,
    shape: Expr<'g>,
}

impl<'g> Sparse<'g> {
    /// The three operands from `first` on.
    fn of(g: &'g Graph<'g>, first: usize) -> Match<Self> {
        let &[indices, values, shape] = g.all_operands()[first..].first_chunk().or_skip()?;
        Ok(Self { indices, values, shape })
    }

    /// The values of all `parts`, in a tensor of `shape`.
    fn joined(parts: &[Self], shape: Expr<'g>) -> Self {
        let join =
            |part: fn(&Self) -> Expr<'g>| shape.g.concat(&parts.iter().map(part).collect::<Vec<_>>(), 0);
        Self { indices: join(|part| part.indices), values: join(|part| part.values), shape }
    }

    fn parts(self) -> Vec<Expr<'g>> {
        vec![self.indices, self.values, self.shape]
    }

    fn places(self) -> Expr<'g> {
        ravel(self.indices, self.shape)
    }

    fn take(self, positions: Expr<'g>) -> Self {
        Self { indices: self.indices.take(positions), values: self.values.take(positions), ..self }
    }

    /// In row-major order.
    fn sorted(self) -> Self {
        self.take(self.places().sorting_order())
    }

    /// For each axis, whether it is among `axes`, which may count from the end.
    fn marks(self, axes: Expr<'g>) -> Expr<'g> {
        let rank = self.shape.size();
        rank.count().with_axis(1).eq(axes.flatten().floor_mod(rank)).reduce(&ANY, &[1])
    }
}

fn reshape<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [indices, shape, asked] = g.operands()?;
    let is_open = asked.lt(0.0);
    let given = asked.unless(is_open, 1.0).reduce(&PROD, &[0]);
    let new_shape = asked.unless(is_open, shape.reduce(&PROD, &[0]).floor_div(given.max(1.0)));
    Ok(vec![unravel(ravel(indices, shape), new_shape), new_shape])
}

fn slice<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let (x, [_, _, _, start, size]) = (Sparse::of(g, 0)?, g.operands()?);
    let moved = Sparse { indices: x.indices - start, shape: size.min(x.shape - start).max(0.0), ..x };
    let is_inside = (moved.indices.ge(0.0) & moved.indices.lt(size)).reduce(&ALL, &[1]);
    Ok(moved.take(is_inside.true_positions()).parts())
}

fn concat<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let operands = g.all_operands();
    let count = operands.len() / 3;
    let part = |index| Sparse {
        indices: operands[index],
        values: operands[count + index],
        shape: operands[2 * count + index],
    };
    let mut parts: Vec<Sparse> = (0..count).map(part).collect();
    let first = *parts.first().or_skip()?;
    let is_joined = first.marks(g.int(g.read(|op| op.int("concat_dim"))?));
    let mut shape = first.shape;
    for part in &mut parts[1..] {
        part.indices = part.indices + shape.when(is_joined, 0.0);
        shape = shape + part.shape.when(is_joined, 0.0);
    }
    Ok(Sparse::joined(&parts, shape).sorted().parts())
}

fn fill_empty_rows<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let (x, [_, _, _, default]) = (Sparse::of(g, 0)?, g.operands()?);
    let is_empty = x.indices.column(0).tally(x.shape.at(0)).eq(0.0);
    let empty_rows = is_empty.true_positions();
    let is_first_axis = x.marks(g.int(0)).cast(DType::I64);
    let indices = empty_rows.cast(DType::I64).with_axis(1) * is_first_axis;
    let fillers = Sparse { indices, values: default.broadcast(empty_rows.shape()), ..x };

    let all = Sparse::joined(&[x, fillers], x.shape);
    let order = all.indices.column(0).sorting_order();
    let new_positions = g.op(&INVERT_PERMUTATION, &[order]).before(x.values.size());
    let filled = all.take(order);
    Ok(vec![filled.indices, filled.values, is_empty, new_positions.cast(DType::I64)])
}

fn fill_empty_rows_gradient<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [new_positions, dy] = g.operands()?;
    let is_filler = new_positions.tally(dy.size()).eq(0.0);
    Ok(vec![dy.take(new_positions), dy.when(is_filler, 0.0).sum(0)])
}

/// The threshold drops only the sums of two values.
fn add<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let (a, b, threshold) = (Sparse::of(g, 0)?, Sparse::of(g, 3)?, g.all_operands()[6]);
    let all = Sparse::joined(&[a, b], a.shape).sorted();
    let [places, groups] = g.pair(&UNIQUE, &[all.places()]);
    let values = all.values.sum_by(groups, places.size());
    let is_kept = groups.tally(places.size()).eq(1.0) | values.abs().ge(threshold);
    let sum = Sparse { indices: unravel(places, a.shape), values, ..a };
    Ok(sum.take(is_kept.true_positions()).parts())
}

fn add_to_dense<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [indices, values, _, dense] = g.operands()?;
    Ok(vec![g.op(&TENSOR_SCATTER_ADD, &[dense, indices, values])])
}

/// Combines each value with the element of a dense tensor that broadcasts to its place.
fn with_dense<'g>(g: &'g Graph<'g>, combine: fn(Expr<'g>, Expr<'g>) -> Expr<'g>) -> Results<'g> {
    let (x, [_, _, _, dense]) = (Sparse::of(g, 0)?, g.operands()?);
    let missing_axes = g.int(1).broadcast((x.shape.size() - dense.rank()).with_axis(0));
    let shape = g.concat(&[missing_axes, dense.shape()], 0).cast(DType::I64);
    Ok(vec![combine(x.values, dense.flatten().take(ravel(x.indices.min(shape - 1.0), shape)))])
}

fn multiply<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let (a, [_, _, _, b]) = (Sparse::of(g, 0)?, g.operands()?);
    require(!b.dtype().is_complex(), "its numbers are complex")?;
    let (row_axis, summed_axis) = if g.flag("adjoint_a")? { (1, 0) } else { (0, 1) };
    let b = if g.flag("adjoint_b")? { b.transpose(&[1, 0]) } else { b };
    let terms = b.take(a.indices.column(summed_axis)) * a.values.with_axis(1);
    Ok(vec![terms.sum_by(a.indices.column(row_axis), a.shape.at(row_axis))])
}

/// The result is dense, with zeros where no value is.
fn reduce<'g>(g: &'g Graph<'g>, function: ReduceFn) -> Results<'g> {
    let (x, [_, _, _, axes]) = (Sparse::of(g, 0)?, g.operands()?);
    let is_reduced = x.marks(axes);
    let shape = x.shape.unless(is_reduced, 1.0);
    let (places, count) = (ravel(x.indices.min(shape - 1.0), shape), shape.reduce(&PROD, &[0]));
    let reduced = match function {
        ReduceFn::Max => {
            x.values.by_segment(&UNSORTED_SEGMENT_MAX, places, count).when(places.tally(count).gt(0.0), 0.0)
        }
        _ => x.values.sum_by(places, count),
    };
    Ok(vec![reduced.reshape(if g.flag("keep_dims")? {
        shape
    } else {
        shape.take((!is_reduced).true_positions())
    })])
}

/// Over the values that differ only in their last coordinate.
fn softmax<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let x = Sparse::of(g, 0)?.sorted();
    let row_starts = ravel(x.indices.unless(x.marks(g.int(-1)), 0.0), x.shape);
    let [distinct, rows] = g.pair(&UNIQUE, &[row_starts]);
    let weights =
        (x.values - x.values.by_segment(&UNSORTED_SEGMENT_MAX, rows, distinct.size()).take(rows)).exp();
    Ok(vec![weights / weights.sum_by(rows, distinct.size()).take(rows)])
}
