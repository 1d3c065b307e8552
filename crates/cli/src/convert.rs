//! The flags of `litesmith convert`.

use std::path::{Path, PathBuf};

use litesmith::{ConvertOptions, Emit, InputShape, InspectOptions, RuntimeVersion, Target};

use crate::Outcome;

/// The flags that say where the model is to run.
#[derive(clap::Args)]
pub struct Runtime {
    /// The device: micro, ethos-u or gpu
    #[arg(long, value_name = "NAME")]
    pub target: Option<Target>,
    /// The oldest release of TensorFlow Lite that has to run the model, as in 2.14
    #[arg(long, value_name = "VERSION")]
    pub runtime_version: Option<RuntimeVersion>,
}

/// The flags that decide which graph is converted.
#[derive(clap::Args)]
pub struct Shaping {
    /// Cut the model so that the results of these layers or ops are inputs
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    inputs: Vec<String>,
    /// Cut the model so that the results of these layers are its outputs
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    outputs: Vec<String>,
    /// Keep only this signature
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    signature: Vec<String>,
    /// Read the graph of a SavedModel that has these tags
    #[arg(long, value_name = "TAGS", value_delimiter = ',')]
    tags: Vec<String>,
    /// Fix the dynamic dimensions of an input, as in image=1,224,224,3
    #[arg(long, value_name = "NAME=SHAPE")]
    input_shape: Vec<InputShape>,
    /// Make the NCHW images among the inputs and outputs NHWC
    #[arg(long)]
    channels_last: bool,
    /// Make image inputs uint8 pixels, and apply --mean and --std inside the model
    #[arg(long)]
    raw_images: bool,
    #[command(flatten)]
    runtime: Runtime,
    /// Put these inputs and outputs first, in this order
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    order: Vec<String>,
    /// Make an output of each part that a float output is joined from, such as boxes and scores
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
#[command(after_help = "The flags of tflite_convert, such as --saved_model_dir and --output_file, work too.")]
pub struct Convert {
    /// A SavedModel folder, a GraphDef, a .keras, .h5, .onnx, .pt2 or .tflite file, or StableHLO
    model: PathBuf,
    /// The file to write
    #[arg(short, long, value_name = "FILE", required_unless_present = "print_pipeline")]
    output: Option<PathBuf>,
    /// Print the passes, for `opt -pass-pipeline`, and convert nothing
    #[arg(long)]
    print_pipeline: bool,
    #[command(flatten)]
    flags: ConvertFlags,
}

#[derive(clap::Args)]
pub struct ConvertFlags {
    /// The format to write: tflite, c-array, mlir, bytecode or saved-model [default: by the output's extension]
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
    /// Write these labels, one a line, and --mean and --std into the model as LiteRT's metadata
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// Keep TensorFlow ops that have no builtin, for kernels of your own
    #[arg(long)]
    allow_custom_ops: bool,
    /// Compare the written file with the source, and fail if a float result changed
    #[arg(long)]
    verify: bool,
    /// Write a web page with the size and the error of each layer, measured on the samples
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// List the rewrites that fired, and why others did not
    #[arg(long)]
    explain: bool,
    /// Switch a rewrite off
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    disable: Vec<String>,
    #[command(flatten)]
    quantize: crate::quantize::Quantize,
}

impl ConvertFlags {
    pub fn options(self, output: Option<&Path>) -> ConvertOptions {
        let mut options = self.shaping.options();
        options.emit = self.emit.or_else(|| output.and_then(Emit::of_output));
        options.quantize = self.quantize.into();
        options.allow_custom_ops = self.allow_custom_ops;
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
