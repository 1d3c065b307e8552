//! Choosing the best elements, or the best boxes.

use litesmith_ir::Attrs;
use litesmith_ir::rewrite::{Match, require};
use litesmith_tensor::DType;
use litesmith_tfl::is_as_in_version_1;
use litesmith_tfl::ops as tfl;

use super::soft_suppression;
use crate::toolkit::boxes::{exclusive_limit, set_apart};
use crate::toolkit::detection::SuppressionByClass;
use crate::toolkit::precision::in_float;
use crate::toolkit::term::{Emitter, Size, Term};

const NEEDS_FLOAT: &str = "8 bits would lose the overlaps of small boxes";

pub(super) fn approximate_top_k<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let ([input], count) = (e.operands()?, e.read(|op| op.int("k"))?);
    e.build_all(&tfl::TOPK_V2, &[input.widened(), e.integer(DType::I32, count)], Attrs::new())
}

/// LiteRT's kernel, for scores that do not decay.
fn hard_suppression<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let mut operands = e.all_operands()?;
    let (boxes, limit) = (operands[0], operands[3]);
    operands[3] = exclusive_limit(limit)?;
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
        true => in_float(e, NEEDS_FLOAT, || soft_suppression::choose(e))?,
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

pub(super) fn combined_suppression<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let [boxes, scores, per_class, total, overlap_limit, least_score] = e.operands()?;
    require(boxes.rank()? == 4, "its boxes do not have 4 axes")?;
    let (max_per_class, mut max_per_image) = (Size::of(per_class), Size::of(total));
    if e.read(|op| op.bool("pad_per_class"))? {
        max_per_image = max_per_image.min(max_per_class * scores.dim(2)?);
    }
    let suppression =
        SuppressionByClass { boxes, scores, max_per_class, max_per_image, overlap_limit, least_score };
    in_float(e, NEEDS_FLOAT, || {
        let found = suppression.apply()?;
        let boxes =
            if e.read(|op| op.bool("clip_boxes"))? { found.boxes.min(1.0).max(0.0) } else { found.boxes };
        Ok(vec![boxes, found.scores, found.classes.cast(DType::F32), found.count])
    })
}
