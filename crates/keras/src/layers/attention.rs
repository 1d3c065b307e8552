//! Attention with one head, with several, and with heads that share their keys.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::activation::softmax;
use litesmith_lower::toolkit::matmul::matmul;
use litesmith_lower::toolkit::slicing::diagonal_offsets;
use litesmith_lower::toolkit::term::{Size, Term, product, sizes};
use litesmith_ops::movement::data::{inverse, other_axes};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::activation::MASKED_SCORE;
use super::core::{last_size, project};
use super::merging::with_last_axis;
use super::reshaping::repeat;
use crate::call::{Call, KerasTensor, Outputs, axis_of};

/// Which keys each query sees.
#[derive(Default)]
struct Visibility<'e> {
    /// Broadcasts to `[batch, queries, keys]`.
    mask: Option<Term<'e>>,
    /// Whether there may be a query that sees no key.
    may_be_blind: bool,
}

impl<'e> Visibility<'e> {
    fn limit(&mut self, mask: Option<Term<'e>>) {
        self.may_be_blind |= mask.is_some();
        self.mask = [self.mask, mask].into_iter().flatten().reduce(|a, b| a & b);
    }

    /// To the keys up to the query's own position, which always leaves the first.
    fn limit_to_past(&mut self, offsets: Term<'e>) {
        let past = offsets.le(0);
        self.mask = Some(self.mask.map_or(past, |mask| mask & past));
    }

    /// `widen` shapes the mask for `scores`. A blind query gets equal shares, or with `zeroes_blind` none.
    fn shares(
        &self,
        scores: Term<'e>,
        zeroes_blind: bool,
        widen: impl FnOnce(Term<'e>) -> Match<Term<'e>>,
    ) -> Match<Term<'e>> {
        let last = scores.rank()? - 1;
        let Some(mask) = self.mask.map(widen).transpose()? else { return softmax(scores, last) };
        if !self.may_be_blind {
            return softmax(scores + scores.e.number(DType::F32, 0.0).when(mask, MASKED_SCORE), last);
        }
        let shares = softmax(scores.when(mask, MASKED_SCORE), last)?;
        Ok(if zeroes_blind { shares * mask.cast(DType::F32) } else { shares })
    }
}

fn for_keys(mask: Option<Term>) -> Match<Option<Term>> {
    mask.map(|mask| mask.with_axis(mask.rank()?.checked_sub(1).or_skip()?)).transpose()
}

fn swap_last(x: Term) -> Match<Term> {
    let rank = x.rank()?;
    x.move_axis(rank - 1, rank - 2)
}

fn outputs<'e>(call: &Call<'_, 'e>, result: KerasTensor<'e>, shares: Term<'e>) -> Outputs<'e> {
    let shares = call.get("return_attention_scores").flag()?.then(|| shares.into());
    Ok([result].into_iter().chain(shares).collect())
}

/// `Attention` and `AdditiveAttention`, which take `[query, value]` or `[query, value, key]`.
pub fn single_head<'e>(call: &Call<'_, 'e>) -> Outputs<'e> {
    // An `.h5` file does not tell this class from the many that users have named alike.
    require(call.get("use_scale").is_given(), "it is not Keras's own layer of that name")?;
    let inputs = Vec::from_iter(call.inputs().iter().map(|input| input.term.cast(DType::F32)));
    let (query, value, key) = match inputs[..] {
        [query, value] => (query, value, value),
        [query, value, key] => (query, value, key),
        _ => return None.or_miss("it takes two or three tensors"),
    };
    let rank = query.rank()?;
    require(rank >= 3 && key.rank()? == rank, "its inputs have the wrong rank")?;

    let pairs = || Match::Ok(query.with_axis(rank - 1)? + key.with_axis(rank - 2)?);
    let scaled = |x: Term<'e>, shape: &[i64]| {
        Match::Ok(call.weight_in("", "scale", shape)?.map_or(x, |scale| x * scale))
    };
    let scores = match call.get("score_mode").text_or("dot")? {
        _ if call.layer.class == "AdditiveAttention" => {
            scaled(pairs()?.tanh(), &[last_size(query)?])?.reduce(&tfl::SUM, &[rank])?
        }
        "dot" => scaled(matmul(query, swap_last(key)?)?, &[])?,
        "concat" => {
            scaled(pairs()?, &[])?.tanh().reduce(&tfl::SUM, &[rank])?
                * call.weight("concat_score_weight", &[])?
        }
        _ => return Err(call.get("score_mode").unknown()),
    };

    let masks = call.masks();
    let [query_mask, value_mask] = [0, 1].map(|index| masks.get(index).copied().flatten());
    let mut visibility = Visibility::default();
    visibility.limit(for_keys(value_mask)?);
    if call.get("use_causal_mask").flag()? | call.get("causal").flag()? {
        visibility.limit_to_past(diagonal_offsets(call.e, query.dim(rank - 2)?, key.dim(rank - 2)?)?);
    }
    let shares = visibility.shares(scores, call.version().attention_zeroes_masked(), Ok)?;
    let result = matmul(shares, value)?;
    let result = query_mask.map(with_last_axis).transpose()?.map_or(result, |mask| result.when(mask, 0.0));
    outputs(call, KerasTensor::new(result, query_mask.filter(|_| call.version().lists_keep_masks())), shares)
}

