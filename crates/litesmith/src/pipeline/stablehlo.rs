//! The passes for StableHLO that stays StableHLO.

use litesmith_ir::passes::{INLINE, infer_shapes_strictly};
use litesmith_ir::{Module, Result, Step};
use litesmith_stablehlo::passes::{FROM_MHLO, INLINE_CALL_MODULES};

use crate::plan::Quantization;
use crate::quantize::Pipeline;

pub(super) fn build(
    source: &Module,
    quantization: &Quantization,
    set_shapes: Option<Step>,
) -> Result<Pipeline> {
    let mut pipeline = Pipeline::default();
    pipeline.add(&[&INLINE_CALL_MODULES, &FROM_MHLO]);
    if let Some(set_shapes) = set_shapes {
        pipeline.extend([INLINE.step(), set_shapes, infer_shapes_strictly()]);
    }
    pipeline.extend(quantization.stablehlo_steps(source, None)?.steps);
    Ok(pipeline)
}
