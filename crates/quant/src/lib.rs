//! Calibration and quantization. Internal to litesmith: no stable API.

mod analysis;
mod calibration;
mod constants;
mod context;
mod groups;
mod integer;
mod layer;
mod pairs;
mod params;
mod precision;
mod quality;
mod reformulate;
mod repair;
mod stats_op;
mod summary;
pub mod tf;
mod weights;
pub mod xla;

pub use analysis::{Cause, Distribution, Harm, Loss, Scope, estimate_losses, harms, sharing_params};
pub use calibration::{
    CHOOSE_RANGES, Calibrator, ChooseRanges, Detail, PLAN_PRECISION, PlanPrecision, Provenance, Statistics,
    computes_in_float, has_state,
};
pub use context::Context;
pub use integer::{
    ADAPT_TRAINED_PARAMS, AVOID_INEXACT_KERNELS, AvoidInexactKernels, CAST_TO_INTEGERS, DEFAULT_QUANT,
    DefaultQuant, IMPORT_STATS, ImportStats, MODIFY_IO_NODES, Marks, ModifyIo, POST_QUANTIZE,
    PREPARE_QUANTIZE, PostQuantize, PrepareQuantize, QUANTIZE_OPS, QUANTIZE_VARIABLES, QuantizeOps,
    QuantizeVariables, REMOVE_QDQ, WeightBits, mark_lstm_loops, narrowable_weights,
};
use litesmith_ir::Dialect;
pub use params::Range;
pub use precision::{Precision, Scales, Wide, has_kernel, is_layer};
pub use quality::{OutputKind, Quality, Quantity};
pub use reformulate::{REFORMULATE, Reformulate};
pub use repair::{
    CORRECT_BIASES, EQUALIZE_CHANNELS, EQUALIZE_INPUTS, EqualizeInputs, FloatRepair, ROUND_WEIGHTS,
    SCALE_WIDE_COLUMNS, USE_MEAN,
};
pub use stats_op::drop_ranges;
pub use summary::{
    LeftInFloat, describe, float_weights, has_only_quantized_weights, is_quantized, kind_of, left_in_float,
    was_trained_for_integers,
};
pub use weights::{CustomOps, PREPARE_DYNAMIC_RANGE, PrepareWeights, USE_EMBEDDING_LOOKUP, WIDEN, Widen};

pub static DIALECTS: &[&Dialect] = &[&xla::dialect::DIALECT];