struct Heads {
    queries: i64,
    /// Of the keys and the values.
    shared: i64,
    key_size: i64,
    value_size: i64,
    /// The sizes of the result's features.
    output: Vec<i64>,
    /// The axes of the inputs that are attended over.
    axes: Vec<usize>,
}

pub fn multi_head<'e>(call: &Call<'_, 'e>) -> Outputs<'e> {
    call.ignore(&["query_shape", "key_shape", "value_shape", "softmax_robust_masking"]);
    let query = call.input()?.term;
    let (rank, count, key_size) =
        (query.rank()?, call.get("num_heads").count()?, call.get("key_dim").count()?);
    let axes = call.get("attention_axes").optional(|axes| axes.each(|axis| axis_of(axis.int()?, rank)))?;
    let output = call.get("output_shape").optional(|shape| shape.each(|size| size.count()))?;
    let heads = Heads {
        queries: count,
        shared: count,
        key_size,
        value_size: call.get("value_dim").optional(|size| size.count())?.unwrap_or(key_size),
        output: output.unwrap_or(vec![last_size(query)?]),
        axes: axes.unwrap_or_else(|| (1..rank.saturating_sub(1)).collect()),
    };
    attend(call, &heads, call.version().attention_takes_masks())
}

pub fn grouped_query<'e>(call: &Call<'_, 'e>) -> Outputs<'e> {
    let size = call.get("head_dim").count()?;
    let heads = Heads {
        queries: call.get("num_query_heads").count()?,
        shared: call.get("num_key_value_heads").count()?,
        key_size: size,
        value_size: size,
        output: vec![last_size(call.input()?.term)?],
        axes: vec![1],
    };
    attend(call, &heads, false)
}

fn attend<'e>(call: &Call<'_, 'e>, heads: &Heads, takes_masks: bool) -> Outputs<'e> {
    let (query, value) = (call.input()?, call.argument(1, &["value"]).tensor()?);
    let key = call.argument(2, &["key"]).optional(|key| key.tensor())?;
    let (visibility, query_mask) = (visibility(call, &query, &value, key.as_ref())?, query.mask.get());
    let key = key.unwrap_or_else(|| value.clone());
    if takes_masks {
        [&query, &value, &key].iter().for_each(|input| input.mask.set(None));
    }
    let (query, key, value) =
        (query.term.cast(DType::F32), key.term.cast(DType::F32), value.term.cast(DType::F32));
    let rank = query.rank()?;
    require(key.rank()? == rank && value.rank()? == rank, "its inputs differ in rank")?;
    require(
        heads.axes.iter().all(|axis| (1..rank - 1).contains(axis)) && !heads.axes.is_empty(),
        "its `attention_axes` do not suit its input",
    )?;
    require(heads.queries % heads.shared == 0, "its heads do not divide into groups")?;
    require(
        visibility.mask.is_none() || heads.axes.len() == 1,
        "litesmith does not convert a mask over several axes",
    )?;

    // A projection is `[input axes…, heads, features]`. Products want `[other axes…, heads, positions, features]`.
    let outer = other_axes(rank, &heads.axes)?;
    let order = [&outer[..], &heads.axes, &[rank]].concat();
    let arranged = |projected: Term<'e>| {
        let ordered = projected.transpose(&order)?;
        let dims = ordered.dims()?;
        let positions = dims[outer.len()..rank].to_vec();
        let matrices =
            ordered.reshape(&[&dims[..outer.len()], &[product(&positions), dims[rank]]].concat())?;
        Match::Ok((matrices, positions))
    };
    let shared = |group, x, size| {
        let (matrices, positions) = arranged(projection(call, group, x, 1, &[heads.shared, size], 1.0)?)?;
        Match::Ok((repeat(matrices, outer.len() - 1, heads.queries / heads.shared)?, positions))
    };
    let scale = (heads.key_size as f64).sqrt().recip();
    let (queries, query_positions) =
        arranged(projection(call, "query_dense", query, 1, &[heads.queries, heads.key_size], scale)?)?;
    let (keys, key_positions) = shared("key_dense", key, heads.key_size)?;
    let (values, _) = shared("value_dense", value, heads.value_size)?;

    let scores = matmul(queries, swap_last(keys)?)?;
    let with_heads = |mut mask: Term<'e>| {
        require(mask.rank()? >= 2, "its mask has the wrong rank")?;
        while (3..scores.rank()?).contains(&mask.rank()?) {
            mask = mask.with_axis(mask.rank()? - 2)?;
        }
        Ok(mask)
    };
    let shares = visibility.shares(scores, zeroes_blind(call, rank)?, with_heads)?;
    let batch = &queries.dims()?[..outer.len()];
    let attended = matmul(shares, values)?
        .reshape(&[batch, &query_positions, &[Size::Known(heads.value_size)]].concat())?;
    let mut attended = attended.transpose(&inverse(&order))?;
    if call.get("use_gate").flag()? {
        let gate = projection(call, "gate_dense", query, 1, &[heads.queries, heads.value_size], 1.0)?;
        attended = attended * gate.unary(&tfl::LOGISTIC);
    }
    let result = projection(call, "output_dense", attended, 2, &heads.output, 1.0)?;
    let shares = shares.reshape(&[batch, &query_positions, &key_positions].concat())?;
    outputs(call, KerasTensor::new(result, query_mask), shares)
}

