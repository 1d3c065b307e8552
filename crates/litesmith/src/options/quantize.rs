//! What users can ask of quantization.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use litesmith_lower::interface::PixelScale;
use litesmith_quant::{Precision, WeightBits};
use litesmith_tensor::DType;
use os_str_bytes::OsStrBytesExt;

use super::named::named;
use super::{Arrays, Selection};

named! {
    /// What is stored in fewer bits.
    Mode, "modes" {
        /// Constants are stored as float16, and widened when the model loads.
        Fp16 = "fp16",
        /// Weights are stored in 8 bits, and widened when the model loads.
        WeightInt8 = "weight-int8",
        /// 8-bit weights. Layers round their float inputs as they run.
        DynamicInt8 = "dynamic-int8",
        /// As `DynamicInt8`, with 4-bit weights in blocks of 32 for dense layers and tables.
        DynamicInt4 = "dynamic-int4",
        /// 8-bit weights and activations. Needs samples.
        Int8 = "int8",
        /// As `Int8`, with 4-bit weights for large convolutions and dense layers.
        Int8x4 = "int8x4",
        /// 8-bit weights and 16-bit activations. Needs samples.
        Int16x8 = "int16x8",
        /// Constants and arithmetic in bfloat16, for XLA. LiteRT has no kernels for it.
        Bf16 = "bf16",
    }
}

named! {
    /// The type of a quantized model's inputs and outputs that were float, or of any model's that were int64.
    IoType, "types" {
        Float32 = "float32",
        Int8 = "int8",
        Uint8 = "uint8",
        Int16 = "int16",
        /// For those that were int64. The others are for floats.
        Int32 = "int32",
    }
}

impl Mode {
    pub(crate) fn activation_bits(self) -> Option<u32> {
        self.precision().bits()
    }

    /// Those of the layers with 8-bit activations.
    pub(crate) fn weight_bits(self) -> WeightBits {
        if self == Self::Int8x4 { WeightBits::Four } else { WeightBits::Eight }
    }

    /// That of the layers which nothing else decides about.
    pub(crate) fn precision(self) -> Precision {
        match self {
            Self::Int8 | Self::Int8x4 => Precision::Int8,
            Self::Int16x8 => Precision::Int16,
            Self::DynamicInt8 | Self::DynamicInt4 => Precision::Dynamic,
            Self::WeightInt8 => Precision::WeightsOnly,
            Self::Fp16 | Self::Bf16 => Precision::Float,
        }
    }
}

impl IoType {
    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::Float32 => DType::F32,
            Self::Int8 => DType::I8,
            Self::Uint8 => DType::U8,
            Self::Int16 => DType::I16,
            Self::Int32 => DType::I32,
        }
    }
}

/// Samples of a model's inputs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Calibration {
    /// Files or folders. One of the form `SIGNATURE=PATH` serves that signature alone.
    pub data: Vec<PathBuf>,
    #[doc(hidden)]
    pub arrays: Vec<Arrays>,
    /// Images become `(pixel - mean) / std`, with pixels from 0 to 255: one value, or one for each channel.
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
    pub columns: Columns,
    pub(crate) preparation: Preparation,
}

/// How the rows of a CSV or TSV file become samples. Start from `Columns::default()`, and set fields.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Columns {
    /// Those that feed the model, by header or by position from 1; `2-7` is a range. The default is all of numbers.
    pub features: Vec<String>,
    /// The one with each row's class, which is not fed to the model.
    pub label: Option<String>,
    /// The number of rows in one sample, where the input's shape does not show it.
    pub window: Option<usize>,
}

/// What the model and the other options say about its samples.
#[derive(Clone, Debug, Default)]
pub(crate) struct Preparation {
    /// Whether the mean and the deviation are facts about the model, and so no fault beside arrays.
    pub scale_describes_model: bool,
    /// The scale that moves into the model. Its images are then pixels.
    pub folded: Option<PixelScale>,
    /// Whether the scale fixes the parameters of uint8 images.
    pub is_pinned: bool,
    /// Whether images may be given as NCHW, as the source takes them, to a model that is made NHWC.
    pub may_be_channels_first: bool,
    pub cut: Option<Cut>,
}

/// A model, and the part of it that is converted.
#[derive(Clone, Debug)]
pub(crate) struct Cut {
    pub model: PathBuf,
    pub selection: Selection,
}

/// How to quantize. The default keeps a model in float, unless it was trained for integers.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Quantize {
    pub mode: Option<Mode>,
    pub calibration: Calibration,
    /// Files from [`crate::calibrate`], which are merged with each other and with `calibration`.
    pub statistics: Vec<PathBuf>,
    /// The range of every activation, for a trial without samples.
    pub default_range: Option<(f32, f32)>,
    pub io_type: Option<IoType>,
    /// These overrule `io_type`, each for its side.
    pub input_type: Option<IoType>,
    pub output_type: Option<IoType>,
    /// Takes minimum and maximum as ranges, and skips the repairs.
    pub fast: bool,
    /// Makes it an error that an op stays in float.
    pub strict: bool,
    /// The least signal-to-noise ratio of any output, in decibels. Ops get more precision until it is met.
    pub min_snr: Option<f64>,
    /// Writes even a ruined model, as `--min-snr none` does.
    pub accept_any_snr: bool,
    /// A file that sets the mode of layers by their names.
    pub recipe: Option<PathBuf>,
    /// Where to write the recipe that repeats this quantization.
    pub save_recipe: Option<PathBuf>,
    /// Leaves `!quant.uniform` types in StableHLO. LiteRT's converters read those, but XLA does not.
    pub keep_quantized_types: bool,
}

/// Where samples are.
#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    Path(&'a Path),
    Memory(&'a Arrays),
}

#[derive(Clone, Copy)]
pub(crate) struct SampleSource<'a> {
    /// `None` for every signature that the samples fit.
    pub signature: Option<&'a str>,
    pub origin: Origin<'a>,
}

impl Calibration {
    pub(crate) fn sources(&self) -> impl Iterator<Item = SampleSource<'_>> {
        let files = self.data.iter().map(|source| with_signature(source));
        let files = files.map(|(signature, path)| SampleSource { signature, origin: Origin::Path(path) });
        let arrays = self.arrays.iter().map(|arrays| SampleSource {
            signature: arrays.signature.as_deref(),
            origin: Origin::Memory(arrays),
        });
        files.chain(arrays)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.sources().next().is_none()
    }

    /// The files and folders, without their signatures.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.data.iter().map(|source| with_signature(source).1)
    }
}

impl Quantize {
    /// What `io_type`, `input_type` and `output_type` ask of floats.
    pub(crate) fn float_io_types(&self) -> [Option<IoType>; 3] {
        [self.io_type, self.input_type, self.output_type]
            .map(|asked| asked.filter(|&asked| asked != IoType::Int32))
    }

    /// The files and folders that are read.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.calibration.paths().chain(self.statistics.iter().chain(&self.recipe).map(PathBuf::as_path))
    }
}

/// The signature, if there is one, and the path in `SIGNATURE=PATH`.
fn with_signature(source: &Path) -> (Option<&str>, &Path) {
    let parts = source.as_os_str().split_once('=').filter(|_| !source.exists());
    let named = parts.and_then(|(key, path): (&OsStr, _)| Some((Some(key.to_str()?), Path::new(path))));
    named.unwrap_or((None, source))
}
