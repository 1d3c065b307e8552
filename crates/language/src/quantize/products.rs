//! Multiplying activations by a matrix that is read a few rows at a time.

use bytemuck::{cast_slice, cast_slice_mut};
use litesmith_ir::Result;
use litesmith_kernels::matmul::{Packed, multiply};
use litesmith_kernels::quantize::scale_columns;
use litesmith_kernels::reduce::{Fold, reduce};
use litesmith_kernels::{Clamp, copy, unary};
use litesmith_tensor::Tensor;

use crate::checkpoint::Rows;

/// The input of linear layers. It is the side that gets packed, as it is far smaller than their weights.
pub(super) struct Input {
    tokens: usize,
    packed: Packed,
}

impl Input {
    /// `values` has a row of `width` for each token.
    pub fn new(values: &[f32], width: usize) -> Self {
        let tokens = values.len() / width;
        Self { tokens, packed: Packed::new(values, width, tokens, [1, width]) }
    }

    /// What LiteRT's kernels make of it: they round each token to 8 bits.
    pub fn rounded(values: &[f32], width: usize, factors: Option<&[f32]>) -> Self {
        let mut values = values.to_vec();
        if let Some(factors) = factors {
            scale_columns(&mut values, factors);
        }
        values.chunks_exact_mut(width).for_each(litesmith_kernels::quantize::round_asymmetrically);
        Self::new(&values, width)
    }

    /// `[rows, tokens]`
    fn times(&self, rows: &[f32]) -> Vec<f32> {
        let mut products = vec![0.0; rows.len() / self.packed.depth() * self.tokens];
        multiply(rows, &self.packed, None, Clamp::NONE, &mut products);
        products
    }

    /// `[1, tokens, outputs]`
    pub fn project(&self, weights: &impl Rows, bias: Option<&Tensor>) -> Result<Tensor> {
        let (tokens, [outputs, _]) = (self.tokens, weights.shape());
        let transposed = weights.map_chunks(|_, rows| self.times(rows)).concat();
        weights.release_pages();
        let bias = bias.map(Tensor::values::<f32>).transpose()?;
        Ok(Tensor::build(&[1, tokens, outputs], |result: &mut [f32]| {
            let (strides, shape) = ([1, tokens as isize], [tokens, outputs]);
            copy::strided(
                size_of::<f32>(),
                cast_slice(&transposed),
                0,
                &strides,
                &shape,
                cast_slice_mut(result),
            );
            if let Some(bias) = bias {
                result.iter_mut().zip(bias.iter().cycle()).for_each(|(value, bias)| *value += bias);
            }
        })?)
    }

    /// The logarithm of the probability that `head` gives to each token's target. The logits of all tokens would
    /// take gigabytes, so each part of the vocabulary is summed up at once.
    pub fn log_probabilities(&self, head: &impl Rows, targets: &[u32]) -> Vec<f64> {
        let parts = head.map_chunks(|_, rows| exponential_sums(self.times(rows), self.tokens));
        let score = |(token, &target): (usize, &u32)| {
            let peak = parts.iter().map(|[peaks, _]| peaks[token]).fold(f32::MIN, f32::max);
            let total: f64 =
                parts.iter().map(|[peaks, sums]| f64::from(sums[token] * (peaks[token] - peak).exp())).sum();
            let mut row = vec![0.0; self.packed.depth()];
            head.read(target as usize..target as usize + 1, &mut row);
            f64::from(self.packed.column_times(token, &row) - peak) - total.ln()
        };
        let scores = targets.iter().enumerate().map(score).collect();
        head.release_pages();
        scores
    }
}

/// For each token, the greatest of its logits, and the sum of their exponentials beside that one's.
fn exponential_sums(mut logits: Vec<f32>, tokens: usize) -> [Vec<f32>; 2] {
    let (count, mut peaks, mut sums) = (logits.len() / tokens, vec![0.0; tokens], vec![0.0; tokens]);
    reduce(Fold::Max, &logits, count, tokens, &mut peaks);
    for logits in logits.chunks_exact_mut(tokens) {
        logits.iter_mut().zip(&peaks).for_each(|(logit, peak)| *logit -= peak);
    }
    let mut powers = vec![0.0; logits.len()];
    unary::map(unary::Function::Exp, &logits, &mut powers);
    reduce(Fold::Sum, &powers, count, tokens, &mut sums);
    [peaks, sums]
}