fn visibility<'e>(
    call: &Call<'_, 'e>,
    query: &KerasTensor<'e>,
    value: &KerasTensor<'e>,
    key: Option<&KerasTensor<'e>>,
) -> Match<Visibility<'e>> {
    let given = |name| call.get(name).optional(|mask| Ok(mask.term()?.cast(DType::Bool)));
    let query_mask = given("query_mask")?
        .filter(|_| !call.version().attention_takes_masks() || call.layer.class != "MultiHeadAttention");
    let mut visibility = Visibility::default();
    visibility.limit(query_mask.or(query.mask.get()).map(with_last_axis).transpose()?);
    visibility.limit(for_keys(given("value_mask")?.or(value.mask.get()))?);
    visibility.limit(for_keys(given("key_mask")?.or(key.and_then(|key| key.mask.get())))?);
    let offsets = || diagonal_offsets(call.e, query.term.dim(1)?, value.term.dim(1)?);
    if let Some(width) = call.get("sliding_window").optional(|width| width.count())? {
        visibility.limit(Some(offsets()?.abs().lt(width)));
    }
    if call.get("use_causal_mask").flag()? {
        visibility.limit_to_past(offsets()?);
    }
    visibility.limit(given("attention_mask")?);
    Ok(visibility)
}

/// Only the `Softmax` layer does that, and Keras bypasses it where it can.
fn zeroes_blind(call: &Call, rank: usize) -> Match<bool> {
    let needs_shares =
        call.get("dropout").number_or(0.0)? > 0.0 || call.get("return_attention_scores").flag()?;
    let is_fused = call.version().has_fused_attention() && rank == 3 && !needs_shares;
    Ok(call.version().softmax_zeroes_masked() && !is_fused)
}

/// The dense sublayer `group`, which takes the last `summed` axes of `x` to `outputs`, times `scale`.
fn projection<'e>(
    call: &Call<'_, 'e>,
    group: &str,
    x: Term<'e>,
    summed: usize,
    outputs: &[i64],
    scale: f64,
) -> Match<Term<'e>> {
    let (dims, kept) = (x.dims()?, x.rank()? - summed);
    let kernel = call.weight_in(group, "kernel", &[&x.shape()?[kept..], outputs].concat())?.or_skip()?;
    let kernel_shape = kernel.static_shape()?;
    let [rows, columns] =
        [&kernel_shape[..summed], &kernel_shape[summed..]].map(|axes| product(&sizes(axes)));
    let scaled = |weight: Term<'e>| if scale == 1.0 { weight } else { weight * scale };
    let mut result =
        project(x.reshape(&[&dims[..kept], &[rows]].concat())?, scaled(kernel).reshape(&[rows, columns])?)?;
    if let Some(bias) = call.weight_in(group, "bias", &kernel_shape[summed..])? {
        result = result + scaled(bias).reshape(&[columns])?;
    }
    result.reshape(&[&dims[..kept], &sizes(&kernel_shape[summed..])].concat())
}
