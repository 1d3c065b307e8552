//! The error for a ruined model: which output, which layer, and why.

use litesmith_ir::{Error, Result, Signature, error};
use litesmith_quant::{self as quant, Loss, Scope};

use super::judge::{Draft, Judge};
use crate::quantize::findings::{Findings, GOOD_DB, RUINED_DB};
use crate::quantize::references::Measured;

/// The layers' harm is found on this many samples.
const HARM_SAMPLES: usize = 8;

pub(super) fn refusal(judge: &Judge, draft: &Draft, findings: &Findings) -> Result<Error> {
    let ruined = findings.outputs.iter().filter(|output| output.quality.snr_db() < RUINED_DB);
    let outputs: Vec<String> = ruined.map(describe).collect();
    let error = match &findings.worst_loss {
        Some(loss) => {
            error!("quantization ruins the model: its statistics show at most {:.1} dB", loss.snr_db)
        }
        None => error!("quantization ruins {}", outputs.join("; and ")),
    };
    let culprit = |Loss { place, cause, .. }: Loss| format!("most is lost at {place}: {}", cause.explain());
    Ok(worst_place(judge, draft)?.map(culprit).into_iter().fold(error, Error::note))
}

fn describe(Measured { name, quality, .. }: &Measured) -> String {
    if let Some(share) = quality.agreement() {
        return format!("the {name}: {:.1}% of its values are right", 100.0 * share);
    }
    let (quantity, snr_db) = (quality.worst_quantity(), quality.snr_db());
    let part = if quantity.is_whole() { String::new() } else { format!(" in {quantity}") };
    match snr_db.is_finite() {
        true => format!(
            "the {name}: its signal-to-noise ratio is {snr_db:.1} dB{part}, and below {RUINED_DB} dB it is mostly noise"
        ),
        false => format!("the {name}: it has infinities, NaN or noise where the source has none"),
    }
}

/// The estimate is quick, and sees the rounding of inputs too. Runs find what it misses.
fn worst_place(judge: &Judge, draft: &Draft) -> Result<Option<Loss>> {
    let estimated = judge.worst_loss(draft)?;
    let is_tfl = draft.module.has_dialect("tfl");
    if !is_tfl || estimated.as_ref().is_some_and(|loss| loss.snr_db < GOOD_DB) {
        return Ok(estimated);
    }
    let fused = judge.run(&judge.stage.fusing(), draft)?.module;
    let signatures = Signature::all(&fused);
    let mut losses = Vec::from_iter(estimated);
    for reference in &judge.checked {
        let inputs = &reference.inputs[..reference.inputs.len().min(HARM_SAMPLES)];
        let harms = quant::harms(&fused, signatures[reference.signature].function, inputs, Scope::All)?;
        losses.extend(harms.first().map(|harm| Loss {
            place: quant::describe(&fused, harm.op),
            cause: harm.cause,
            snr_db: -10.0 * harm.noise.log10(),
        }));
    }
    Ok(losses.into_iter().min_by(|a, b| a.snr_db.total_cmp(&b.snr_db)))
}
