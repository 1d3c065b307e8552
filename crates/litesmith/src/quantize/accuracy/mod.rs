//! The pass that sees to a model's accuracy: it quantizes and fits a copy, measures that, repairs what it can,
//! and refuses what is still ruined.

mod blame;
mod bracket;
mod budget;
mod float_repairs;
mod goal;
mod inputs;
mod judge;
mod wide_weights;

pub(crate) use goal::{Goal, Threshold};
use judge::{Attempt, Draft, Judge};
use litesmith_ir::{Config, Module, Pass, Result};

use super::context::Context;
use super::findings::{Findings, RUINED_DB};
use crate::recipe::Recipe;

pub(crate) static MEET_BUDGET: Pass<Goal, Context> = Pass::new(
    "Run the passes that follow, measure their result, repair it or give ops more precision, and refuse a ruined model",
    run,
);

fn run(module: &mut Module, goal: &Config<Goal>, context: &mut Context) -> Result<()> {
    let checked = std::mem::take(&mut context.checked);
    if checked.is_empty() && context.quant.statistics.as_ref().is_none_or(|own| own.samples == 0) {
        context.findings = Some(Findings::default());
        return goal.stage.run(module, context);
    }
    let statistics = context.quant.statistics.take().unwrap_or_default();
    let mut draft = Draft {
        module: module.clone(),
        statistics,
        set_aside: context.set_aside.take(),
        repairs: Vec::new(),
    };
    let mut recipe = Recipe::followed(context.recipe.take(), goal.mode);
    let inputs = inputs::calibrated_ranges(&draft.module, &draft.statistics);
    inputs::check(goal, &draft)?;
    let judge = Judge { goal, stage: goal.stage.unvetted(), checked, session: &context.quant.session };

    let mut remarks = float_repairs::apply(&mut draft, &recipe.repairs, goal.wide())?;
    let mut attempt = judge.attempt(&draft)?;
    if let Some((repaired, notes)) = float_repairs::search(&judge, &draft, &attempt)? {
        let better = judge.attempt(&repaired)?;
        // Where 16 bits are not enough either, they would only hide the cause.
        if goal.float_activations || !is_ruin(&better.findings) {
            (draft, attempt) = (repaired, better);
            remarks.extend(notes);
        }
    }
    recipe.repairs.clone_from(&draft.repairs);
    if let Threshold::Budget(wanted_db) = goal.threshold {
        let (widened, note) = wide_weights::meet(&judge, &mut draft, attempt, wanted_db, &mut recipe)?;
        remarks.extend(note);
        let (within_budget, note) = budget::meet(&judge, &draft, widened, wanted_db, &mut recipe)?;
        attempt = within_budget;
        remarks.extend(note);
    }
    let Attempt { trial, findings } = attempt;
    let is_ruined = goal.threshold == Threshold::Ruin && is_ruin(&findings);
    if is_ruined {
        let refusal = blame::refusal(&judge, &draft, &findings)?;
        context.findings = Some(Findings { is_ruined, ..findings });
        return Err(refusal);
    }

    *module = trial.module;
    context.session().remarks.extend(remarks);
    context.session().join(trial.context.quant.session);
    context.recipe = Some(recipe);
    context.findings = Some(Findings { inputs, ..findings });
    Ok(())
}

fn is_ruin(findings: &Findings) -> bool {
    findings.worst_db().is_some_and(|db| db < RUINED_DB)
}
