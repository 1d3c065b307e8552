//! Counting the values of dense, ragged and sparse tensors.

use super::Partition;
use crate::ops::prelude::*;
use crate::ops::{ANY, UNIQUE};

const BINARY: &[AttrSpec] = &[flag("binary_output", false)];

rows! {
    BINCOUNT = tf!(Bincount(arr, size, weights) -> bins: T).formula(|f| expand(f, dense));
    RAGGED_BINCOUNT = tf!(RaggedBincount(splits, values, size, weights) -> output: T).attrs(BINARY).formula(|f| expand(f, ragged));
    SPARSE_BINCOUNT = tf!(SparseBincount(indices, values, dense_shape, size, weights) -> output: T).attrs(BINARY)
        .formula(|f| expand(f, sparse));
    UNIQUE_WITH_COUNTS = tf!(UniqueWithCounts(x) -> y: T, idx: out_idx | int32, count: out_idx | int32)
        .formula(|f| expand(f, unique_with_counts));
    LIST_DIFF = tf!(ListDiff(x, y) -> out: T, idx: out_idx | int32).formula(|f| expand(f, difference));
}

/// Numbers to count, each in one of several rows of bins.
struct Counting<'g> {
    numbers: Expr<'g>,
    rows: Expr<'g>,
    row_count: Expr<'g>,
    bins: Expr<'g>,
    /// Empty where each number counts as 1.
    weights: Expr<'g>,
}

impl<'g> Counting<'g> {
    /// The bins of all rows, as one vector.
    fn totals(&self, is_binary: bool) -> Expr<'g> {
        let (g, dtype) = (self.bins.g, self.weights.dtype());
        let (numbers, bins) = (self.numbers.flatten(), self.bins.cast(DType::I32));
        let is_counted = numbers.ge(0.0) & numbers.lt(self.bins);
        let places = (self.rows * bins + numbers.cast(DType::I32)).when(is_counted, 0.0);
        let ones = g.number(dtype, 1.0).broadcast(numbers.shape());
        let weights = if is_binary {
            ones
        } else {
            g.concat(&[self.weights.flatten(), ones], 0).before(numbers.size())
        };
        // A spare bin is there for what is not counted, even if there is no other.
        let count = self.row_count * bins;
        let totals = weights.when(is_counted, 0.0).sum_by(places, count + 1.0).before(count);
        if is_binary { totals.min(1.0) } else { totals }
    }
}

fn dense<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [numbers, bins, weights] = g.operands()?;
    Ok(vec![Counting { numbers, rows: g.int(0), row_count: g.int(1), bins, weights }.totals(false)])
}

fn ragged<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [splits, numbers, bins, weights] = g.operands()?;
    let partition = Partition::from_splits(splits);
    let ([rows, _], row_count) = (partition.places(), partition.row_count());
    let totals = Counting { numbers, rows, row_count, bins, weights }.totals(g.flag("binary_output")?);
    Ok(vec![totals.reshape(g.pack(&[row_count, bins.cast(DType::I32)], 0))])
}

/// A sparse vector has one row of bins, and a matrix one for each of its rows.
fn sparse<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [indices, numbers, shape, bins, weights] = g.operands()?;
    let (shape, is_matrix) = (shape.cast(DType::I32), shape.size().gt(1.0));
    let rows = indices.column(0).cast(DType::I32) * is_matrix.cast(DType::I32);
    let row_count = shape.at(0).when(is_matrix, 1.0);
    let totals = Counting { numbers, rows, row_count, bins, weights }.totals(g.flag("binary_output")?);
    let outer = shape.before(is_matrix.cast(DType::I32));
    Ok(vec![totals.reshape(g.concat(&[outer, bins.cast(DType::I32).with_axis(0)], 0))])
}

fn unique_with_counts<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let ([distinct, ids], dtype) = (g.pair(&UNIQUE, &g.all_operands()), g.result_dtype(1)?);
    Ok(vec![distinct, ids.cast(dtype), ids.tally(distinct.size()).cast(dtype)])
}

fn difference<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [x, removed] = g.operands()?;
    let kept = (!x.with_axis(1).eq(removed).reduce(&ANY, &[1])).true_positions();
    Ok(vec![x.take(kept), kept.cast(g.result_dtype(1)?)])
}
