//! The standard's attention and rotary embedding, and the steps that ONNX Runtime's forms of them share.

use litesmith_lower::toolkit::attention::Attention;
use litesmith_lower::toolkit::slicing::{Span, diagonal_offsets, slice};

use super::prelude::*;

pub static OPERATORS: &[Operator] = &[
    many("Attention", attention),
    one("RotaryEmbedding", |n| {
        let (positions, is_interleaved) = (n.optional(3)?, n.flag("interleaved", false)?);
        let wave = |index: usize| {
            positions.map_or(n.term(index), |positions| n.term(index)?.gather(0, positions, 0))
        };
        let (x, width) = (n.x()?, n.int("rotary_embedding_dim", 0)?);
        let heads = n.attr("num_heads").and_then(|count| count.as_int());
        by_heads(x, heads, |x| rotate(x, [wave(1)?, wave(2)?], width, is_interleaved))
    }),
];

/// `[batch, positions, heads * features]` as `[batch, heads, positions, features]`.
pub fn split_heads(x: Term, heads: i64) -> Match<Term> {
    let ([batch, positions, _], width) = (dims_of(x)?, x.len(2)?);
    require(heads > 0 && width % heads == 0, "its features do not divide into its heads")?;
    x.reshape(&[batch, positions, Size::Known(heads), Size::Known(width / heads)])?.transpose(&[0, 2, 1, 3])
}

pub fn join_heads(x: Term) -> Match<Term> {
    let [batch, heads, positions, features] = dims_of(x)?;
    x.transpose(&[0, 2, 1, 3])?.reshape(&[batch, positions, heads * features])
}

/// Applies `change` to `x` with an axis for its heads, which it may have already.
pub fn by_heads<'e>(
    x: Term<'e>,
    heads: Option<i64>,
    change: impl FnOnce(Term<'e>) -> Match<Term<'e>>,
) -> Match<Term<'e>> {
    match x.rank()? {
        4 => change(x),
        _ => join_heads(change(split_heads(x, heads.or_miss("it does not say how many heads it has")?)?)?),
    }
}

/// Turns pairs of the first `width` features of each head, or of all for 0. The cosines and sines are
/// `[batch, positions, pairs]`.
pub fn rotate<'e>(x: Term<'e>, waves: [Term<'e>; 2], width: i64, is_interleaved: bool) -> Match<Term<'e>> {
    let (e, features) = (x.e, x.len(3)?);
    let width = if width == 0 { features } else { width };
    require((2..=features).contains(&width) && width % 2 == 0, "its rotated features do not make pairs")?;
    let half = width / 2;
    let wave =
        |wave: Term<'e>| dims_of::<3>(wave).and_then(|_| wave.slice_axis(2, [0, half, 1])?.with_axis(1));
    let (cos, sin) = (wave(waves[0])?, wave(waves[1])?);
    let ranges =
        if is_interleaved { [[0, width, 2], [1, width, 2]] } else { [[0, half, 1], [half, width, 1]] };
    let (first, second) = (x.slice_axis(3, ranges[0])?, x.slice_axis(3, ranges[1])?);
    let mut turned = e.concat(&[first * cos - second * sin, first * sin + second * cos], 3)?;
    if is_interleaved {
        turned = turned.gather(3, e.list(&Vec::from_iter((0..width).map(|at| at / 2 + at % 2 * half))), 0)?;
    }
    e.concat(&[turned, slice(x, 3, Span::starting_at(Size::Known(width)))?], 3)
}

/// `present`, after the positions of `past`.
pub fn after<'e>(past: Option<Term<'e>>, present: Term<'e>) -> Match<Term<'e>> {
    past.map_or(Ok(present), |past| present.e.concat(&[past, present], 2))
}

/// A number for each item of the batch, shaped to broadcast to the scores.
pub fn per_item(numbers: Term) -> Match<Term> {
    numbers.cast(DType::I32).flatten()?.spread(&[0], 4)
}

/// How far each key lies after each query, where the first query is at position `first`.
pub fn distances<'e>(attention: &Attention<'e>, first: Term<'e>) -> Match<Term<'e>> {
    Ok(diagonal_offsets(first.e, attention.query.dim(2)?, attention.key.dim(2)?)? - first)
}

/// One mask from all that say which keys are seen, and from one that is added to the scores.
pub fn joined_mask<'e>(seen: Vec<Term<'e>>, added: Option<Term<'e>>) -> Option<Term<'e>> {
    match (seen.into_iter().reduce(|a, b| a & b), added) {
        (Some(is_seen), Some(added)) => Some(added.when(is_seen, f64::NEG_INFINITY)),
        (is_seen, added) => is_seen.or(added),
    }
}

/// Keeps the scores within the node's `softcap`, if it has one.
pub fn capped<'e>(n: &Node<'e>, scores: Term<'e>) -> Match<Term<'e>> {
    let cap = n.float("softcap", 0.0)?;
    Ok(if cap > 0.0 { (scores / cap).tanh() * cap } else { scores })
}

fn attention<'e>(n: &Node<'e>) -> Match<Vec<Term<'e>>> {
    let is_joined = n.x()?.rank()? == 3;
    let with_heads = |input: usize, count: &'static str| match n.attr(count) {
        _ if is_joined => split_heads(n.term(input)?, n.count(count, None)?),
        _ => dims_of::<4>(n.term(input)?).and(n.term(input)),
    };
    let (query, past_key) = (with_heads(0, "q_num_heads")?, n.optional(4)?);
    let key = after(past_key, with_heads(1, "kv_num_heads")?)?;
    let value = after(n.optional(5)?, with_heads(2, "kv_num_heads")?)?;
    let scale = n.attr("scale").map(|_| n.float("scale", None)).transpose()?;
    let mut attention = Attention { query, key, value, mask: None, is_causal: false, scale };
    attention.mask = mask(n, &attention, past_key)?;

    let scores = capped(n, attention.scores()?)?;
    let attended = attention.attend(scores)?;
    let shown = match (n.int("qk_matmul_output_mode", 0)?, attention.mask) {
        (0, _) => attention.scores()?,
        (1, _) | (2, None) => scores,
        (2, Some(mask)) if mask.dtype == DType::Bool => scores.when(mask, f64::NEG_INFINITY),
        (2, Some(mask)) => scores + mask,
        (3, _) => attention.unless_blind(attention.shares(scores)?)?,
        _ => return n.unsupported("qk_matmul_output_mode"),
    };
    Ok(vec![if is_joined { join_heads(attended)? } else { attended }, key, value, shown])
}

