//! Error-compensating rounding, one layer after another. Each matrix is fitted to the inputs that the rounded
//! layers before it give.

use litesmith_ir::Result;
use litesmith_kernels::Clamp;
use litesmith_kernels::matmul::{Packed, multiply};
use litesmith_kernels::quantize::scale_columns;
use litesmith_kernels::rounding::{Feedback, damping};
use litesmith_tensor::Tensor;
use rayon::prelude::*;

use super::Progress;
use super::balance::tame_outliers;
use super::forward::{self, Projector};
use super::products::Input;
use super::rounding::{Correlated, round};
use super::spill::Spill;
use super::survey::Survey;
use super::text::Passage;
use crate::model::{Decoder, Linear};
use crate::weights::{Rounded, Weights};

/// Errors are passed on among at most this many columns, as the work grows with the cube of their number.
const MAX_CORRELATED: usize = 2048;
/// The products of this many tokens are summed at once, which keeps their panels in the cache.
const TOKENS_AT_ONCE: usize = 256;
/// The triangle of products is computed in bands of this many rows.
const BAND: usize = 192;

/// Rounds every matrix that a layer or the head multiplies.
pub(super) fn round_all(
    decoder: &Decoder,
    survey: &Survey,
    passages: &[Passage],
    spill: &mut Spill,
    progress: &Progress,
) -> Result<()> {
    let factors = Weights::default().embedding_factors(decoder);
    let embeddings = forward::embed(passages, &decoder.embedding, factors.as_deref())?;
    let mut compensation = Compensation { survey, spill };
    let last = forward::run(decoder, passages, embeddings, &mut compensation, ("calibrating", progress))?;
    compensation.round(&last, &[&decoder.head]).map(drop)
}

struct Compensation<'a> {
    survey: &'a Survey,
    spill: &'a mut Spill,
}

impl Compensation<'_> {
    /// Also returns the factors of their input.
    fn round(&mut self, x: &Tensor, linears: &[&Linear]) -> Result<(Vec<Rounded>, Option<Vec<f32>>)> {
        let balance = self.survey.balance(&linears[0].weights).expect("the survey saw every layer");
        let (width, factors) = (x.shape()[2], balance.input_factors());
        let mut tokens = x.values::<f32>()?.into_owned();
        tame_outliers(&mut tokens, width);
        if let Some(factors) = &factors {
            scale_columns(&mut tokens, factors);
        }
        let groups = correlated_groups(&tokens, width);
        let mut all = Vec::new();
        for Linear { weights, .. } in linears {
            let rounded = round(weights, self.survey.format(weights), balance, &groups)?;
            self.spill.push(&weights.name, &rounded, factors.clone())?;
            all.push(rounded);
        }
        Ok((all, factors))
    }
}

impl Projector for Compensation<'_> {
    fn project(&mut self, x: &Tensor, linears: &[&Linear]) -> Result<Vec<Tensor>> {
        let (rounded, factors) = self.round(x, linears)?;
        let input = Input::rounded(&x.values()?, x.shape()[2], factors.as_deref());
        rounded
            .iter()
            .zip(linears)
            .map(|(weights, linear)| input.project(weights, linear.bias.as_ref()))
            .collect()
    }
}

fn correlated_groups(tokens: &[f32], width: usize) -> Vec<Correlated> {
    let count = width.div_ceil(MAX_CORRELATED);
    let group = |index: usize| {
        let (start, end) = (index * width / count, (index + 1) * width / count);
        let products = products(tokens, width, start, end - start);
        let damping = damping(&products, end - start, (tokens.len() / width) as f32);
        Correlated {
            columns: (start..end).collect(),
            feedback: Feedback::new(&products, end - start, damping),
        }
    };
    (0..count).into_par_iter().map(group).collect()
}

/// The lower triangle of the sums of products of `len` channels, from `start` on.
fn products(tokens: &[f32], width: usize, start: usize, len: usize) -> Vec<f32> {
    // A band holds the columns from its first on, for the rows from its first on.
    let band = |first: usize| {
        let (rows, columns) = (len - first, BAND.min(len - first));
        let (mut sums, mut more) = (vec![0.0; columns * rows], vec![0.0; columns * rows]);
        for some in tokens.chunks(TOKENS_AT_ONCE * width) {
            let (count, channels) = (some.len() / width, &some[start + first..]);
            let by_channel =
                (0..columns * count).map(|index| channels[index % count * width + index / count]);
            let later = Packed::new(channels, count, rows, [width, 1]);
            multiply(&Vec::from_iter(by_channel), &later, None, Clamp::NONE, &mut more);
            sums.iter_mut().zip(&more).for_each(|(sum, more)| *sum += more);
        }
        sums
    };
    let bands: Vec<Vec<f32>> = (0..len).into_par_iter().step_by(BAND).map(band).collect();
    let at = |row: usize, column: usize| {
        let first = column / BAND * BAND;
        bands[column / BAND][(column - first) * (len - first) + row - first]
    };
    (0..len)
        .flat_map(|row| (0..=row).map(move |column| (row, column)))
        .map(|(row, column)| at(row, column))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_are_those_of_the_definition_across_bands() {
        let (count, width, start, len) = (TOKENS_AT_ONCE + 3, BAND + 20, 5, BAND + 9);
        let mut random = fastrand::Rng::with_seed(1);
        let tokens: Vec<f32> = (0..count * width).map(|_| random.i8(-4..4).into()).collect();
        let found = products(&tokens, width, start, len);
        for (row, column) in [(0, 0), (7, 3), (BAND, BAND - 1), (len - 1, 2), (len - 1, BAND + 1)] {
            let wanted: f32 =
                tokens.chunks(width).map(|token| token[start + row] * token[start + column]).sum();
            assert_eq!(found[row * (row + 1) / 2 + column], wanted);
        }
    }
}
