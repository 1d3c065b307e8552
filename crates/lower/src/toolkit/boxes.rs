//! Preparing boxes for LiteRT's non-maximum suppression, so that it chooses as the frameworks do.

use litesmith_ir::rewrite::Match;
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

use super::term::Term;

/// A box without area overlaps nothing, not even itself, so LiteRT would choose it again and again.
/// Each is replaced by a unit square of its own, far from any real box. If `all_apart`, every box is.
pub fn set_apart<'e>(boxes: Term<'e>, all_apart: Option<Term<'e>>) -> Match<Term<'e>> {
    const FAR_AWAY: f64 = -8e6;
    let (e, corner) = (boxes.e, |first| boxes.slice_axis(1, [first, first + 2, 1]));
    let areas = (corner(2)? - corner(0)?).reduce(&tfl::REDUCE_PROD, &[1])?.with_axis(1)?;
    let unit = e.constant(Tensor::new(&[4], vec![0f32, 0.0, 1.0, 1.0]));
    let spare = FAR_AWAY - e.count(boxes.dims()?[0], 0, 2)?.cast(DType::F32) + unit;
    let is_flat = areas.eq(0.0);
    let all_apart = all_apart.filter(|all_apart| all_apart.uniform() != Some(0.0));
    Ok(boxes.unless(all_apart.map_or(is_flat, |all_apart| is_flat | all_apart), spare))
}

/// The kernel drops a box whose overlap equals its limit, which the frameworks keep.
pub fn exclusive_limit(limit: Term) -> Match<Term> {
    let next_up = match limit.uniform() {
        Some(known) => limit.e.number(DType::F32, (known as f32).next_up().into()),
        None => (limit.bitcast(DType::I32)? + 1).bitcast(DType::F32)?,
    };
    // LiteRT relies on the limit to drop a chosen box when it meets it again, so that cannot pass 1.
    Ok(next_up.min(1.0))
}
