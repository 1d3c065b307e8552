//! The flags of quantization, and `litesmith calibrate`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use litesmith::{Calibration, ConvertOptions, Emit, IoType, Mode};

use crate::Outcome;
use crate::convert::Shaping;

/// What turns the pixels of images, and the rows of tables, into inputs.
#[derive(clap::Args)]
pub struct Reading {
    /// Images become (pixel - mean) / std, as in training, with pixels from 0 to 255; one value, or one for each channel
    #[arg(long, value_name = "M,...", value_delimiter = ',', allow_hyphen_values = true)]
    mean: Vec<f32>,
    /// See --mean: 255 gives values from 0 to 1, and 1 keeps the pixels as they are
    #[arg(long, value_name = "S,...", value_delimiter = ',')]
    std: Vec<f32>,
    /// The columns of a CSV file that feed the model, by header or by position, as in x,y,z or 2-7
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    /// The column that has each row's class, and is not fed to the model
    #[arg(long, value_name = "NAME")]
    label_column: Option<String>,
    /// How many rows of a CSV file make one sample, where the input's shape does not show it
    #[arg(long, value_name = "ROWS")]
    window: Option<NonZeroUsize>,
}

impl Reading {
    pub fn with_data(self, data: Vec<PathBuf>) -> Calibration {
        let mut calibration = Calibration::default();
        (calibration.data, calibration.mean, calibration.std) = (data, self.mean, self.std);
        calibration.columns.features = self.columns;
        calibration.columns.label = self.label_column;
        calibration.columns.window = self.window.map(NonZeroUsize::get);
        calibration
    }
}

#[derive(clap::Args)]
pub struct Samples {
    /// About a hundred real inputs: .npz, .safetensors, .csv, or a folder of such files, images or .wav files; a text file for a language model; SIGNATURE=DATA for one signature
    #[arg(long, value_name = "DATA")]
    calibration: Vec<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

impl From<Samples> for Calibration {
    fn from(flags: Samples) -> Self {
        flags.reading.with_data(flags.calibration)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Quantization")]
pub struct Quantize {
    /// int8 (a quarter of the size, all integer; needs --calibration), int16x8 (the same, more accurate), int8x4 (half of that, for microcontrollers), dynamic-int8 or dynamic-int4 (small weights; needs no samples), weight-int8, fp16, or for XLA bf16
    #[arg(long, value_name = "MODE")]
    quantize: Option<Mode>,
    #[command(flatten)]
    samples: Samples,
    /// Files from `litesmith calibrate`, in place of --calibration or beside it
    #[arg(long, value_name = "FILE", num_args = 1..)]
    stats: Vec<PathBuf>,
    /// Assume that all values lie in this range, to try size and speed without samples; the results are wrong
    #[arg(long, value_name = "MIN,MAX", allow_hyphen_values = true, value_parser = range)]
    default_ranges: Option<(f32, f32)>,
    /// int8, uint8 or int16 inputs and outputs, in place of float32; or int32, in place of int64
    #[arg(long, value_name = "TYPE")]
    io_type: Option<IoType>,
    /// The same for inputs alone
    #[arg(long, value_name = "TYPE")]
    input_type: Option<IoType>,
    /// The same for outputs alone
    #[arg(long, value_name = "TYPE")]
    output_type: Option<IoType>,
    /// Quantize in the plain way, without the steps that win accuracy back
    #[arg(long)]
    fast: bool,
    /// For hardware without floats: use integers for every operation, or fail
    #[arg(long)]
    strict: bool,
    /// Give layers more bits until each output is this close to the original, in decibels: 20 is a tenth off, 40 a hundredth; `none` accepts even a ruined model
    #[arg(long, value_name = "DB", allow_negative_numbers = true, value_parser = min_snr)]
    min_snr: Option<MinSnr>,
    /// A file that sets the mode of single layers: litesmith's TOML, or litert-quantizer's JSON
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
    /// Save the mode that each layer got, for --recipe
    #[arg(long, value_name = "FILE.toml")]
    save_recipe: Option<PathBuf>,
    /// Leave !quant.uniform types in StableHLO, for a later conversion to .tflite; XLA does not compile them
    #[arg(long)]
    keep_quantized_types: bool,
}

#[derive(Clone, Copy)]
enum MinSnr {
    Decibels(f64),
    None,
}

fn min_snr(text: &str) -> Result<MinSnr, &'static str> {
    match text.trim() {
        word if word.eq_ignore_ascii_case("none") => Ok(MinSnr::None),
        number => number.parse().map(MinSnr::Decibels).map_err(|_| "expected decibels, as in 30, or `none`"),
    }
}

pub fn range(text: &str) -> Result<(f32, f32), &'static str> {
    let bounds =
        text.split_once(',').and_then(|(min, max)| min.trim().parse().ok().zip(max.trim().parse().ok()));
    bounds.ok_or("expected two numbers, as in -1,1")
}

impl From<Quantize> for litesmith::Quantize {
    fn from(flags: Quantize) -> Self {
        let mut quantize = Self::default();
        quantize.mode = flags.quantize;
        quantize.calibration = flags.samples.into();
        quantize.statistics = flags.stats;
        quantize.default_range = flags.default_ranges;
        quantize.io_type = flags.io_type;
        quantize.input_type = flags.input_type;
        quantize.output_type = flags.output_type;
        quantize.fast = flags.fast;
        quantize.strict = flags.strict;
        match flags.min_snr {
            Some(MinSnr::Decibels(decibels)) => quantize.min_snr = Some(decibels),
            Some(MinSnr::None) => quantize.accept_any_snr = true,
            None => {}
        }
        quantize.recipe = flags.recipe;
        quantize.save_recipe = flags.save_recipe;
        quantize.keep_quantized_types = flags.keep_quantized_types;
        quantize
    }
}

#[derive(clap::Args)]
#[command(mut_arg("calibration", |flag| flag.required(true)))]
pub struct Calibrate {
    /// Any model that `convert` reads
    model: PathBuf,
    /// The file to write, for `convert --stats`
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    flags: CalibrateFlags,
}

#[derive(clap::Args)]
pub struct CalibrateFlags {
    #[command(flatten)]
    samples: Samples,
    #[command(flatten)]
    shaping: Shaping,
    /// Save minimum and maximum alone, which is all that `convert --fast` reads
    #[arg(long)]
    fast: bool,
    /// The format of the conversion that will read the file [default: tflite]
    #[arg(long, value_name = "FORMAT")]
    emit: Option<Emit>,
}

impl From<CalibrateFlags> for ConvertOptions {
    fn from(flags: CalibrateFlags) -> Self {
        let mut options = flags.shaping.options();
        options.quantize.calibration = flags.samples.into();
        options.quantize.fast = flags.fast;
        options.emit = flags.emit;
        options
    }
}

impl Calibrate {
    pub fn run(self) -> litesmith::Result<Outcome> {
        let conversion = litesmith::calibrate(&self.model, &self.output, &self.flags.into())?;
        Ok(Outcome::wrote(&self.output, conversion))
    }
}
