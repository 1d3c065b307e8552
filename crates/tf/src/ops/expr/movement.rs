//! Shapes of expressions, and moving their elements. Sizes and positions are int32.

use litesmith_ir::attrs;
use litesmith_tensor::DType;

use super::{Expr, Graph};
use crate::ops as tf;

impl<'g> Graph<'g> {
    pub fn concat(&'g self, parts: &[Expr<'g>], axis: i64) -> Expr<'g> {
        self.op(&tf::CONCAT_V2, &[parts, &[self.int(axis)]].concat())
    }

    pub fn pack(&'g self, parts: &[Expr<'g>], axis: i64) -> Expr<'g> {
        self.op_with(&tf::PACK, parts, attrs!["axis" => axis])
    }
}

impl<'g> Expr<'g> {
    pub fn shape(self) -> Self {
        self.g.op(&tf::SHAPE, &[self])
    }

    pub fn dim(self, axis: i64) -> Self {
        self.shape().at(axis)
    }

    /// The number of its elements.
    pub fn size(self) -> Self {
        self.g.op(&tf::SIZE, &[self])
    }

    pub fn rank(self) -> Self {
        self.g.op(&tf::RANK, &[self])
    }

    /// 0, 1, and so on below this number.
    pub fn count(self) -> Self {
        self.g.op(&tf::RANGE, &[self.g.int(0), self.cast(DType::I32), self.g.int(1)])
    }

    pub fn reshape(self, shape: Self) -> Self {
        self.g.op(&tf::RESHAPE, &[self, shape.cast(DType::I32)])
    }

    pub fn reshape_to(self, sizes: &[i64]) -> Self {
        self.reshape(self.g.ints(sizes))
    }

    pub fn flatten(self) -> Self {
        self.reshape_to(&[-1])
    }

    /// Adds an axis of size 1.
    pub fn with_axis(self, axis: i64) -> Self {
        self.g.op(&tf::EXPAND_DIMS, &[self, self.g.int(axis)])
    }

    pub fn broadcast(self, shape: Self) -> Self {
        self.g.op(&tf::BROADCAST_TO, &[self, shape.cast(DType::I32)])
    }

    pub fn transpose(self, order: &[i64]) -> Self {
        self.g.op(&tf::TRANSPOSE, &[self, self.g.ints(order)])
    }

    pub fn gather(self, axis: i64, indices: Self) -> Self {
        self.g.op(&tf::GATHER_V2, &[self, indices, self.g.int(axis)])
    }

    /// The rows that `indices` name.
    pub fn take(self, indices: Self) -> Self {
        self.gather(0, indices)
    }

    /// One row, without its axis.
    pub fn at(self, index: i64) -> Self {
        self.take(self.g.int(index))
    }

    /// One column of a matrix, as a vector.
    pub fn column(self, index: i64) -> Self {
        self.gather(1, self.g.int(index))
    }

    /// Python's `self[start:]`.
    pub fn after(self, start: i64) -> Self {
        self.rows(self.g.ints(&[start]), self.g.ints(&[0]), "end_mask")
    }

    /// Python's `self[:end]`.
    pub fn before(self, end: Self) -> Self {
        self.rows(self.g.ints(&[0]), end.cast(DType::I32).with_axis(0), "begin_mask")
    }

    fn rows(self, start: Self, end: Self, open_side: &'static str) -> Self {
        self.g.op_with(&tf::STRIDED_SLICE, &[self, start, end, self.g.ints(&[1])], attrs![open_side => 1i64])
    }

    /// The positions at which this vector is true.
    pub fn true_positions(self) -> Self {
        self.g.op(&tf::WHERE, &[self]).flatten().cast(DType::I32)
    }

    /// The positions that sort this vector of integers. Equal ones keep their order.
    pub fn sorting_order(self) -> Self {
        // LiteRT's kernel fails on an empty vector, so one more element is sorted, and comes last.
        let last = self.g.number(self.dtype(), f64::NEG_INFINITY).with_axis(0);
        let keys = self.g.concat(&[-self, last], 0);
        self.g.pair(&tf::TOP_K_V2, &[keys, keys.size()])[1].before(self.size())
    }
}
