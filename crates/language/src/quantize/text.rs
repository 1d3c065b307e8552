//! The passages that a model reads while it is quantized.

use litesmith_ir::{Result, ensure};

use crate::chat::Tokenizer;

/// The channels with large activations are the same in all text, so a few lines find them.
const BUILT_IN_STUDIED: &str = "Could you tell me why the 3 oldest bridges in Lyon were rebuilt after 1944?\n\
    Sure! Most had been damaged, and traffic had grown.\n\n\
    def mean(values):\n    return sum(values) / len(values)\n\n\
    Doctors advise rest, water and sleep when a fever lasts. Merci, à demain. 你好";
const BUILT_IN_HELD_OUT: &str = "The ferry leaves the harbour at seven in the morning, and reaches the island two hours \
    later. In winter, when the sea is rough, it may not sail at all, so the people who live there keep enough food in \
    the house for a week or more.";

const PASSAGE_TOKENS: usize = 512;
/// Enough for the tokens of a passage in nearly any language.
const PASSAGE_BYTES: usize = 8 * PASSAGE_TOKENS;
/// About what the tokens of a passage take in English.
const USUAL_PASSAGE_BYTES: usize = 4 * PASSAGE_TOKENS;
/// Time and memory grow with this, and accuracy hardly beyond it.
const MAX_PASSAGES: usize = 18;
/// One passage of so many is kept for measuring.
const HELD_OUT_PERIOD: usize = 9;
const MIN_BYTES: usize = 1000;

pub type Passage = Vec<u32>;

pub struct Text {
    /// What scales and roundings are fitted to.
    pub(super) studied: Vec<Passage>,
    /// What the result is measured on.
    pub(super) held_out: Vec<Passage>,
    /// Whether there is enough of it to tell how the inputs of a layer vary together.
    pub(super) shows_correlations: bool,
}

impl Text {
    pub fn built_in(tokenizer: &Tokenizer) -> Result<Self> {
        let studied = vec![passage(tokenizer, BUILT_IN_STUDIED)?];
        Ok(Self {
            studied,
            held_out: vec![passage(tokenizer, BUILT_IN_HELD_OUT)?],
            shows_correlations: false,
        })
    }

    /// Passages from evenly spaced places in `text`.
    pub fn sampled_from(text: &str, tokenizer: &Tokenizer) -> Result<Self> {
        let text = text.trim();
        ensure!(
            text.len() >= MIN_BYTES,
            "the text has {} bytes, and calibration needs {MIN_BYTES}",
            text.len()
        );
        let count = (text.len() / USUAL_PASSAGE_BYTES).clamp(2, MAX_PASSAGES);
        let spacing = text.len() / count;
        let mut all = Self { studied: Vec::new(), held_out: Vec::new(), shows_correlations: true };
        for index in 0..count {
            let [start, end] =
                [0, spacing.min(PASSAGE_BYTES)].map(|at| text.floor_char_boundary(index * spacing + at));
            let side = if index % HELD_OUT_PERIOD == 1 { &mut all.held_out } else { &mut all.studied };
            side.push(passage(tokenizer, &text[start..end])?);
        }
        Ok(all)
    }

    pub(super) fn check(&self, vocabulary: usize) -> Result<()> {
        let highest = self.studied.iter().chain(&self.held_out).flatten().max().copied().unwrap_or(0);
        ensure!(
            (highest as usize) < vocabulary,
            "the tokenizer gives the token {highest}, but the model has only {vocabulary} tokens"
        );
        Ok(())
    }
}

fn passage(tokenizer: &Tokenizer, text: &str) -> Result<Passage> {
    let mut tokens = Vec::from_iter(tokenizer.start_token()?);
    tokens.extend(tokenizer.encode(text)?);
    tokens.truncate(PASSAGE_TOKENS);
    ensure!(tokens.len() > 1, "the tokenizer finds no words in a passage of the text");
    Ok(tokens)
}
