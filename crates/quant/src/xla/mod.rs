//! The quantizer for StableHLO. Each layer is lifted into a function, whose call then stands for the layer: it gets
//! statistics, a precision and repairs as a tfl op does. Its passes are listed in the order in which they run.

mod aggregators;
mod bfloat16;
mod body;
pub(crate) mod call;
pub(crate) mod dialect;
mod finish;
mod fuse;
mod lift;
mod plan;
mod prepare;
mod weights;

pub use aggregators::{AGGREGATORS_TO_STATS, INSERT_AGGREGATORS, InsertAggregators};
pub use bfloat16::CALLS_TO_BFLOAT16;
pub use finish::POST_QUANTIZE;
pub use fuse::QUANTIZE;
pub use lift::LIFT_SPOTS;
use litesmith_ir::passes::INLINE;
use litesmith_ir::{Pass, Pipeline};
use litesmith_stablehlo::passes::{CALL_LIFTED_FUNCTIONS, PREPARE_LIFTING, UNPACK_QUANTIZED_TYPES};
pub use plan::{PLAN_PRECISION, PlanLayers};
pub use prepare::{PREPARE_QUANTIZE, PrepareFunctions};
pub use weights::INSERT_WEIGHT_PARAM;

use crate::Context;
pub use crate::repair::{EQUALIZE_INPUTS, EqualizeInputs};

pub static PRE_CALIBRATION: Pass<(), Context> = Pass::new(
    "Lift the quantizable spots, and put an aggregator on each value that needs a range",
    |module, _, context| {
        let mut pipeline: Pipeline<Context> = Pipeline::default();
        pipeline.add(&[&PREPARE_LIFTING, &LIFT_SPOTS]);
        pipeline.extend([PLAN_PRECISION.step(), INSERT_AGGREGATORS.step()]);
        pipeline.run(module, context)
    },
);

pub static QUANTIZE_COMPOSITES: Pass<QuantizeFunctions> = Pass::new(
    "Quantize the lifted functions by their methods and ranges, and call them plainly",
    |module, config, session| composites(config.per_tensor).run(module, session),
);

#[derive(Clone, Default)]
pub struct QuantizeFunctions {
    pub per_tensor: bool,
}

pub static POST_CALIBRATION: Pass<PostCalibration> =
    Pass::new("Quantize a module whose aggregators hold their ranges", |module, config, session| {
        let mut pipeline = Pipeline::of(&[&AGGREGATORS_TO_STATS]);
        pipeline.extend(composites(false).steps);
        pipeline.add(&[&INLINE]);
        pipeline.extend((!config.keeps_quantized_types).then(|| UNPACK_QUANTIZED_TYPES.step()));
        pipeline.run(module, session)
    });

#[derive(Clone, Default)]
pub struct PostCalibration {
    pub keeps_quantized_types: bool,
}

fn composites(per_tensor: bool) -> Pipeline {
    let mut pipeline = Pipeline::of(&[&INSERT_WEIGHT_PARAM]);
    pipeline.push(PREPARE_QUANTIZE.with(PrepareFunctions { per_tensor, ..PrepareFunctions::default() }));
    pipeline.add(&[&QUANTIZE, &POST_QUANTIZE, &CALL_LIFTED_FUNCTIONS]);
    pipeline
}
