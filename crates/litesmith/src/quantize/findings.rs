//! What is known of a quantized model's accuracy.

use litesmith_quant::{self as quant, Loss, Quality};

use super::references::{Measured, worst};

/// Below this figure, in decibels, an output is mostly noise.
pub(crate) const RUINED_DB: f64 = 10.0;
/// From this figure on, a classifier seldom loses accuracy.
pub(crate) const GOOD_DB: f64 = 20.0;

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
