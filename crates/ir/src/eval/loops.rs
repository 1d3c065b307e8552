//! Running a loop, and finding out early that it does not end.
//!
//! A long loop looks ahead once: it runs only the steps that its condition depends on, with no observer. For a loop
//! over a counter these are a few scalar ops, however much the body computes and whatever watches it.

use litesmith_tensor::{DType, Tensor};
use rustc_hash::FxHashSet;

use super::plan::{Action, Plan};
use super::{Body, Control, Run, State};
use crate::{Error, Result, ensure, error};

/// A loop that goes on for longer is taken to be endless. The turns of the loops within it count too.
const MAX_TURNS: usize = 2_000_000;
/// Shorter loops are not worth a look ahead.
const TURNS_BEFORE_LOOKING_AHEAD: usize = 1024;
/// The turns of a counter that are computed side by side.
const TURNS_AT_ONCE: usize = 1 << 14;

/// Runs `body` on the operands, and then on its own results, while `condition` holds for them.
pub struct Loop {
    condition: Body,
    body: Body,
}

/// The part of a loop that decides when it ends.
struct Decider {
    /// Whether each step of the condition and of the body belongs to it.
    condition: Vec<bool>,
    body: Vec<bool>,
    /// The positions of the carried values that it reads.
    carried: Vec<usize>,
}

impl Loop {
    pub fn new(condition: Body, body: Body) -> Self {
        Self { condition, body }
    }

    /// Fails if the loop, going on from `carried`, will not end.
    fn look_ahead(&self, mut carried: Vec<Tensor>, run: &mut Run, first_turn: usize) -> Result<()> {
        let decider = Decider::new(&self.condition.0, &self.body.0);
        // Where that way fails, the turns are taken one by one, which meets any real fault too.
        if let Ok(Some(turns)) = self.count_at_once(&decider, &carried, run) {
            return check_turns(run.turns - first_turn + turns);
        }
        // Brent's cycle detection: each turn is compared with the last one whose number is a power of two.
        let mut saved: Option<(Vec<Tensor>, State)> = None;
        for turn in 1usize.. {
            let is_as_saved = |(values, state): &(Vec<Tensor>, State)| {
                decider.carried.iter().all(|&index| values[index] == carried[index]) && state == run.state
            };
            if saved.as_ref().is_some_and(is_as_saved) {
                return Err(with_advice(error!(
                    "the loop never ends, as what its condition reads only repeats"
                )));
            }
            if turn.is_power_of_two() {
                saved = Some((carried.clone(), run.state.clone()));
            }
            if !is_true(&run.call_part(&self.condition, &decider.condition, &carried, &[0])?)? {
                break;
            }
            count_turn(run, first_turn)?;
            let next = run.call_part(&self.body, &decider.body, &carried, &decider.carried)?;
            for (&index, value) in decider.carried.iter().zip(next) {
                carried[index] = value;
            }
        }
        Ok(())
    }

    /// The turns that are left, or more than the limit, if single numbers that move by fixed steps decide them.
    ///
    /// Elementwise ops take a list of the numbers of many turns as well as those of one. So such lists are guessed
    /// from the next turn, and are right if the body turns each entry into the one after it.
    fn count_at_once(&self, decider: &Decider, carried: &[Tensor], run: &mut Run) -> Result<Option<usize>> {
        let is_elementwise = |body: &Body, kept: &[bool]| {
            let mut steps = body.0.steps.iter().zip(kept).filter(|(_, is_kept)| **is_kept);
            steps.all(|(step, _)| step.is_elementwise || matches!(step.action, Action::Known(_)))
        };
        let is_counted =
            is_elementwise(&self.condition, &decider.condition) && is_elementwise(&self.body, &decider.body);
        if !is_counted || !is_true(&run.call_part(&self.condition, &decider.condition, carried, &[0])?)? {
            return Ok(None);
        }
        let next = run.call_part(&self.body, &decider.body, carried, &decider.carried)?;
        let counter = |(&index, next): (&usize, &Tensor)| Counter::new(&carried[index], next);
        let counters = decider.carried.iter().zip(&next).map(counter).collect::<Result<Vec<_>>>()?;
        if counters.iter().all(|counter| counter.step == 0.0) {
            return Ok(None);
        }
        let mut lists = carried.to_vec();
        for first in (0..=MAX_TURNS).step_by(TURNS_AT_ONCE) {
            for (&index, counter) in decider.carried.iter().zip(&counters) {
                lists[index] = counter.list_from(first)?;
            }
            let goes_on = run.call_part(&self.condition, &decider.condition, &lists, &[0])?.swap_remove(0);
            let results = run.call_part(&self.body, &decider.body, &lists, &decider.carried)?;
            for (result, counter) in results.iter().zip(&counters) {
                if result.reshaped(&[TURNS_AT_ONCE])? != counter.list_from(first + 1)? {
                    return Ok(None);
                }
            }
            if let Some(last) = goes_on.to_f64s()?.iter().position(|&flag| flag == 0.0) {
                return Ok(Some(first + last));
            }
        }
        Ok(Some(MAX_TURNS + 1))
    }
}

