//! Choosing the best elements, or the best boxes.

use litesmith_ir::Attrs;
use litesmith_ir::rewrite::{Match, require};
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::is_as_in_version_1;
use litesmith_tfl::ops as tfl;

use super::soft_suppression;
use crate::toolkit::term::{Emitter, Size, Term};

pub(super) fn approximate_top_k<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let ([input], count) = (e.operands()?, e.read(|op| op.int("k"))?);
    e.build_all(&tfl::TOPK_V2, &[input.widened(), e.integer(DType::I32, count)], Attrs::new())
}

/// A box without area overlaps nothing, not even itself, so LiteRT would choose it again and again.
/// Each is replaced by a unit square of its own, far from any real box. If `all_apart`, every box is.
fn set_apart<'e>(boxes: Term<'e>, all_apart: Option<Term<'e>>) -> Match<Term<'e>> {
    const FAR_AWAY: f64 = -8e6;
    let (e, corner) = (boxes.e, |first| boxes.slice_axis(1, [first, first + 2, 1]));
    let areas = (corner(2)? - corner(0)?).reduce(&tfl::REDUCE_PROD, &[1])?.with_axis(1)?;
    let unit = e.constant(Tensor::new(&[4], vec![0f32, 0.0, 1.0, 1.0]));
    let spare = FAR_AWAY - e.count(boxes.dims()?[0], 0, 2)?.cast(DType::F32) + unit;
    let is_flat = areas.eq(0.0);
    let all_apart = all_apart.filter(|all_apart| all_apart.uniform() != Some(0.0));
    Ok(boxes.unless(all_apart.map_or(is_flat, |all_apart| is_flat | all_apart), spare))
}

/// LiteRT's kernel, for scores that do not decay. It drops a box whose overlap equals the limit, which
/// TensorFlow keeps.
fn hard_suppression<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let mut operands = e.all_operands()?;
    let (boxes, limit) = (operands[0], operands[3]);
    let next_up = match limit.uniform() {
        Some(limit) => e.number(DType::F32, (limit as f32).next_up().into()),
        None => (limit.bitcast(DType::I32)? + 1).bitcast(DType::F32)?,
    };
    // LiteRT relies on the limit to drop a chosen box when it meets it again, so that cannot pass 1.
    operands[3] = next_up.min(1.0);
    let is_as_in_version_1 = e.read(|op| is_as_in_version_1(op.module));
    operands[0] = set_apart(boxes, (!is_as_in_version_1).then(|| limit.ge(1.0)))?;
    if let Some(sigma) = operands.get(SIGMA).filter(|_| is_as_in_version_1) {
        operands[3] = operands[3].unless(sigma.gt(0.0), 1.0);
    }
    let gives_scores = operands.len() > SIGMA;
    let builtin = if gives_scores { &tfl::NON_MAX_SUPPRESSION_V5 } else { &tfl::NON_MAX_SUPPRESSION_V4 };
    e.build_all(builtin, &operands, Attrs::new())
}

/// The operand that makes scores decay, where there is one.
const SIGMA: usize = 5;

pub(super) fn suppression<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let operands = e.all_operands()?;
    require(operands[3].dtype == DType::F32, "LiteRT chooses only among float32 boxes")?;
    let may_decay = operands.get(SIGMA).is_some_and(|sigma| sigma.uniform() != Some(0.0));
    let mut results = match may_decay && !e.read(|op| is_as_in_version_1(op.module)) {
        true => soft_suppression::in_float(e, || soft_suppression::choose(e))?,
        false => hard_suppression(e)?,
    };
    // Both pad their lists.
    if let (false, Some((&mut count, lists))) =
        (e.read(|op| op.bool("pad_to_max_output_size").unwrap_or(false)), results.split_last_mut())
    {
        for list in lists {
            *list = list.block(&[Size::Known(0)], &[Size::of(count)])?;
        }
    }
    Ok(results)
}
