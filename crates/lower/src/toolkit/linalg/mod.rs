//! Linear algebra on batches of real matrices, which lie in the last two axes.
//!
//! Each method is a loop with one turn for a column, so it suits small matrices. A matrix that is singular, or
//! for Cholesky's method not positive definite, gives infinities or NaN.

mod householder;
mod lu;
mod triangular;

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_tensor::DType;

pub use self::householder::{Reflectors, qr};
pub use self::lu::{Lu, determinant, inverse, log_determinant, solve};
pub use self::triangular::{Triangle, Triangular, cholesky};
use super::precision::in_float;
use super::term::{Size, Term, broadcast_dims, product};

const NEEDS_FLOAT: &str = "8 bits would lose the small differences that factoring a matrix rests on";

/// Matrices along one batch axis.
#[derive(Clone)]
struct Stack<'e> {
    matrices: Term<'e>,
    /// The axes that the batch axis stands for.
    batch: Vec<Size<'e>>,
    rows: Size<'e>,
    columns: Size<'e>,
}

impl<'e> Stack<'e> {
    fn of(x: Term<'e>) -> Match<Self> {
        let x = x.widened();
        require(x.dtype == DType::F32, "LiteRT's ops factor only matrices of float32 or narrower floats")?;
        let dims = x.dims()?;
        let (batch, &[rows, columns]) = dims.split_last_chunk().or_miss("its input holds no matrices")?;
        Ok(Self {
            matrices: x.reshape(&[product(batch), rows, columns])?,
            batch: batch.to_vec(),
            rows,
            columns,
        })
    }

    fn of_square(x: Term<'e>) -> Match<Self> {
        let stack = Self::of(x)?;
        let sides = stack.rows.known().zip(stack.columns.known());
        require(sides.is_none_or(|(rows, columns)| rows == columns), "its matrices are not square")?;
        Ok(stack)
    }

    /// `result`, whose first axis is the batch, with the axes that this stands for.
    fn restore(&self, result: Term<'e>) -> Match<Term<'e>> {
        result.reshape(&[&self.batch, &result.dims()?[1..]].concat())
    }

    /// The number of each row, as a column.
    fn row_numbers(&self) -> Match<Term<'e>> {
        self.matrices.e.count(self.rows, 0, 2)
    }

    /// The number of each column, as a row.
    fn column_numbers(&self) -> Match<Term<'e>> {
        self.matrices.e.count(self.columns, 1, 2)
    }
}

/// Runs `emit` on `x`, and keeps its ops in float.
fn exactly<'e, T>(x: Term<'e>, emit: impl FnOnce() -> Match<T>) -> Match<T> {
    in_float(x.e, NEEDS_FLOAT, emit)
}

/// The square matrices and the right-hand sides of systems, with the same batch axes.
fn systems<'e>(matrices: Term<'e>, sides: Term<'e>) -> Match<[Term<'e>; 2]> {
    let split = |x: Term<'e>| {
        let mut batch = x.dims()?;
        let inner = batch.split_off(batch.len().checked_sub(2).or_miss("an input holds no matrices")?);
        Match::Ok((batch, inner))
    };
    let ((left_batch, left), (right_batch, right)) = (split(matrices)?, split(sides)?);
    let heights = left[0].known().zip(right[0].known());
    require(
        heights.is_none_or(|(left, right)| left == right),
        "its two sides differ in their number of rows",
    )?;
    let batch = broadcast_dims(&[left_batch, right_batch]);
    Ok([matrices.broadcast(&[batch.clone(), left].concat())?, sides.broadcast(&[batch, right].concat())?])
}

/// Each matrix, mirrored at its diagonal.
pub fn transposed(x: Term) -> Match<Term> {
    let row_axis = x.rank()?.checked_sub(2).or_miss("its input holds no matrices")?;
    x.move_axis(row_axis, row_axis + 1)
}

/// Of each matrix of a stack, the row with this scalar index, as a matrix of one row.
fn row<'e>(matrices: Term<'e>, index: Term<'e>) -> Match<Term<'e>> {
    matrices.gather(1, index.with_axis(0)?, 0)
}

fn column<'e>(matrices: Term<'e>, index: Term<'e>) -> Match<Term<'e>> {
    matrices.gather(2, index.with_axis(0)?, 0)
}

fn identity<'e>(like: Term<'e>, rows: Size<'e>, columns: Size<'e>) -> Match<Term<'e>> {
    Ok(like.e.count(rows, 0, 2)?.eq(like.e.count(columns, 1, 2)?).cast(DType::F32))
}
