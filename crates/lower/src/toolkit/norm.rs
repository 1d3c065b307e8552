//! Normalization of each channel.

use litesmith_ir::rewrite::Match;
use litesmith_tfl::ops as tfl;

use super::term::Term;

/// What a batch norm has learnt: a vector each, with an element for each index of `axis`.
#[derive(Clone, Copy)]
pub struct BatchNorm<'e> {
    pub scale: Term<'e>,
    pub offset: Term<'e>,
    pub epsilon: f64,
    pub axis: usize,
    /// That of the input.
    pub rank: usize,
}

/// Of each channel, over all other axes.
pub struct Moments<'e> {
    pub mean: Term<'e>,
    pub variance: Term<'e>,
    /// The input less its mean.
    pub centred: Term<'e>,
}

pub fn moments<'e>(x: Term<'e>, axis: usize, rank: usize) -> Match<Moments<'e>> {
    let others: Vec<usize> = (0..rank).filter(|&other| other != axis).collect();
    let mean = x.reduce(&tfl::MEAN, &others)?;
    let centred = x - mean.spread(&[0], rank - axis)?;
    Ok(Moments { mean, variance: (centred * centred).reduce(&tfl::MEAN, &others)?, centred })
}

impl<'e> BatchNorm<'e> {
    /// As `x * factor + shift`, which later folds into a layer before it.
    pub fn with_statistics(self, x: Term<'e>, mean: Term<'e>, variance: Term<'e>) -> Match<Term<'e>> {
        let factor = self.factor(variance);
        Ok(x * self.per_channel(factor)? + self.per_channel(self.offset - mean * factor)?)
    }

    /// With the batch's own statistics, as in training.
    pub fn with_moments(self, moments: &Moments<'e>) -> Match<Term<'e>> {
        Ok(moments.centred * self.per_channel(self.factor(moments.variance))?
            + self.per_channel(self.offset)?)
    }

    fn factor(self, variance: Term<'e>) -> Term<'e> {
        self.scale * (variance + self.epsilon).unary(&tfl::RSQRT)
    }

    fn per_channel(self, vector: Term<'e>) -> Match<Term<'e>> {
        vector.spread(&[0], self.rank - self.axis)
    }
}
