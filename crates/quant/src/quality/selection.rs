//! Outputs whose rows are picked by rank, as after `top_k` or non-maximum suppression.
//!
//! The least noise swaps near ties and changes the last picks. So each expected row is paired with its nearest
//! actual one, and the closer half of the pairs is judged.

use super::decibels;

/// Of each sample, only this many of the first rows are expected back.
const MAX_EXPECTED_ROWS: usize = 128;
const MAX_ACTUAL_ROWS: usize = 4 * MAX_EXPECTED_ROWS;

#[derive(Clone, Debug, Default)]
pub(super) struct Selections {
    pairs: Vec<Pair>,
}

#[derive(Clone, Copy, Debug)]
struct Pair {
    signal: f64,
    error: f64,
}

impl Selections {
    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    pub fn add(&mut self, shape: &[usize], expected: &[f64], actual: &[f64]) {
        let width = match *shape {
            [] | [_] | [1, _] => 1,
            [.., last] => last.max(1),
        };
        let mut unpaired: Vec<&[f64]> = actual.chunks(width).take(MAX_ACTUAL_ROWS).collect();
        let is_padding = |row: &[f64]| row.iter().all(|&value| value == 0.0);
        for row in expected.chunks(width).filter(|row| !is_padding(row)).take(MAX_EXPECTED_ROWS) {
            let signal: f64 = row.iter().filter(|value| value.is_finite()).map(|value| value * value).sum();
            let errors = unpaired.iter().map(|other| squared_distance(row, other)).enumerate();
            let nearest = errors.min_by(|a, b| a.1.total_cmp(&b.1));
            if let Some((place, _)) = nearest {
                unpaired.remove(place);
            }
            self.pairs.push(Pair { signal, error: nearest.map_or(signal, |(_, error)| error) });
        }
    }

    pub fn snr_db(&self) -> f64 {
        let mut pairs = self.pairs.clone();
        pairs.sort_by(|a, b| decibels(b.signal, b.error).total_cmp(&decibels(a.signal, a.error)));
        let closer = &pairs[..pairs.len() / 2 + 1];
        decibels(closer.iter().map(|pair| pair.signal).sum(), closer.iter().map(|pair| pair.error).sum())
    }
}

fn squared_distance(expected: &[f64], actual: &[f64]) -> f64 {
    expected.iter().zip(actual).map(|(&expected, &actual)| super::Totals::of(expected, actual).error).sum()
}
