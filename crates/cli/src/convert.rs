//! The flags of `litesmith convert`.

use std::path::{Path, PathBuf};

use litesmith::{ConvertOptions, Emit, InputShape, InspectOptions, RuntimeVersion, Target};

use crate::Outcome;

const COMPILER_WORK: &str = "Compiler work";

/// The flags that say where the model is to run.
#[derive(clap::Args)]
pub struct Runtime {
    /// Where the model is to run: micro (a microcontroller), ethos-u (Arm's NPU) or gpu [default: a CPU]
    #[arg(long, value_name = "NAME")]
    pub target: Option<Target>,
    /// The oldest release of TensorFlow Lite that has to run the model, as in 2.14
    #[arg(long, value_name = "VERSION")]
    pub runtime_version: Option<RuntimeVersion>,
}

/// The flags that decide which graph is converted.
#[derive(clap::Args)]
pub struct Shaping {
    /// Leave out the start of the model: what these layers give becomes its input
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    inputs: Vec<String>,
    /// Leave out the end of the model: what these layers give becomes its output
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    outputs: Vec<String>,
    /// Keep only this signature, which is one of the functions that a SavedModel offers
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    signature: Vec<String>,
    /// Choose among the graphs of a TensorFlow 1 SavedModel, as in serve,gpu
    #[arg(long, value_name = "TAGS", value_delimiter = ',')]
    tags: Vec<String>,
    /// Set the sizes that an input leaves open (None), as in image=1,224,224,3
    #[arg(long, value_name = "NAME=SHAPE")]
    input_shape: Vec<InputShape>,
    /// Take and give images as [batch, height, width, channels], as apps have them, not in PyTorch's order
    #[arg(long)]
    channels_last: bool,
    /// Take a camera's bytes as they are, and apply --mean and --std inside the model
    #[arg(long)]
    raw_images: bool,
    #[command(flatten)]
    runtime: Runtime,
    /// Put these inputs and outputs first, in this order
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    order: Vec<String>,
    /// Where one output joins unlike values, such as boxes and scores, give each its own output
    #[arg(long)]
    split_outputs: bool,
    /// What `--mean_values` and `--std_dev_values` are translated to
    #[arg(long, hide = true, value_parser = named_range)]
    input_range: Vec<(String, (f32, f32))>,
}

fn named_range(text: &str) -> Result<(String, (f32, f32)), &'static str> {
    let (name, range) = text.rsplit_once('=').unwrap_or(("", text));
    Ok((name.into(), crate::quantize::range(range)?))
}

impl From<Runtime> for InspectOptions {
    fn from(flags: Runtime) -> Self {
        let mut options = Self::default();
        options.target = flags.target;
        options.runtime_version = flags.runtime_version;
        options
    }
}

impl Shaping {
    pub fn options(self) -> ConvertOptions {
        let mut options = ConvertOptions::default();
        options.selection.inputs = self.inputs;
        options.selection.outputs = self.outputs;
        options.selection.signatures = self.signature;
        options.selection.tags = self.tags;
        options.selection.order = self.order;
        options.selection.input_ranges = self.input_range;
        options.input_shapes = self.input_shape;
        options.channels_last = self.channels_last;
        options.raw_images = self.raw_images;
        options.split_outputs = self.split_outputs;
        options.target = self.runtime.target;
        options.runtime_version = self.runtime.runtime_version;
        options
    }
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  litesmith convert model.keras -o model.tflite
  litesmith convert model.pt2 -o model.tflite --quantize int8 --calibration samples.npz
  litesmith convert my-model/ -o model.litertlm --quantize dynamic-int4

The flags of tflite_convert, such as --saved_model_dir and --output_file, work too.")]
pub struct Convert {
    /// A .keras, .h5, .pt2, .onnx, .pb or .tflite file, a SavedModel or Hugging Face folder, or an export from JAX
    model: PathBuf,
    /// The file to write: .tflite, .litertlm for a language model, or .h or .cc for a microcontroller
    #[arg(short, long, value_name = "FILE", required_unless_present = "print_pipeline")]
    output: Option<PathBuf>,
    /// Print the passes, for `opt -pass-pipeline`, and convert nothing
    #[arg(long, help_heading = COMPILER_WORK)]
    print_pipeline: bool,
    #[command(flatten)]
    flags: ConvertFlags,
}

#[derive(clap::Args)]
pub struct ConvertFlags {
    /// The format to write: tflite, litertlm, c-array, mlir, bytecode or saved-model [default: by the output's extension]
    #[arg(long, value_name = "FORMAT")]
    emit: Option<Emit>,
    #[command(flatten)]
    shaping: Shaping,
    /// With --target micro: split layers until the model fits this much RAM, as in 65536, 64k or 64KiB
    #[arg(long, value_name = "BYTES", value_parser = crate::byte_size::parse)]
    max_arena: Option<u64>,
    /// With --target micro: let the runtime place the tensors, so that no op works in place
    #[arg(long)]
    no_memory_plan: bool,
    /// Store these class names, one a line, with --mean and --std in the model, where MediaPipe finds them
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// Keep the TensorFlow operations that LiteRT lacks; your app must then implement them
    #[arg(long)]
    allow_custom_ops: bool,
    /// Run the written file and the original on the same inputs, and show how close they are; without --quantize, fail if they differ
    #[arg(long)]
    verify: bool,
    /// Write a web page with the size and the error of each layer, measured on the samples
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// List the optimizations that were made, and why others were not
    #[arg(long, help_heading = COMPILER_WORK)]
    explain: bool,
    /// Switch off an optimization that --explain names
    #[arg(long, help_heading = COMPILER_WORK, value_name = "NAME", value_delimiter = ',')]
    disable: Vec<String>,
    #[command(flatten)]
    quantize: crate::quantize::Quantize,
    #[command(flatten)]
    language: Language,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Language models")]
struct Language {
    /// The most tokens in a conversation; less is faster [default: 4096]
    #[arg(long, value_name = "TOKENS")]
    context: Option<usize>,
    /// How many tokens of a prompt can be read at once [default: 32,128,512]
    #[arg(long, value_name = "TOKENS,...", value_delimiter = ',')]
    prefill: Vec<usize>,
    /// Merge this PEFT adapter into the weights
    #[arg(long, value_name = "FOLDER")]
    lora: Option<PathBuf>,
}

impl ConvertFlags {
    pub fn options(self, output: Option<&Path>) -> ConvertOptions {
        let mut options = self.shaping.options();
        options.emit = self.emit.or_else(|| output.and_then(Emit::of_output));
        options.quantize = self.quantize.into();
        options.allow_custom_ops = self.allow_custom_ops;
        options.language.context = self.language.context;
        options.language.prefill = self.language.prefill;
        options.language.lora = self.language.lora;
        options.max_arena = self.max_arena;
        options.no_memory_plan = self.no_memory_plan;
        options.labels = self.labels;
        options.verify = self.verify;
        options.report = self.report;
        options.explain = self.explain;
        options.disable = self.disable;
        options
    }
}

impl Convert {
    pub fn run(self) -> litesmith::Result<Outcome> {
        let options = self.flags.options(self.output.as_deref());
        let Some(output) = self.output.filter(|_| !self.print_pipeline) else {
            return litesmith::pipeline(&self.model, &options).map(Outcome::text);
        };
        Ok(Outcome::wrote(&output, litesmith::convert(&self.model, &output, &options)?))
    }
}
