//! Reading a model in any format, or the part of it that is wanted.

mod cut;
pub(crate) mod endpoints;
mod input_shapes;
mod layers;
mod recognize;
mod runnable;
mod selection;

use std::path::Path;

pub(crate) use cut::freeze;
pub(crate) use input_shapes::SET_INPUT_SHAPES;
pub(crate) use layers::{Names, is_plain};
use litesmith_ir::text::{self, ParseOptions, Source};
use litesmith_ir::{Error, Module, Result, error};
use litesmith_lower::frontend::{Input, Part};
use litesmith_tensor::Blob;
pub(crate) use recognize::Format;
pub(crate) use runnable::{finish, finish_like, reference, runnable};
pub(crate) use selection::choose_signature;

use crate::options::Selection;
use crate::registry::REGISTRY;

pub(crate) fn read(path: &Path) -> Result<Module> {
    read_part(path, &mut Part::default())
}

/// The part of the model that is to be converted.
pub(crate) fn read_selected(path: &Path, selection: &Selection) -> Result<Module> {
    let mut part = selection::part(selection);
    let mut module = read_part(path, &mut part)?;
    selection::apply(&mut module, path, part, selection)?;
    Ok(module)
}

/// Leaves in `part` what the reader has not seen to.
fn read_part(path: &Path, part: &mut Part) -> Result<Module> {
    let name = path.display().to_string();
    let blame = |error: Error| error.context(format!("cannot read `{name}`"));
    let bytes =
        (!path.is_dir()).then(|| Blob::map(path)).transpose().map_err(|cause| blame(error!("{cause}")))?;
    let input = Input { path, bytes };
    match Format::of(&input).map_err(blame)? {
        Format::Of(frontend) => frontend.read(&input, part, &REGISTRY).map_err(blame),
        // These errors carry the file's name already.
        Format::MlirText => {
            let text = String::from_utf8_lossy(input.file()?);
            let source = Source::new(&name, &text);
            text::parse(source, &REGISTRY, ParseOptions::default()).map_err(|error| source.quote_all(error))
        }
    }
}

/// Gives a model and its conversion the same inputs and outputs, so that their results can be compared.
pub(crate) fn match_ends(source: &mut Module, converted: &mut Module) -> Result<()> {
    if litesmith_tfl::passes::has_split_outputs(converted) {
        litesmith_tfl::passes::join_split_outputs(converted, &runnable(source.clone())?);
    }
    litesmith_lower::interface::match_edges(source, converted)
}
