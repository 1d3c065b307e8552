//! The passes that quantize a SavedModel which stays one, in order.

use litesmith_ir::passes::INLINE;
use litesmith_ir::{Module, Result, Step, ensure};
use litesmith_quant::{self as quant, tf, xla};
use litesmith_stablehlo::passes::{CLOSE_PROGRAMS, OPEN_PROGRAMS};

use super::steps::{Needs, step};
use super::{Mode, Quantize, REPORT_FLOAT};

/// Below this size, the node that widens a constant takes more room than it saves.
const LEAST_HALVED: usize = 128;

impl Quantize {
    /// The passes that follow freezing, for a model that was read as `source`.
    pub(crate) fn saved_model_steps(&self, source: &Module, mode: Mode) -> Result<Vec<Step>> {
        ensure!(
            !quant::was_trained_for_integers(source),
            "the model was trained for integers, and gets them only as a .tflite file"
        );
        let has_programs = litesmith_stablehlo::is_used_in(source);
        let (for_programs, for_layers, storage): (&[_], &[_], _) = match mode {
            Mode::Fp16 => (&[&OPEN_PROGRAMS, &INLINE, &tf::HOIST_WEIGHTS, &CLOSE_PROGRAMS], &[], "float16"),
            Mode::Bf16 => (&[&xla::CALLS_TO_BFLOAT16], &[&tf::LAYERS_TO_BFLOAT16], "bfloat16"),
            _ if has_programs => return self.stablehlo_steps(source, Some(self.layer_steps()?)),
            _ => return self.plain_steps(mode),
        };
        let passes = for_programs.iter().filter(|_| has_programs).chain(for_layers);
        let mut steps = self.opening_steps(mode, Needs::Nothing, false)?;
        steps.extend(passes.map(|&pass| Step::of(pass)));
        steps.push(step(&tf::QUANTIZE_WEIGHTS, &[("type", &storage), ("min-elements", &LEAST_HALVED)])?);
        steps.push(step(&REPORT_FLOAT, &[("strict", &self.strict), ("weights", &true)])?);
        Ok(steps)
    }

    /// The 8-bit modes, for a model that holds only TensorFlow's ops.
    fn plain_steps(&self, mode: Mode) -> Result<Vec<Step>> {
        let is_static = mode == Mode::Int8;
        self.check_has_ranges(is_static)?;
        let mut steps =
            self.opening_steps(mode, if is_static { Needs::Ranges } else { Needs::Nothing }, false)?;
        steps.extend(self.layer_steps()?);
        steps.push(step(&REPORT_FLOAT, &[("strict", &self.strict), ("weights", &!is_static)])?);
        Ok(steps)
    }

    /// What the 8-bit modes do to TensorFlow's ops, once they are calibrated.
    fn layer_steps(&self) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        if self.mode == Some(Mode::Int8) {
            steps.push(step(&tf::LIFT_SPOTS, &[("skip-nodes", &"")])?);
            steps.extend([step(&tf::QUANTIZE_COMPOSITES, &[("repairs", &!self.fast)])?, Step::of(&INLINE)]);
        }
        steps.push(Step::of(&tf::QUANTIZE_WEIGHTS));
        Ok(steps)
    }
}
