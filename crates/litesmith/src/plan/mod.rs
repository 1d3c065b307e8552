//! Flags, recipe and target, resolved once into values that agree with each other.

mod language;
mod quantization;

pub(crate) use language::LanguagePlan;
use litesmith_devices::Runtime;
use litesmith_ir::{Result, Session, ensure, error};
use litesmith_lower::interface::Int32Io;
pub(crate) use quantization::Quantization;

use crate::options::{self, ConvertOptions, Emit, IoType, Mode, Quantize, Target};
use crate::registry::REGISTRY;
use crate::{Error, names, shipping};

#[derive(Clone)]
pub(crate) struct Plan {
    /// As they were given. Where a field below resolves one, only messages may use it.
    pub options: ConvertOptions,
    pub emit: Emit,
    /// The one that was named, or that `emit` implies.
    pub target: Option<Target>,
    /// `None` where any current LiteRT will do.
    pub runtime: Option<Runtime>,
    pub quantization: Quantization,
    /// The sides on which int64 becomes int32, if there are any.
    pub int32_io: Option<Int32Io>,
    /// Those of `--labels`.
    pub labels: Option<Vec<String>>,
    /// The rewrites that are switched off.
    pub disabled: Vec<&'static str>,
}

impl Plan {
    /// Fails for all that is wrong whatever the model.
    pub fn new(options: &ConvertOptions, emit: Emit) -> crate::Result<Self> {
        let mut options = options.clone();
        options.quantize.calibration.preparation.may_be_channels_first = options.channels_last;
        let target = options.target.or((emit == Emit::CArray).then_some(Target::Micro));
        let quantization = Quantization::new(&options.quantize, target)?;
        let runtime = options::runtime(target, options.runtime_version).map_err(Error::usage)?;
        let disabled = options.disable.iter().map(|name| names::rewrite(name.trim()));
        let disabled = disabled.collect::<Result<_>>().map_err(Error::usage)?;
        let int32_io = int32_io(&options.quantize);
        let labels = options.labels.as_deref().map(shipping::read_labels).transpose()?;
        let plan = Self { options, emit, target, runtime, quantization, int32_io, labels, disabled };
        plan.check().map_err(Error::usage)?;
        Ok(plan)
    }

    pub fn session(&self) -> Session {
        let mut session = Session::new(&REGISTRY);
        self.disabled.iter().for_each(|rewrite| session.disable(rewrite));
        if self.options.explain {
            session.explain();
        }
        session
    }

    fn check(&self) -> Result<()> {
        self.check_format()?;
        self.check_target()?;
        if let Some(io) =
            self.quantization.io_types[0].filter(|&io| self.options.raw_images && io != IoType::Uint8)
        {
            return Err(error!("`--raw-images` makes the images uint8, so the inputs cannot be {io}")
                .help(format!("ask for the outputs alone with `--output-type {io}`")));
        }
        self.quantization.check(&self.options.quantize)?;
        ensure!(
            self.options.report.is_none() || self.quantization.has_samples(),
            "`--report` needs samples to measure on: add `--calibration`"
        );
        Ok(())
    }

    fn check_format(&self) -> Result<()> {
        let (emit, quantization) = (self.emit, &self.quantization);
        ensure!(
            emit != Emit::Litertlm && self.options.language == Default::default(),
            "a .litertlm output, `--context`, `--prefill` and `--lora` need a language model: a Hugging Face folder \
             with a `config.json`"
        );
        if let Some(mode) = quantization.mode.filter(|mode| !emit.modes().contains(mode)) {
            return Err(
                error!("the format `{emit}` cannot hold `--quantize {mode}`").help(list_modes(emit.modes()))
            );
        }
        ensure!(
            matches!(emit, Emit::Mlir | Emit::Bytecode) || !quantization.keeps_quantized_types,
            "`--keep-quantized-types` needs an output that ends in .mlir or .mlirbc"
        );
        if emit.is_tflite() {
            return Ok(());
        }
        ensure!(!self.options.split_outputs, "`--split-outputs` needs an output that ends in .tflite");
        ensure!(self.options.report.is_none(), "`--report` needs an output that ends in .tflite");
        ensure!(
            self.labels.is_none() && !self.options.raw_images,
            "`--labels` and `--raw-images` need an output that ends in .tflite"
        );
        ensure!(!self.options.channels_last, "`--channels-last` needs an output that ends in .tflite");
        ensure!(self.int32_io.is_none(), "`--io-type` needs an output that ends in .tflite");
        ensure!(
            self.runtime.is_none(),
            "`--target` and `--runtime-version` are about .tflite files, not the format `{emit}`"
        );
        quantization.check_for_xla()
    }

    fn check_target(&self) -> Result<()> {
        let micro_flags = [
            ("--max-arena", self.options.max_arena.is_some()),
            ("--no-memory-plan", self.options.no_memory_plan),
        ];
        for (flag, is_given) in micro_flags {
            ensure!(!is_given || self.target == Some(Target::Micro), "`{flag}` needs `--target micro`");
        }
        match (self.target, self.emit, self.quantization.mode) {
            (Some(Target::EthosU), Emit::CArray, _) => {
                Err(error!("the Ethos-U runs what Vela makes of a .tflite file, not a C array of it")
                    .help("write a .tflite file, compile that with `vela`, and embed the result"))
            }
            (Some(Target::Gpu), Emit::CArray, _) => Err(error!("`--emit c-array` is for `--target micro`")),
            (Some(target), _, Some(mode)) if !target.modes().contains(&mode) => {
                Err(error!("`--target {target}` has no kernels for `--quantize {mode}`")
                    .help(list_modes(target.modes())))
            }
            _ => Ok(()),
        }
    }
}

fn int32_io(flags: &Quantize) -> Option<Int32Io> {
    let [inputs, outputs] =
        [flags.input_type, flags.output_type].map(|own| [own, flags.io_type].contains(&Some(IoType::Int32)));
    (inputs || outputs).then_some(Int32Io { inputs, outputs })
}

fn list_modes(modes: &[Mode]) -> String {
    let names: Vec<_> = modes.iter().map(Mode::to_string).collect();
    format!("its modes are {}", names.join(", "))
}
