//! Converting for a device or an older runtime: what users can ask, and how it changes the passes.

use std::fmt;
use std::str::FromStr;

use litesmith_ir::{Attr, Module, Pass, Result, Step, ensure, error};
use litesmith_quant as quant;
use litesmith_target::{CHECK_TARGET, Device, FIT_TO_TARGET, FIX_BATCH, Runtime};

use crate::quantize::{CALIBRATE, REPORT_FLOAT};
use crate::{ConvertOptions, Emit, Mode, Quantize};

crate::named::named! {
    /// A runtime that takes only some models.
    Target, "targets" {
        /// LiteRT for Microcontrollers.
        Micro = "micro",
        /// The same, with an Ethos-U for which Vela then compiles the file.
        EthosU = "ethos-u",
        /// LiteRT's GPU delegate.
        Gpu = "gpu",
    }
}

impl Target {
    /// The modes that it has kernels for.
    pub(crate) fn modes(self) -> &'static [Mode] {
        match self {
            Self::Micro | Self::EthosU => &[Mode::Int8, Mode::Int16x8],
            Self::Gpu => &[Mode::Fp16, Mode::DynamicInt8, Mode::Int8],
        }
    }
}

/// A release of TensorFlow Lite, written `2.14`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RuntimeVersion((u8, u8));

impl FromStr for RuntimeVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        litesmith_target::parse_release(text).map(Self)
    }
}

impl fmt::Display for RuntimeVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self((major, minor)) = self;
        write!(f, "{major}.{minor}")
    }
}

/// `None` where any current LiteRT will do.
pub(crate) fn runtime(target: Option<Target>, version: Option<RuntimeVersion>) -> Result<Option<Runtime>> {
    let device = target.map(|target| match target {
        Target::Micro => Device::Micro,
        Target::EthosU => Device::EthosU,
        Target::Gpu => Device::Gpu,
    });
    ensure!(
        version.is_none() || matches!(target, None | Some(Target::Gpu)),
        "`--runtime-version` does not apply to microcontrollers, whose runtime has no releases"
    );
    let runtime = Runtime { device, release: version.map(|version| version.0), awaits_integers: false };
    Ok((target.is_some() || version.is_some()).then_some(runtime))
}

/// The options with the target that `emit` implies. Fails for those that contradict the target.
pub(crate) fn settle(options: &ConvertOptions, emit: Emit) -> Result<ConvertOptions> {
    let target = options.target.or((emit == Emit::CArray).then_some(Target::Micro));
    ensure!(
        runtime(target, options.runtime_version)?.is_none() || [Emit::Tflite, Emit::CArray].contains(&emit),
        "`--target` and `--runtime-version` are about .tflite files, not the format `{emit}`"
    );
    match (target, emit) {
        (Some(Target::EthosU), Emit::CArray) => {
            Err(error!("the Ethos-U runs what Vela makes of a .tflite file, not a C array of it")
                .help("write a .tflite file, compile that with `vela`, and embed the result"))
        }
        (Some(Target::Gpu), Emit::CArray) => Err(error!("`--emit c-array` is for `--target micro`")),
        _ => target.zip(options.quantize.resolved()?.mode).map_or(Ok(()), check_mode),
    }?;
    Ok(ConvertOptions { target, ..options.clone() })
}

fn check_mode((target, mode): (Target, Mode)) -> Result<()> {
    let modes = target.modes();
    if modes.contains(&mode) {
        return Ok(());
    }
    let modes: Vec<_> = modes.iter().map(Mode::to_string).collect();
    Err(error!("`--target {target}` has no kernels for `--quantize {mode}`")
        .help(format!("its modes are {}", modes.join(", "))))
}

/// What a runtime adds to the passes of a conversion. Without one, it adds nothing.
pub(crate) struct Fitting<'a> {
    runtime: Option<Runtime>,
    options: &'a ConvertOptions,
}

impl<'a> Fitting<'a> {
    pub fn new(options: &'a ConvertOptions, source: &Module) -> Result<Self> {
        let metadata = source.attrs(source.root()).get(litesmith_tfl::METADATA).and_then(Attr::as_dict);
        if options.target.is_some()
            && metadata.is_some_and(|all| all.get("OfflineMemoryAllocation").is_some())
        {
            return Err(error!(
                "the file has a plan of its memory, as from Vela, which converting it would break"
            )
            .help("convert the model that it came from"));
        }
        Ok(Self { runtime: runtime(options.target, options.runtime_version)?, options })
    }

