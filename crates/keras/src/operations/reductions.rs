//! Reductions, running totals and sorting.

use litesmith_ir::rewrite::{Match, require};
use litesmith_ir::{OpDef, attrs};
use litesmith_lower::toolkit::running::running_total;
use litesmith_lower::toolkit::slicing::part;
use litesmith_lower::toolkit::sort::{self, Extreme};
use litesmith_lower::toolkit::statistics;
use litesmith_lower::toolkit::term::{Size, Term};
use litesmith_ops::BinaryFn;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::arithmetic::with_dtype;
use crate::call::{Call, Outputs, axis_of};
use crate::layers::Definition::{self, General, Plain};
use crate::layers::normalization::{EPSILON, to_unit_length};

pub(super) fn definition(class: &str) -> Option<Definition> {
    Some(Plain(match class {
        "Sum" => |call| reduce(call, &tfl::SUM, call.first().term()?.widened()),
        "Prod" => |call| reduce(call, &tfl::REDUCE_PROD, with_dtype(call, call.first().term()?.widened())?),
        "Mean" | "Average" => |call| reduce(call, &tfl::MEAN, call.first().floats()?),
        "Max" | "Amax" => |call| reduce(call, &tfl::REDUCE_MAX, call.first().term()?),
        "Min" | "Amin" => |call| reduce(call, &tfl::REDUCE_MIN, call.first().term()?),
        "Any" => |call| reduce(call, &tfl::REDUCE_ANY, call.first().term()?.cast(DType::Bool)),
        "All" => |call| reduce(call, &tfl::REDUCE_ALL, call.first().term()?.cast(DType::Bool)),
        "Var" => variance,
        "Std" => |call| Ok(variance(call)?.sqrt()),
        "Logsumexp" => |call| {
            let x = call.first().floats()?;
            statistics::log_sum_exp(x, &axes(call, x)?, keeps_axes(call)?)
        },
        "Norm" => norm,
        "Normalize" => normalize,
        "Argmax" => |call| position(call, Extreme::Largest),
        "Argmin" => |call| position(call, Extreme::Smallest),
        "Cumsum" => running_sum,
        "Cumprod" => |call| {
            let (x, axis) = along_or_flat(call)?;
            let x = with_dtype(call, x)?;
            require(x.dtype == DType::F32, "its input must be float32")?;
            running_total(BinaryFn::Mul, x, call.e.number(x.dtype, 1.0), axis, false)
        },
        "Diff" => differences,
        "Sort" => |call| Ok(sorted(call)?[0]),
        "Argsort" => |call| Ok(sorted(call)?[1]),
        "TopK" => return Some(General(top_k)),
        "Moments" => return Some(General(moments)),
        _ => return None,
    }))
}

fn axes(call: &Call, x: Term) -> Match<Vec<usize>> {
    call.any(&["axis", "axes"]).axes(x.rank()?)
}

fn keeps_axes(call: &Call) -> Match<bool> {
    call.get("keepdims").flag()
}

pub(super) fn reduce<'e>(call: &Call<'_, 'e>, def: &'static OpDef, x: Term<'e>) -> Match<Term<'e>> {
    x.reduce_over(def, &axes(call, x)?, keeps_axes(call)?)
}

fn variance<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = call.first().floats()?;
    statistics::variance(x, &axes(call, x)?, 0.0, keeps_axes(call)?)
}

fn moments<'e>(call: &Call<'_, 'e>) -> Outputs<'e> {
    Ok(vec![reduce(call, &tfl::MEAN, call.first().floats()?)?.into(), variance(call)?.into()])
}

fn norm<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (x, order) = (call.first().floats()?, call.get("ord"));
    let axes = axes(call, x)?;
    let is_euclidean = !order.is_given() || matches!(order.item.as_text(), Some("fro" | "euclidean"));
    require(is_euclidean || axes.len() == 1, "litesmith converts only the Frobenius norm of a matrix")?;
    statistics::norm(x, &axes, if is_euclidean { 2.0 } else { order.number()? }, keeps_axes(call)?)
}

fn normalize<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (x, epsilon) = (call.first().floats()?, call.get("epsilon").number_or(EPSILON)?);
    let axes = call.get("axis").axes_or_last(x.rank()?)?;
    match call.get("order").int_or(2)? {
        2 => to_unit_length(x, &axes, epsilon * epsilon),
        order => {
            require(axes.len() == 1, "it must have one axis")?;
            Ok(x / statistics::norm(x, &axes, order as f64, true)?.max(epsilon))
        }
    }
}

/// The input and the axis. Without one, NumPy takes all elements in a row.
pub(super) fn along_or_flat<'e>(call: &Call<'_, 'e>) -> Match<(Term<'e>, usize)> {
    let x = call.first().term()?;
    match call.get("axis").optional(|axis| axis.int())? {
        Some(axis) => Ok((x, axis_of(axis, x.rank()?)?)),
        None if call.version().is_keras_2() => Ok((x, axis_of(0, x.rank()?)?)),
        None => Ok((x.flatten()?, 0)),
    }
}

pub(super) fn position<'e>(call: &Call<'_, 'e>, extreme: Extreme) -> Match<Term<'e>> {
    let (x, axis) = along_or_flat(call)?;
    let found = sort::arg_extremum(x, axis, extreme)?.cast(DType::I32);
    match keeps_axes(call)? {
        true => found.with_axis(axis)?.with_rank(call.first().term()?.rank()?),
        false => Ok(found),
    }
}

fn running_sum<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (x, axis) = along_or_flat(call)?;
    let x = if call.version().is_keras_2() { x } else { with_dtype(call, x)? };
    let attrs =
        attrs!["exclusive" => call.get("exclusive").flag()?, "reverse" => call.get("reverse").flag()?];
    let sums = call.e.build(&tfl::CUMSUM, &[x.widened(), call.e.integer(DType::I32, axis as i64)], attrs)?;
    Ok(if x.dtype == DType::Bool { sums } else { sums.cast(x.dtype) })
}

fn differences<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    const MAX_ORDER: i64 = 64;
    let (x, order) = (call.first().term()?, call.get("n").int_or(1)?);
    let axis = call.get("axis").axis_or(-1, x.rank()?)?;
    require(x.dtype.is_float() || x.dtype.is_signed_integer(), "its input must be of signed numbers")?;
    let is_long_enough = x.dim(axis)?.known().is_none_or(|len| len > order);
    require((0..=MAX_ORDER).contains(&order) && is_long_enough, "its `n` is out of range")?;
    (0..order).try_fold(x, |x, _| {
        let len = x.dim(axis)? - Size::Known(1);
        Ok(part(x, axis, Size::Known(1), len)? - part(x, axis, Size::Known(0), len)?)
    })
}

fn sorted<'e>(call: &Call<'_, 'e>) -> Match<[Term<'e>; 2]> {
    let x = call.first().term()?;
    let axis = axis_of(call.get("axis").int()?, x.rank()?)?;
    let [values, positions] = sort::top_k(x, axis, x.dim(axis)?, Extreme::Smallest)?;
    Ok([values.cast(x.dtype), positions])
}

fn top_k<'e>(call: &Call<'_, 'e>) -> Outputs<'e> {
    call.ignore(&["sorted", "is_stable"]);
    let (x, count) = (call.first().term()?, call.get("k").optional(|count| count.count())?.unwrap_or(1));
    let [values, positions] = sort::top_k(x, axis_of(-1, x.rank()?)?, Size::Known(count), Extreme::Largest)?;
    Ok(vec![values.cast(x.dtype).into(), positions.into()])
}
