//! `.tflite` files, whose ops need no lowering.

use litesmith_ir::{Dialect, Module, Registry, Result};
use litesmith_lower::frontend::{Frontend, Input, Part};

pub(super) struct Tflite;

impl Frontend for Tflite {
    fn description(&self) -> &'static str {
        "a .tflite file"
    }

    fn dialects(&self) -> Vec<&'static Dialect> {
        litesmith_tfl::DIALECTS.to_vec()
    }

    fn recognizes(&self, input: &Input) -> bool {
        input.bytes.as_deref().is_some_and(litesmith_tfl::is_tflite)
    }

    fn read(&self, input: &Input, _: &mut Part, _: &Registry) -> Result<Module> {
        litesmith_tfl::read(input.file()?.clone(), &Default::default())
    }
}
