//! Activation-aware scaling (Lin et al. 2023, Xiao et al. 2022).
//!
//! A few channels of a layer's input are far larger than the rest. Dividing them, and multiplying their weights,
//! changes no result in float, but both sides then round with less harm.

use litesmith_kernels::quantize::{peaks, scale_columns};
use litesmith_kernels::reduce::{range, squares};
use rayon::prelude::*;

use crate::checkpoint::{Matrix, Rows};
use crate::weights::Format;

/// A channel is divided by its size to the first power, and multiplied by that of its weights to the second.
/// Both are in quarters.
const EXPONENTS: [[i32; 2]; 6] = [[0, 0], [1, 0], [1, 1], [2, 0], [2, 1], [2, 2]];
const SAMPLED_ROWS: usize = 24;
const SAMPLED_TOKENS: usize = 32;
const ACTIVATION_STEPS: f32 = 255.0;
/// The variance of a rounding error, in squared steps.
const ROUNDING_VARIANCE: f32 = 1.0 / 12.0;
/// A channel that was quiet in the text may be loud elsewhere, so each gets this many tokens of a usual one.
const PRIOR_TOKENS: f32 = 16.0;
/// No token counts for more than this many usual ones.
const MAX_TOKEN_POWER: f32 = 4.0;

fn median(values: &[f32]) -> f32 {
    *values.to_vec().select_nth_unstable_by(values.len() / 2, f32::total_cmp).1
}

/// Shrinks the huge activations that models give to a first token. The next norm shrinks their errors as much.
pub(super) fn tame_outliers(tokens: &mut [f32], width: usize) {
    let powers = squares(tokens, width);
    let limit = MAX_TOKEN_POWER * median(&powers);
    for (token, power) in tokens.chunks_exact_mut(width).zip(powers).filter(|&(_, power)| power > limit) {
        let factor = (limit / power).sqrt();
        token.iter_mut().for_each(|value| *value *= factor);
    }
}

fn column_squares(rows: &[f32], width: usize) -> Vec<f32> {
    let mut sums = vec![0.0; width];
    for row in rows.chunks_exact(width) {
        sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * value);
    }
    sums
}

/// The mean square of each column, drawn toward the usual one where there are few rows. None is zero.
fn column_powers(rows: &[f32], width: usize) -> Vec<f32> {
    let sums = column_squares(rows, width);
    let count = (rows.len() / width) as f32;
    let mean = sums.iter().sum::<f32>() / width as f32;
    let usual = [median(&sums), mean].into_iter().find(|&sum| sum > 0.0).unwrap_or(1.0) / count;
    sums.iter().map(|sum| (sum + PRIOR_TOKENS * usual) / (count + PRIOR_TOKENS)).collect()
}

fn evenly(count: usize, wanted: usize) -> impl ExactSizeIterator<Item = usize> {
    let wanted = wanted.min(count);
    (0..wanted).map(move |index| (2 * index + 1) * count / (2 * wanted))
}

/// How one input is scaled, for all the matrices that read it.
pub(super) struct Balance {
    /// What the columns of the weights are multiplied by, and the channels of the input divided by.
    pub column_factors: Vec<f32>,
    /// The mean square of each channel after that.
    pub importance: Vec<f32>,
    /// For each matrix, the power that rounding its weights adds to its output, as a share of that output's.
    pub noise: Vec<f32>,
    /// The same for all of them together, with the rounding of the input.
    loss: f32,
}

impl Balance {
    /// For a table that no layer multiplies.
    pub fn even(width: usize) -> Self {
        Self { column_factors: vec![1.0; width], importance: vec![1.0; width], noise: Vec::new(), loss: 0.0 }
    }

    /// The best scaling for `matrices`, which read `tokens`.
    pub fn search(tokens: &[f32], matrices: &[&Matrix], format: Format) -> Self {
        let sample = Sample::new(tokens, matrices, format);
        let trials: Vec<Self> = EXPONENTS.par_iter().map(|&exponents| sample.trial(exponents)).collect();
        trials
            .into_iter()
            .reduce(|best, other| if other.loss < best.loss { other } else { best })
            .expect("one is tried")
    }

