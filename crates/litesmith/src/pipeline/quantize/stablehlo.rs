//! The passes that quantize StableHLO which stays StableHLO, in order.

use litesmith_ir::passes::INLINE;
use litesmith_ir::{Module, Result};
use litesmith_quant::xla::{EqualizeInputs, InsertAggregators, PlanLayers};
use litesmith_quant::{self as quant, xla};
use litesmith_stablehlo::passes::{
    ABSORB_TRANSPOSES, CALL_LIFTED_FUNCTIONS, CLOSE_PROGRAMS, OPEN_PROGRAMS, PREPARE_LIFTING, TO_BFLOAT16,
    ToBfloat16, UNPACK_QUANTIZED_TYPES,
};

use super::{Needs, Ops, already_quantized};
use crate::options::Mode;
use crate::plan::Quantization;
use crate::quantize::Pipeline;

/// What the layers of StableHLO compute in.
#[derive(Clone, Copy, PartialEq)]
enum Layers {
    /// Integer weights, and float activations.
    WeightsOnly,
    /// Integer products, whose sums go back to float. That is as fast under XLA, and rounds half as often.
    FloatResults,
    /// Integer products and results, as LiteRT's kernels need them.
    IntegerResults,
}

impl Layers {
    /// The steps that take a planned module to one whose scales are all marked.
    fn marking(self, repairs: bool) -> Pipeline {
        let mut pipeline = Pipeline::default();
        if self != Self::WeightsOnly {
            let float_results = self == Self::FloatResults;
            pipeline.extend(
                repairs.then(|| {
                    xla::EQUALIZE_INPUTS.with(EqualizeInputs { only_after_float_ops: !float_results })
                }),
            );
            pipeline.push(
                xla::INSERT_AGGREGATORS.with(InsertAggregators { float_results, keeps_extremes: !repairs }),
            );
            pipeline.add(&[&xla::AGGREGATORS_TO_STATS]);
        }
        pipeline.add(&[&xla::INSERT_WEIGHT_PARAM, &xla::PREPARE_QUANTIZE]);
        if repairs {
            pipeline.extend([quant::ROUND_WEIGHTS.step(), quant::CORRECT_BIASES.step()]);
        }
        pipeline
    }
}

impl Quantization {
    /// The passes that quantize a StableHLO module; or with `tf_steps`, those in the `XlaCallModule` ops of a
    /// frozen tf module. Those steps, for its other ops, share the calibration and the recipe.
    pub(in crate::pipeline) fn stablehlo_steps(
        &self,
        source: &Module,
        tf_steps: Option<Pipeline>,
    ) -> Result<Pipeline> {
        let (mut pipeline, has_programs) = (Pipeline::default(), tf_steps.is_some());
        let Some(mode) = self.mode else { return Ok(pipeline) };
        let layers = match mode {
            _ if quant::is_quantized(source) => return Err(already_quantized(mode)),
            Mode::Bf16 => {
                pipeline = self.opening_steps(mode, Needs::Nothing, Ops::Fixed);
                pipeline.push(TO_BFLOAT16.with(ToBfloat16 { keeps_signatures: true }));
                return Ok(pipeline);
            }
            Mode::Int8 if self.keeps_quantized_types => Layers::IntegerResults,
            Mode::Int8 => Layers::FloatResults,
            _ => Layers::WeightsOnly,
        };
        self.check_has_ranges(mode)?;
        let needs = self.needs(layers != Layers::WeightsOnly);

        pipeline.extend(has_programs.then(|| OPEN_PROGRAMS.step()));
        pipeline.add(&[&INLINE, &ABSORB_TRANSPOSES, &PREPARE_LIFTING, &xla::LIFT_SPOTS]);
        pipeline.extend(self.opening_steps(mode, needs, Ops::Fixed).steps);
        pipeline.extend(self.vetting_step(needs));
        pipeline.extend(tf_steps.unwrap_or_default().steps);
        pipeline.push(xla::PLAN_PRECISION.with(PlanLayers {
            weights_only: layers == Layers::WeightsOnly,
            only_constant_weights: !self.strict && layers != Layers::IntegerResults,
        }));
        pipeline.push(self.reporting_step(mode));
        pipeline.extend(layers.marking(needs == Needs::Repairs).steps);
        pipeline.add(&[&xla::QUANTIZE, &xla::POST_QUANTIZE, &CALL_LIFTED_FUNCTIONS, &INLINE]);
        pipeline.extend((!self.keeps_quantized_types).then(|| UNPACK_QUANTIZED_TYPES.step()));
        if has_programs {
            pipeline.add(&[&quant::tf::HOIST_WEIGHTS, &CLOSE_PROGRAMS]);
        }
        Ok(pipeline)
    }
}
