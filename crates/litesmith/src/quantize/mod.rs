//! What users can ask of quantization, and the passes that do it.

mod accuracy;
mod calibrate;
mod left_in_float;
mod litert_recipe;
mod paths;
mod recipe;
mod references;
mod saved_model;
mod stablehlo;
mod stage;
mod steps;
mod vet;

use std::path::{Path, PathBuf};

pub(crate) use accuracy::{Findings, GOOD_DB, MEET_BUDGET, RUINED_DB};
pub(crate) use calibrate::{CALIBRATE, affordable_samples};
pub(crate) use left_in_float::REPORT_FLOAT;
use litesmith_ir::{Pass, Result, Signature, ensure, error};
use litesmith_quant::Precision;
use litesmith_tensor::DType;
pub(crate) use recipe::{APPLY_RECIPE, Recipe};
pub(crate) use references::Measured;

use crate::named::named;
use crate::samples::{Normalization, Purpose, Samples};

pub(crate) static PASSES: &[&Pass] =
    &[&CALIBRATE, &recipe::APPLY_RECIPE, &MEET_BUDGET, &vet::VET_REPAIRS, &REPORT_FLOAT];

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
        /// 8-bit weights and 16-bit activations. Needs samples.
        Int16x8 = "int16x8",
        /// Constants and arithmetic in bfloat16, for XLA. LiteRT has no kernels for it.
        Bf16 = "bf16",
    }
}

named! {
    /// The type of a quantized model's inputs and outputs that were float.
    IoType, "types" {
        Float32 = "float32",
        Int8 = "int8",
        Uint8 = "uint8",
        Int16 = "int16",
    }
}

impl Mode {
    pub(crate) fn activation_bits(self) -> Option<u32> {
        self.precision().bits()
    }

    /// That of the layers which nothing else decides about.
    fn precision(self) -> Precision {
        match self {
            Self::Int8 => Precision::Int8,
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
        }
    }
}

/// Samples of a model's inputs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Calibration {
    /// Files or folders. One of the form `SIGNATURE=PATH` serves that signature alone.
    pub data: Vec<PathBuf>,
    /// Images become `(pixel - mean) / std`, with pixels from 0 to 255: one value, or one for each channel.
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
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

impl Calibration {
    /// The files and folders, without their signatures.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.data.iter().map(|source| paths::with_signature(source).1)
    }

    /// The first samples that fit `signature`; `None` if there are none for it.
    pub(crate) fn samples_for(&self, signature: &Signature) -> Result<Option<Samples>> {
        let normalization = Normalization { mean: self.mean.clone(), std: self.std.clone() };
        let mut fault = None;
        for source in &self.data {
            let (key, path) = paths::with_signature(source);
            if key.is_none_or(|key| signature.has_key(key)) {
                match Samples::open_with(path, signature, Purpose::Calibration, &normalization) {
                    Ok(samples) => return Ok(Some(samples)),
                    Err(error) => fault = Some(error),
                }
            }
        }
        fault.map_or(Ok(None), Err)
    }
}

impl Quantize {
    /// The files that are read.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.calibration.paths().chain(self.statistics.iter().chain(&self.recipe).map(PathBuf::as_path))
    }

    fn has_statistics(&self) -> bool {
        !self.calibration.data.is_empty() || !self.statistics.is_empty()
    }

    fn activation_bits(&self) -> Option<u32> {
        self.mode?.activation_bits()
    }

    /// Finds the options that contradict each other, whatever the model.
    pub(crate) fn check(&self) -> Result<()> {
        let is_static = self.activation_bits().is_some() || self.mode.is_none() && self.recipe.is_some();
        if let Some(decibels) = self.min_snr {
            ensure!(decibels.is_finite() && !self.accept_any_snr, "`--min-snr` takes one number, or `none`");
            ensure!(
                !self.calibration.data.is_empty(),
                "`--min-snr` needs samples to measure on: add `--calibration`"
            );
        }
        ensure!(
            self.save_recipe.is_none() || self.mode.is_some() || self.recipe.is_some(),
            "`--save-recipe` needs `--quantize`"
        );
        if let Some((min, max)) = self.default_range {
            ensure!(
                min < max && (max - min).is_finite(),
                "`--default-ranges` takes a lower and then a higher bound"
            );
            ensure!(
                !self.has_statistics(),
                "`--default-ranges` stands in for samples, so it cannot be given with them"
            );
            ensure!(is_static, "`--default-ranges` needs `--quantize int8` or `int16x8`");
        }
        self.io_types().into_iter().try_for_each(|io| self.check_io_type(io))
    }

    /// The type of the inputs, and that of the outputs.
    fn io_types(&self) -> [IoType; 2] {
        [self.input_type, self.output_type].map(|own| own.or(self.io_type).unwrap_or(IoType::Float32))
    }

    fn check_io_type(&self, io: IoType) -> Result<()> {
        match (io, self.mode) {
            (IoType::Float32, _) | (_, None) | (IoType::Int16, Some(Mode::Int16x8)) => Ok(()),
            (IoType::Int8 | IoType::Uint8, Some(Mode::Int8)) => Ok(()),
            (io, Some(mode)) => Err(error!(
                "`--quantize {mode}` has no {io} activations to give inputs and outputs"
            )
            .help("`--io-type int8` and `uint8` go with `--quantize int8`, and `int16` with `int16x8`")),
        }
    }
}