    pub fn input_factors(&self) -> Option<Vec<f32>> {
        let scales = self.column_factors.iter().any(|&factor| factor != 1.0);
        scales.then(|| self.column_factors.iter().map(|factor| factor.recip()).collect())
    }
}

struct Sample {
    format: Format,
    tokens: Vec<f32>,
    /// Some rows of each matrix.
    rows: Vec<Vec<f32>>,
    channel_powers: Vec<f32>,
    /// The fourth roots of the sizes of channels and of columns, beside the usual ones.
    roots: [Vec<f32>; 2],
}

impl Sample {
    fn new(tokens: &[f32], matrices: &[&Matrix], format: Format) -> Self {
        let width = matrices[0].shape()[1];
        let mut tokens = tokens.to_vec();
        tame_outliers(&mut tokens, width);
        let channel_powers = column_powers(&tokens, width);
        let some_tokens =
            evenly(tokens.len() / width, SAMPLED_TOKENS).map(|token| &tokens[token * width..][..width]);
        let rows: Vec<_> =
            matrices.iter().map(|matrix| matrix.gather(evenly(matrix.shape()[0], SAMPLED_ROWS))).collect();
        let roots = [&channel_powers, &column_powers(&rows.concat(), width)].map(|powers| {
            let usual = median(powers);
            powers.iter().map(|power| (power / usual).sqrt().sqrt().sqrt()).collect()
        });
        let format = format.or_wider(matrices[0].shape());
        Self { format, tokens: some_tokens.collect::<Vec<_>>().concat(), rows, channel_powers, roots }
    }

    fn trial(&self, [of_channel, of_column]: [i32; 2]) -> Balance {
        let [channels, columns] = &self.roots;
        let factor = |(channel, column): (&f32, &f32)| channel.powi(of_channel) / column.powi(of_column);
        let column_factors: Vec<f32> = channels.iter().zip(columns).map(factor).collect();
        let scaled_power = |(power, factor): (&f32, &f32)| power / (factor * factor);
        let importance: Vec<f32> =
            self.channel_powers.iter().zip(&column_factors).map(scaled_power).collect();
        let input_variance = self.input_variance(&column_factors);

        let (run, [min, max]) = (self.format.run(importance.len()), self.format.levels());
        let run_importance: Vec<f32> = importance.chunks_exact(run).map(|run| run.iter().sum()).collect();
        let (mut noise, mut loss) = (Vec::new(), 0.0);
        for rows in &self.rows {
            let mut rows = rows.clone();
            scale_columns(&mut rows, &column_factors);
            let columns = column_squares(&rows, importance.len());
            let signal =
                columns.iter().zip(&importance).map(|(square, importance)| square * importance).sum::<f32>();
            let signal = signal.max(f32::MIN_POSITIVE);
            let steps = peaks(&rows, run).into_iter().map(|peak| 2.0 * peak / (max - min));
            let from_weights: f32 =
                steps.zip(run_importance.iter().cycle()).map(|(step, sum)| step * step * sum).sum();
            let own = ROUNDING_VARIANCE * from_weights / signal;
            noise.push(own);
            loss += own + input_variance * columns.iter().sum::<f32>() / signal;
        }
        Balance { column_factors, importance, noise, loss }
    }

    /// That of the error which the runtime adds to each channel.
    fn input_variance(&self, column_factors: &[f32]) -> f32 {
        let mut tokens = self.tokens.clone();
        scale_columns(&mut tokens, &Vec::from_iter(column_factors.iter().map(|factor| factor.recip())));
        let ranges = tokens.chunks_exact(column_factors.len()).map(range);
        let steps: Vec<f32> =
            ranges.map(|(low, high)| (high.max(0.0) - low.min(0.0)) / ACTIVATION_STEPS).collect();
        ROUNDING_VARIANCE * squares(&steps, steps.len())[0] / steps.len() as f32
    }
}
