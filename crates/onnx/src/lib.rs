//! The front end for ONNX files. Internal to litesmith: no stable API.
//!
//! `file` reads the messages and maps the weights, `import` makes a module with an op for each node, and `lower` turns
//! those into tfl ops. A file need not say what type a node gives, so types are known only once it is lowered.

mod dialect;
mod file;
mod import;
mod lower;
mod sizes;

use std::path::{Path, PathBuf};

use litesmith_ir::{Dialect, Module, Pipeline, Registry, Result};
use litesmith_lower::frontend::{Destination, Evaluation, Frontend, Input, Lowering, Part};
use litesmith_lower::toolkit::narrow::NARROW_INDICES;
pub use lower::{LEGALIZE_ONNX, LegalizeOnnx, known_ops};
pub use sizes::MATCH_NAMED_SIZES;

pub struct Onnx;

impl Frontend for Onnx {
    fn description(&self) -> &'static str {
        "an .onnx file"
    }

    fn dialects(&self) -> Vec<&'static Dialect> {
        vec![&dialect::ONNX]
    }

    fn recognizes(&self, input: &Input) -> bool {
        input.bytes.as_deref().is_some_and(file::is_onnx)
    }

    fn read(&self, input: &Input, part: &mut Part, _: &Registry) -> Result<Module> {
        let model = file::decode(input.file()?)?;
        import::import(&model, &mut file::Weights::new(input.file()?, input.path), part)
    }

    fn companions(&self, path: &Path) -> Vec<PathBuf> {
        file::external_files(path)
    }

    fn weight_bits(&self, module: &Module) -> Option<u32> {
        module.attrs(module.root()).get(dialect::WEIGHT_BITS)?.as_int()?.try_into().ok()
    }

    fn lowering(&self, module: &Module, _: Destination) -> Option<Lowering> {
        let (sizing, mut to_tfl) = (Pipeline::of(&[&MATCH_NAMED_SIZES]), strict_lowering());
        to_tfl.add(&[&NARROW_INDICES]);
        module.has_dialect(dialect::ONNX.name).then_some(Lowering { sizing, to_tfl, ..Lowering::default() })
    }

    fn evaluation(&self, module: &Module) -> Evaluation {
        if !module.has_dialect(dialect::ONNX.name) {
            return Evaluation::default();
        }
        let unwrapping = Pipeline::of(&[&MATCH_NAMED_SIZES, &LEGALIZE_ONNX]);
        Evaluation { unwrapping, finishing: strict_lowering(), ..Evaluation::default() }
    }
}

fn strict_lowering() -> Pipeline {
    let mut pipeline = Pipeline::of(&[&MATCH_NAMED_SIZES]);
    pipeline.push(LEGALIZE_ONNX.with(LegalizeOnnx { strict: true }));
    pipeline
}
