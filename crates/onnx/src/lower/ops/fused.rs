//! The ops that ONNX Runtime's optimizer fuses, as published transformers hold them.

use litesmith_lower::toolkit::activation::gelu;
use litesmith_lower::toolkit::attention::Attention;
use litesmith_lower::toolkit::norm::{rms_normalize, standardize};
use litesmith_lower::toolkit::slicing::{select, split};

use super::activation::{Activation, swish};
use super::attention::{
    after, by_heads, capped, distances, join_heads, joined_mask, per_item, rotate, split_heads,
};
use super::convolution::convolve;
use super::indexing::write_rows;
use super::prelude::*;
use super::products::{gemm, multiply, scaled, transposed_if};

const USUAL_EPSILON: f64 = 1e-12;

pub static OPERATORS: &[Operator] = &[
    one("com.microsoft.Gelu", |n| gelu(n.x()?, false)),
    one("com.microsoft.BiasGelu", |n| gelu(n.x()? + n.term(1)?, false)),
    one("com.microsoft.FastGelu", |n| gelu(plus(n.x()?, n.optional(1)?), true)),
    one("com.microsoft.QuickGelu", |n| swish(n, 1.702)),
    one("com.microsoft.FusedMatMul", |n| {
        require(!n.flag("transBatchA", false)? && !n.flag("transBatchB", false)?, "it moves its batch axes")?;
        let product = multiply(transposed_if(n, "transA", n.x()?)?, transposed_if(n, "transB", n.term(1)?)?)?;
        Ok(scaled(product, n.float("alpha", 1.0)?))
    }),
    one("com.microsoft.FusedGemm", |n| {
        let (alpha, beta) =
            (&mut |usual| n.float("activation_alpha", usual), &mut |usual| n.float("activation_beta", usual));
        Activation::named(n.text("activation", "")?, alpha, beta)?.apply(gemm(n)?)
    }),
    one("com.microsoft.FusedConv", |n| {
        let (sums, listed) =
            (plus(convolve(n)?, n.optional(3)?), n.floats("activation_params")?.unwrap_or_default());
        let parameter = |index: usize, usual: f64| Ok(listed.get(index).copied().unwrap_or(usual));
        match n.text("activation", "")? {
            "" => Ok(sums),
            name => {
                Activation::named(name, &mut |usual| parameter(0, usual), &mut |usual| parameter(1, usual))?
                    .apply(sums)
            }
        }
    }),
    items("com.microsoft.SkipLayerNormalization", |n| {
        let sum = plus(n.x()?, n.optional(4)?) + n.term(1)?;
        with_sum(n, layer_norm(n, sum, 2)?, sum)
    }),
    items("com.microsoft.SkipSimplifiedLayerNormalization", |n| {
        let sum = plus(n.x()?, n.optional(3)?) + n.term(1)?;
        with_sum(
            n,
            rms_normalize(sum, &[axis_among(-1, sum.rank()?)?], n.float("epsilon", USUAL_EPSILON)?)?
                * n.term(2)?,
            sum,
        )
    }),
    many("com.microsoft.EmbedLayerNormalization", embed),
    one("com.microsoft.RotaryEmbedding", rotary_embedding),
    many("com.microsoft.Attention", self_attention),
    many("com.microsoft.MultiHeadAttention", multi_head_attention),
    many("com.microsoft.GroupQueryAttention", group_query_attention),
];

/// Along the last axis, with the scale in the input `first` and the offset in the next.
fn layer_norm<'e>(n: &Node<'e>, x: Term<'e>, first: usize) -> Match<Term<'e>> {
    let standard = standardize(x, &[axis_among(-1, x.rank()?)?], n.float("epsilon", USUAL_EPSILON)?)?;
    Ok(plus(standard * n.term(first)?, n.optional(first + 1)?))
}

fn with_sum(n: &Node, normalized: Term, sum: Term) -> Match<Vec<Item>> {
    require(!n.wants(1) && !n.wants(2), "it gives its statistics, as for training")?;
    Ok(vec![normalized.into(), Item::Absent, Item::Absent, sum.into()])
}

