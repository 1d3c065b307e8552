//! What `inspect` shows of LiteRT's model metadata.

use std::fmt;

use litesmith_ir::Module;
use litesmith_tfl::{Content, Description, TensorDescription};
use serde::Serialize;

const MAX_LABELS_SHOWN: usize = 5;

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Metadata {
    pub name: String,
    /// In the order of the model's own.
    pub inputs: Vec<TensorMetadata>,
    pub outputs: Vec<TensorMetadata>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TensorMetadata {
    pub name: String,
    /// `features`, `image`, `audio` or `boxes`.
    pub content: String,
    /// The model takes `(pixel - mean) / std`. Both are empty where the metadata does not say.
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
    pub sample_rate: Option<u32>,
    pub labels: Vec<String>,
}

impl Metadata {
    /// `None` if the model has none that can be read.
    pub(super) fn of(module: &Module) -> Option<Self> {
        let Description { name, inputs, outputs } = Description::of(module).ok()??;
        let [inputs, outputs] =
            [inputs, outputs].map(|side| side.into_iter().map(TensorMetadata::new).collect());
        Some(Self { name, inputs, outputs })
    }
}

impl TensorMetadata {
    fn new(TensorDescription { name, content, normalization, labels, .. }: TensorDescription) -> Self {
        let (mean, std) = normalization.unwrap_or_default();
        let (content, sample_rate) = match content {
            Content::Features => ("features", None),
            Content::Image { .. } => ("image", None),
            Content::Audio { sample_rate, .. } => ("audio", Some(sample_rate)),
            Content::Boxes => ("boxes", None),
        };
        Self { name, content: content.into(), mean, std, sample_rate, labels }
    }
}

impl fmt::Display for TensorMetadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name.escape_debug(), self.content)?;
        if !self.mean.is_empty() {
            write!(f, ", mean {:?}, std {:?}", self.mean, self.std)?;
        }
        self.sample_rate.iter().try_for_each(|rate| write!(f, ", {rate} Hz"))?;
        if !self.labels.is_empty() {
            let shown =
                self.labels.iter().take(MAX_LABELS_SHOWN).map(|label| label.escape_debug().to_string());
            let more = if self.labels.len() > MAX_LABELS_SHOWN { ", …" } else { "" };
            write!(f, ", {} labels: {}{more}", self.labels.len(), Vec::from_iter(shown).join(", "))?;
        }
        Ok(())
    }
}

impl fmt::Display for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "metadata {}", self.name.escape_debug())?;
        self.inputs.iter().try_for_each(|input| writeln!(f, "  input  {input}"))?;
        self.outputs.iter().try_for_each(|output| writeln!(f, "  output {output}"))
    }
}
