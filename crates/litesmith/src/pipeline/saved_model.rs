//! The passes for a SavedModel that stays one.

use litesmith_ir::passes::{INFER_SHAPES, INLINE, MERGE_SIGNATURES};
use litesmith_ir::{Module, Result, Step, error};
use litesmith_quant::tf::{ADD_UNIT_LOCATIONS, PREPARE_LIFTING};
use litesmith_serving::{TO_CPU, ToCpu, WIDEN_BF16};
use litesmith_tf::passes::{
    CALLS_TO_REGIONS, CONTROL_FLOW_TO_REGIONS, FREEZE_VARIABLES, FreezeVariables, UNFREEZE_CONSTANTS,
};

use crate::plan::Quantization;
use crate::quantize::Pipeline;

pub(super) fn build(
    source: &Module,
    quantization: &Quantization,
    set_shapes: Option<Step>,
) -> Result<Pipeline> {
    let is_foreign = |dialect: &&str| matches!(*dialect, "tfl" | "stablehlo" | "mhlo" | "chlo");
    if let Some(dialect) = source.all_ops().into_iter().map(|op| source.def(op).dialect()).find(is_foreign) {
        return Err(error!(
            "only TensorFlow's ops can be written as a SavedModel, but the model has `{dialect}` ops"
        ));
    }
    let is_for_tpu = litesmith_serving::is_for_tpu(source);
    let mut pipeline = Pipeline::default();
    pipeline.extend(set_shapes);
    pipeline.extend(is_for_tpu.then(|| TO_CPU.with(ToCpu { keeps_batching: true })));
    let Some(mode) = quantization.mode else { return Ok(pipeline) };
    // Unlike freezing for a device, this keeps all that a server relies on: checks, assets, batching and placement.
    pipeline.add(&[
        &ADD_UNIT_LOCATIONS,
        &CALLS_TO_REGIONS,
        &CONTROL_FLOW_TO_REGIONS,
        &INLINE,
        &PREPARE_LIFTING,
    ]);
    pipeline.push(FREEZE_VARIABLES.with(FreezeVariables { keeps_strings: true }));
    pipeline.extend(is_for_tpu.then(|| WIDEN_BF16.step()));
    pipeline.add(&[&MERGE_SIGNATURES, &INFER_SHAPES, &PREPARE_LIFTING]);
    pipeline.extend(quantization.saved_model_steps(source, mode)?.steps);
    pipeline.add(&[&UNFREEZE_CONSTANTS]);
    Ok(pipeline)
}
