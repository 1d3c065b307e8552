//! Turns TensorFlow, Keras, StableHLO and `.tflite` models into small, fast, checked `.tflite` files.

mod callable;
mod compare;
mod confined;
mod convert;
mod error;
mod fit;
mod inputs;
mod inspect;
mod named;
#[doc(hidden)]
pub mod opt;
mod output;
mod progress;
mod quantize;
#[cfg(test)]
mod reference;
mod registry;
mod run;
mod samples;
mod source;
mod target;
#[doc(hidden)]
pub mod translate;

pub use compare::{CompareOptions, Comparison, LayerHarm, OutputError, compare};
pub use convert::{
    Conversion, ConvertOptions, Emit, InputShape, OutputCheck, Selection, calibrate, convert, pipeline,
};
pub use error::{Error, Result};
pub use fit::{Fit, Misfit};
pub use inspect::{InspectOptions, Inspection, SignatureInfo, TensorInfo, inspect, inspect_with};
#[doc(hidden)]
pub use output::{abandon_outputs, is_standard_output_taken};
pub use quantize::{Calibration, IoType, Mode, Quantize};
pub use run::{RunOptions, run};
pub use target::{RuntimeVersion, Target};
