//! The passes that quantize StableHLO which stays StableHLO, in order.

use litesmith_ir::passes::INLINE;
use litesmith_ir::{Module, Pipeline, Result, Step, ensure, error};
use litesmith_quant::{self as quant, xla};
use litesmith_stablehlo::passes::{
    ABSORB_TRANSPOSES, CALL_LIFTED_FUNCTIONS, CLOSE_PROGRAMS, OPEN_PROGRAMS, PREPARE_LIFTING, TO_BFLOAT16,
    UNPACK_QUANTIZED_TYPES,
};

use super::steps::{Needs, step};
use super::{IoType, Mode, Quantize, REPORT_FLOAT};

/// What the layers of StableHLO compute in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layers {
    /// Integer weights, and float activations.
    WeightsOnly,
    /// Integer products, whose sums go back to float. That is as fast under XLA, and rounds half as often.
    FloatResults,
    /// Integer products and results, as LiteRT's kernels need them.
    IntegerResults,
}

impl Layers {
    fn plan(self, strict: bool) -> Result<Step> {
        let options = [
            ("weights-only", &(self == Self::WeightsOnly) as _),
            ("computed-weights", &(strict || self == Self::IntegerResults) as _),
        ];
        step(&xla::PLAN_PRECISION, &options)
    }

    /// The steps that take a planned module to one whose grids are all marked.
    pub fn marking(self, repairs: bool) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        if self != Self::WeightsOnly {
            if repairs {
                steps
                    .push(step(&xla::EQUALIZE_INPUTS, &[("between-layers", &(self == Self::FloatResults))])?);
            }
            steps.push(step(
                &xla::INSERT_AGGREGATORS,
                &[("results", &(self == Self::IntegerResults)), ("clip", &repairs)],
            )?);
            steps.push(Step::of(&xla::AGGREGATORS_TO_STATS));
        }
        steps.extend([&xla::INSERT_WEIGHT_PARAM, &xla::PREPARE_QUANTIZE].map(Step::of));
        if repairs {
            steps.extend([&quant::ROUND_WEIGHTS, &quant::CORRECT_BIASES].map(Step::of));
        }
        Ok(steps)
    }
}

impl Quantize {
    /// Refuses the options that only a `.tflite` file has a use for.
    pub(crate) fn check_for_xla(&self) -> Result<()> {
        let lacks = |flag: &str, way_out: &str| {
            Err(error!("`{flag}` needs an output that ends in .tflite").help(way_out))
        };
        if self.io_types().iter().any(|&io| io != IoType::Float32) {
            return lacks("--io-type", "a program for XLA keeps its inputs and outputs");
        }
        let has_integers = matches!(self.mode, Some(Mode::Int8 | Mode::WeightInt8));
        ensure!(
            has_integers || !self.keep_quantized_types,
            "`--keep-quantized-types` needs `--quantize int8` or `weight-int8`"
        );
        ensure!(
            has_integers || self.recipe.is_none() && self.save_recipe.is_none() && self.statistics.is_empty(),
            "recipes and `--stats` need `--quantize int8` or `weight-int8`"
        );
        Ok(())
    }

    /// The passes that quantize a StableHLO module; or with `tf_steps`, those in the `XlaCallModule` ops of a
    /// frozen tf module. Those steps, for its other ops, share the calibration and the recipe.
    pub(crate) fn stablehlo_steps(&self, source: &Module, tf_steps: Option<Vec<Step>>) -> Result<Vec<Step>> {
        let has_programs = tf_steps.is_some();
        let layers = match self.mode {
            None => return Ok(Vec::new()),
            Some(mode) if quant::is_quantized(source) => return Err(super::steps::already_quantized(mode)),
            Some(Mode::Bf16) => {
                let mut steps = self.opening_steps(Mode::Bf16, Needs::Nothing, false)?;
                steps.push(step(&TO_BFLOAT16, &[("keep-signatures", &true)])?);
                return Ok(steps);
            }
            Some(Mode::Int8) if self.keep_quantized_types => Layers::IntegerResults,
            Some(Mode::Int8) => Layers::FloatResults,
            Some(_) => Layers::WeightsOnly,
        };
        let mut pipeline = Pipeline { steps: Vec::from_iter(has_programs.then(|| Step::of(&OPEN_PROGRAMS))) };
        pipeline.add(&[&INLINE, &ABSORB_TRANSPOSES, &PREPARE_LIFTING, &xla::LIFT_SPOTS]);
        pipeline.steps.extend(self.steps_to_grids(layers, tf_steps.unwrap_or_default())?);
        pipeline.add(&[&xla::QUANTIZE, &xla::POST_QUANTIZE, &CALL_LIFTED_FUNCTIONS, &INLINE]);
        pipeline.steps.extend((!self.keep_quantized_types).then(|| Step::of(&UNPACK_QUANTIZED_TYPES)));
        if has_programs {
            pipeline.add(&[&quant::tf::HOIST_WEIGHTS, &CLOSE_PROGRAMS]);
        }
        Ok(pipeline.steps)
    }

    pub(super) fn check_has_ranges(&self, is_static: bool) -> Result<()> {
        if is_static && !self.has_statistics() && self.default_range.is_none() {
            let ways_out = "add `--calibration samples.npz`; `--quantize weight-int8` needs none";
            return Err(error!("integer activations need samples of the model's inputs").help(ways_out));
        }
        Ok(())
    }

    fn steps_to_grids(&self, layers: Layers, tf_steps: Vec<Step>) -> Result<Vec<Step>> {
        let is_static = layers != Layers::WeightsOnly;
        self.check_has_ranges(is_static)?;
        let needs = self.needs(is_static);
        let mut steps =
            self.opening_steps(if is_static { Mode::Int8 } else { Mode::WeightInt8 }, needs, false)?;
        steps.extend(tf_steps);
        steps.extend([
            layers.plan(self.strict)?,
            step(&REPORT_FLOAT, &[("strict", &self.strict), ("weights", &!is_static)])?,
        ]);
        steps.extend(self.vetting_step(needs));
        steps.extend(layers.marking(needs == Needs::Repairs)?);
        Ok(steps)
    }
}
