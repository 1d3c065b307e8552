//! The tfl dialect, its passes and the .tflite format. Internal to litesmith: no stable API.

pub mod builtin;
mod file;
pub mod ops;
pub mod passes;
pub mod quantfork;
pub mod rounded;
mod sparsity;
mod syntax;
mod version_1;

pub use file::{
    ArenaOffsets, Content, DETECTOR_OUTPUTS, Description, INITIAL_SHAPE, IS_VARIABLE, METADATA, PART_SUFFIX,
    RAW_IMAGES_RECORD, ReadOptions, TensorDescription, TensorLayout, UPDATE_METADATA, WriteOptions,
    flexbuffer_options, is_tflite, read, read_with_layout, takes_pixels, write,
};
use litesmith_ir::Dialect;
pub use version_1::{is_as_in_version_1, rebuild_as_in_version_1};

pub static DIALECT: Dialect =
    Dialect { attrs: syntax::ATTRS, canonical: passes::canonical::ALL, ..Dialect::new("tfl", ops::FAMILIES) };

pub static DIALECTS: &[&Dialect] = &[&DIALECT, &quantfork::DIALECT];

/// The attribute of an op that says why it computes in float, in a model that is otherwise quantized.
pub const FLOAT_REASON: &str = "litesmith.reason";
