//! The passes that quantize, in order: those that all formats share here, and those of each format in its file.

mod saved_model;
mod stablehlo;
mod tflite;

use litesmith_ir::{Error, Result, Step, error};

use crate::options::Mode;
use crate::plan::Quantization;
use crate::quantize::{
    APPLY_RECIPE, CALIBRATE, Calibrate, Goal, MAX_AFFORDABLE, MEET_BUDGET, Pipeline, REPORT_FLOAT,
    ReportFloat, Threshold, VET_REPAIRS,
};

/// The trial of the repairs needs only a verdict, and an error budget a figure.
const SAMPLES_FOR_VETTING: usize = 16;

/// What the passes of a mode take from samples and statistics.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Nothing,
    Ranges,
    /// The repairs are also tried on samples that are set aside, if there are any.
    Repairs,
}

/// Whether the search for accuracy may repair a model with float ops, and give its ops more precision.
#[derive(Clone, Copy, PartialEq)]
enum Ops {
    MayChange,
    Fixed,
}

fn already_quantized(mode: Mode) -> Error {
    error!("the model is already quantized, so `--quantize {mode}` cannot apply")
        .help("convert the float model that it came from")
}

impl Quantization {
    /// The passes that calibrate, follow the recipe, and see to the accuracy of all that comes after them.
    fn opening_steps(&self, mode: Mode, needs: Needs, ops: Ops) -> Pipeline {
        let mut pipeline = Pipeline::default();
        if needs != Needs::Nothing || self.has_samples() {
            pipeline.push(CALIBRATE.with(self.calibration_settings(needs)));
        }
        if self.recipe.is_some() {
            pipeline.push(APPLY_RECIPE.with(self.recipe.clone()));
        }
        let [integer_inputs, integer_outputs] = self.has_integer_ends();
        pipeline.push(MEET_BUDGET.with(Goal {
            threshold: self.threshold,
            mode,
            repairs: ops == Ops::MayChange && needs == Needs::Repairs,
            raises: ops == Ops::MayChange,
            float_activations: self.allows_floats() || mode.activation_bits().is_none(),
            float_inputs: !integer_inputs,
            float_outputs: !integer_outputs,
            ..Goal::default()
        }));
        pipeline
    }

    /// Whether an op that has an integer kernel may stay in float for accuracy's sake.
    fn allows_floats(&self) -> bool {
        !self.strict && self.kernels.has_floats
    }

    fn needs(&self, has_ranges: bool) -> Needs {
        match (self.has_statistics() && self.repairs, has_ranges) {
            (true, _) => Needs::Repairs,
            (false, true) => Needs::Ranges,
            (false, false) => Needs::Nothing,
        }
    }

    fn vetting_step(&self, needs: Needs) -> Option<crate::quantize::Step> {
        (needs == Needs::Repairs && self.has_samples()).then(|| VET_REPAIRS.step())
    }

    /// The step that lists what is left in float: ops where `mode` has integer activations, and otherwise weights.
    fn reporting_step(&self, mode: Mode) -> Step {
        REPORT_FLOAT.with(ReportFloat { strict: self.strict, weights: mode.activation_bits().is_none() })
    }

    fn calibration_settings(&self, needs: Needs) -> Calibrate {
        let max_aside = match (needs, self.threshold) {
            (Needs::Nothing, _) => 0,
            (_, Threshold::Budget(_)) => MAX_AFFORDABLE,
            (Needs::Repairs, _) => SAMPLES_FOR_VETTING,
            (Needs::Ranges, _) => 0,
        };
        Calibrate {
            samples: self.calibration.clone(),
            statistics: if needs == Needs::Nothing { Vec::new() } else { self.statistics.clone() },
            default_range: self.default_range,
            ranges_only: !self.repairs,
            skips_statistics: needs == Needs::Nothing,
            skips_references: false,
            max_aside,
        }
    }

    /// For the formats that run under XLA.
    fn check_has_ranges(&self, mode: Mode) -> Result<()> {
        if mode.activation_bits().is_some() && !self.has_ranges() {
            let ways_out = "add `--calibration samples.npz`; `--quantize weight-int8` needs none";
            return Err(error!("integer activations need samples of the model's inputs").help(ways_out));
        }
        Ok(())
    }
}
