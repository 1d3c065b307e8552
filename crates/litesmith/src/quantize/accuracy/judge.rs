//! Quantizing copies of a model, and measuring them.

use litesmith_ir::{Module, Result, Session};
use litesmith_quant::{self as quant, FloatRepair, Loss, Statistics};

use super::goal::Goal;
use crate::quantize::context::Context;
use crate::quantize::findings::{Findings, RUINED_DB};
use crate::quantize::references::{Reference, SetAside, measure};
use crate::quantize::stage::{Stage, Trial};

/// A calibrated float module, with the choices that were made for it so far.
#[derive(Clone)]
pub(super) struct Draft {
    pub module: Module,
    pub statistics: Statistics,
    pub set_aside: Option<SetAside>,
    pub repairs: Vec<FloatRepair>,
}

/// Quantizes drafts, and judges the results.
pub(super) struct Judge<'a> {
    pub goal: &'a Goal,
    /// The goal's stage without the trial of the usual repairs, which a search cannot afford for each candidate.
    pub stage: Stage,
    pub checked: Vec<Reference>,
    pub session: &'a Session,
}

/// A finished module, with what is known of it.
pub(super) struct Attempt {
    pub trial: Trial,
    pub findings: Findings,
}

impl Judge<'_> {
    /// The model that would be written for `draft`.
    pub fn attempt(&self, draft: &Draft) -> Result<Attempt> {
        let mut context = Context::for_trial(self.session, &draft.statistics);
        context.set_aside.clone_from(&draft.set_aside);
        let trial = self.goal.stage.try_on(draft.module.clone(), context)?;
        let findings = self.findings(draft, &trial.module)?;
        Ok(Attempt { trial, findings })
    }

    /// As [`Judge::attempt`], for the findings alone, and without the trial of the usual repairs.
    pub fn probe(&self, draft: &Draft) -> Result<Findings> {
        let trial = self.run(&self.stage, draft)?;
        self.findings(draft, &trial.module)
    }

    pub fn run(&self, stage: &Stage, draft: &Draft) -> Result<Trial> {
        stage.try_on(draft.module.clone(), Context::for_trial(self.session, &draft.statistics))
    }

    fn findings(&self, draft: &Draft, finished: &Module) -> Result<Findings> {
        if self.checked.is_empty() {
            return Ok(Findings { worst_loss: self.worst_loss(draft)?, ..Findings::default() });
        }
        Ok(Findings { outputs: measure(finished, &self.checked)?, ..Findings::default() })
    }

    pub fn worst_loss(&self, draft: &Draft) -> Result<Option<Loss>> {
        let Trial { module, context } = self.run(&self.stage.planning(), draft)?;
        // Equalization has changed these along with the module.
        let statistics = context.quant.statistics.unwrap_or_default();
        let losses = quant::estimate_losses(&module, &statistics, self.goal.mode.precision())?;
        let Some(worst) = losses.iter().min_by(|a, b| a.snr_db.total_cmp(&b.snr_db)) else { return Ok(None) };
        // Where several places ruin the model, the later ones most often follow from the first.
        let first = losses.iter().find(|loss| loss.snr_db < RUINED_DB).unwrap_or(worst);
        Ok(Some(Loss { snr_db: worst.snr_db, ..first.clone() }))
    }
}
