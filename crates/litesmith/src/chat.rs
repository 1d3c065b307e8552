//! `run --prompt`: lets a language model answer.

use std::path::Path;

use litesmith_ir::error;
use litesmith_language::container::Container;
use litesmith_tensor::Blob;

use crate::Result;
use crate::inputs::Inputs;

/// Start from `ChatOptions::default()`, and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChatOptions {
    /// The reply ends here if the model has not ended it.
    pub max_tokens: usize,
}

impl Default for ChatOptions {
    fn default() -> Self {
        Self { max_tokens: 256 }
    }
}

/// The reply of the `.litertlm` file at `model` to `prompt`, with the likeliest token at each step.
///
/// `show` gets the reply piece by piece, as it grows.
pub fn chat(model: &Path, prompt: &str, options: &ChatOptions, mut show: impl FnMut(&str)) -> Result<String> {
    Inputs::watch(&[model], [], |_| {
        let mut answer = || {
            if model.is_dir() {
                return Err(error!("it is a folder").help("convert it to a .litertlm file first"));
            }
            let container = Container::read(&Blob::map(model).map_err(|cause| error!("{cause}"))?)?;
            litesmith_language::generate(&container, prompt, options.max_tokens, &mut show)
        };
        Ok(answer().map_err(|error| error.context(format!("cannot run `{}`", model.display())))?)
    })
}
