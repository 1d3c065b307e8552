//! Outputs that stay StableHLO: `.mlir` text and `.mlirbc` bytecode.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use litesmith_ir::text::{self, PrintOptions};
use litesmith_ir::{Module, Result, bytecode, error};

use crate::output::failure;
use crate::registry::REGISTRY;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Text,
    Bytecode,
}

impl Form {
    pub fn write(self, module: &Module, file: &mut File, output: &Path) -> Result<()> {
        let is_foreign = |dialect: &&str| !matches!(*dialect, "stablehlo" | "chlo" | "shape" | "func");
        if let Some(dialect) =
            module.all_ops().into_iter().map(|op| module.def(op).dialect()).find(is_foreign)
        {
            let error = error!(
                "only StableHLO can be written to `{}`, but the model has `{dialect}` ops",
                output.display()
            );
            return Err(
                error.help("name an output that ends in .tflite, or print the model with `litesmith opt`")
            );
        }
        let mut file = BufWriter::new(file);
        match self {
            Self::Bytecode => bytecode::write(module, &REGISTRY, &mut file)?,
            Self::Text => {
                let text = text::print(module, &REGISTRY, PrintOptions::default())?;
                file.write_all(text.as_bytes()).map_err(|cause| failure(output, cause))?;
            }
        }
        file.flush().map_err(|cause| failure(output, cause))
    }
}
