//! What users can ask of a conversion. A [`crate::plan::Plan`] is made from it.

mod arrays;
mod emit;
mod input_shape;
mod named;
mod quantize;
mod target;

use std::path::{Path, PathBuf};

pub(crate) use arrays::ArrayGroup;
pub use arrays::{Arrays, ArraysWriter};
pub use emit::Emit;
pub use input_shape::InputShape;
pub use quantize::{Calibration, Columns, IoType, Mode, Quantize};
pub(crate) use quantize::{Cut, Origin, Preparation, SampleSource};
pub(crate) use target::runtime;
pub use target::{RuntimeVersion, Target};

/// Start from `ConvertOptions::default()`, and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ConvertOptions {
    /// The format to write. Without one, the output's extension says it.
    pub emit: Option<Emit>,
    pub selection: Selection,
    /// Sizes for dynamic dimensions.
    pub input_shapes: Vec<InputShape>,
    /// Whether the NCHW images among the inputs and outputs become NHWC.
    pub channels_last: bool,
    /// Whether image inputs become uint8 pixels, with the calibration's `mean` and `std` applied inside the model.
    pub raw_images: bool,
    /// A file with a label on each line, which is written into the model as LiteRT's metadata.
    pub labels: Option<PathBuf>,
    /// Whether each part that a float output is joined from, such as boxes and scores, becomes an output.
    pub split_outputs: bool,
    pub quantize: Quantize,
    pub language: Language,
    /// The device to fit the model to. An op that still cannot run there is an error.
    pub target: Option<Target>,
    /// For [`Target::Micro`]: the bytes of RAM that the interpreter may take. Layers are split as far as that needs.
    pub max_arena: Option<u64>,
    /// For [`Target::Micro`]: whether the runtime places the tensors itself, so that no op works in place.
    pub no_memory_plan: bool,
    /// The oldest release of the runtime that has to run the model.
    pub runtime_version: Option<RuntimeVersion>,
    /// Whether a TensorFlow op without a builtin is kept, for a kernel that the user supplies.
    pub allow_custom_ops: bool,
    /// Whether to compare the written file with the source, on the samples or on seeded inputs.
    pub verify: bool,
    /// Where to write a web page with the size and the error of each layer. It needs samples.
    pub report: Option<PathBuf>,
    /// Whether to fill [`Conversion::explanations`].
    pub explain: bool,
    /// Names of rewrites to switch off.
    pub disable: Vec<String>,
}

impl ConvertOptions {
    /// The files and folders that are read besides the model.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.quantize.inputs().chain(self.labels.as_deref())
    }
}

/// What only a language model takes. Start from `Language::default()`, and set fields.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Language {
    /// The most tokens in a conversation. The default is 4096, or the model's limit if that is less.
    pub context: Option<usize>,
    /// The numbers of tokens that can be read at once, each with a signature. The default is 32, 128 and 512.
    pub prefill: Vec<usize>,
    /// The folder of a PEFT adapter to merge into the weights.
    pub lora: Option<PathBuf>,
}

/// Which part of a model to convert. The default is all of it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// The layers whose results become inputs.
    pub inputs: Vec<String>,
    /// The layers whose results become the outputs. A GraphDef needs them.
    pub outputs: Vec<String>,
    /// The signatures to keep.
    pub signatures: Vec<String>,
    /// Those of the graph to read from a SavedModel.
    pub tags: Vec<String>,
    /// The inputs and outputs that come first, in this order. A SavedModel's are otherwise sorted by name.
    pub order: Vec<String>,
    /// The 8-bit scales that `tflite_convert`'s flags give to inputs.
    #[doc(hidden)]
    pub input_ranges: Vec<(String, (f32, f32))>,
}
