//! Element-wise ops. StableHLO spells out every broadcast, and LiteRT's kernels do them for free.

use litesmith_ir::def::traits;
use litesmith_ir::rewrite::{Match, Miss, OrMiss, expect};
use litesmith_ir::{Op, OpDef};
use litesmith_ops::{BinaryFn, Unary};
use litesmith_stablehlo::meaning::{ReducePrecision, comparison, filling};
use litesmith_stablehlo::ops::{self as hlo, chlo};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::region::Region;
use crate::toolkit::norm::{Moments, moments};
use crate::toolkit::scalar;
use crate::toolkit::term::{Emitter, Term, sizes};

/// What the element-wise `op` computes from `operands`, which may have any shapes that broadcast.
pub(super) fn apply<'e>(e: &'e Emitter<'e>, op: Op, operands: &[Term<'e>]) -> Match<Term<'e>> {
    let (def, result) = e.with_ir(|ir| (ir.def(op), ir.ty(ir.result(op))));
    let dtype = result.dtype().unwrap_or(DType::F32);
    let is = |rows: &[&OpDef]| rows.contains(&def);
    let term = match *operands {
        [x] if let Some(&function) = def.extra::<Unary>() => scalar::unary(function, x)?,
        [a, b] if let Some(&function) = def.extra::<BinaryFn>() => scalar::binary(function, a, b)?,
        [a, b] if is(&[&hlo::COMPARE, &chlo::BROADCAST_COMPARE]) => {
            scalar::compare(e.with_ir(|ir| comparison(ir.op(op)))?, a, b)?
        }
        [condition, a, b] if is(&[&hlo::SELECT, &chlo::BROADCAST_SELECT]) => a.when(condition, b),
        [low, x, high] if is(&[&hlo::CLAMP]) => x.max(low).min(high),
        [x] if is(&[&hlo::REDUCE_PRECISION]) => {
            scalar::reduce_precision(x, e.with_ir(|ir| ReducePrecision::of(ir.op(op)))?)?
        }
        [x] if is(&[&hlo::BITCAST_CONVERT]) => x.bitcast(dtype)?,
        [x] if is(&[&hlo::CONVERT, &hlo::UNIFORM_QUANTIZE, &hlo::UNIFORM_DEQUANTIZE]) => x,
        _ => return Err(Miss::OTHER_PATTERN),
    };
    Ok(term.cast(dtype))
}

/// Computes on what the operands are broadcasts of, and broadcasts the result only if it has to.
fn before_broadcast<'e>(
    e: &'e Emitter<'e>,
    compute: impl FnOnce(&[Term<'e>]) -> Match<Term<'e>>,
) -> Match<Term<'e>> {
    let operands = e.all_operands()?;
    let (Ok(shape), false) = (e.result_shape(), e.def().name.starts_with("chlo.broadcast_")) else {
        return compute(&operands);
    };
    let sources: Vec<Term> = operands.iter().map(|operand| operand.unbroadcast()).collect();
    let result = compute(&sources)?;
    if shape.iter().all(|&size| size >= 0) {
        return result.broadcast(&sizes(shape));
    }
    let whole: Vec<_> = operands
        .iter()
        .zip(&sources)
        .filter(|(operand, _)| operand.rank().ok() == Some(shape.len()))
        .collect();
    if whole.iter().any(|(operand, source)| operand.value == source.value) {
        return Ok(result);
    }
    match whole.iter().find_map(|(operand, _)| operand.made_by(&tfl::BROADCAST_TO).ok()) {
        Some([_, wanted]) => result.broadcast_to(wanted, shape),
        None => result.broadcast(&whole.first().or_skip()?.0.dims()?),
    }
}

pub(super) fn elementwise<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    before_broadcast(e, |operands| match *operands {
        // JAX starts a maximum at minus infinity.
        [x, other] | [other, x] if e.def() == &hlo::MAXIMUM && is_scalar(other, f64::NEG_INFINITY) => Ok(x),
        // LiteRT's select is slow to broadcast. Adding -0 changes no number.
        [keep, x, filler] if is_nan_fill(e, keep, x, filler) => {
            Ok(x + e.number(x.dtype, -0.0).when(keep, f64::NAN))
        }
        _ => apply(e, e.op, operands),
    })
}

pub(super) fn is_elementwise(def: &OpDef) -> bool {
    def.has(traits::ELEMENTWISE) && matches!(def.dialect(), "stablehlo" | "chlo")
}

fn is_scalar(term: Term, number: f64) -> bool {
    term.data().is_some_and(|data| data.len() == 1)
        && term.uniform().is_some_and(|own| own == number || own.is_nan() && number.is_nan())
}

/// How `jnp.take` marks the rows whose index is out of range.
fn is_nan_fill(e: &Emitter, keep: Term, x: Term, filler: Term) -> bool {
    e.def() == &hlo::SELECT
        && is_scalar(filler, f64::NAN)
        && keep.ty().shape() != x.ty().shape()
        && x.made_by::<1>(&tfl::GATHER).is_ok()
}

/// Integers cannot hold the NaN, and it would spoil the range that calibration finds.
pub(super) fn without_nan_fill<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [keep, x, filler] = e.operands()?;
    expect(is_nan_fill(e, keep.unbroadcast(), x, filler.unbroadcast()))?;
    Ok(x)
}

/// LiteRT's kernels drop a NaN or keep it, by its side and by the processor.
pub(super) fn extremum_with_nan<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [a, b] = e.operands()?.map(Term::unbroadcast);
    let is_scaled =
        |x: Term, y: Term| x.made_by(&tfl::MUL).is_ok_and(|[p, q]| p.value == y.value || q.value == y.value);
    expect(
        a.dtype.is_float()
            && a.data().is_none()
            && b.data().is_none()
            && !is_scaled(a, b)
            && !is_scaled(b, a),
    )?;
    before_broadcast(e, |_| {
        Ok(a.when(if e.def() == &hlo::MAXIMUM { a.gt(b) } else { a.lt(b) } | a.is_nan(), b))
    })
}

pub(super) fn bitcast<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    apply(e, e.op, &e.all_operands()?)
}

pub(super) fn map<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    Region::of(e, 0)?.apply(&e.all_operands()?)
}

pub(super) fn constant_like<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let ([like], value) = (e.operands()?, e.read(filling)?);
    e.number(like.dtype, value).broadcast(&like.dims()?)
}

/// Finds the statistics, and leaves the rest to the op for inference.
pub(super) fn batch_norm_training<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let ([x, scale, offset], axis) = (e.operands()?, e.read(|op| op.size("feature_index"))?);
    let Moments { mean, variance, .. } = moments(x, axis, x.rank()?)?;
    let attrs = e.read(|op| op.module.attrs(op.id).clone());
    let normalized =
        e.build_as(&hlo::BATCH_NORM_INFERENCE, &[x, scale, offset, mean, variance], attrs, x.ty())?;
    Ok(vec![normalized, mean, variance])
}
