//! Choosing a model's integers: a survey in float, the rounding, and a measurement of the result.
//!
//! Each of the three goes through the layers in turn, and holds one layer's activations and one matrix at a time.

mod accuracy;
mod balance;
mod compensation;
mod forward;
mod products;
mod rounding;
mod spill;
mod survey;
mod text;

use std::fs::File;

pub use accuracy::Accuracy;
use litesmith_ir::{Interrupt, Result};
pub use text::Text;

use self::balance::Balance;
use self::products::Input;
use self::spill::Spill;
use self::survey::Survey;
use self::text::Passage;
use crate::checkpoint::Rows;
use crate::model::Decoder;
use crate::weights::{Format, Weights};

/// Is told the step, how many of its parts are done, and how many it has.
pub type Progress<'a> = dyn Fn(&'static str, usize, usize) + 'a;

/// `scratch` is an empty file, which holds the result's data.
pub fn quantize(
    decoder: &Decoder,
    format: Format,
    text: &Text,
    scratch: File,
    progress: &Progress,
) -> Result<(Weights, Accuracy)> {
    text.check(decoder.vocabulary())?;
    let survey = Survey::of(decoder, format, text, progress)?;
    let mut spill = Spill::new(scratch);
    if text.shows_correlations {
        compensation::round_all(decoder, &survey, &text.studied, &mut spill, progress)?;
    }
    let left: Vec<_> = decoder.matrices().filter(|matrix| !spill.has(&matrix.name)).collect();
    for (index, matrix) in left.iter().enumerate() {
        Interrupt::check()?;
        progress("rounding", index, left.len());
        let even = Balance::even(matrix.shape()[1]);
        let balance = survey.balance(matrix).unwrap_or(&even);
        let rounded = rounding::round(matrix, survey.format(matrix), balance, &[])?;
        spill.push(&matrix.name, &rounded, balance.input_factors())?;
    }
    let weights = spill.finish()?;
    let accuracy = accuracy::measure(decoder, &weights, &text.held_out, &survey.reference, progress)?;
    Ok((weights, accuracy))
}

/// The log-probability of each token of `passages` but the first ones. `input` is the head's.
fn scores(input: &Input, head: &impl Rows, passages: &[Passage]) -> Vec<f64> {
    let next_tokens =
        passages.iter().flat_map(|passage| passage[1..].iter().copied().map(Some).chain([None]));
    let targets: Vec<u32> = next_tokens.clone().map(Option::unwrap_or_default).collect();
    let scores = input.log_probabilities(head, &targets);
    scores.into_iter().zip(next_tokens).filter_map(|(score, next)| next.map(|_| score)).collect()
}
