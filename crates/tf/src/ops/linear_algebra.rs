//! Factoring, inverting and solving batches of matrices.

use litesmith_ir::{Analysis, Dim, Op};

use super::prelude::*;

const ADJOINT: AttrSpec = flag("adjoint", false);

rows! {
    MATRIX_INVERSE = tf!(MatrixInverse(input) -> output: T).attrs(&[ADJOINT]).flow(like::<0>);
    CHOLESKY = tf!(Cholesky(input) -> output: T).flow(like::<0>);
    MATRIX_DETERMINANT = tf!(MatrixDeterminant(input) -> output: T).flow(|_, _, inputs| Ok(vec![per_matrix(&inputs[0], &[])]));
    LOG_MATRIX_DETERMINANT = tf!(LogMatrixDeterminant(input) -> sign: T, log_abs_determinant: T)
        .flow(|_, _, inputs| Ok(vec![per_matrix(&inputs[0], &[]); 2]));
    MATRIX_SOLVE = tf!(MatrixSolve(matrix, rhs) -> output: T).attrs(&[ADJOINT]).flow(solution_facts);
    MATRIX_TRIANGULAR_SOLVE = tf!(MatrixTriangularSolve(matrix, rhs) -> output: T).attrs(&[flag("lower", true), ADJOINT])
        .flow(solution_facts);
    LU = tf!(Lu(input) -> lu: T, p: output_idx_type | int32).flow(|analysis, op, inputs| {
        let order = per_matrix(&inputs[0], &sides(&inputs[0])[..1]);
        Ok(vec![inputs[0].like(inputs[0].dtype), order.like(index_dtype(analysis.module.op(op), 1))])
    });
    QR = tf!(Qr(input) -> q: T, r: T).attrs(&[flag("full_matrices", false)]).flow(qr_facts);
}

/// The numbers of rows and of columns.
fn sides(matrices: &Fact) -> [Dim; 2] {
    matrices.dims().and_then(<[Dim]>::last_chunk).copied().unwrap_or([Dim::Unknown; 2])
}

/// A tensor with the sizes `inner` in place of each matrix.
fn per_matrix(matrices: &Fact, inner: &[Dim]) -> Fact {
    let batch = matrices.dims().and_then(<[Dim]>::split_last_chunk::<2>).map(|(batch, _)| batch);
    Fact::shaped(matrices.dtype, batch.map(|batch| batch.iter().chain(inner).copied().collect()))
}

fn solution_facts(_: &mut Analysis, _: Op, inputs: &[Fact]) -> Result<Vec<Fact>> {
    MatMul::default().infer(inputs)
}

fn qr_facts(analysis: &mut Analysis, op: Op, inputs: &[Fact]) -> Result<Vec<Fact>> {
    let [rows, columns] = sides(&inputs[0]);
    let shorter =
        columns.known().map_or(rows.either(columns), |columns| rows.map(|rows| Some(rows.min(columns))));
    let inner = if analysis.module.op(op).bool("full_matrices")? { rows } else { shorter };
    Ok(vec![per_matrix(&inputs[0], &[rows, inner]), per_matrix(&inputs[0], &[inner, columns])])
}
