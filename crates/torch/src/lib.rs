//! The front end for PyTorch's `.pt2` files. Internal to litesmith: no stable API.
//!
//! `file` reads the archive, `import` makes a module of ATen ops without mutation from it, and `lower` turns those
//! into tfl ops. The ops have no evaluator of their own: `run` computes them as they were lowered, with nothing fused.

mod dialect;
mod file;
mod import;
mod lower;
mod sizes;

use litesmith_ir::{Dialect, Error, Module, Pipeline, Registry, Result};
use litesmith_lower::frontend::{Destination, Evaluation, Frontend, Input, Lowering, Part};
use litesmith_lower::toolkit::narrow::NARROW_INDICES;
pub use lower::{LEGALIZE_ATEN, LegalizeAten, known_ops};
pub use sizes::CHECK_INPUT_SIZES;

pub struct PyTorch;

impl Frontend for PyTorch {
    fn description(&self) -> &'static str {
        "a .pt2 file"
    }

    fn dialects(&self) -> Vec<&'static Dialect> {
        vec![&dialect::ATEN, &dialect::TORCH]
    }

    fn recognizes(&self, input: &Input) -> bool {
        input.bytes.as_ref().is_some_and(file::is_exported_program)
    }

    fn explain_mismatch(&self, input: &Input, _: &Registry) -> Option<Error> {
        file::explain_other_file(input.bytes.as_ref()?)
    }

    fn read(&self, input: &Input, _: &mut Part, _: &Registry) -> Result<Module> {
        let (program, mut weights) = file::read(input.file()?)?;
        import::import(&program, &mut weights)
    }

    fn lowering(&self, module: &Module, _: Destination) -> Option<Lowering> {
        let mut to_tfl = strict_lowering();
        to_tfl.add(&[&NARROW_INDICES]);
        dialect::is_used_in(module).then_some(Lowering { to_tfl, ..Lowering::default() })
    }

    fn evaluation(&self, module: &Module) -> Evaluation {
        if !dialect::is_used_in(module) {
            return Evaluation::default();
        }
        let unwrapping = Pipeline::of(&[&CHECK_INPUT_SIZES, &LEGALIZE_ATEN]);
        Evaluation { unwrapping, finishing: strict_lowering(), ..Evaluation::default() }
    }
}

fn strict_lowering() -> Pipeline {
    let mut pipeline = Pipeline::of(&[&CHECK_INPUT_SIZES]);
    pipeline.push(LEGALIZE_ATEN.with(LegalizeAten { strict: true }));
    pipeline
}
