//! Non-max suppression for each class of each image, and the best of what is left.

use litesmith_ir::Attrs;
use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::boxes::{exclusive_limit, set_apart};
use super::loops::for_each;
use super::sort::largest;
use super::term::{Size, Term};

const CORNERS: i64 = 4;

pub struct SuppressionByClass<'e> {
    /// `[images, boxes, classes, 4]`, where one class may stand for all.
    pub boxes: Term<'e>,
    /// `[images, boxes, classes]`
    pub scores: Term<'e>,
    pub max_per_class: Size<'e>,
    pub max_per_image: Size<'e>,
    pub overlap_limit: Term<'e>,
    pub least_score: Term<'e>,
}

/// For each image, its detections from the best on, and then zeros.
pub struct Detections<'e> {
    pub boxes: Term<'e>,
    pub scores: Term<'e>,
    /// As int32, as is the count.
    pub classes: Term<'e>,
    pub count: Term<'e>,
}

impl<'e> SuppressionByClass<'e> {
    pub fn apply(&self) -> Match<Detections<'e>> {
        let e = self.boxes.e;
        let [images, count, classes] =
            self.scores.dims()?.try_into().ok().or_miss("its scores do not have 3 axes")?;
        let scores = self.scores.transpose(&[0, 2, 1])?.reshape(&[images * classes, count])?;
        let boxes = self.boxes.transpose(&[0, 2, 1, 3])?;
        let (sets, slots) = (boxes.dim(1)?, self.max_per_class.min(count));
        let boxes = boxes.reshape(&[images * sets * count, Size::Known(CORNERS)])?;
        let set_of = |image: Term<'e>, class: Term<'e>| image * sets.term(e) + class.floor_mod(sets.term(e));

        let apart = set_apart(boxes, Some(self.overlap_limit.ge(1.0)))?.reshape(&[
            images * sets,
            count,
            Size::Known(CORNERS),
        ])?;
        let chosen = self.choose(scores, slots, |list| {
            apart.gather(0, set_of(list.binary(&tfl::FLOOR_DIV, classes.term(e)), list), 0)
        })?;

        // Each image gets enough empty slots behind its own to fill its list.
        let by_image = |lists: Term<'e>, filler: f64| {
            let amounts = [[Size::Known(0); 2], [Size::Known(0), self.max_per_image]];
            lists.reshape(&[images, classes * slots])?.surround(&amounts, e.number(lists.dtype, filler))
        };
        let chosen_scores = scores.gather(1, chosen.max(0), 1)?.when(chosen.ge(0), f32::MIN as f64);
        let best = largest(by_image(chosen_scores, f32::MIN as f64)?, self.max_per_image)?;
        let numbers = by_image(chosen, -1.0)?.gather(1, best[1], 1)?;
        let is_found = numbers.ge(0);
        let classes = best[1].binary(&tfl::FLOOR_DIV, slots.term(e).max(1)).when(is_found, 0);
        let rows = set_of(e.count(images, 0, 2)?, classes) * count.term(e) + numbers.max(0);
        Ok(Detections {
            boxes: boxes.gather(0, rows, 0)?.when(is_found.with_axis(2)?, 0.0),
            scores: best[0].when(is_found, 0.0),
            classes,
            count: is_found.cast(DType::I32).reduce(&tfl::SUM, &[1])?,
        })
    }

    /// For each row of `scores`, the numbers of the boxes that stay, and then -1. `boxes_of` takes a row's number.
    fn choose(
        &self,
        scores: Term<'e>,
        slots: Size<'e>,
        boxes_of: impl Fn(Term<'e>) -> Match<Term<'e>>,
    ) -> Match<Term<'e>> {
        let (e, lists) = (scores.e, scores.dim(0)?);
        let (limit, places) = (exclusive_limit(self.overlap_limit)?, e.count(slots, 0, 1)?);
        let [chosen] =
            for_each(lists, [e.integer(DType::I32, -1).broadcast(&[lists, slots])?], |list, [chosen]| {
                let operands =
                    [boxes_of(list)?, scores.gather(0, list, 0)?, slots.term(e), limit, self.least_score];
                let found = e.build_all(&tfl::NON_MAX_SUPPRESSION_V4, &operands, Attrs::new())?;
                let row = found[0].when(places.lt(found[1]), -1).with_axis(0)?;
                let start = e.pack(&[list, e.integer(DType::I32, 0)])?;
                Ok([e.build(&tfl::DYNAMIC_UPDATE_SLICE, &[chosen, row, start], Attrs::new())?])
            })?;
        Ok(chosen)
    }
}
