//! Inverses, determinants, factors and solutions.

use litesmith_ir::rewrite::Match;
use litesmith_lower::toolkit::linalg::{self, Triangle, Triangular, transposed};
use litesmith_lower::toolkit::term::Term;

use super::call::Call;
use super::table::{Row, many, one};

pub static ROWS: &[Row] = &[
    many(&["linalg_inv", "linalg_inv_ex", "inverse"], |c| Ok(vec![linalg::inverse(first(c)?)?])),
    many(&["linalg_det", "_linalg_det", "det"], |c| Ok(vec![linalg::determinant(first(c)?)?])),
    many(&["linalg_slogdet", "_linalg_slogdet", "slogdet"], |c| {
        linalg::log_determinant(first(c)?).map(Vec::from)
    }),
    one(&["logdet"], |c| {
        let [sign, magnitude] = linalg::log_determinant(first(c)?)?;
        Ok(magnitude.unless(sign.lt(0.0), f64::NAN))
    }),
    many(&["linalg_cholesky", "linalg_cholesky_ex", "cholesky"], |c| {
        Ok(vec![linalg::cholesky(first(c)?, triangle(c)?)?])
    }),
    many(&["linalg_solve", "linalg_solve_ex", "_linalg_solve_ex"], |c| solve(c).map(Vec::from)),
    one(&["linalg_solve_triangular"], |c| {
        let has_unit_diagonal = c.flag("unitriangular", false)?;
        let (matrices, sides) =
            (Triangular { matrices: first(c)?, triangle: triangle(c)?, has_unit_diagonal }, c.tensor("B")?);
        if c.flag("left", true)? { matrices.solve(sides) } else { matrices.solve_from_right(sides) }
    }),
    one(&["cholesky_solve"], |c| {
        let factor =
            Triangular { matrices: c.tensor("input2")?, triangle: triangle(c)?, has_unit_diagonal: false };
        let lower = if factor.triangle == Triangle::Lower { factor } else { factor.transposed()? };
        lower.transposed()?.solve(lower.solve(first(c)?)?)
    }),
    many(&["linalg_qr"], |c| match c.text("mode", "reduced")? {
        mode @ ("reduced" | "complete") => linalg::qr(first(c)?, mode == "complete").map(Vec::from),
        _ => c.unsupported("mode"),
    }),
];

/// The first argument. A converted model cannot raise an error for a singular matrix.
fn first<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    c.ignore(&["check_errors"]);
    c.tensor(c.either(&["A", "self"]))
}

fn triangle(c: &Call) -> Match<Triangle> {
    Ok(Triangle::lower_if(!c.flag("upper", false)?))
}

fn solve<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (matrices, sides) = (first(c)?, c.tensor("B")?);
    if !c.flag("left", true)? {
        return transposed(linalg::solve(transposed(matrices)?, transposed(sides)?)?);
    }
    let rank = sides.rank()?;
    let has_vectors = rank == 1
        || matrices.shape()?.split_last().is_some_and(|(_, rest)| Ok(rest) == sides.shape().map_err(drop));
    if !has_vectors {
        return linalg::solve(matrices, sides);
    }
    let columns = linalg::solve(matrices, sides.with_axis(rank)?)?;
    columns.without_axes(&[columns.rank()? - 1])
}
