//! What the search for accuracy has to reach, and what it may spend.

use std::fmt;

use litesmith_ir::{PassOption, Result, Step, error};

use crate::Mode;
use crate::quantize::steps::step;

pub(super) const OPTIONS: &[PassOption] = &[
    PassOption {
        name: "min-snr",
        default: "",
        about: "The least signal-to-noise ratio of any output, in decibels, or `none`; otherwise only ruin is refused",
    },
    PassOption { name: "mode", default: "int8", about: "The mode of the passes that follow" },
    PassOption { name: "repairs", default: "true", about: "Whether repairs may add float ops" },
    PassOption { name: "raises", default: "true", about: "Whether a budget may give ops more precision" },
    PassOption { name: "float-activations", default: "true", about: "Whether ops may leave integers" },
    PassOption { name: "float-inputs", default: "true", about: "Whether the model's inputs stay float" },
    PassOption { name: "float-outputs", default: "true", about: "Whether the model's outputs stay float" },
];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Threshold {
    /// Any result is accepted.
    None,
    Ruin,
    /// The least figure of any output, in decibels.
    Budget(f64),
}

pub(crate) struct Settings {
    pub threshold: Threshold,
    pub mode: Mode,
    pub repairs: bool,
    pub raises: bool,
    pub float_activations: bool,
    pub float_inputs: bool,
    pub float_outputs: bool,
}

impl fmt::Display for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Ruin => Ok(()),
            Self::Budget(decibels) => decibels.fmt(f),
        }
    }
}

impl Settings {
    pub(super) fn of(step: &Step) -> Result<Self> {
        Ok(Self {
            threshold: match step.text("min-snr") {
                "" => Threshold::Ruin,
                "none" => Threshold::None,
                _ => Threshold::Budget(step.get("min-snr")?),
            },
            mode: step.text("mode").parse().map_err(|fault| error!("{fault}"))?,
            repairs: step.flag("repairs")?,
            raises: step.flag("raises")?,
            float_activations: step.flag("float-activations")?,
            float_inputs: step.flag("float-inputs")?,
            float_outputs: step.flag("float-outputs")?,
        })
    }

    pub fn step(&self) -> Result<Step> {
        let options: [(_, &dyn fmt::Display); _] = [
            ("min-snr", &self.threshold),
            ("mode", &self.mode),
            ("repairs", &self.repairs),
            ("raises", &self.raises),
            ("float-activations", &self.float_activations),
            ("float-inputs", &self.float_inputs),
            ("float-outputs", &self.float_outputs),
        ];
        step(&super::MEET_BUDGET, &options)
    }
}
