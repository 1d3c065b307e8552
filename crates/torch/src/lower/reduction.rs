//! Sums, means, extremes, variances and norms over axes.

use litesmith_ir::OpDef;
use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::matmul::matmul;
use litesmith_lower::toolkit::scalar;
use litesmith_lower::toolkit::slicing::select;
use litesmith_lower::toolkit::sort::{Extreme, arg_extremum, extremum};
use litesmith_lower::toolkit::statistics::{self, log_sum_exp, norm};
use litesmith_lower::toolkit::term::{Size, Term, broadcast_together};
use litesmith_ops::{BinaryFn, Unary};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::arithmetic::apply;
use super::call::{Call, axes_of, computing};
use super::joining::combination_table;
use super::table::{Row, many, one};

pub static ROWS: &[Row] = &[
    one(&["sum"], |c| reduce(c, c.input()?, &tfl::SUM)),
    one(&["nansum"], |c| reduce(c, c.input()?.unless(c.input()?.is_nan(), 0), &tfl::SUM)),
    one(&["mean"], |c| reduce(c, c.input()?, &tfl::MEAN)),
    one(&["nanmean"], |c| {
        let (x, is_nan) = (c.input()?, c.input()?.is_nan());
        Ok(reduce(c, x.unless(is_nan, 0.0), &tfl::SUM)? / reduce(c, (!is_nan).cast(x.dtype), &tfl::SUM)?)
    }),
    one(&["prod"], |c| reduce(c, c.input()?, &tfl::REDUCE_PROD)),
    one(&["count_nonzero"], |c| reduce(c, c.term_as("self", DType::Bool)?.cast(DType::I32), &tfl::SUM)),
    one(&["sum_to_size"], sum_to_size),
    one(&["all"], |c| logical(c, &tfl::REDUCE_ALL)),
    one(&["any"], |c| logical(c, &tfl::REDUCE_ANY)),
    one(&["amax"], |c| reduce(c, c.x()?, &tfl::REDUCE_MAX)),
    one(&["amin"], |c| reduce(c, c.x()?, &tfl::REDUCE_MIN)),
    many(&["aminmax"], |c| {
        Ok(vec![reduce(c, c.x()?, &tfl::REDUCE_MIN)?, reduce(c, c.x()?, &tfl::REDUCE_MAX)?])
    }),
    many(&["max"], |c| extreme(c, Extreme::Largest)),
    many(&["min"], |c| extreme(c, Extreme::Smallest)),
    one(&["argmax"], |c| position(c, Extreme::Largest)),
    one(&["argmin"], |c| position(c, Extreme::Smallest)),
    one(&["var"], variance),
    one(&["std"], |c| Ok(variance(c)?.sqrt())),
    many(&["var_mean"], |c| Ok(vec![variance(c)?, reduce(c, c.input()?, &tfl::MEAN)?])),
    many(&["std_mean"], |c| Ok(vec![variance(c)?.sqrt(), reduce(c, c.input()?, &tfl::MEAN)?])),
    one(&["cov"], |c| covariance(c, c.float("correction", 1.0)?)),
    one(&["corrcoef"], correlation),
    one(&["logsumexp", "special_logsumexp"], |c| log_sum_exp(c.input()?, &axes(c)?, keeps_axes(c)?)),
    one(&["linalg_vector_norm"], |c| norm(magnitudes(c)?, &axes(c)?, c.float("ord", 2.0)?, keeps_axes(c)?)),
    one(&["norm", "frobenius_norm"], |c| norm(magnitudes(c)?, &axes(c)?, c.float("p", 2.0)?, keeps_axes(c)?)),
    one(&["linalg_norm", "linalg_matrix_norm"], vector_or_matrix_norm),
    one(&["dist"], |c| norm((c.input()? - c.term("other")?).flatten()?, &[0], c.float("p", 2.0)?, false)),
    one(&["pairwise_distance"], |c| {
        let difference = (c.term("x1")? - c.term("x2")? + c.float("eps", 1e-6)?).with_rank(1)?;
        norm(difference, &[difference.rank()? - 1], c.float("p", 2.0)?, keeps_axes(c)?)
    }),
    one(&["cdist", "_cdist_forward"], |c| {
        let (a, b) = (c.term("x1")?.with_rank(2)?, c.term("x2")?.with_rank(2)?);
        let differences = a.with_axis(a.rank()? - 1)? - b.with_axis(b.rank()? - 2)?;
        norm(differences, &[differences.rank()? - 1], c.float("p", 2.0)?, false)
    }),
    one(&["pdist", "_pdist_forward"], |c| {
        let x = c.input()?;
        let pairs = x.gather(0, combination_table(x, x.len(0)?, 2, false)?, 0)?;
        norm(
            select(pairs, 1, Size::Known(0))? - select(pairs, 1, Size::Known(1))?,
            &[1],
            c.float("p", 2.0)?,
            false,
        )
    }),
    one(&["cosine_similarity"], |c| {
        let both = broadcast_together(&[c.term("x1")?, c.term("x2")?])?;
        let (axes, least) = (axes_of(&[c.int("dim", 1)?], both[0].rank()?)?, c.float("eps", 1e-8)?);
        let unit = |x| norm(x, &axes, 2.0, true).map(|length| x / length.max(least));
        (unit(both[0])? * unit(both[1])?).reduce_over(&tfl::SUM, &axes, false)
    }),
];

