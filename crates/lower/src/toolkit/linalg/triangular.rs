//! Triangular systems, and Cholesky's factor.

use litesmith_ir::rewrite::Match;

use super::{Stack, column, exactly, row, systems, transposed};
use crate::toolkit::loops::for_each;
use crate::toolkit::term::Term;

/// The half of a matrix that counts. The other is never read.
#[derive(Clone, Copy, PartialEq)]
pub enum Triangle {
    Lower,
    Upper,
}

impl Triangle {
    pub fn lower_if(is_lower: bool) -> Self {
        if is_lower { Self::Lower } else { Self::Upper }
    }
}

#[derive(Clone, Copy)]
pub struct Triangular<'e> {
    pub matrices: Term<'e>,
    pub triangle: Triangle,
    /// Whether the diagonal is taken to be ones.
    pub has_unit_diagonal: bool,
}

impl<'e> Triangular<'e> {
    pub fn transposed(self) -> Match<Self> {
        let triangle = Triangle::lower_if(self.triangle == Triangle::Upper);
        Ok(Self { matrices: transposed(self.matrices)?, triangle, ..self })
    }

    /// The `x` of `self @ x = sides`. The batch axes broadcast.
    pub fn solve(self, sides: Term<'e>) -> Match<Term<'e>> {
        let [matrices, sides] = systems(self.matrices, sides)?;
        exactly(sides, || {
            let (left, right) = (Stack::of_square(matrices)?, Stack::of(sides)?);
            right.restore(Self { matrices: left.matrices, ..self }.substitute(right.matrices)?)
        })
    }

    /// The `x` of `x @ self = sides`.
    pub fn solve_from_right(self, sides: Term<'e>) -> Match<Term<'e>> {
        transposed(self.transposed()?.solve(transposed(sides)?)?)
    }

    /// Finds one row of the solution in each turn, and takes it out of the rows that are left.
    pub(super) fn substitute(self, sides: Term<'e>) -> Match<Term<'e>> {
        let (e, size) = (sides.e, self.matrices.dim(1)?);
        let (rows, last) = (e.count(size, 0, 2)?, size.term(e) - 1);
        let [solution] = for_each(size, [sides], |turn, [sides]| {
            let (index, is_left) = match self.triangle {
                Triangle::Lower => (turn, rows.gt(turn)),
                Triangle::Upper => (last - turn, rows.lt(last - turn)),
            };
            let (factors, mut found) = (column(self.matrices, index)?, row(sides, index)?);
            let mut sides = sides;
            if !self.has_unit_diagonal {
                found = found / row(factors, index)?;
                sides = sides.unless(rows.eq(index), found);
            }
            Ok([sides - factors.when(is_left, 0.0) * found])
        })?;
        Ok(solution)
    }
}

/// The triangular factor of symmetric, positive definite matrices, from that `triangle` of them.
pub fn cholesky(x: Term, triangle: Triangle) -> Match<Term> {
    if triangle == Triangle::Upper {
        return transposed(cholesky(transposed(x)?, Triangle::Lower)?);
    }
    exactly(x, || {
        let stack = Stack::of_square(x)?;
        let (rows, columns) = (stack.row_numbers()?, stack.column_numbers()?);
        // The columns of the factor take the place of those that they came from.
        let [factor] = for_each(stack.rows, [stack.matrices], |index, [matrices]| {
            let own = column(matrices, index)?;
            let found = (own / row(own, index)?.sqrt()).when(rows.ge(index), 0.0);
            let rest = matrices - found * transposed(found)?.when(columns.gt(index), 0.0);
            Ok([rest.unless(columns.eq(index), found)])
        })?;
        stack.restore(factor)
    })
}
