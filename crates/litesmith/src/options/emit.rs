//! The formats that a conversion can write, and the modes that each can hold.

use std::path::Path;

use litesmith_ir::{Result, error};

use super::Mode;

super::named::named! {
    /// What a conversion writes.
    Emit, "formats" {
        /// A flatbuffer for LiteRT.
        Tflite = "tflite",
        /// A language model with its tokenizer, for LiteRT-LM.
        Litertlm = "litertlm",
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
    (Emit::Litertlm, "litertlm"),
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
    pub(crate) fn choose(asked: Option<Self>, output: &Path, is_standard_output: bool) -> Result<Self> {
        match (asked, Self::of_output(output)) {
            (Some(asked), Some(named)) if asked != named => {
                Err(error!("`--emit {asked}` does not go with the name of the output `{}`", output.display()))
            }
            (Some(format), _) | (_, Some(format)) => Ok(format),
            (None, None) if is_standard_output => Ok(Self::Tflite),
            (None, None) => Err(error!(
                "the output `{}` must end in .tflite, for a language model in .litertlm, or for StableHLO in .mlir or .mlirbc",
                output.display()
            )
            .help("or name its format with `--emit`")),
        }
    }

    pub(crate) fn modes(self) -> &'static [Mode] {
        use Mode::*;
        match self {
            Self::Tflite | Self::CArray => {
                &[Fp16, WeightInt8, DynamicInt8, DynamicInt4, Int8, Int16x8, Int8x4]
            }
            Self::Litertlm => &[DynamicInt8, DynamicInt4],
            Self::Mlir | Self::Bytecode => &[WeightInt8, Int8, Bf16],
            Self::SavedModel => &[Fp16, WeightInt8, Int8, Bf16],
        }
    }

    pub(crate) fn is_tflite(self) -> bool {
        matches!(self, Self::Tflite | Self::CArray)
    }
}