fn axes(c: &Call) -> Match<Vec<usize>> {
    c.axes_or_all("dim", c.x()?.rank()?)
}

pub fn keeps_axes(c: &Call) -> Match<bool> {
    c.flag("keepdim", false)
}

fn reduce<'e>(c: &Call<'e>, x: Term<'e>, def: &'static OpDef) -> Match<Term<'e>> {
    x.reduce_over(def, &axes(c)?, keeps_axes(c)?)
}

/// Unlike the other reductions, these take an empty list for no axes.
fn logical<'e>(c: &Call<'e>, def: &'static OpDef) -> Match<Term<'e>> {
    let axes = if c.has("dim") && c.ints("dim")?.is_empty() { Vec::new() } else { axes(c)? };
    c.term_as("self", DType::Bool)?.reduce_over(def, &axes, keeps_axes(c)?)
}

fn sum_to_size<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (x, wanted) = (c.input()?, c.dims("size")?);
    let leading = x.rank()?.checked_sub(wanted.len()).or_miss("it has more axes than its input")?;
    let summed: Vec<usize> =
        (0..x.rank()?).filter(|&axis| axis < leading || wanted[axis - leading].is(1)).collect();
    x.reduce_over(&tfl::SUM, &summed, true)?.without_axes(&Vec::from_iter(0..leading))
}

fn extreme<'e>(c: &Call<'e>, extreme: Extreme) -> Match<Vec<Term<'e>>> {
    if c.has("other") {
        return apply(c, if extreme == Extreme::Largest { BinaryFn::Max } else { BinaryFn::Min })
            .map(Vec::from);
    }
    let mut results = vec![extremum(c.x()?, &axes(c)?, extreme, keeps_axes(c)?)?];
    results.extend(c.has("dim").then(|| position(c, extreme)).transpose()?);
    Ok(results)
}

fn position<'e>(c: &Call<'e>, extreme: Extreme) -> Match<Term<'e>> {
    let (x, axis) = if c.has("dim") { c.along(None)? } else { (c.x()?.flatten()?, 0) };
    let (found, rank) = (arg_extremum(x, axis, extreme)?, c.x()?.rank()?);
    match keeps_axes(c)? {
        true if found.rank()? == 0 => found.with_rank(rank),
        true => found.with_axis(axis),
        false => Ok(found),
    }
}

fn variance<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    require(!c.x()?.dtype.is_complex(), "its input is complex")?;
    let correction = c.float("correction", f64::from(c.flag("unbiased", true)?))?;
    statistics::variance(c.input()?, &axes(c)?, correction, keeps_axes(c)?)
}

/// Each row is a variable, and each column an observation.
fn covariance<'e>(c: &Call<'e>, correction: f64) -> Match<Term<'e>> {
    let x = c.input()?.with_rank(2)?;
    let ones = c.e.number(x.dtype, 1.0).broadcast(&[x.dim(1)?])?;
    let importance = c.maybe_term("aweights")?.unwrap_or(ones);
    let weights = c.maybe_term("fweights")?.unwrap_or(ones) * importance;
    let total = weights.reduce(&tfl::SUM, &[0])?;
    let centred = x - (x * weights).reduce_over(&tfl::SUM, &[1], true)? / total;
    let freedom = total - (weights * importance).reduce(&tfl::SUM, &[0])? * correction / total;
    let matrix = matmul(centred, (centred * weights).transpose(&[1, 0])?)? / freedom.max(0.0);
    if c.e.result_shape()?.is_empty() { matrix.reshape(&[]) } else { Ok(matrix) }
}

fn correlation<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let matrix = covariance(c, 1.0)?;
    if matrix.rank()? == 0 {
        // A variable that does not vary has no correlation, even with itself.
        return Ok(c.e.number(matrix.dtype, 1.0).when(matrix.gt(0.0), f64::NAN));
    }
    let deviations = statistics::variance(c.input()?, &[1], 1.0, false)?.sqrt();
    Ok((matrix / deviations / deviations.with_axis(1)?).max(-1.0).min(1.0))
}

fn magnitudes<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let x = c.x()?;
    if x.dtype.is_complex() { scalar::unary(Unary::Abs, x) } else { Ok(x.cast(computing(c.dtype()?))) }
}

fn vector_or_matrix_norm<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (x, keeps_axes) = (magnitudes(c)?, keeps_axes(c)?);
    let is_of_last_two = c.function() == "linalg_matrix_norm" && !c.has("dim");
    let axes = if is_of_last_two { axes_of(&[-2, -1], x.rank()?)? } else { axes(c)? };
    if c.known("ord").is_none() {
        return if c.text("ord", "fro")? == "fro" {
            norm(x, &axes, 2.0, keeps_axes)
        } else {
            c.unsupported("ord")
        };
    }
    let order = c.float("ord", None)?;
    let [rows, columns] = axes[..] else { return norm(x, &axes, order, keeps_axes) };
    let (summed, searched) = match order.abs() {
        1.0 => (rows, columns),
        f64::INFINITY => (columns, rows),
        // The others need singular values.
        _ => return c.unsupported("ord"),
    };
    let extreme = if order > 0.0 { Extreme::Largest } else { Extreme::Smallest };
    let result = extremum(norm(x, &[summed], 1.0, true)?, &[searched], extreme, true)?;
    if keeps_axes { Ok(result) } else { result.without_axes(&axes) }
}
