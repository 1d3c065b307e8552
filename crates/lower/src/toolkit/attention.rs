//! Scaled dot-product attention.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::activation::softmax;
use super::matmul::matmul;
use super::slicing::diagonal_offsets;
use super::term::{Size, Term};

/// Added to a score, this takes its weight to zero. Minus infinity would make NaN of a row that is all hidden.
const HIDDEN: f64 = f32::MIN as f64;

/// Each of the three is `[batch…, heads, positions, features]`. Several heads of `query` may share one of the others.
#[derive(Clone, Copy)]
pub struct Attention<'e> {
    pub query: Term<'e>,
    pub key: Term<'e>,
    pub value: Term<'e>,
    /// Booleans say which keys a query sees, and floats are added to the scores.
    pub mask: Option<Term<'e>>,
    /// Whether a query sees only the keys up to its own position.
    pub is_causal: bool,
    /// `None` for one over the root of the number of features.
    pub scale: Option<f64>,
}

impl<'e> Attention<'e> {
    /// A query that sees no key gets zeros.
    pub fn emit(self) -> Match<Term<'e>> {
        self.attend(self.scores()?)
    }

    /// The share of each key in each query's result.
    pub fn weights(self) -> Match<Term<'e>> {
        self.shares(self.scores()?)
    }

    /// The scaled product of each query with each key, before any mask.
    pub fn scores(self) -> Match<Term<'e>> {
        let (query, key) = (self.query.widened(), self.for_each_head(self.key)?);
        let (rank, key_rank) = (query.rank()?, key.rank()?);
        require(rank >= 2 && key_rank >= 2, "its queries or its keys are not matrices")?;
        let scale =
            self.scale.map_or_else(|| query.len(rank - 1).map(|len| (len as f64).sqrt().recip()), Ok)?;
        matmul(query * scale, key.move_axis(key_rank - 1, key_rank - 2)?)
    }

    /// As [`Attention::weights`], from scores that the caller may have changed.
    pub fn shares(self, mut scores: Term<'e>) -> Match<Term<'e>> {
        let (e, dtype) = (scores.e, scores.dtype);
        let hiding = |is_seen: Term<'e>| e.number(dtype, 0.0).when(is_seen, HIDDEN);
        if let Some(mask) = self.mask.map(Term::unbroadcast) {
            scores =
                scores + if mask.dtype == DType::Bool { hiding(mask) } else { mask.cast(dtype).max(HIDDEN) };
        }
        if self.is_causal {
            let positions = |x: Term<'e>| x.dim(x.rank()? - 2);
            let offsets = diagonal_offsets(e, positions(self.query)?, positions(self.key)?)?;
            scores = scores + hiding(offsets.le(0));
        }
        softmax(scores, scores.rank()? - 1)
    }

    /// As [`Attention::emit`], from scores that the caller may have changed.
    pub fn attend(self, scores: Term<'e>) -> Match<Term<'e>> {
        self.unless_blind(matmul(self.shares(scores)?, self.for_each_head(self.value)?)?)
    }

    /// `rows`, which has one for each query, with zeros for those that see no key.
    pub fn unless_blind(self, rows: Term<'e>) -> Match<Term<'e>> {
        let Some(mask) = self.mask else { return Ok(rows) };
        let is_seen = if mask.dtype == DType::Bool { mask } else { mask.gt(f64::NEG_INFINITY) };
        let is_seen = is_seen.unbroadcast().with_rank(1)?;
        let sees_any = is_seen.reduce_over(&tfl::REDUCE_ANY, &[is_seen.rank()? - 1], true)?;
        Ok(if sees_any.uniform() == Some(1.0) { rows } else { rows * sees_any.cast(rows.dtype) })
    }

    /// Repeats each head of the keys or the values for the heads of the query that share it.
    fn for_each_head(self, shared: Term<'e>) -> Match<Term<'e>> {
        let shared = shared.widened();
        let (&[.., wanted, _, _], &[.., heads @ (2..), _, _]) = (self.query.shape()?, shared.shape()?) else {
            return Ok(shared);
        };
        if wanted <= heads {
            return Ok(shared);
        }
        let group =
            (wanted % heads == 0).then_some(wanted / heads).or_miss("its heads do not divide into groups")?;
        let sources = shared.e.count(Size::Known(wanted), 0, 1)? / group;
        shared.gather(shared.rank()? - 3, sources, 0)
    }
}
