//! The formats that a conversion can write, and the modes that each can hold.

use std::path::Path;

use litesmith_ir::{Result, ensure, error};

use super::ConvertOptions;
use crate::output::is_standard_output;
use crate::{Mode, Quantize};

crate::named::named! {
    /// What a conversion writes.
    Emit, "formats" {
        /// A flatbuffer for LiteRT.
        Tflite = "tflite",
        /// StableHLO as text.
        Mlir = "mlir",
        /// StableHLO as MLIR bytecode.
        Bytecode = "bytecode",
        /// A flatbuffer as C source code, for LiteRT for Microcontrollers.
        CArray = "c-array",
        /// A folder that TensorFlow loads.
        SavedModel = "saved-model",
    }
}

const EXTENSIONS: &[(Emit, &str)] = &[
    (Emit::Tflite, "tflite"),
    (Emit::Mlir, "mlir"),
    (Emit::Bytecode, "mlirbc"),
    (Emit::CArray, "c"),
    (Emit::CArray, "cc"),
    (Emit::CArray, "cpp"),
    (Emit::CArray, "h"),
    (Emit::CArray, "hpp"),
];

impl Emit {
    /// The format that the name of `output` ends in.
    pub fn of_output(output: &Path) -> Option<Self> {
        let extension = output.extension()?;
        EXTENSIONS.iter().find(|(_, own)| extension.eq_ignore_ascii_case(own)).map(|entry| entry.0)
    }

    /// The format that was asked for, or else the one that the output's name ends in.
    pub(super) fn choose(asked: Option<Self>, output: &Path) -> Result<Self> {
        match (asked, Self::of_output(output)) {
            (Some(asked), Some(named)) if asked != named => {
                Err(error!("`--emit {asked}` does not go with the name of the output `{}`", output.display()))
            }
            (Some(format), _) | (_, Some(format)) => Ok(format),
            (None, None) if is_standard_output(output) => Ok(Self::Tflite),
            (None, None) => Err(error!(
                "the output `{}` must end in .tflite, or for StableHLO in .mlir or .mlirbc",
                output.display()
            )
            .help("or name its format with `--emit`")),
        }
    }

    fn modes(self) -> &'static [Mode] {
        use Mode::*;
        match self {
            Self::Tflite | Self::CArray => &[Fp16, WeightInt8, DynamicInt8, DynamicInt4, Int8, Int16x8],
            Self::Mlir | Self::Bytecode => &[WeightInt8, Int8, Bf16],
            Self::SavedModel => &[Fp16, WeightInt8, Int8, Bf16],
        }
    }

    /// Finds the options that the format has no use for. `quantize` has the mode of its recipe.
    pub(super) fn check(self, options: &ConvertOptions, quantize: &Quantize) -> Result<()> {
        self.check_mode(quantize.mode)?;
        let is_stablehlo = matches!(self, Self::Mlir | Self::Bytecode);
        ensure!(
            is_stablehlo || !quantize.keep_quantized_types,
            "`--keep-quantized-types` needs an output that ends in .mlir or .mlirbc"
        );
        let is_for_xla = is_stablehlo || self == Self::SavedModel;
        ensure!(!is_for_xla || options.report.is_none(), "`--report` needs an output that ends in .tflite");
        if is_for_xla { quantize.check_for_xla() } else { Ok(()) }
    }

    fn check_mode(self, mode: Option<Mode>) -> Result<()> {
        let Some(mode) = mode.filter(|mode| !self.modes().contains(mode)) else { return Ok(()) };
        let modes: Vec<_> = self.modes().iter().map(Mode::to_string).collect();
        Err(error!("the format `{self}` cannot hold `--quantize {mode}`")
            .help(format!("its modes are {}", modes.join(", "))))
    }
}
