//! Trying the repairs on samples that were set aside, and dropping those that do harm.

use litesmith_ir::{Diagnostic, Module, Pass, Result, Session, Severity, Step, error};
use litesmith_quant::{self as quant, Quality, xla};

use super::references::{Measured, SetAside, measure, worst};
use super::stage::Stage;

pub(super) static VET_REPAIRS: Pass = Pass::new(
    "tfl-vet-repairs",
    "Switch off the repairs that follow, if they leave the outputs worse on samples that were set aside",
    run,
);

fn run(module: &mut Module, _: &Step, session: &mut Session) -> Result<()> {
    let set_aside: SetAside =
        session.take().ok_or_else(|| error!("this pass needs samples that `tfl-calibrate` has set aside"))?;
    if set_aside.references.is_empty() {
        return Ok(());
    }
    let stage = Stage::following(session).marking().without(&super::left_in_float::REPORT_FLOAT);
    let without = |repairs: &[&'static str]| {
        let mut fork = session.fork();
        repairs.iter().for_each(|repair| fork.switch_off(repair));
        let trial = stage.run(module.clone(), &set_aside.statistics, fork)?;
        measure(&trial.module, &set_aside.references)
    };
    let harmful = harmful_repairs(repairs_in(&stage), without)?;
    if !harmful.is_empty() {
        harmful.iter().for_each(|repair| session.switch_off(repair));
        let message =
            format!("skipped {}: the error on the last samples is lower without", harmful.join(", "));
        let help = "if the last samples are unlike the others, shuffle them".into();
        session.remarks.push(Diagnostic { help: Some(help), ..Diagnostic::new(Severity::Note, message) });
    }
    Ok(())
}

/// A trial costs a quantization, so repairs are tried one by one only if together they do harm.
fn harmful_repairs(
    repairs: Vec<&'static str>,
    without: impl Fn(&[&'static str]) -> Result<Vec<Measured>>,
) -> Result<Vec<&'static str>> {
    let (repaired, plain) = (without(&[])?, without(&repairs)?);
    // One stray sample must not decide, or the model would depend on the samples' order.
    if worst(&repaired, Quality::hopeful_snr_db) >= worst(&plain, Quality::cautious_snr_db) {
        return Ok(Vec::new());
    }
    let (mut harmful, mut best) = (Vec::new(), worst(&repaired, Quality::snr_db));
    for &repair in &repairs {
        let fewer = [&harmful[..], &[repair]].concat();
        let reached = worst(&without(&fewer)?, Quality::snr_db);
        if reached > best {
            (harmful, best) = (fewer, reached);
        }
    }
    Ok(if best < worst(&plain, Quality::snr_db) { repairs } else { harmful })
}

/// The names of the repairs among the steps. Of `tfl-choose-ranges`, only the narrowing is one.
fn repairs_in(stage: &Stage) -> Vec<&'static str> {
    let whole = [
        &quant::USE_MEAN,
        &quant::EQUALIZE_CHANNELS,
        &xla::EQUALIZE_INPUTS,
        &quant::ROUND_WEIGHTS,
        &quant::CORRECT_BIASES,
    ];
    let repair = |step: &Step| match step.pass.name {
        name if [quant::CHOOSE_RANGES.name, xla::INSERT_AGGREGATORS.name].contains(&name) => {
            Some(quant::NARROW_RANGES)
        }
        name => whole.iter().any(|pass| pass.name == name).then_some(name),
    };
    stage.steps.iter().filter_map(repair).collect()
}