fn embed<'e>(n: &Node<'e>) -> Match<Vec<Term<'e>>> {
    let (ids, [batch, len]) = (n.x()?, dims_of(n.x()?)?);
    let positions = n.optional(8)?.map_or_else(|| n.e.count(len, 1, 2), Ok)?;
    let mut sum = n.term(2)?.gather(0, ids, 0)? + n.term(3)?.gather(0, positions, 0)?;
    if let (Some(segments), Some(table)) = (n.optional(1)?, n.optional(4)?) {
        sum = sum + table.gather(0, segments, 0)?;
    }
    n.attr("mask_index_type");
    let lengths = match n.optional(7)? {
        Some(mask) => mask.eq(1).cast(DType::I32).reduce(&tfl::SUM, &[1])?,
        None => n.e.integer(DType::I32, 0).broadcast(&[batch])?,
    };
    Ok(vec![layer_norm(n, sum, 5)?, lengths, sum])
}

/// The rows of the cosines and the sines in the inputs from `first` on.
fn waves<'e>(n: &Node<'e>, first: usize, positions: Term<'e>) -> Match<[Term<'e>; 2]> {
    Ok([n.term(first)?.gather(0, positions, 0)?, n.term(first + 1)?.gather(0, positions, 0)?])
}

fn rotary_embedding<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    require(
        !n.flag("is_packed_batching", false)? && n.float("scale", 1.0)? == 1.0,
        "it is packed or scaled",
    )?;
    let (x, given, width) = (n.x()?, n.term(1)?, n.int("rotary_embedding_dim", 0)?);
    let heads = match n.int("num_heads", 0)? {
        0 if x.rank()? == 3 => x.len(2)? / (2 * n.term(2)?.len(1)?).max(1),
        count => count,
    };
    by_heads(x, Some(heads), |x| {
        // A single position is that of the first token.
        let positions =
            if given.rank()? == 2 { given } else { n.e.count(x.dim(2)?, 1, 2)? + given.cast(DType::I32) };
        rotate(x, waves(n, 2, positions)?, width, n.flag("interleaved", false)?)
    })
}

fn plain<'e>(n: &Node<'e>, [query, key, value]: [Term<'e>; 3]) -> Match<Attention<'e>> {
    let scale = Some(n.float("scale", 0.0)?).filter(|&scale| scale != 0.0);
    Ok(Attention { query, key, value, mask: None, is_causal: false, scale })
}

/// With the padding in the input `padding`, and a bias of the scores in the input `bias`.
fn padded_attention<'e>(
    n: &Node<'e>,
    operands: [Term<'e>; 3],
    padding: usize,
    bias: usize,
) -> Match<Term<'e>> {
    let (e, mut attention, filter) = (n.e, plain(n, operands)?, n.float("mask_filter_value", -10000.0)?);
    let (queries, keys) = (attention.query.dim(2)?, attention.key.dim(2)?);
    let is_token = |mask: Term<'e>| match mask.rank()? {
        1 => {
            let [own, batch] = [mask, attention.query].map(|term| n.walk.shapes.fact_of(term).dim(0));
            require(own.unify(batch).is_some(), "its mask has more than a length for each item")?;
            Ok(e.count(keys, 3, 4)?.lt(per_item(mask)?))
        }
        2 => mask.gt(0).spread(&[0, 3], 4),
        3 => mask.gt(0).with_axis(1),
        _ => None.or_miss("its mask has too many axes"),
    };
    let hiding = n
        .optional(padding)?
        .map(is_token)
        .transpose()?
        .map(|is_token| e.number(DType::F32, 0.0).when(is_token, filter));
    let added = [hiding, n.optional(bias)?].into_iter().flatten().reduce(|a, b| a + b);
    let is_past = distances(&attention, (keys - queries).term(e))?.le(0);
    attention.mask = joined_mask(Vec::from_iter(n.flag("unidirectional", false)?.then_some(is_past)), added);
    join_heads(attention.emit()?)
}

fn three<T>(parts: Vec<T>) -> Match<[T; 3]> {
    parts.try_into().ok().or_miss("it does not have queries, keys and values")
}

fn self_attention<'e>(n: &Node<'e>) -> Match<Vec<Term<'e>>> {
    require(!n.flag("do_rotary", false)?, "it rotates its heads itself")?;
    require(!n.flag("past_present_share_buffer", false)?, "it writes to its past")?;
    let (weights, heads) = (n.term(1)?, n.count("num_heads", None)?);
    let widths = sizes(&n.ints("qkv_hidden_sizes")?.unwrap_or(vec![weights.len(1)? / 3; 3]));
    let biases = n.optional(2)?.map(|biases| split(biases, 0, &widths)).transpose()?.unwrap_or_default();
    let project = |(index, own): (usize, Term<'e>)| {
        split_heads(plus(multiply(n.x()?, own)?, biases.get(index).copied()), heads)
    };
    let [query, key, value] =
        three(split(weights, 1, &widths)?.into_iter().enumerate().map(project).collect::<Match<_>>()?)?;
    let past = |index: i64| n.optional(4)?.map(|both| select(both, 0, Size::Known(index))).transpose();
    let (key, value) = (after(past(0)?, key)?, after(past(1)?, value)?);
    let mut results = vec![padded_attention(n, [query, key, value], 3, 5)?];
    if n.wants(1) {
        results.push(n.e.concat(&[key.with_axis(0)?, value.with_axis(0)?], 0)?);
    }
    Ok(results)
}

