//! Inverses, determinants, factors and solutions.

use litesmith_ir::rewrite::Match;
use litesmith_tf::ops as tf;

use crate::toolkit::linalg::{self, Lu, Triangle, Triangular};
use crate::toolkit::term::{Emitter, Term};

/// The first operand, transposed if the op asks for its adjoint.
fn matrices<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [x] = e.operands()?;
    if e.read(|op| op.bool("adjoint"))? { linalg::transposed(x) } else { Ok(x) }
}

pub(super) fn inverse<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    linalg::inverse(matrices(e)?)
}

pub(super) fn determinant<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let [x] = e.operands()?;
    Ok(if e.def() == &tf::MATRIX_DETERMINANT {
        vec![linalg::determinant(x)?]
    } else {
        linalg::log_determinant(x)?.into()
    })
}

pub(super) fn cholesky<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [x] = e.operands()?;
    linalg::cholesky(x, Triangle::Lower)
}

pub(super) fn solve<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [_, sides] = e.operands()?;
    linalg::solve(matrices(e)?, sides)
}

pub(super) fn triangular_solve<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [_, sides] = e.operands()?;
    let is_lower = e.read(|op| op.bool("lower"))? != e.read(|op| op.bool("adjoint"))?;
    Triangular { matrices: matrices(e)?, triangle: Triangle::lower_if(is_lower), has_unit_diagonal: false }
        .solve(sides)
}

pub(super) fn lu<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let [x] = e.operands()?;
    Lu::of(x).map(|lu| vec![lu.factors, lu.order])
}

pub(super) fn qr<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let [x] = e.operands()?;
    linalg::qr(x, e.read(|op| op.bool("full_matrices"))?).map(Vec::from)
}
