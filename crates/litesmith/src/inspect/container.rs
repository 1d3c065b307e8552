//! What a `.litertlm` file holds besides its graph.

use std::fmt;
use std::path::Path;

use indicatif::DecimalBytes;
use litesmith_ir::Result;
use litesmith_language::container::metadata::TokenUnion;
use litesmith_language::container::{self, is_container};
use litesmith_tensor::Blob;
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Container {
    /// Of the format.
    pub version: String,
    pub sections: Vec<ContainerSection>,
    /// The most tokens in a conversation.
    pub context: u32,
    /// Each is a token's number, the numbers of several, or text in quotes.
    pub start_token: Option<String>,
    pub stop_tokens: Vec<String>,
    pub chat_template: String,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ContainerSection {
    pub contents: String,
    pub bytes: u64,
}

impl Container {
    /// `None` for any other kind of model.
    pub(super) fn of(model: &Path) -> Result<Option<Self>> {
        let Some(file) = Blob::map(model).ok().filter(|file| is_container(file)) else { return Ok(None) };
        let container = container::Container::read(&file)?;
        let metadata = container.metadata()?;
        let section = |section: &container::Section| ContainerSection {
            contents: section.description(),
            bytes: section.bytes.len() as u64,
        };
        Ok(Some(Self {
            version: container.version.map(|number| number.to_string()).join("."),
            sections: container.sections.iter().map(section).collect(),
            context: metadata.max_tokens,
            start_token: metadata.start_token.as_ref().map(token),
            stop_tokens: metadata.stop_tokens.iter().map(token).collect(),
            chat_template: metadata.template,
        }))
    }
}

fn token(union: &TokenUnion) -> String {
    match &union.ids {
        Some(listed) => Vec::from_iter(listed.ids.iter().map(u32::to_string)).join(" "),
        None => format!("{:?}", union.text.as_deref().unwrap_or_default()),
    }
}

impl fmt::Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "LiteRT-LM file, version {}", self.version)?;
        for ContainerSection { contents, bytes } in &self.sections {
            writeln!(f, "  {:>10} of {}", DecimalBytes(*bytes).to_string(), contents.escape_debug())?;
        }
        writeln!(f, "  context: {} tokens", self.context)?;
        writeln!(f, "  start token: {}", self.start_token.as_deref().unwrap_or("none"))?;
        writeln!(f, "  stop tokens: {}", self.stop_tokens.join(", "))
    }
}
