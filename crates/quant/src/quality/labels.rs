//! Agreement of outputs that are labels, indices or flags.

use rustc_hash::FxHashMap;

/// Where nearly all samples have one label, misses are still weighed against this many.
const MIN_BASELINE: usize = 8;

#[derive(Clone, Debug, Default)]
pub(super) struct Labels {
    /// How often each label is expected.
    counts: FxHashMap<i64, usize>,
    total: usize,
    misses: usize,
}

impl Labels {
    /// `None` unless all `expected` are whole numbers.
    pub fn with(mut self, expected: &[f64], actual: &[f64]) -> Option<Self> {
        for (&expected, &actual) in expected.iter().zip(actual) {
            if expected.fract() != 0.0 {
                return None;
            }
            self.add(expected as i64, expected == actual);
        }
        Some(self)
    }

    pub fn add(&mut self, label: i64, agrees: bool) {
        *self.counts.entry(label).or_default() += 1;
        self.total += 1;
        self.misses += usize::from(!agrees);
    }

    pub fn agreement(&self) -> Option<f64> {
        (self.total > 0).then(|| 1.0 - self.misses as f64 / self.total as f64)
    }

    /// The misses against those of always answering with the commonest label. Decisions flip in proportion to
    /// the noise's amplitude, so a tenth as many count as 20 dB.
    pub fn snr_db(&self) -> f64 {
        if self.misses == 0 {
            // The error is then in a NaN or an infinity.
            return f64::NEG_INFINITY;
        }
        let commonest = self.counts.values().copied().max().unwrap_or(0);
        let baseline = (self.total - commonest).max(self.total.min(MIN_BASELINE));
        20.0 * (baseline as f64 / self.misses as f64).log10()
    }
}
