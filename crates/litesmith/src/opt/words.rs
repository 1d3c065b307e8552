//! The words of a command line in the style of LLVM's tools, where only paths need not be UTF-8.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use clap_lex::OsStrExt;
use litesmith_ir::{Result, error};

pub(crate) enum Word<'a> {
    Input(&'a OsStr),
    /// `-name`, `--name`, or either with `=value`.
    Option {
        name: &'a str,
        value: Option<&'a OsStr>,
    },
}

impl<'a> Word<'a> {
    pub fn of(word: &'a OsStr) -> Result<Self> {
        let bare = word.strip_prefix("--").or_else(|| word.strip_prefix("-"));
        let Some(bare) = bare.filter(|bare| !bare.is_empty()) else { return Ok(Self::Input(word)) };
        Ok(match bare.split_once("=") {
            Some((name, value)) => Self::Option { name: text(name)?, value: Some(value) },
            None if word == "-h" => Self::Option { name: "help", value: None },
            None => Self::Option { name: text(bare)?, value: None },
        })
    }
}

pub(crate) fn text(word: &OsStr) -> Result<&str> {
    word.to_str().ok_or_else(|| error!("the argument `{}` is not UTF-8", word.display()))
}

/// `None` for `-`, which stands for standard input or output.
pub(crate) fn file(word: &OsStr) -> Option<PathBuf> {
    (word != "-").then(|| word.into())
}

/// `None` for standard input.
pub(crate) fn only_input(command: &str, inputs: &[&OsStr]) -> Result<Option<PathBuf>> {
    match inputs {
        [] => Ok(None),
        [only] => Ok(file(only)),
        _ => {
            Err(error!("`{command}` takes one input, but got {}", inputs.join(OsStr::new(" and ")).display()))
        }
    }
}

/// What messages call the input.
pub(crate) fn input_name(path: Option<&Path>) -> String {
    path.map_or("<stdin>".into(), |path| path.display().to_string())
}
