//! Soft non-max suppression, as a loop that chooses one box in each turn.
//!
//! LiteRT's kernel meets each chosen box again, and only its limit on the overlap keeps it from choosing the box
//! twice. That limit also drops a copy of the box, whose score TensorFlow merely lowers.

use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_ir::{Attrs, Type};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use crate::toolkit::loops::repeat;
use crate::toolkit::term::{Emitter, Size, Term, sizes};

/// The priority of a box that can no longer be chosen.
const DROPPED: f64 = f32::MIN as f64;
/// More than any two boxes overlap.
const NO_LIMIT: f64 = 2.0;

struct Boxes<'e> {
    lows: Term<'e>,
    highs: Term<'e>,
    areas: Term<'e>,
}

impl<'e> Boxes<'e> {
    /// From any two opposite corners of each.
    fn new(corners: Term<'e>) -> Match<Self> {
        let half = [corners.dims()?[0], Size::Known(2)];
        let (first, second) =
            (corners.block(&sizes(&[0, 0]), &half)?, corners.block(&sizes(&[0, 2]), &half)?);
        let (lows, highs) = (first.min(second), first.max(second));
        Ok(Self { lows, highs, areas: (highs - lows).reduce(&tfl::REDUCE_PROD, &[1])? })
    }

    /// The intersection over the union, of each box with the one at `index`.
    fn overlaps(&self, index: Term<'e>) -> Match<Term<'e>> {
        let lows = self.lows.max(self.lows.gather(0, index, 0)?);
        let highs = self.highs.min(self.highs.gather(0, index, 0)?);
        let shared = (highs - lows).max(0.0).reduce(&tfl::REDUCE_PROD, &[1])?;
        let union = self.areas + self.areas.gather(0, index, 0)? - shared;
        Ok((shared / union).when(shared.gt(0.0), 0.0))
    }
}

/// What the loop carries.
#[derive(Clone, Copy)]
struct State<'e> {
    /// Of each box, after the decay so far.
    scores: Term<'e>,
    /// The least score that each box has had. Decay raises a negative score, but not its place in the queue.
    priorities: Term<'e>,
    chosen_indices: Term<'e>,
    chosen_scores: Term<'e>,
    chosen_count: Term<'e>,
}

impl<'e> State<'e> {
    fn from_terms(terms: &[Term<'e>]) -> Match<Self> {
        let &[scores, priorities, chosen_indices, chosen_scores, chosen_count] =
            terms.first_chunk().or_skip()?;
        Ok(Self { scores, priorities, chosen_indices, chosen_scores, chosen_count })
    }

    fn terms(self) -> Vec<Term<'e>> {
        vec![self.scores, self.priorities, self.chosen_indices, self.chosen_scores, self.chosen_count]
    }
}

/// The indices and the scores of the chosen boxes, padded with zeros, and their number.
pub(super) fn choose<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let [corners, scores, most, overlap_limit, least_score, sigma] = e.operands()?;
    let is_soft = sigma.gt(0.0);
    let decay_rate = (-0.5 / sigma.when(is_soft, 1.0)).when(is_soft, 0.0);
    let overlap_limit = overlap_limit.unless(is_soft, NO_LIMIT);
    let least_score = least_score.max(DROPPED);

    // A spare box and a spare slot keep every list from being empty, which the kernels do not take.
    let boxes = Boxes::new(corners.pad(&[[0, 1, 0], [0; 3]], e.number(DType::F32, 0.0))?)?;
    let scores = scores.pad(&[[0, 1, 0]], e.number(DType::F32, DROPPED))?;
    let scores = scores.when(scores.gt(least_score), DROPPED);
    let positions = e.count(scores.dims()?[0], 0, 1)?;
    let slots = e.count(Size::of(most) + Size::Known(1), 0, 1)?;
    let start = State {
        scores,
        priorities: scores,
        chosen_indices: slots.min(0),
        chosen_scores: slots.min(0).cast(DType::F32),
        chosen_count: e.integer(DType::I32, 0),
    };

    let goes_on = |carried: &[Term<'e>]| {
        let state = State::from_terms(carried)?;
        let has_candidate = state.priorities.gt(least_score).reduce(&tfl::REDUCE_ANY, &[0])?;
        Ok(has_candidate & state.chosen_count.lt(most))
    };
    let turn = |carried: &[Term<'e>]| {
        let state = State::from_terms(carried)?;
        let searched = [state.priorities, e.integer(DType::I32, 0)];
        let best = e.build_as(&tfl::ARG_MAX, &searched, Attrs::new(), Type::tensor(DType::I32, &[]))?;
        let overlaps = boxes.overlaps(best)?;
        let scores = state.scores * (decay_rate * overlaps * overlaps).exp();
        let is_dropped = positions.eq(best) | overlaps.gt(overlap_limit);
        let is_next_slot = slots.eq(state.chosen_count);
        let next = State {
            scores,
            priorities: state.priorities.min(scores).unless(is_dropped, DROPPED),
            chosen_indices: state.chosen_indices.unless(is_next_slot, best),
            chosen_scores: state.chosen_scores.unless(is_next_slot, state.scores.gather(0, best, 0)?),
            chosen_count: state.chosen_count + 1,
        };
        Ok(next.terms())
    };
    let end = State::from_terms(&repeat(&start.terms(), goes_on, turn)?)?;

    let without_spare = |list: Term<'e>| list.block(&[Size::Known(0)], &[Size::of(most)]);
    Ok(vec![without_spare(end.chosen_indices)?, without_spare(end.chosen_scores)?, end.chosen_count])
}