    /// The Ethos-U has no floats, so there a float model is quantized unasked.
    pub fn quantize(&self, source: &Module) -> Result<Quantize> {
        let mut quantize = self.options.quantize.resolved()?;
        if self.options.target == Some(Target::EthosU)
            && !quant::is_quantized(source)
            && !quant::was_trained_for_integers(source)
        {
            if quantize.calibration.data.is_empty()
                && quantize.statistics.is_empty()
                && quantize.default_range.is_none()
            {
                return Err(error!(
                    "the Ethos-U computes in integers, which need samples of the model's inputs"
                )
                .help("add `--calibration samples.npz`"));
            }
            quantize.mode.get_or_insert(Mode::Int8);
        }
        Ok(quantize)
    }

    /// A GPU has no kernel for a whole LSTM, but runs its steps.
    pub fn takes_fused_lstm(&self) -> bool {
        self.options.target != Some(Target::Gpu)
    }

    pub fn first_step(&self) -> Option<Step> {
        self.options.target.map(|_| Step::of(&FIX_BATCH))
    }

    fn step(&self, pass: &'static Pass, flag: &str, is_set: bool) -> Result<Option<Step>> {
        let step = if is_set { Step::of(pass).with(flag, true)? } else { Step::of(pass) };
        self.runtime.map(|runtime| runtime.configure(step)).transpose()
    }

    /// The passes that quantize, as the target wants them, between those that fit the model to it.
    pub fn around(&self, quantizing: Vec<Step>) -> Result<Vec<Step>> {
        let fit = |is_early| self.step(&FIT_TO_TARGET, "before-quantization", is_early);
        let is_calibration = |step: &&Step| step.pass.name == CALIBRATE.name;
        let calibrates =
            quantizing.iter().find(is_calibration).is_some_and(|step| step.text("statistics") == "true");
        let strictness = quantizing
            .iter()
            .find(|step| step.pass.name == REPORT_FLOAT.name && step.text("strict") == "true")
            .cloned();
        // Statistics belong to a graph, so only a target may change that, and alike in every mode.
        let mut steps = Vec::from_iter(fit(true)?.filter(|_| calibrates && self.options.target.is_some()));
        for step in quantizing {
            steps.extend(self.adapted(step)?);
        }
        let asked = &self.options.quantize;
        if self.options.target == Some(Target::EthosU)
            && [asked.io_type, asked.input_type, asked.output_type] == [None; 3]
        {
            steps.push(Step::of(&quant::POST_QUANTIZE));
        }
        steps.extend(fit(false)?);
        // Fitting computes in float what the runtime has no integer kernel for.
        steps.extend(strictness.filter(|_| self.runtime.is_some()));
        // Layers that share a mask each got a broadcast of it.
        steps
            .extend((self.options.target == Some(Target::Gpu)).then(|| Step::of(&litesmith_ir::passes::CSE)));
        Ok(steps)
    }

    fn adapted(&self, step: Step) -> Result<Option<Step>> {
        let has = |name: &str| step.pass.options.iter().any(|option| option.name == name);
        let makes_hybrids = [&quant::USE_EMBEDDING_LOOKUP, &quant::PREPARE_DYNAMIC_RANGE]
            .iter()
            .any(|pass| pass.name == step.pass.name);
        match self.options.target {
            Some(Target::Micro | Target::EthosU) if makes_hybrids => Ok(None),
            Some(Target::EthosU) if has("float-activations") => {
                step.with("float-activations", false).map(Some)
            }
            Some(Target::EthosU) if has("float-normalization") => {
                step.with("float-normalization", false).map(Some)
            }
            Some(Target::EthosU) if has("prefer-integers") => step.with("prefer-integers", true).map(Some),
            // The delegate widens a layer's weights itself, but takes no op that does.
            Some(Target::Gpu) if has("ops-blocklist") => step.with("ops-blocklist", "").map(Some),
            _ => Ok(Some(step)),
        }
    }

    pub fn last_step(&self) -> Result<Option<Step>> {
        self.step(&CHECK_TARGET, "allow-custom-ops", self.options.allow_custom_ops)
    }
}
