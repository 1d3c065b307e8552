//! Gaussian elimination with partial pivoting, and what follows from it.

use litesmith_ir::rewrite::Match;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::{Stack, Triangle, Triangular, column, exactly, identity, row, systems};
use crate::toolkit::loops::for_each;
use crate::toolkit::sort::{Extreme, arg_extremum};
use crate::toolkit::term::{Size, Term};

pub struct Lu<'e> {
    /// The upper factor, and below its diagonal the lower one, whose own diagonal is ones.
    pub factors: Term<'e>,
    /// For each row of the factors' product, which of the input it is.
    pub order: Term<'e>,
    /// For each step of the elimination, the row that it exchanged with its own.
    pub pivots: Term<'e>,
}

impl<'e> Lu<'e> {
    pub fn of(x: Term<'e>) -> Match<Self> {
        exactly(x, || {
            let stack = Stack::of(x)?;
            let Self { factors, order, pivots } = Self::of_stack(&stack)?;
            Ok(Self {
                factors: stack.restore(factors)?,
                order: stack.restore(order)?,
                pivots: stack.restore(pivots)?,
            })
        })
    }

    fn of_stack(stack: &Stack<'e>) -> Match<Self> {
        let (e, count) = (stack.matrices.e, stack.matrices.dim(0)?);
        let (rows, columns) = (stack.row_numbers()?, stack.column_numbers()?);
        let (places, steps) = (e.count(stack.rows, 1, 2)?, e.count(stack.rows.min(stack.columns), 1, 2)?);
        let start = [
            stack.matrices,
            places.broadcast(&[count, stack.rows])?,
            steps.broadcast(&[count, steps.dim(1)?])?,
        ];
        // Nothing lies below the last row.
        let turns = (stack.rows - Size::Known(1)).min(stack.columns);
        let [factors, order, pivots] = for_each(turns, start, |index, [matrices, order, pivots]| {
            let sizes = matrices.gather(2, index, 0)?.abs().when(places.ge(index), -1.0);
            let pivot = arg_extremum(sizes, 1, Extreme::Largest)?.with_axis(1)?;
            let sources = pivot.when(places.eq(index), index.when(places.eq(pivot), places));
            let matrices = matrices.gather(1, sources, 1)?;

            let own = column(matrices, index)?;
            let corner = row(own, index)?;
            // Below a zero pivot all is zero already.
            let multiples = own.when(rows.gt(index), 0.0) / corner.unless(corner.eq(0.0), 1.0);
            let reduced = matrices - multiples * row(matrices, index)?.when(columns.gt(index), 0.0);
            let factors = reduced.unless(rows.gt(index) & columns.eq(index), multiples);
            Ok([factors, order.gather(1, sources, 1)?, pivots.unless(steps.eq(index), pivot)])
        })?;
        Ok(Self { factors, order, pivots })
    }

    /// For a stack, from right-hand sides whose rows are in `order` already.
    fn substitute(&self, sides: Term<'e>) -> Match<Term<'e>> {
        let lower = Triangular { matrices: self.factors, triangle: Triangle::Lower, has_unit_diagonal: true };
        let upper = Triangular { triangle: Triangle::Upper, has_unit_diagonal: false, ..lower };
        upper.substitute(lower.substitute(sides)?)
    }

    /// For a stack, numbers whose product along the last axis is the determinant.
    fn signed_diagonal(&self) -> Match<Term<'e>> {
        let (e, size) = (self.factors.e, self.factors.dim(1)?);
        let steps = e.count(size, 0, 1)?;
        let elements = self.factors.reshape(&[self.factors.dim(0)?, size * size])?;
        let diagonal = elements.gather(1, steps * (size.term(e) + 1), 0)?;
        Ok(diagonal.when(self.pivots.eq(steps), -diagonal))
    }
}

/// The `x` of `matrices @ x = sides`. The batch axes broadcast.
pub fn solve<'e>(matrices: Term<'e>, sides: Term<'e>) -> Match<Term<'e>> {
    let [matrices, sides] = systems(matrices, sides)?;
    exactly(sides, || {
        let (lu, right) = (Lu::of_stack(&Stack::of_square(matrices)?)?, Stack::of(sides)?);
        right.restore(lu.substitute(right.matrices.gather(1, lu.order, 1)?)?)
    })
}

pub fn inverse(x: Term) -> Match<Term> {
    exactly(x, || {
        let stack = Stack::of_square(x)?;
        let lu = Lu::of_stack(&stack)?;
        stack.restore(lu.substitute(identity(x, stack.rows, stack.rows)?.gather(0, lu.order, 0)?)?)
    })
}

pub fn determinant(x: Term) -> Match<Term> {
    exactly(x, || {
        let stack = Stack::of_square(x)?;
        if stack.rows.is(0) {
            return x.e.number(DType::F32, 1.0).broadcast(&stack.batch);
        }
        stack.restore(Lu::of_stack(&stack)?.signed_diagonal()?.reduce(&tfl::REDUCE_PROD, &[1])?)
    })
}

/// The sign of the determinant, and the logarithm of its magnitude.
pub fn log_determinant(x: Term) -> Match<[Term; 2]> {
    exactly(x, || {
        let stack = Stack::of_square(x)?;
        let diagonal = Lu::of_stack(&stack)?.signed_diagonal()?;
        let sign = diagonal.unary(&tfl::SIGN).reduce(&tfl::REDUCE_PROD, &[1])?;
        Ok([stack.restore(sign)?, stack.restore(diagonal.abs().log().reduce(&tfl::SUM, &[1])?)?])
    })
}
