//! The StableHLO dialects, their passes and their file formats. Internal to litesmith: no stable API.

mod assertions;
pub mod attrs;
pub mod builder;
pub mod meaning;
pub mod ops;
pub mod passes;
mod portable;
pub mod spot;
mod syntax;

pub use assertions::ShapeAssertions;
use litesmith_ir::{Dialect, Module};
pub use portable::{is_binary, read};

pub static DIALECTS: &[&Dialect] = &[&ops::STABLEHLO, &ops::MHLO, &ops::CHLO, &ops::shape::DIALECT];

/// Whether the module has an op of StableHLO, MHLO or CHLO, or a TensorFlow op that holds such a program.
pub fn is_used_in(module: &Module) -> bool {
    module
        .all_ops()
        .into_iter()
        .any(|op| attrs::Family::of(module.def(op)).is_some() || module.def(op).name == passes::CALL_MODULE)
}
