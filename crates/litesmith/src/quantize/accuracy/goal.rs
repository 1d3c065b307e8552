//! What the search for accuracy has to reach, and what it may spend.

use litesmith_quant::Wide;

use crate::options::Mode;
use crate::quantize::stage::Stage;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Threshold {
    /// Any result is accepted.
    None,
    Ruin,
    /// The least figure of any output, in decibels.
    Budget(f64),
}

#[derive(Clone)]
pub(crate) struct Goal {
    pub threshold: Threshold,
    pub mode: Mode,
    /// Whether repairs may add float ops.
    pub repairs: bool,
    /// Whether a budget may give ops more precision.
    pub raises: bool,
    pub float_activations: bool,
    pub float_inputs: bool,
    pub float_outputs: bool,
    /// The steps that quantize the model and fit it to its target.
    pub stage: Stage,
}

impl Goal {
    pub fn wide(&self) -> Wide {
        Wide::new(!self.float_activations)
    }
}

impl Default for Goal {
    fn default() -> Self {
        Self {
            threshold: Threshold::Ruin,
            mode: Mode::Int8,
            repairs: true,
            raises: true,
            float_activations: true,
            float_inputs: true,
            float_outputs: true,
            stage: Stage::default(),
        }
    }
}
