//! `--min-snr` with 4-bit weights: giving 8 bits back to the layers that do the most harm for the bytes they save.

use litesmith_ir::{Diagnostic, Module, Op, Result, Severity, Signature};
use litesmith_quant::{self as quant, Precision, Quality, Scope, WeightBits};

use super::bracket::Bracket;
use super::budget::{HARM_SHARE, MARGIN_DB, evidence, promised_db};
use super::judge::{Attempt, Draft, Judge};
use crate::quantize::references::worst;
use crate::recipe::Recipe;

/// Each further try widens one in this many of the layers that are left.
const RETRY_SHARE: usize = 3;

/// A layer with 4-bit weights.
struct Layer {
    op: Op,
    weights: usize,
    /// What its rounding adds to the noise at the outputs.
    noise: f64,
}

/// Widens as few weights of `draft` as reach `wanted_db`, or all. `plain` is the draft's model. Returns the new one,
/// and a note that lists the layers, which also go into `recipe`.
pub(super) fn meet(
    judge: &Judge,
    draft: &mut Draft,
    plain: Attempt,
    wanted_db: f64,
    recipe: &mut Recipe,
) -> Result<(Attempt, Option<Diagnostic>)> {
    let mut layers = narrow_layers(judge, &draft.module);
    if layers.is_empty() {
        return Ok((plain, None));
    }
    let (aim_db, none_db) = (wanted_db + MARGIN_DB, promised_db(judge, draft, draft.module.clone())?);
    let is_met = |attempt: &Attempt| worst(&attempt.findings.outputs, Quality::snr_db) >= wanted_db;
    if none_db >= aim_db && is_met(&plain) {
        return Ok((plain, None));
    }
    sort_by_harm_per_weight(&mut layers, judge, draft)?;
    let widened = |count: usize| {
        let mut module = draft.module.clone();
        layers[..count].iter().for_each(|layer| WeightBits::Eight.set(&mut module, layer.op));
        module
    };
    let all_db = promised_db(judge, draft, widened(layers.len()))?;
    let mut enough = if none_db >= aim_db { 1 } else { layers.len() };
    if none_db < aim_db && all_db >= aim_db {
        let harms: Vec<f64> = layers.iter().map(|layer| layer.noise).collect();
        let bracket = Bracket::new(&harms, aim_db, [none_db, all_db]);
        enough = bracket.narrow(|count| promised_db(judge, draft, widened(count)))?;
    }
    // The finished model is measured on other samples, and may still fall short there.
    let best = loop {
        let attempt = judge.attempt(&Draft { module: widened(enough), ..draft.clone() })?;
        if is_met(&attempt) || enough == layers.len() {
            break attempt;
        }
        enough += (layers.len() - enough).div_ceil(RETRY_SHARE);
    };

    draft.module = widened(enough);
    let ops: Vec<Op> = layers[..enough].iter().map(|layer| layer.op).collect();
    recipe.set(&draft.module, &ops, Precision::Int8);
    let share = format!("{enough} of the {} layers with 4-bit weights", layers.len());
    let message = format!("to reach the {wanted_db} dB of `--min-snr`, {share} got 8 bits");
    let notes = ops.iter().map(|&op| draft.module.op(op).describe()).collect();
    Ok((best, Some(Diagnostic { notes, ..Diagnostic::new(Severity::Note, message) })))
}

fn narrow_layers(judge: &Judge, module: &Module) -> Vec<Layer> {
    let layer = |op: Op| {
        let weights = quant::narrowable_weights(module, op)?;
        let is_narrow = judge.goal.mode.weight_bits().of(module, op) == WeightBits::Four;
        is_narrow.then_some(Layer { op, weights, noise: 0.0 })
    };
    module.all_ops().into_iter().filter_map(layer).collect()
}

fn sort_by_harm_per_weight(layers: &mut [Layer], judge: &Judge, draft: &Draft) -> Result<()> {
    let fused = judge.run(&judge.stage.fusing(), draft)?.module;
    let (signatures, mut noise) = (Signature::all(&fused), vec![0.0; fused.op_capacity()]);
    for reference in evidence(judge, draft).0 {
        let inputs: Vec<_> = reference.inputs.iter().step_by(HARM_SHARE).cloned().collect();
        for harm in quant::harms(&fused, signatures[reference.signature].function, &inputs, Scope::All)? {
            noise[harm.op.index()] += harm.noise;
        }
    }
    layers.iter_mut().for_each(|layer| layer.noise = noise[layer.op.index()]);
    layers.sort_by(|a, b| (b.noise / b.weights as f64).total_cmp(&(a.noise / a.weights as f64)));
    Ok(())
}
