//! What calibration saw of a model's inputs.

use litesmith_ir::{Error, Module, Result, Signature, error};
use litesmith_quant::{Range, Statistics};

use super::goal::{Goal, Threshold};
use super::judge::Draft;

/// Each float input that is used, as messages name it, with its least and its greatest value.
pub(super) fn calibrated_ranges(module: &Module, statistics: &Statistics) -> Vec<(String, Range)> {
    let signatures = Signature::all(module);
    let mut ranges = Vec::new();
    for signature in &signatures {
        let key = signature.key.as_ref().filter(|_| signatures.len() > 1);
        let suffix = key.map(|key| format!(" of `{}`", key.escape_debug())).unwrap_or_default();
        let arguments = module.body(signature.function).map_or(&[][..], |body| module.arguments(body));
        for (name, &argument) in signature.input_names().iter().zip(arguments) {
            let range = statistics.observed(argument).filter(|_| module.is_used(argument));
            // Of a mask, only the zeros are known.
            let range = range.filter(|&range| range != Range::ZERO || !statistics.has_extremes(argument));
            ranges.extend(range.map(|range| (format!("input `{}`{suffix}", name.escape_debug()), range)));
        }
    }
    ranges
}

/// An input that is always zero gets a range of no width, and the samples cannot show that this loses all real values.
pub(super) fn check(goal: &Goal, draft: &Draft) -> Result<()> {
    if goal.threshold == Threshold::None || goal.mode.activation_bits().is_none() {
        return Ok(());
    }
    let refusal = |(name, _): (String, Range)| {
        error!("the {name} is zero in every sample, so integers for it would hold no other value")
            .help("give samples as the model will see them, with the state that it gave if the input is one; `--min-snr none` writes the model all the same")
    };
    let ranges = calibrated_ranges(&draft.module, &draft.statistics);
    Error::collect(ranges.into_iter().filter(|&(_, range)| range == Range::ZERO).map(refusal))
}
