//! Calibration and quantization. Internal to litesmith: no stable API.

mod analysis;
mod calibration;
mod constants;
mod grid;
mod groups;
mod integer;
mod layer;
mod pairs;
mod precision;
mod quality;
mod repair;
mod stats_op;
mod summary;
pub mod tf;
mod weights;
pub mod xla;

pub use analysis::{Cause, Distribution, Harm, Loss, Scope, estimate_losses, harms, sharing_grid};
pub use calibration::{
    CHOOSE_RANGES, Calibrator, Detail, NARROW_RANGES, PLAN_PRECISION, Statistics, computes_in_float,
    has_state,
};
pub use grid::Range;
pub use integer::{
    ADAPT_TRAINED_GRIDS, AVOID_INEXACT_KERNELS, DEFAULT_QUANT, FUSE_INTEGER_LSTM, IMPORT_STATS,
    MODIFY_IO_NODES, POST_QUANTIZE, PREPARE_QUANTIZE, QUANTIZE_OPS, REMOVE_QDQ,
};
use litesmith_ir::{Dialect, Pass, PassOption};
pub use precision::{Precision, Scales, has_kernel, is_layer};
pub use quality::{OutputKind, Quality, Quantity};
pub use repair::{
    CORRECT_BIASES, EQUALIZE_CHANNELS, FloatRepair, ROUND_WEIGHTS, SCALE_WIDE_COLUMNS, USE_MEAN,
};
pub use stats_op::drop_ranges;
pub use summary::{
    LeftInFloat, describe, float_weights, has_only_quantized_weights, is_quantized, kind_of, left_in_float,
    was_trained_for_integers,
};
pub use weights::{PREPARE_DYNAMIC_RANGE, USE_EMBEDDING_LOOKUP, WIDEN};

pub static DIALECTS: &[&Dialect] = &[&xla::dialect::DIALECT];

pub static PASSES: &[&Pass] = &[
    &ADAPT_TRAINED_GRIDS,
    &AVOID_INEXACT_KERNELS,
    &CHOOSE_RANGES,
    &CORRECT_BIASES,
    &DEFAULT_QUANT,
    &EQUALIZE_CHANNELS,
    &FUSE_INTEGER_LSTM,
    &IMPORT_STATS,
    &MODIFY_IO_NODES,
    &PLAN_PRECISION,
    &POST_QUANTIZE,
    &PREPARE_DYNAMIC_RANGE,
    &PREPARE_QUANTIZE,
    &QUANTIZE_OPS,
    &REMOVE_QDQ,
    &ROUND_WEIGHTS,
    &SCALE_WIDE_COLUMNS,
    &USE_EMBEDDING_LOOKUP,
    &USE_MEAN,
    &WIDEN,
];

const fn option(name: &'static str, default: &'static str, about: &'static str) -> PassOption {
    PassOption { name, default, about }
}
