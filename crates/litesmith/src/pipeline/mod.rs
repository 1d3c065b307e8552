//! The passes that carry out a plan, for each format that can be written.

mod effects;
mod lowering;
mod quantize;
mod saved_model;
mod stablehlo;
mod tflite;

use litesmith_ir::{Module, Result};

use crate::options::Emit;
use crate::plan::Plan;
use crate::quantize::Pipeline;
use crate::source::SET_INPUT_SHAPES;

/// The steps for the model `source`, in order. [`crate::quantize::nest`] makes them ready to run.
pub(crate) fn build(source: &Module, plan: &Plan) -> Result<Pipeline> {
    let shapes = &plan.options.input_shapes;
    let set_shapes = (!shapes.is_empty()).then(|| SET_INPUT_SHAPES.with(shapes.clone()));
    let pipeline = match plan.emit {
        Emit::Tflite | Emit::CArray | Emit::Litertlm => tflite::build(source, plan, set_shapes),
        Emit::Mlir | Emit::Bytecode => stablehlo::build(source, &plan.quantization, set_shapes),
        Emit::SavedModel => saved_model::build(source, &plan.quantization, set_shapes),
    }?;
    effects::check(plan, &pipeline)?;
    Ok(pipeline)
}