/// A guess at the values that one carried number takes.
struct Counter {
    dtype: DType,
    start: f64,
    step: f64,
}

impl Counter {
    /// Fails unless both are single numbers that a float64 holds exactly.
    fn new(now: &Tensor, next: &Tensor) -> Result<Self> {
        let start = now.to_f64()?;
        let is_exact = now.len() == 1 && Tensor::from_f64s(now.dtype(), now.shape(), &[start])? == *now;
        ensure!(is_exact, "it is no counter");
        Ok(Self { dtype: now.dtype(), start, step: next.to_f64()? - start })
    }

    fn list_from(&self, first_turn: usize) -> Result<Tensor> {
        let turns = first_turn..first_turn + TURNS_AT_ONCE;
        let values: Vec<f64> = turns.map(|turn| self.start + turn as f64 * self.step).collect();
        Ok(Tensor::from_f64s(self.dtype, &[TURNS_AT_ONCE], &values)?)
    }
}

impl Control for Loop {
    fn run(&self, mut carried: Vec<Tensor>, run: &mut Run) -> Result<Vec<Tensor>> {
        let first_turn = run.turns;
        let mut has_looked_ahead = run.is_rehearsal;
        while is_true(&run.call(&self.condition, carried.clone())?)? {
            count_turn(run, first_turn)?;
            carried = run.call(&self.body, carried)?;
            if !has_looked_ahead && run.turns - first_turn >= TURNS_BEFORE_LOOKING_AHEAD {
                run.rehearse(|run| self.look_ahead(carried.clone(), run, first_turn))?;
                has_looked_ahead = true;
            }
        }
        Ok(carried)
    }
}

fn count_turn(run: &mut Run, first_turn: usize) -> Result<()> {
    run.turns += 1;
    check_turns(run.turns - first_turn)
}

fn check_turns(turns: usize) -> Result<()> {
    if turns > MAX_TURNS {
        return Err(with_advice(error!("the loop has not ended after {MAX_TURNS} turns")));
    }
    Ok(())
}

fn is_true(results: &[Tensor]) -> Result<bool> {
    Ok(results.first().ok_or_else(|| error!("there is no condition"))?.to_f64()? != 0.0)
}

fn with_advice(error: Error) -> Error {
    error.help(
        "check the loop's condition, and that the inputs are real ones, as these may decide when it ends",
    )
}

impl Decider {
    fn new(condition: &Plan, body: &Plan) -> Self {
        let narrow = Self::find(condition, body, false);
        let has_control = |plan: &Plan, kept: &[bool]| {
            plan.steps
                .iter()
                .zip(kept)
                .any(|(step, &is_kept)| is_kept && matches!(step.action, Action::Control(_)))
        };
        // Such a step may read state, which any other of its kind may write.
        if has_control(condition, &narrow.condition) || has_control(body, &narrow.body) {
            return Self::find(condition, body, true);
        }
        narrow
    }

    fn find(condition: &Plan, body: &Plan, keeps_control: bool) -> Self {
        let mut read = FxHashSet::from_iter(condition.outputs.first().copied());
        let condition_steps = needed_steps(condition, &mut read, keeps_control);
        let is_read = |plan: &Plan, slots: &FxHashSet<usize>, index: usize| {
            plan.arguments.get(index).is_some_and(|(_, slot)| slots.contains(slot))
        };
        let positions = 0..body.outputs.len();
        let mut carried: Vec<usize> =
            positions.clone().filter(|&index| is_read(condition, &read, index)).collect();
        // Each round that is not the last adds a carried value, so this ends.
        loop {
            let mut slots = carried.iter().map(|&index| body.outputs[index]).collect();
            let body_steps = needed_steps(body, &mut slots, keeps_control);
            let is_needed =
                |&index: &usize| carried.binary_search(&index).is_ok() || is_read(body, &slots, index);
            let needed: Vec<usize> = positions.clone().filter(is_needed).collect();
            if needed.len() == carried.len() {
                return Self { condition: condition_steps, body: body_steps, carried };
            }
            carried = needed;
        }
    }
}

/// Whether each step is needed to fill `slots`, which gain all that those steps read.
fn needed_steps(plan: &Plan, slots: &mut FxHashSet<usize>, keeps_control: bool) -> Vec<bool> {
    let mut needed = vec![false; plan.steps.len()];
    for (step, is_needed) in plan.steps.iter().zip(&mut needed).rev() {
        let is_kept = keeps_control && matches!(step.action, Action::Control(_));
        *is_needed = is_kept || step.outputs.iter().any(|(_, slot)| slots.contains(slot));
        if *is_needed {
            slots.extend(step.inputs.iter().chain(&step.captures));
        }
    }
    needed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_may_take_as_many_turns_as_the_limit_and_no_more() {
        let (mut state, mut observer) = (State::default(), |_, _: &mut Tensor| {});
        let mut run = Run::new(&mut state, &mut observer);
        let first_turn = 7;
        run.turns = first_turn + MAX_TURNS - 1;
        assert!(count_turn(&mut run, first_turn).is_ok());
        assert!(count_turn(&mut run, first_turn).is_err());
    }
}
