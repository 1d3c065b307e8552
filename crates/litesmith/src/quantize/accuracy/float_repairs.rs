//! Choosing among the repairs that add float or 16-bit ops. They are kept only where the model is poor without them.

use litesmith_ir::def::QuantRule;
use litesmith_ir::{Diagnostic, Module, Op, Result, Severity};
use litesmith_quant::{self as quant, FloatRepair, Wide};
use litesmith_tfl::ops::{AVERAGE_POOL_2D, CONCATENATION, PACK};

use super::judge::{Attempt, Draft, Judge};
use crate::options::Mode;
use crate::quantize::findings::{Findings, RUINED_DB};

/// A model that reaches this figure, in decibels, is left as it is. With 16 bits, users expect more.
const ENOUGH_DB: f64 = 30.0;
const ENOUGH_IN_16_BITS_DB: f64 = 40.0;
/// The repairs together must halve the error, and each must bring this much.
const MIN_TOTAL_GAIN_DB: f64 = 6.0;
const MIN_OWN_GAIN_DB: f64 = 2.0;
/// Differences outside these figures tell nothing.
const WORST_DB: f64 = -20.0;
const BEST_DB: f64 = 60.0;
const MAX_OPS_NAMED: usize = 3;

/// Makes the repairs, and returns a note on each that found something to do.
pub(super) fn apply(draft: &mut Draft, repairs: &[FloatRepair], wide: Wide) -> Result<Vec<Diagnostic>> {
    let mut notes = Vec::new();
    for &repair in repairs {
        let ops = apply_one(draft, repair, wide)?;
        notes.extend((!ops.is_empty()).then(|| note(&draft.module, repair.describe(wide), &ops)));
    }
    Ok(notes)
}

fn apply_one(draft: &mut Draft, repair: FloatRepair, wide: Wide) -> Result<Vec<Op>> {
    let mut statistics = vec![&mut draft.statistics];
    statistics.extend(draft.set_aside.as_mut().map(|set_aside| &mut set_aside.statistics));
    let ops = repair.apply(&mut draft.module, &mut statistics, wide)?;
    draft.module.erase_dead_ops(draft.module.root());
    draft.repairs.extend((!ops.is_empty()).then_some(repair));
    Ok(ops)
}

fn note(module: &Module, change: &str, ops: &[Op]) -> Diagnostic {
    let named: Vec<String> = ops.iter().take(MAX_OPS_NAMED).map(|&op| quant::describe(module, op)).collect();
    let others = if ops.len() > named.len() {
        format!(" and {} more", ops.len() - named.len())
    } else {
        String::new()
    };
    Diagnostic::new(Severity::Note, format!("to keep accuracy, {change} {}{others}", named.join(", ")))
}

/// `draft` with the repairs that pay, and their notes. `plain` is what it gives without them.
pub(super) fn search(
    judge: &Judge,
    draft: &Draft,
    plain: &Attempt,
) -> Result<Option<(Draft, Vec<Diagnostic>)>> {
    let enough_db = if judge.goal.mode == Mode::Int16x8 { ENOUGH_IN_16_BITS_DB } else { ENOUGH_DB };
    if plain.findings.worst_db().is_none_or(|reached| reached >= enough_db) {
        return Ok(None);
    }
    let repaired = |repairs: &[FloatRepair]| {
        let mut repaired = draft.clone();
        apply(&mut repaired, repairs, judge.goal.wide()).map(|notes| (repaired, notes))
    };
    // A repair may need a float kernel that the target lacks, and is then of no use.
    let score_of = |repairs: &[FloatRepair]| -> Result<f64> {
        let findings = judge.probe(&repaired(repairs)?.0);
        litesmith_ir::Interrupt::check()?;
        Ok(findings.map_or(f64::NEG_INFINITY, |findings| score(&findings)))
    };

    // Two faults may each hide the gain from repairing the other, so the search starts from all repairs.
    let mut chosen = candidates(judge, draft, plain)?;
    if chosen.is_empty() {
        return Ok(None);
    }
    let needed = score(&plain.findings) + MIN_TOTAL_GAIN_DB;
    let mut best = score_of(&chosen)?;
    if best.is_finite() && best < needed {
        return Ok(None);
    }
    for repair in chosen.clone().into_iter().rev() {
        let fewer: Vec<FloatRepair> = chosen.iter().copied().filter(|&other| other != repair).collect();
        let reached = if fewer.is_empty() { break } else { score_of(&fewer)? };
        if reached > best - MIN_OWN_GAIN_DB && reached >= needed.min(best) {
            (chosen, best) = (fewer, reached);
        }
    }
    (best >= needed).then(|| repaired(&chosen)).transpose()
}

/// The repairs that the settings allow, and that would spare some value of `plain` its rounding.
fn candidates(judge: &Judge, draft: &Draft, plain: &Attempt) -> Result<Vec<FloatRepair>> {
    let (goal, finished) = (&judge.goal, &plain.trial.module);
    // Two more ops at each of many layers are no longer nearly free.
    let is_last_resort_due = goal.mode.activation_bits().is_none()
        && plain.findings.worst_db().is_some_and(|reached| reached < RUINED_DB);
    let is_allowed = |repair: &FloatRepair| {
        goal.repairs
            && (goal.float_activations
                || goal.mode.activation_bits() == Some(8) && repair.works_in_integers())
            && (goal.float_inputs || !repair.needs_float_inputs())
            && (goal.float_outputs || !repair.needs_float_outputs())
            && (is_last_resort_due || *repair != FloatRepair::InnerColumns)
            && !draft.repairs.contains(repair)
    };
    let rounds = |&op: &Op| {
        let def = draft.module.def(op);
        let only_moves =
            def.quant == QuantRule::SameScale && ![&CONCATENATION, &PACK, &AVERAGE_POOL_2D].contains(&def);
        let is_wide = Wide::of(finished, op).is_some();
        goal.mode.activation_bits().is_some() && !only_moves && !is_wide
    };
    let mut candidates = Vec::new();
    for repair in FloatRepair::ALL.into_iter().filter(is_allowed) {
        let ops = apply_one(&mut draft.clone(), repair, goal.wide())?;
        let has_effect = match repair {
            FloatRepair::Head | FloatRepair::Tail => ops.iter().any(rounds),
            _ => !ops.is_empty(),
        };
        candidates.extend(has_effect.then_some(repair));
    }
    Ok(candidates)
}

/// The sum of the outputs' figures, so that a gain counts at whichever output it is.
fn score(findings: &Findings) -> f64 {
    if findings.outputs.is_empty() {
        return findings.worst_db().unwrap_or(BEST_DB).clamp(WORST_DB, BEST_DB);
    }
    findings.outputs.iter().map(|output| output.quality.snr_db().clamp(WORST_DB, BEST_DB)).sum()
}
