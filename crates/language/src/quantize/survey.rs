//! A run of the float model. It finds how each input is scaled, which matrices deserve 8 bits, and the answers
//! that the quantized model is held to.

use litesmith_ir::{Result, ensure};
use litesmith_kernels::reduce::{range, squares};
use litesmith_tensor::Tensor;
use rustc_hash::{FxHashMap, FxHashSet};

use super::balance::Balance;
use super::forward::{self, Projector, tokens_of};
use super::products::Input;
use super::text::Text;
use super::{Progress, scores};
use crate::checkpoint::{Matrix, Rows};
use crate::model::{Decoder, Linear};
use crate::weights::{Format, Weights};

/// The sizes of channels show in far fewer tokens than their correlations.
const SURVEYED_PASSAGES: usize = 4;
/// The share by which 8-bit matrices may grow a 4-bit model.
const GROWTH: f64 = 0.025;

pub(super) struct Survey {
    format: Format,
    studied_tokens: usize,
    balances: Vec<Balance>,
    /// By the name of each matrix that a layer multiplies.
    balance_of: FxHashMap<String, usize>,
    candidates: Vec<Candidate>,
    /// The candidates from this one on belong to the branch that is being computed.
    branch_start: usize,
    widened: FxHashSet<String>,
    /// The float model's log-probability of each token that is held out.
    pub reference: Vec<f64>,
}

/// A matrix that could have 8 bits.
struct Candidate {
    name: String,
    extra_bytes: usize,
    /// The power of the error that its 4 bits add to the stream, as a share of the stream's.
    harm: f32,
}

impl Survey {
    pub fn of(decoder: &Decoder, format: Format, text: &Text, progress: &Progress) -> Result<Self> {
        let step = text.studied.len().div_ceil(SURVEYED_PASSAGES);
        let mut passages: Vec<_> = text.studied.iter().step_by(step).cloned().collect();
        let studied_tokens = passages.iter().map(Vec::len).sum();
        passages.extend(text.held_out.iter().cloned());
        let (balances, balance_of, candidates, widened, reference) = Default::default();
        let mut survey = Self {
            format,
            studied_tokens,
            balances,
            balance_of,
            candidates,
            branch_start: 0,
            widened,
            reference,
        };

        let factors = Weights::default().embedding_factors(decoder);
        let embeddings = forward::embed(&passages, &decoder.embedding, factors.as_deref())?;
        let last = forward::run(decoder, &passages, embeddings, &mut survey, ("running in float", progress))?;
        survey.study(&last, &[&decoder.head.weights])?;
        let held_out = tokens_of(&last, studied_tokens, last.shape()[1] - studied_tokens)?;
        let input = Input::new(&held_out.values()?, held_out.shape()[2]);
        survey.reference = scores(&input, &decoder.head.weights, &text.held_out);
        ensure!(
            survey.reference.iter().all(|score| score.is_finite()),
            "`{}` holds or gives NaN or infinity",
            decoder.head.weights.name
        );
        if text.shows_correlations && format == Format::Int4 {
            survey.widen_the_most_harmful(decoder);
        }
        Ok(survey)
    }

    pub fn balance(&self, matrix: &Matrix) -> Option<&Balance> {
        self.balance_of.get(&matrix.name).map(|&index| &self.balances[index])
    }

    pub fn format(&self, matrix: &Matrix) -> Format {
        if self.widened.contains(&matrix.name) { Format::Int8 } else { self.format.or_wider(matrix.shape()) }
    }

    fn study(&mut self, x: &Tensor, matrices: &[&Matrix]) -> Result<&Balance> {
        let studied = tokens_of(x, 0, self.studied_tokens)?;
        self.balance_of.extend(matrices.iter().map(|matrix| (matrix.name.clone(), self.balances.len())));
        Ok(self.balances.push_mut(Balance::search(&studied.values()?, matrices, self.format)))
    }

    fn widen_the_most_harmful(&mut self, decoder: &Decoder) {
        let total: usize = decoder.matrices().map(|matrix| self.format(matrix).bytes(matrix.shape())).sum();
        let mut room = (total as f64 * GROWTH) as usize;
        let worth = |candidate: &Candidate| candidate.harm / candidate.extra_bytes as f32;
        self.candidates.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
        for candidate in &self.candidates {
            if let Some(left) = room.checked_sub(candidate.extra_bytes) {
                room = left;
                self.widened.insert(candidate.name.clone());
            }
        }
    }
}

impl Projector for Survey {
    fn project(&mut self, x: &Tensor, linears: &[&Linear]) -> Result<Vec<Tensor>> {
        let matrices: Vec<_> = linears.iter().map(|linear| &linear.weights).collect();
        let noise = self.study(x, &matrices)?.noise.clone();
        for (matrix, harm) in matrices.iter().zip(noise) {
            let extra_bytes = Format::Int8.bytes(matrix.shape()) - self.format(matrix).bytes(matrix.shape());
            self.candidates.push(Candidate { name: matrix.name.clone(), extra_bytes, harm });
        }
        let input = Input::new(&x.values()?, x.shape()[2]);
        let project = |linear: &&Linear| {
            let result = input.project(&linear.weights, linear.bias.as_ref())?;
            let (low, high) = range(&result.values()?);
            ensure!(
                low.is_finite() && high.is_finite(),
                "`{}` holds or gives NaN or infinity",
                linear.weights.name
            );
            Ok(result)
        };
        linears.iter().map(project).collect()
    }

    fn joined(&mut self, branch: &Tensor, stream: &Tensor) -> Result<()> {
        let powers = |x: &Tensor| x.values().map(|values| squares(&values, x.shape()[2]));
        let tokens = powers(branch)?.into_iter().zip(powers(stream)?).take(self.studied_tokens);
        let shares = tokens.map(|(branch, stream)| branch / stream.max(f32::MIN_POSITIVE));
        let share = shares.sum::<f32>() / self.studied_tokens as f32;
        self.candidates[self.branch_start..].iter_mut().for_each(|candidate| candidate.harm *= share);
        self.branch_start = self.candidates.len();
        Ok(())
    }
}
