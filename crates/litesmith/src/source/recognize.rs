//! Telling a model's format from its content.

use litesmith_ir::{Error, Result, error};
use litesmith_lower::frontend::{Frontend, Input};

use crate::frontends::FRONTENDS;
use crate::registry::REGISTRY;

pub(crate) enum Format {
    Of(&'static dyn Frontend),
    /// It may hold the ops of any front end.
    MlirText,
}

impl Format {
    /// Fails with what the input is instead, where we can tell.
    pub fn of(input: &Input) -> Result<Self> {
        if let Some(&frontend) = FRONTENDS.iter().find(|frontend| frontend.recognizes(input)) {
            return Ok(Self::Of(frontend));
        }
        let mismatch = FRONTENDS.iter().find_map(|frontend| frontend.explain_mismatch(input, &REGISTRY));
        let bytes = input.bytes.as_deref();
        if let Some(error) = mismatch.or_else(|| bytes.and_then(explain_other_file)) {
            return Err(error);
        }
        if bytes.is_some_and(|bytes| std::str::from_utf8(bytes).is_ok()) {
            return Ok(Self::MlirText);
        }
        let known: Vec<_> = FRONTENDS.iter().map(|frontend| frontend.description()).collect();
        Err(error!("it is not a model in a format that litesmith knows")
            .help(format!("give {}, or MLIR text in UTF-8", known.join(", "))))
    }
}

/// The files that users take for models.
fn explain_other_file(bytes: &[u8]) -> Option<Error> {
    Some(match bytes {
        [] => error!("it is empty"),
        [b'P', b'K', 3, 4, ..] | [0x1f, 0x8b, ..] => {
            error!("it is an archive").help("unpack it, and name the model inside")
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => error!("it is text in UTF-16").help("save it as UTF-8"),
        _ if bytes.starts_with(b"version https://git-lfs") => {
            error!("it is a Git LFS pointer, not the file itself").help("fetch the file with `git lfs pull`")
        }
        _ => return None,
    })
}
