//! Language models as sources for the commands that take any model, such as `inspect`.

use std::path::{Path, PathBuf};

use litesmith_ir::{Dialect, Module, Registry, Result};
use litesmith_lower::frontend::{Frontend, Input, Part};

use crate::container::{Container, is_container};
use crate::{Weights, checkpoint, graph, model};

/// Gives the float graph, with the default context.
pub struct HuggingFace;

impl Frontend for HuggingFace {
    fn description(&self) -> &'static str {
        "a Hugging Face folder"
    }

    fn dialects(&self) -> Vec<&'static Dialect> {
        Vec::new()
    }

    fn recognizes(&self, input: &Input) -> bool {
        checkpoint::is_checkpoint(input.path)
    }

    fn read(&self, input: &Input, _: &mut Part, _: &Registry) -> Result<Module> {
        let decoder = model::load(input.path, None, None)?;
        graph::build(&decoder, &Weights::in_float(&decoder)?, &graph::prefill_lengths(&[], decoder.context)?)
    }

    fn companions(&self, path: &Path) -> Vec<PathBuf> {
        if checkpoint::is_checkpoint(path) { checkpoint::files(path) } else { Vec::new() }
    }
}

/// Gives the graph in a container.
pub struct LitertLm;

impl Frontend for LitertLm {
    fn description(&self) -> &'static str {
        "a .litertlm file"
    }

    fn dialects(&self) -> Vec<&'static Dialect> {
        Vec::new()
    }

    fn recognizes(&self, input: &Input) -> bool {
        input.bytes.as_deref().is_some_and(is_container)
    }

    fn read(&self, input: &Input, _: &mut Part, _: &Registry) -> Result<Module> {
        Container::read(input.file()?)?.graph()
    }
}
