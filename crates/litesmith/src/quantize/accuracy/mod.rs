//! The pass that sees to a model's accuracy: it quantizes and fits a copy, measures that, repairs what it can,
//! and refuses what is still ruined.

mod blame;
mod budget;
mod float_repairs;
mod inputs;
mod settings;

use litesmith_ir::{Module, Pass, Result, Session, Step};
use litesmith_quant::{self as quant, FloatRepair, Loss, Quality, Statistics};
pub(super) use settings::{Settings, Threshold};

use super::recipe::Recipe;
use super::references::{Checked, Measured, Reference, SetAside, measure, worst};
use super::stage::{Stage, Trial};
use super::vet::VET_REPAIRS;

pub(crate) static MEET_BUDGET: Pass = Pass {
    options: settings::OPTIONS,
    ..Pass::new(
        "tfl-meet-error-budget",
        "Run the passes that follow, measure their result, repair it or give ops more precision, and refuse a ruined model",
        run,
    )
};

/// Below this figure, in decibels, an output is mostly noise.
pub(crate) const RUINED_DB: f64 = 10.0;
/// From this figure on, a classifier seldom loses accuracy.
pub(crate) const GOOD_DB: f64 = 20.0;

/// What is known of a quantized model's accuracy.
#[derive(Default)]
pub(crate) struct Findings {
    /// Each float input, with the range that it was calibrated on.
    pub inputs: Vec<(String, quant::Range)>,
    /// Empty without samples.
    pub outputs: Vec<Measured>,
    /// With statistics alone: the place that loses most.
    pub worst_loss: Option<Loss>,
    /// Whether the model was refused as ruined, so that other settings may do better.
    pub is_ruined: bool,
}

impl Findings {
    /// The figure of the worst output, or the estimate of it.
    pub fn worst_db(&self) -> Option<f64> {
        let measured = (!self.outputs.is_empty()).then(|| worst(&self.outputs, Quality::snr_db));
        measured.or(self.worst_loss.as_ref().map(|loss| loss.snr_db))
    }
}

/// A calibrated float module, with the choices that were made for it so far.
#[derive(Clone)]
struct Draft {
    module: Module,
    statistics: Statistics,
    set_aside: Option<SetAside>,
    repairs: Vec<FloatRepair>,
}

/// Quantizes drafts, and judges the results.
struct Judge<'s, 'r> {
    settings: Settings,
    stage: Stage,
    checked: Vec<Reference>,
    session: &'s Session<'r>,
}

/// A finished module, with what is known of it.
struct Attempt<'r> {
    trial: Trial<'r>,
    findings: Findings,
}

fn run(module: &mut Module, step: &Step, session: &mut Session) -> Result<()> {
    let settings = Settings::of(step)?;
    let Checked(checked) = session.take().unwrap_or_default();
    if checked.is_empty() && session.provided::<Statistics>().is_none_or(|own| own.samples == 0) {
        session.provide(Findings::default());
        return Ok(());
    }
    let statistics = session.take().unwrap_or_default();
    let mut draft =
        Draft { module: module.clone(), statistics, set_aside: session.take(), repairs: Vec::new() };
    let mut recipe = Recipe::followed(session, settings.mode);
    let inputs = inputs::calibrated_ranges(&draft.module, &draft.statistics);
    let judge = Judge { settings, stage: Stage::following(session), checked, session };
    inputs::check(&judge.settings, &draft)?;

    let mut remarks = float_repairs::apply(&mut draft, &recipe.repairs)?;
    let mut attempt = judge.attempt(&draft)?;
    if let Some((repaired, notes)) = float_repairs::search(&judge, &draft, &attempt)? {
        draft = repaired;
        remarks.extend(notes);
        attempt = judge.attempt(&draft)?;
    }
    recipe.repairs.clone_from(&draft.repairs);
    if let Threshold::Budget(wanted_db) = judge.settings.threshold {
        let (within_budget, note) = budget::meet(&judge, &draft, attempt, wanted_db, &mut recipe)?;
        attempt = within_budget;
        remarks.extend(note);
    }
    let Attempt { trial, findings } = attempt;
    let is_ruined =
        judge.settings.threshold == Threshold::Ruin && findings.worst_db().is_some_and(|db| db < RUINED_DB);
    if is_ruined {
        let refusal = blame::refusal(&judge, &draft, &findings)?;
        session.provide(Findings { is_ruined, ..findings });
        return Err(refusal);
    }

    *module = trial.module;
    session.pending.clear();
    session.remarks.extend(remarks);
    session.join(trial.session);
    session.provide(recipe);
    session.provide(Findings { inputs, ..findings });
    Ok(())
}

impl<'r> Judge<'_, 'r> {
    /// The model that would be written for `draft`.
    fn attempt(&self, draft: &Draft) -> Result<Attempt<'r>> {
        let mut session = self.session.fork();
        draft.set_aside.clone().into_iter().for_each(|set_aside| session.provide(set_aside));
        let trial = self.stage.run(draft.module.clone(), &draft.statistics, session)?;
        let findings = self.findings(draft, &trial.module)?;
        Ok(Attempt { trial, findings })
    }

    /// As [`Judge::attempt`], for the findings alone, and without the trial of the usual repairs.
    fn probe(&self, draft: &Draft) -> Result<Findings> {
        let trial = self.run(&self.stage, draft)?;
        self.findings(draft, &trial.module)
    }

    fn run(&self, stage: &Stage, draft: &Draft) -> Result<Trial<'r>> {
        stage.without(&VET_REPAIRS).run(draft.module.clone(), &draft.statistics, self.session.fork())
    }

    fn findings(&self, draft: &Draft, finished: &Module) -> Result<Findings> {
        if self.checked.is_empty() {
            return Ok(Findings { worst_loss: self.worst_loss(draft)?, ..Findings::default() });
        }
        Ok(Findings { outputs: measure(finished, &self.checked)?, ..Findings::default() })
    }

    fn worst_loss(&self, draft: &Draft) -> Result<Option<Loss>> {
        let Trial { module, mut session } = self.run(&self.stage.planning(), draft)?;
        // Equalization has changed these along with the module.
        let statistics: Statistics = session.take().unwrap_or_default();
        let losses = quant::estimate_losses(&module, &statistics, self.settings.mode.precision())?;
        let Some(worst) = losses.iter().min_by(|a, b| a.snr_db.total_cmp(&b.snr_db)) else { return Ok(None) };
        // Where several places ruin the model, the later ones most often follow from the first.
        let first = losses.iter().find(|loss| loss.snr_db < RUINED_DB).unwrap_or(worst);
        Ok(Some(Loss { snr_db: worst.snr_db, ..first.clone() }))
    }
}
