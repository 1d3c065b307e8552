//! Ragged and sparse tensors. A graph holds each as a few dense ones, so their ops are formulas.

pub(super) mod bins;
pub(super) mod coordinates;
pub(super) mod ragged;

use litesmith_tensor::DType;

use super::expr::Expr;

/// The place of each row of coordinates in a flattened tensor of `shape`.
fn ravel<'g>(coordinates: Expr<'g>, shape: Expr<'g>) -> Expr<'g> {
    (coordinates * shape.strides()).sum(1)
}

/// Undoes [`ravel`].
fn unravel<'g>(places: Expr<'g>, shape: Expr<'g>) -> Expr<'g> {
    let shape = shape.max(1.0);
    places.with_axis(1).floor_div(shape.strides()).floor_mod(shape)
}

/// A run of items that is cut into rows. All is int32.
#[derive(Clone, Copy)]
struct Partition<'g> {
    /// Where each row starts, and then where the last ends.
    splits: Expr<'g>,
}

impl<'g> Partition<'g> {
    fn from_splits(splits: Expr<'g>) -> Self {
        Self { splits: splits.cast(DType::I32) }
    }

    fn from_lengths(lengths: Expr<'g>) -> Self {
        let g = lengths.g;
        Self { splits: g.concat(&[g.ints(&[0]), lengths.cast(DType::I32)], 0).running_sum(0) }
    }

    fn row_count(self) -> Expr<'g> {
        self.splits.size() - 1.0
    }

    fn item_count(self) -> Expr<'g> {
        self.splits.take(self.row_count())
    }

    fn lengths(self) -> Expr<'g> {
        self.splits.after(1) - self.splits.before(self.row_count())
    }

    /// For each item, its row and its position in that.
    fn places(self) -> [Expr<'g>; 2] {
        let count = self.item_count();
        let rows = self.splits.tally(count + 1.0).running_sum(0).before(count) - 1.0;
        [rows, count.count() - self.splits.take(rows)]
    }
}
