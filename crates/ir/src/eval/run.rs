//! Running a plan.

use litesmith_tensor::Tensor;
use rustc_hash::FxHashMap;

use super::plan::{Action, Plan, Step};
use super::{Body, Observer, blame};
use crate::{Result, Value, ensure, error};

/// What lasts from one call to the next, by name: variables, tables, the state of recurrent ops.
pub type State = FxHashMap<String, Tensor>;

/// One call of an [`super::Evaluator`].
pub struct Run<'a, 'o> {
    pub state: &'a mut State,
    observer: &'a mut Observer<'o>,
    frame: Vec<Option<Tensor>>,
    /// The turns that all loops have taken so far.
    pub(super) turns: usize,
    pub(super) is_rehearsal: bool,
}

impl<'a, 'o> Run<'a, 'o> {
    pub(super) fn new(state: &'a mut State, observer: &'a mut Observer<'o>) -> Self {
        Self { state, observer, frame: Vec::new(), turns: 0, is_rehearsal: false }
    }

    pub fn call(&mut self, body: &Body, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.within(body, |run| run.block(&body.0, arguments))
    }

    /// Runs only the steps that `is_kept` marks, for the results at `positions`.
    pub(super) fn call_part(
        &mut self,
        body: &Body,
        is_kept: &[bool],
        arguments: &[Tensor],
        positions: &[usize],
    ) -> Result<Vec<Tensor>> {
        let plan = &body.0;
        self.within(body, |run| {
            crate::Interrupt::check()?;
            run.store(&plan.arguments, arguments.to_vec())?;
            for (step, _) in plan.steps.iter().zip(is_kept).filter(|(_, is_kept)| **is_kept) {
                run.step(step).map_err(|error| blame(step.name, &step.location, error))?;
            }
            run.load(&Vec::from_iter(positions.iter().map(|&position| plan.outputs[position])))
        })
    }

    /// Does `work` on a copy of this run, which no observer sees and which leaves no trace.
    pub(super) fn rehearse(&self, work: impl FnOnce(&mut Run) -> Result<()>) -> Result<()> {
        let (state, observer) = (&mut self.state.clone(), &mut |_, _: &mut Tensor| {});
        work(&mut Run { state, observer, frame: self.frame.clone(), turns: self.turns, is_rehearsal: true })
    }

    /// Does `work` in the frame of `body`, if that is a function.
    fn within<T>(&mut self, body: &Body, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = body.0.frame.clone().map(|frame| std::mem::replace(&mut self.frame, frame));
        let results = work(self);
        if let Some(outer) = outer {
            self.frame = outer;
        }
        results
    }

    fn block(&mut self, plan: &Plan, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.store(&plan.arguments, arguments)?;
        for step in &plan.steps {
            crate::Interrupt::check()?;
            self.step(step).map_err(|error| blame(step.name, &step.location, error))?;
        }
        self.load(&plan.outputs)
    }

    fn step(&mut self, step: &Step) -> Result<()> {
        let results = match &step.action {
            Action::Compute(meaning) => meaning.eval(&self.load(&step.inputs)?)?,
            Action::Control(control) => control.run(self.load(&step.inputs)?, self)?,
            Action::Known(results) => results.clone(),
        };
        self.store(&step.outputs, results)?;
        step.last_uses.iter().filter_map(|&slot| self.frame[slot].take()).for_each(Tensor::recycle);
        Ok(())
    }

    fn load(&self, slots: &[usize]) -> Result<Vec<Tensor>> {
        slots
            .iter()
            .map(|&slot| self.frame[slot].clone().ok_or_else(|| error!("a value is used before it is made")))
            .collect()
    }

    fn store(&mut self, slots: &[(Value, usize)], tensors: Vec<Tensor>) -> Result<()> {
        ensure!(slots.len() == tensors.len(), "expected {} values, but got {}", slots.len(), tensors.len());
        for (&(value, slot), mut tensor) in slots.iter().zip(tensors) {
            (self.observer)(value, &mut tensor);
            self.frame[slot] = Some(tensor);
        }
        Ok(())
    }
}
