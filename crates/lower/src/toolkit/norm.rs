//! Batch, layer, instance and group normalization.

use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_tfl::ops as tfl;

use super::term::{Size, Term, product};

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

/// Gives `x` a mean of 0 and a variance of 1 along `axes`: the core of a layer or an instance norm.
pub fn standardize<'e>(x: Term<'e>, axes: &[usize], epsilon: f64) -> Match<Term<'e>> {
    // In XNNPACK, the whole norm takes a quarter less time this way than with `squared_difference`.
    rms_normalize(x - x.reduce_over(&tfl::MEAN, axes, true)?, axes, epsilon)
}

/// Divides `x` by its root mean square along `axes`.
pub fn rms_normalize<'e>(x: Term<'e>, axes: &[usize], epsilon: f64) -> Match<Term<'e>> {
    let mean_square = (x * x).reduce_over(&tfl::MEAN, axes, true)?;
    Ok(x * (mean_square + epsilon).unary(&tfl::RSQRT))
}

/// Standardizes each of `groups` runs of channels, in each sample. The channels come last.
pub fn standardize_groups(x: Term, groups: i64, epsilon: f64) -> Match<Term> {
    let dims = x.dims()?;
    let [batch, spatial @ .., channels] = &dims[..] else { return None.or_miss("its input has no channels") };
    let channels = channels.known().filter(|channels| groups > 0 && channels % groups == 0);
    let group_size = channels.or_miss("its channels must be known, and divide into its groups")? / groups;
    if group_size == 1 {
        return standardize(x, &Vec::from_iter(1..=spatial.len()), epsilon);
    }
    let grouped = x.reshape(&[*batch, product(spatial), Size::Known(groups), Size::Known(group_size)])?;
    standardize(grouped, &[1, 3], epsilon)?.reshape(&dims)
}
