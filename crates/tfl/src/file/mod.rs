//! The .tflite format.

mod archive;
mod custom_options;
mod data;
mod memory_plan;
mod model_metadata;
mod read;
pub(crate) mod schema;
#[cfg(test)]
mod schema_tests;
mod write;

pub use custom_options::flexbuffer_options;
pub use litesmith_ir::def::traits::IS_VARIABLE;
pub use memory_plan::{ArenaOffsets, TensorLayout};
pub use model_metadata::{
    Content, DETECTOR_OUTPUTS, Description, RAW_IMAGES_RECORD, TensorDescription, UPDATE_METADATA,
    takes_pixels,
};
pub use read::{ReadOptions, is_tflite, read, read_with_layout};
pub use write::{WriteOptions, write};

/// The attributes of a module that hold what a file has besides its graphs.
const DESCRIPTION: &str = "tfl.description";
pub const METADATA: &str = "tfl.metadata";
const ASSOCIATED_FILES: &str = "tfl.associated_files";
/// On an argument: the shape that it has until the caller resizes it, where that is not ones.
pub const INITIAL_SHAPE: &str = "tfl.initial_shape";
/// Ends the name of a tensor that holds part of a layer's result. All parts share that name, to keep the file small.
pub const PART_SUFFIX: &str = " (part)";
/// On a custom op: its version, where that is not 1.
const CUSTOM_VERSION: &str = "tfl.version";

/// The metadata entries that the writer works out afresh.
const MIN_RUNTIME_VERSION: &str = "min_runtime_version";
const BUFFER_LOCATION: &str = "buffer_location";
