//! Element-wise operations and reductions of expressions.

use std::ops;

use litesmith_ir::{OpDef, attrs};
use litesmith_tensor::DType;

use super::Expr;
use crate::ops as tf;

/// An expression, or a number that takes the type of the expression beside it.
pub trait Operand<'g>: Copy {
    fn beside(self, other: Expr<'g>) -> Expr<'g>;
}

impl<'g> Operand<'g> for Expr<'g> {
    fn beside(self, _: Expr<'g>) -> Expr<'g> {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn beside(self, other: Expr<'g>) -> Expr<'g> {
        other.g.number(other.dtype(), self)
    }
}

macro_rules! unary {
    ($($name:ident $def:ident),*) => {$(
        pub fn $name(self) -> Self {
            self.g.op(&tf::$def, &[self])
        }
    )*};
}

macro_rules! binary {
    ($($name:ident $def:ident),*) => {$(
        pub fn $name(self, other: impl Operand<'g>) -> Self {
            self.g.op(&tf::$def, &[self, other.beside(self)])
        }
    )*};
}

impl<'g> Expr<'g> {
    unary!(abs ABS, sign SIGN, square SQUARE, sqrt SQRT, rsqrt RSQRT, exp EXP, log LOG, sin SIN, cos COS);
    unary!(floor FLOOR, ceil CEIL, sigmoid SIGMOID);
    binary!(max MAXIMUM, min MINIMUM, pow POW, floor_div FLOOR_DIV, floor_mod FLOOR_MOD);
    binary!(eq EQUAL, ne NOT_EQUAL, lt LESS, le LESS_EQUAL, gt GREATER, ge GREATER_EQUAL);

    /// This, or else `otherwise` where `condition` is false.
    pub fn when(self, condition: Self, otherwise: impl Operand<'g>) -> Self {
        self.g.op(&tf::SELECT_V2, &[condition, self, otherwise.beside(self)])
    }

    /// This, but for `instead` where `condition` is true.
    pub fn unless(self, condition: Self, instead: impl Operand<'g>) -> Self {
        instead.beside(self).when(condition, self)
    }

    pub fn reduce(self, def: &'static OpDef, axes: &[i64]) -> Self {
        self.g.op(def, &[self, self.g.ints(axes)])
    }

    pub fn sum(self, axis: i64) -> Self {
        self.reduce(&tf::SUM, &[axis])
    }

    /// The greatest along `axis`, and at least 0.
    pub fn longest(self, axis: i64) -> Self {
        self.reduce(&tf::MAX, &[axis]).max(0.0)
    }

    /// The sum of each element with all before it along `axis`.
    pub fn running_sum(self, axis: i64) -> Self {
        self.g.op(&tf::CUMSUM, &[self, self.g.int(axis)])
    }

    /// For each size of this shape, the product of those after it.
    pub fn strides(self) -> Self {
        self.g.op_with(&tf::CUMPROD, &[self, self.g.int(0)], attrs!["exclusive" => true, "reverse" => true])
    }

    /// One of the unsorted segment reductions. Rows with a negative id are dropped.
    pub fn by_segment(self, def: &'static OpDef, ids: Self, count: Self) -> Self {
        self.g.op(def, &[self, ids.cast(DType::I32), count.cast(DType::I32)])
    }

    /// The sums of the rows that share an id, which is below `count`.
    pub fn sum_by(self, ids: Self, count: Self) -> Self {
        if self.dtype() != DType::I64 {
            return self.by_segment(&tf::UNSORTED_SEGMENT_SUM, ids, count);
        }
        // LiteRT's segment reductions lack int64.
        let shape = self.g.concat(&[count.cast(DType::I32).with_axis(0), self.shape().after(1)], 0);
        self.g.op(&tf::SCATTER_ND, &[ids.cast(DType::I32).with_axis(1), self, shape])
    }

    /// How often each number below `count` occurs in this vector.
    pub fn tally(self, count: Self) -> Self {
        self.g.int(1).broadcast(self.shape()).sum_by(self, count)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $def:ident),*) => {$(
        impl<'g, T: Operand<'g>> ops::$operator<T> for Expr<'g> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.g.op(&tf::$def, &[self, other.beside(self)])
            }
        }

        impl<'g> ops::$operator<Expr<'g>> for f64 {
            type Output = Expr<'g>;

            fn $method(self, other: Expr<'g>) -> Expr<'g> {
                self.beside(other).$method(other)
            }
        }
    )*};
}

operators!(Add add ADD_V2, Sub sub SUB, Mul mul MUL, Div div DIV);
operators!(BitAnd bitand LOGICAL_AND, BitOr bitor LOGICAL_OR, BitXor bitxor BITWISE_XOR);

impl ops::Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.g.op(&tf::NEG, &[self])
    }
}

impl ops::Not for Expr<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.g.op(&tf::LOGICAL_NOT, &[self])
    }
}
