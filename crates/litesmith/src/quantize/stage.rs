//! The steps that follow a search, which it tries on copies of the module. What is measured is thus what is written.

use litesmith_ir::{Module, Pass, Pipeline, Result, Session, Step};
use litesmith_quant::{self as quant, Statistics, tf, xla};

/// The passes that begin to round, in each dialect and mode. Before them, precisions are chosen.
static ROUNDING: &[&Pass] = &[
    &quant::CHOOSE_RANGES,
    &quant::PREPARE_QUANTIZE,
    &quant::USE_EMBEDDING_LOOKUP,
    &quant::PREPARE_DYNAMIC_RANGE,
    &xla::INSERT_AGGREGATORS,
    &xla::INSERT_WEIGHT_PARAM,
    &tf::LIFT_SPOTS,
    &tf::QUANTIZE_WEIGHTS,
];
/// The passes that turn marked ops into integer ones.
static FUSING: &[&Pass] = &[&quant::QUANTIZE_OPS, &xla::QUANTIZE];

#[derive(Clone)]
pub(super) struct Stage {
    pub steps: Vec<Step>,
}

/// A module that a stage has run on.
pub(super) struct Trial<'r> {
    pub module: Module,
    pub session: Session<'r>,
}

fn is_among(step: &Step, passes: &[&Pass]) -> bool {
    passes.iter().any(|pass| pass.name == step.pass.name)
}

impl Stage {
    pub fn following(session: &Session) -> Self {
        Self { steps: session.pending.iter().cloned().collect() }
    }

    pub fn without(&self, pass: &Pass) -> Self {
        Self { steps: self.steps.iter().filter(|step| !is_among(step, &[pass])).cloned().collect() }
    }

    /// The steps that leave a float module whose ops have their precisions.
    pub fn planning(&self) -> Self {
        Self { steps: self.steps.iter().take_while(|step| !is_among(step, ROUNDING)).cloned().collect() }
    }

    /// The steps that leave a float module with a mark at each value that is rounded.
    pub fn marking(&self) -> Self {
        Self { steps: self.steps.iter().take_while(|step| !is_among(step, FUSING)).cloned().collect() }
    }

    /// The steps that leave integer ops, which still have the ids of the float ones.
    pub fn fusing(&self) -> Self {
        Self { steps: self.steps.iter().take(self.marking().steps.len() + 1).cloned().collect() }
    }

    /// `session` is a fork for this trial alone.
    pub fn run<'r>(
        &self,
        mut module: Module,
        statistics: &Statistics,
        mut session: Session<'r>,
    ) -> Result<Trial<'r>> {
        session.provide(statistics.clone());
        Pipeline { steps: self.steps.clone() }.run(&mut module, &mut session)?;
        Ok(Trial { module, session })
    }
}
