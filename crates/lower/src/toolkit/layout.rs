//! Where a tensor has its channels. LiteRT's kernels have them last.

use litesmith_ir::rewrite::{Match, require};
use litesmith_ops::movement::data::inverse;

use super::term::{Size, Term, sizes};

#[derive(Clone, Copy, PartialEq)]
pub enum Channels {
    /// `[batch, channels, spatial…]`
    First,
    /// `[batch, spatial…, channels]`
    Last,
}

impl Channels {
    /// Applies `layer` to `input` with its channels last, and gives the result this layout again.
    pub fn apply<'e>(
        self,
        input: Term<'e>,
        layer: impl FnOnce(Term<'e>) -> Match<Term<'e>>,
    ) -> Match<Term<'e>> {
        if self == Self::Last {
            return layer(input);
        }
        let order: Vec<usize> = [0].into_iter().chain(2..input.rank()?).chain([1]).collect();
        layer(input.transpose(&order)?)?.transpose(&inverse(&order))
    }
}

/// Something for each spatial axis, with `outer` for the batch and the channels.
pub fn around<T: Copy>(spatial: impl Iterator<Item = T>, outer: T) -> Vec<T> {
    [outer].into_iter().chain(spatial).chain([outer]).collect()
}

/// Takes the channels, which lie in `groups` runs, from each run in turn.
pub fn shuffle_channels(x: Term, axis: usize, groups: i64) -> Match<Term> {
    let channels = x.len(axis)?;
    require(groups > 0 && channels % groups == 0, "its channels do not divide into its groups")?;
    if groups == 1 || groups == channels {
        return Ok(x);
    }
    let runs = x.e.count(Size::Known(channels), 0, 1)?.reshape(&sizes(&[groups, channels / groups]))?;
    x.gather(axis, runs.transpose(&[1, 0])?.flatten()?, 0)
}
