//! Running the weights that will be written, and comparing their answers with the float model's.

use litesmith_ir::Result;
use litesmith_tensor::Tensor;

use super::forward::{self, Projector};
use super::products::Input;
use super::text::Passage;
use super::{Progress, scores};
use crate::checkpoint::Matrix;
use crate::model::{Decoder, Linear};
use crate::weights::{Rounded, Stored, Weights};

/// A model that is this many times as perplexed as the float one no longer writes sense.
const RUINED_RATIO: f64 = 3.0;
/// Up to this divergence, the usual token's probability moves by less than a fifth.
const GOOD_DIVERGENCE: f64 = 0.18;

pub struct Accuracy {
    pub tokens: usize,
    pub perplexity: f64,
    pub float_perplexity: f64,
    /// The mean distance between the two models' log-probabilities of the right token.
    pub divergence: f64,
}

impl Accuracy {
    pub fn is_ruined(&self) -> bool {
        self.perplexity.is_nan() || self.perplexity > RUINED_RATIO * self.float_perplexity
    }

    pub fn is_good(&self) -> bool {
        self.divergence <= GOOD_DIVERGENCE
    }
}

pub(super) fn measure(
    decoder: &Decoder,
    weights: &Weights,
    passages: &[Passage],
    reference: &[f64],
    progress: &Progress,
) -> Result<Accuracy> {
    let mut written = Written(weights);
    let factors = weights.embedding_factors(decoder);
    let embeddings = forward::embed(passages, written.rounded(&decoder.embedding), factors.as_deref())?;
    let last = forward::run(decoder, passages, embeddings, &mut written, ("measuring", progress))?;
    let head = &decoder.head.weights;
    let own = scores(&written.input(&last, head)?, written.rounded(head), passages);

    let tokens = own.len();
    let perplexity = |scores: &[f64]| (-scores.iter().sum::<f64>() / tokens as f64).exp();
    let distance: f64 = own.iter().zip(reference).map(|(own, reference)| (own - reference).abs()).sum();
    let divergence = distance / tokens as f64;
    Ok(Accuracy { tokens, perplexity: perplexity(&own), float_perplexity: perplexity(reference), divergence })
}

struct Written<'a>(&'a Weights);

impl<'a> Written<'a> {
    fn rounded(&self, matrix: &Matrix) -> &'a Rounded {
        let Stored::Rounded(rounded) = &self.0.matrices[&matrix.name] else {
            unreachable!("all are rounded")
        };
        rounded
    }

    fn input(&self, x: &Tensor, matrix: &Matrix) -> Result<Input> {
        Ok(Input::rounded(&x.values()?, x.shape()[2], self.0.input_factors(matrix)))
    }
}

impl Projector for Written<'_> {
    fn project(&mut self, x: &Tensor, linears: &[&Linear]) -> Result<Vec<Tensor>> {
        let input = self.input(x, &linears[0].weights)?;
        linears
            .iter()
            .map(|linear| input.project(self.rounded(&linear.weights), linear.bias.as_ref()))
            .collect()
    }
}
