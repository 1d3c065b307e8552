//! Turns PyTorch, ONNX, TensorFlow, Keras, JAX and language models into small, fast, checked files for LiteRT.

mod callable;
mod chat;
mod compare;
mod convert;
mod error;
mod file_id;
mod frontends;
mod inputs;
mod inspect;
mod memory;
mod names;
#[doc(hidden)]
pub mod opt;
mod options;
mod output;
mod pipeline;
mod plan;
mod progress;
mod quantize;
mod recipe;
#[cfg(test)]
mod reference;
mod registry;
mod run;
mod samples;
mod shipping;
mod source;
#[doc(hidden)]
pub mod translate;
mod verdict;

pub use chat::{ChatOptions, chat};
pub use compare::{ClassAccuracy, CompareOptions, Comparison, LayerHarm, OutputError, compare};
pub use convert::{Conversion, OutputCheck, Remark, Severity, calibrate, convert, pipeline};
pub use error::{Error, Result};
pub use inspect::{
    Container, ContainerSection, Fit, InspectOptions, Inspection, LiveTensor, Metadata, Misfit, Peak,
    SignatureInfo, TensorInfo, TensorMetadata, inspect, inspect_with,
};
#[doc(hidden)]
pub use options::{Arrays, ArraysWriter};
pub use options::{
    Calibration, Columns, ConvertOptions, Emit, InputShape, IoType, Language, Mode, Quantize, RuntimeVersion,
    Selection, Target,
};
#[doc(hidden)]
pub use output::{abandon_outputs, is_standard_output_taken};
#[doc(hidden)]
pub use run::run_to_bytes;
pub use run::{RunOptions, run};
