//! The flags of a language model's conversion, which takes few of those that other models take.

use std::path::PathBuf;

use litesmith_ir::{Error, Result, ensure, error};
use litesmith_language::Format;

use crate::options::{ConvertOptions, Emit, Mode};

pub(crate) struct LanguagePlan {
    /// Whether the graph goes into a `.litertlm` file.
    pub is_packaged: bool,
    /// `None` for float.
    pub format: Option<Format>,
    /// Files to calibrate on.
    pub texts: Vec<PathBuf>,
    pub accepts_ruin: bool,
    pub adapter: Option<PathBuf>,
    pub context: Option<usize>,
    pub prefills: Vec<usize>,
}

impl LanguagePlan {
    pub fn new(options: &ConvertOptions, emit: Emit) -> Result<Self> {
        let (quantize, language) = (&options.quantize, options.language.clone());
        let is_packaged = emit == Emit::Litertlm;
        ensure!(
            is_packaged || emit == Emit::Tflite,
            "a language model is written as .litertlm or .tflite, not `{emit}`"
        );
        Error::collect(
            foreign_flags(options).map(|flag| error!("`{flag}` does not apply to a language model")),
        )?;
        let format = match quantize.mode {
            None => None,
            Some(Mode::DynamicInt8) => Some(Format::Int8),
            Some(Mode::DynamicInt4) => Some(Format::Int4),
            Some(other) => {
                return Err(error!("a language model cannot have `--quantize {other}`")
                    .help("its modes are dynamic-int8 and dynamic-int4"));
            }
        };
        let texts = quantize.calibration.data.clone();
        ensure!(
            quantize.calibration.arrays.is_empty(),
            "a language model is calibrated on a text file, not on arrays"
        );
        ensure!(
            format.is_some() || texts.is_empty(),
            "`--calibration` needs `--quantize dynamic-int8` or `dynamic-int4`"
        );
        ensure!(language.context.is_none_or(|context| context > 1), "`--context` must be 2 or more");
        Ok(Self {
            is_packaged,
            format,
            texts,
            accepts_ruin: quantize.accept_any_snr,
            adapter: language.lora,
            context: language.context,
            prefills: language.prefill,
        })
    }
}

/// The flags that are given, and that only other models take.
fn foreign_flags(options: &ConvertOptions) -> impl Iterator<Item = &'static str> {
    let (selection, quantize, samples) =
        (&options.selection, &options.quantize, &options.quantize.calibration);
    let flags = [
        ("--inputs", !selection.inputs.is_empty()),
        ("--outputs", !selection.outputs.is_empty()),
        ("--signature", !selection.signatures.is_empty()),
        ("--tags", !selection.tags.is_empty()),
        ("--order", !selection.order.is_empty()),
        ("--input-shape", !options.input_shapes.is_empty()),
        ("--channels-last", options.channels_last),
        ("--raw-images", options.raw_images),
        ("--labels", options.labels.is_some()),
        ("--split-outputs", options.split_outputs),
        ("--target", options.target.is_some()),
        ("--max-arena", options.max_arena.is_some()),
        ("--no-memory-plan", options.no_memory_plan),
        ("--runtime-version", options.runtime_version.is_some()),
        ("--allow-custom-ops", options.allow_custom_ops),
        ("--verify", options.verify),
        ("--report", options.report.is_some()),
        ("--explain", options.explain),
        ("--disable", !options.disable.is_empty()),
        ("--mean", !samples.mean.is_empty()),
        ("--std", !samples.std.is_empty()),
        ("--columns", samples.columns != Default::default()),
        ("--stats", !quantize.statistics.is_empty()),
        ("--default-ranges", quantize.default_range.is_some()),
        ("--io-type", quantize.io_type.or(quantize.input_type).or(quantize.output_type).is_some()),
        ("--fast", quantize.fast),
        ("--strict", quantize.strict),
        ("--min-snr", quantize.min_snr.is_some()),
        ("--recipe", quantize.recipe.is_some()),
        ("--save-recipe", quantize.save_recipe.is_some()),
        ("--keep-quantized-types", quantize.keep_quantized_types),
    ];
    flags.into_iter().filter_map(|(flag, is_given)| is_given.then_some(flag))
}
