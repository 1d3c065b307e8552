//! The passes that quantize a SavedModel which stays one, in order.

use litesmith_ir::passes::INLINE;
use litesmith_ir::{Module, Result, ensure};
use litesmith_quant::tf::{QuantizeComposites, QuantizeWeights};
use litesmith_quant::{self as quant, tf, xla};
use litesmith_stablehlo::passes::{CLOSE_PROGRAMS, OPEN_PROGRAMS};
use litesmith_tensor::DType;

use super::{Needs, Ops};
use crate::options::Mode;
use crate::plan::Quantization;
use crate::quantize::Pipeline;

/// Below this size, the node that widens a constant takes more room than it saves.
const MIN_HALVED_ELEMENTS: usize = 128;

impl Quantization {
    /// The passes that follow freezing, for a model that was read as `source`.
    pub(in crate::pipeline) fn saved_model_steps(&self, source: &Module, mode: Mode) -> Result<Pipeline> {
        ensure!(
            !quant::was_trained_for_integers(source),
            "the model was trained for integers, and gets them only as a .tflite file"
        );
        let has_programs = litesmith_stablehlo::is_used_in(source);
        let needs = self.needs(mode == Mode::Int8);
        let (needs, steps) = match mode {
            Mode::Fp16 | Mode::Bf16 => (Needs::Nothing, halving_steps(mode, has_programs)),
            _ if has_programs => return self.stablehlo_steps(source, Some(self.layer_steps(mode, needs))),
            _ => (needs, self.layer_steps(mode, needs)),
        };
        self.check_has_ranges(mode)?;
        let mut pipeline = self.opening_steps(mode, needs, Ops::Fixed);
        pipeline.extend(self.vetting_step(needs));
        pipeline.extend(steps.steps);
        pipeline.push(self.reporting_step(mode));
        Ok(pipeline)
    }

    /// What the 8-bit modes do to TensorFlow's ops, once they are calibrated.
    fn layer_steps(&self, mode: Mode, needs: Needs) -> Pipeline {
        let mut pipeline = Pipeline::default();
        if needs == Needs::Repairs {
            pipeline.extend((mode == Mode::Int8).then(|| xla::EQUALIZE_INPUTS.step()));
            pipeline.push(quant::ROUND_WEIGHTS.step());
        }
        if mode == Mode::Int8 {
            pipeline.add(&[&tf::LIFT_SPOTS]);
            pipeline.push(tf::QUANTIZE_COMPOSITES.with(QuantizeComposites { skips_repairs: !self.repairs }));
            pipeline.add(&[&INLINE]);
        }
        pipeline.add(&[&tf::QUANTIZE_WEIGHTS]);
        pipeline
    }
}

/// The modes with 16-bit floats.
fn halving_steps(mode: Mode, has_programs: bool) -> Pipeline {
    let mut pipeline = Pipeline::default();
    if mode == Mode::Bf16 {
        pipeline.extend(has_programs.then(|| xla::CALLS_TO_BFLOAT16.step()));
        pipeline.add(&[&tf::LAYERS_TO_BFLOAT16]);
    } else if has_programs {
        pipeline.add(&[&OPEN_PROGRAMS, &INLINE, &tf::HOIST_WEIGHTS, &CLOSE_PROGRAMS]);
    }
    let storage = if mode == Mode::Bf16 { DType::BF16 } else { DType::F16 };
    pipeline.push(tf::QUANTIZE_WEIGHTS.with(QuantizeWeights { storage, min_elements: MIN_HALVED_ELEMENTS }));
    pipeline
}