fn multi_head_attention<'e>(n: &Node<'e>) -> Match<Vec<Term<'e>>> {
    let (heads, inputs) = (n.count("num_heads", None)?, [n.x()?, n.term(1)?, n.term(2)?]);
    let (width, bias) = (inputs[0].len(2)?, n.optional(3)?);
    let with_heads = |(index, x): (i64, Term<'e>)| match x.rank()? {
        // Keys and values that have their heads were projected before, with their bias.
        4 if index > 0 => Ok(x),
        _ => {
            let own = bias
                .map(|all| all.slice_axis(0, [index * width, index * width + x.len(2)?, 1]))
                .transpose()?;
            split_heads(plus(x, own), heads)
        }
    };
    let [query, key, value] = three((0..).zip(inputs).map(with_heads).collect::<Match<_>>()?)?;
    let (key, value) = (after(n.optional(6)?, key)?, after(n.optional(7)?, value)?);
    Ok(vec![padded_attention(n, [query, key, value], 4, 5)?, key, value])
}

/// The new keys and values are written into the past ones, which grow only if they have no room.
fn group_query_attention<'e>(n: &Node<'e>) -> Match<Vec<Term<'e>>> {
    let is_plain =
        n.flag("causal", true)? && n.int("smooth_softmax", 0)? <= 0 && !n.flag("qk_output", false)?;
    require(is_plain, "it is not causal, or changes or gives its softmax")?;
    let (e, heads, shared) = (n.e, n.count("num_heads", None)?, n.count("kv_num_heads", None)?);
    let [mut query, mut key, value] = match n.has(1) {
        true => {
            [split_heads(n.x()?, heads)?, split_heads(n.term(1)?, shared)?, split_heads(n.term(2)?, shared)?]
        }
        false => {
            three(split(split_heads(n.x()?, heads + 2 * shared)?, 1, &sizes(&[heads, shared, shared]))?)?
        }
    };
    let (queries, lengths) = (query.dim(2)?, n.term(5)?.cast(DType::I32).flatten()? + 1);
    let (starts, is_interleaved) = ((lengths - queries.term(e)).max(0), n.flag("rotary_interleaved", false)?);
    let _unused_without_rotation = (n.item(7), n.item(8));
    if n.flag("do_rotary", false)? {
        let counted = e.count(queries, 1, 2)? + starts.with_axis(1)?;
        let (waves, width) = (waves(n, 7, n.optional(9)?.unwrap_or(counted))?, 2 * n.term(7)?.len(1)?);
        (query, key) =
            (rotate(query, waves, width, is_interleaved)?, rotate(key, waves, width, is_interleaved)?);
    }
    let total = n.size(6)?;
    let present = |input: usize, new: Term<'e>| {
        let Some(past) = n.optional(input)? else { return Ok(new) };
        let none = [Size::Known(0); 2];
        let growth = [Size::Known(0), (total - past.dim(2)?).max(Size::Known(0))];
        let zero = e.number(past.dtype, 0.0);
        let cache = write_rows(past.surround(&[none, none, growth, none], zero)?, new, 2, starts, false)?;
        Ok::<_, litesmith_ir::rewrite::Miss>(cache)
    };
    let (key, value) = (present(3, key)?, present(4, value)?);
    let mut attention = plain(n, [query, key, value])?;
    let distances = distances(&attention, per_item(starts)?)?;
    let window = Some(n.int("local_window_size", -1)?.min(i32::MAX.into())).filter(|&window| window > 0);
    let seen = [Some(distances.le(0)), window.map(|window| distances.gt(-window))];
    attention.mask = joined_mask(seen.into_iter().flatten().collect(), n.optional(10)?);
    Ok(vec![join_heads(attention.attend(capped(n, attention.scores()?)?)?)?, key, value])
}
