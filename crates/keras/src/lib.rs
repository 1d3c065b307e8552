//! Keras's `.keras` and `.h5` files, of Keras 2 and 3. Internal to litesmith: no stable API.
//!
//! Such a file holds no graph of ops, only each layer's settings and weights. So there is no dialect here: `file`
//! opens it, `model` finds its layers, and `emit` builds the tfl ops that `layers` and `operations` define for them.

mod call;
mod emit;
mod file;
mod item;
mod layers;
mod model;
mod operations;
mod version;

use std::path::{Path, PathBuf};

use litesmith_ir::{Dialect, Module, Registry, Result};
use litesmith_lower::frontend::{Frontend, Input, Part};

use crate::model::Model;

pub struct Keras;

impl Frontend for Keras {
    fn description(&self) -> &'static str {
        "a .keras or .h5 file"
    }

    fn dialects(&self) -> Vec<&'static Dialect> {
        Vec::new()
    }

    fn recognizes(&self, input: &Input) -> bool {
        file::is_keras(input)
    }

    fn read(&self, input: &Input, part: &mut Part, _: &Registry) -> Result<Module> {
        emit::module(&Model::new(&file::open(input)?)?, part)
    }

    fn companions(&self, path: &Path) -> Vec<PathBuf> {
        file::unzipped_members(path)
    }
}