fn mask<'e>(n: &Node<'e>, attention: &Attention<'e>, past_key: Option<Term<'e>>) -> Match<Option<Term<'e>>> {
    let (e, keys, lengths) = (n.e, attention.key.dim(2)?, n.optional(6)?.map(per_item).transpose()?);
    let (mut seen, mut added) = (Vec::new(), None);
    if let Some(mask) = n.optional(3)? {
        // The keys that a short mask does not reach are hidden.
        let (last, is_choice) = (mask.rank()?.checked_sub(1).or_skip()?, mask.dtype == DType::Bool);
        let mut amounts = vec![[Size::Known(0); 2]; last + 1];
        let [own, wanted] =
            [(mask, last), (attention.key, 2)].map(|(term, axis)| n.walk.shapes.fact_of(term).dim(axis));
        if !own.is_same(wanted) {
            amounts[last][1] = (keys - mask.dim(last)?).max(Size::Known(0));
        }
        match is_choice {
            true => seen.push(mask.surround(&amounts, e.integer(DType::Bool, 0))?),
            false => {
                added =
                    Some(mask.cast(DType::F32).surround(&amounts, e.number(DType::F32, f64::NEG_INFINITY))?)
            }
        }
    }
    let first = match (past_key, lengths) {
        (Some(past), _) => past.dim(2)?.term(e),
        (None, Some(lengths)) => lengths - attention.query.dim(2)?.term(e),
        (None, None) => e.integer(DType::I32, 0),
    };
    let distances = distances(attention, first)?;
    let reach =
        |name: &'static str| n.int(name, -1).map(|reach| (reach >= 0).then_some(reach.min(i32::MAX.into())));
    seen.extend(n.flag("is_causal", false)?.then(|| distances.le(0)));
    seen.extend(reach("left_window_size")?.map(|reach| distances.ge(-reach)));
    seen.extend(reach("right_window_size")?.map(|reach| distances.le(reach)));
    seen.extend(
        lengths.map(|lengths| e.count(keys, 3, 4).map(|positions| positions.lt(lengths))).transpose()?,
    );
    Ok(joined_mask(seen, added))
}
