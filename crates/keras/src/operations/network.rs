//! The operations of `keras.ops.nn`.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_ir::{OpDef, attrs};
use litesmith_lower::toolkit::activation as toolkit;
use litesmith_lower::toolkit::attention::Attention;
use litesmith_lower::toolkit::layout::Channels;
use litesmith_lower::toolkit::matmul::matmul;
use litesmith_lower::toolkit::norm::rms_normalize;
use litesmith_lower::toolkit::slicing::diagonal_offsets;
use litesmith_lower::toolkit::term::Term;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::arithmetic::with_dtype;
use crate::call::{Call, Setting};
use crate::layers::Definition::{self, Plain};
use crate::layers::normalization::{EPSILON, along, layer_core};
use crate::layers::reshaping::repeat;
use crate::layers::{activation, categories, pooling};

pub(super) fn definition(class: &str) -> Option<Definition> {
    Some(Plain(match class {
        "Relu" => |call| Ok(toolkit::relu(call.first().term()?)),
        "Relu6" => |call| named(call, "relu6"),
        "Sigmoid" => |call| named(call, "sigmoid"),
        "HardSigmoid" => |call| named(call, "hard_sigmoid"),
        "SparseSigmoid" => |call| named(call, "sparse_sigmoid"),
        "LogSigmoid" => |call| named(call, "log_sigmoid"),
        "Softplus" => |call| named(call, "softplus"),
        "SparsePlus" => |call| named(call, "sparse_plus"),
        "Softsign" => |call| named(call, "softsign"),
        "Silu" => |call| {
            require(call.get("beta").number_or(1.0)? == 1.0, "its `beta` must be 1").and(named(call, "silu"))
        },
        "HardSilu" => |call| named(call, "hard_silu"),
        "Selu" => |call| named(call, "selu"),
        "Mish" => |call| named(call, "mish"),
        "HardTanh" => |call| named(call, "hard_tanh"),
        "TanhShrink" => |call| named(call, "tanh_shrink"),
        "LeakyRelu" => {
            |call| toolkit::leaky_relu(floats(call)?, call.any(&["negative_slope", "alpha"]).number_or(0.2)?)
        }
        "ReLU" => activation::relu,
        "Elu" => activation::elu,
        "Celu" => |call| {
            let alpha = call.get("alpha").number_or(1.0)?;
            require(alpha > 0.0, "its `alpha` must be positive")?;
            toolkit::elu(floats(call)?, alpha, alpha.recip())
        },
        "Gelu" => |call| {
            toolkit::gelu(floats(call)?, call.get("approximate").flag_or(!call.version().is_keras_2())?)
        },
        "SoftShrink" => {
            |call| Ok(activation::soft_shrink(floats(call)?, call.get("threshold").number_or(0.5)?))
        }
        "HardShrink" => {
            |call| Ok(activation::hard_shrink(floats(call)?, call.get("threshold").number_or(0.5)?))
        }
        "Squareplus" => |call| Ok(activation::squareplus(floats(call)?, call.get("b").number_or(4.0)?)),
        "Threshold" => |call| {
            let x = floats(call)?;
            Ok(x.when(x.gt(call.get("threshold").number()?), call.get("default_value").number()?))
        },
        "Glu" => |call| along_axis(call, activation::glu),
        "Softmax" => |call| along_axis(call, toolkit::softmax),
        "LogSoftmax" => |call| along_axis(call, toolkit::log_softmax),
        "Sparsemax" => |call| along_axis(call, activation::sparsemax),

        "MaxPool" | "AveragePool" => |call| {
            require(floats(call)?.rank()? >= 3, "its input has the wrong rank")?;
            call.channels()?.apply(floats(call)?, |x| pooling::over_windows(call, x))
        },
        "RMSNorm" => rms_norm,
        "LayerNorm" => layer_norm,
        "OneHot" => one_hot,
        "DepthToSpace" => |call| blocks(call, &tfl::DEPTH_TO_SPACE),
        "SpaceToDepth" => |call| blocks(call, &tfl::SPACE_TO_DEPTH),
        "DotProductAttention" => attention,
        _ => return None,
    }))
}

fn floats<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    call.first().floats()
}

fn named<'e>(call: &Call<'_, 'e>, name: &str) -> Match<Term<'e>> {
    activation::named(name, floats(call)?, call.version())?.or_skip()
}

fn along_axis<'e>(call: &Call<'_, 'e>, function: fn(Term<'e>, usize) -> Match<Term<'e>>) -> Match<Term<'e>> {
    let (x, axis) = (floats(call)?, call.get("axis"));
    // Keras 3 takes all elements together for an axis of `None`.
    if !call.version().is_keras_2() && call.layer.config.get("axis").is_some_and(|axis| axis.is_none()) {
        return function(x.flatten()?, 0)?.reshape(&x.dims()?);
    }
    function(x, axis.axis_or(-1, x.rank()?)?)
}

fn rms_norm<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let x = floats(call)?;
    let axes = call.get("axis").axes_or_last(x.rank()?)?;
    let normalized = rms_normalize(x, &axes, call.get("epsilon").number_or(EPSILON)?)?;
    Ok(call.argument(1, &["scale"]).optional(Setting::floats)?.map_or(normalized, |scale| normalized * scale))
}

fn layer_norm<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (x, keeps_mean) = (floats(call)?, call.get("rms_scaling").flag()?);
    let (rank, axes) = (x.rank()?, call.get("axis").axes_or_last(x.rank()?)?);
    let factor = |position, name| {
        call.argument(position, &[name]).optional(|given| along(given.floats()?, &axes, rank))
    };
    let normalized = layer_core(x, &axes, call.get("epsilon").number_or(EPSILON)?, keeps_mean)?;
    let scaled = factor(1, "gamma")?.map_or(normalized, |gamma| normalized * gamma);
    Ok(factor(2, "beta")?.filter(|_| !keeps_mean).map_or(scaled, |beta| scaled + beta))
}

fn one_hot<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let indices = call.first().term()?;
    let (rank, vectors) =
        (indices.rank()?, categories::one_hot(indices, call.any(&["num_classes", "depth"]).count()?)?);
    with_dtype(call, vectors.move_axis(rank, call.get("axis").axis_or(-1, rank + 1)?)?)
}

fn blocks<'e>(call: &Call<'_, 'e>, def: &'static OpDef) -> Match<Term<'e>> {
    // With the channels first, Keras 3 orders a block's elements otherwise than TensorFlow.
    require(call.channels()? == Channels::Last, "its channels must come last")?;
    call.e.build(def, &[call.first().term()?], attrs!["block_size" => call.get("block_size").count()? as i32])
}

/// Its operands are `[batch, positions, heads, features]`.
fn attention<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    call.ignore(&["flash_attention"]);
    let by_head =
        |x: Term<'e>| require(x.rank()? == 4, "its inputs must have 4 axes").and_then(|()| x.move_axis(2, 1));
    let query = by_head(floats(call)?)?;
    let for_each_head = |position, name| {
        let x = by_head(call.argument(position, &[name]).floats()?)?;
        let (heads, own) = (query.len(1)?, x.len(1)?);
        require(own > 0 && heads % own == 0, "its heads do not divide into groups")?;
        repeat(x, 1, heads / own)
    };
    let (key, value) = (for_each_head(1, "key")?, for_each_head(2, "value")?);
    let mut mask = call.argument(3, &["bias"]).optional(Setting::floats)?;
    let mut is_seen = call.argument(4, &["mask"]).optional(Setting::term)?.map(|mask| mask.cast(DType::Bool));
    // With one mask for both, a query that sees no key weighs all alike, as in Keras.
    if call.get("is_causal").flag()? {
        let is_past = diagonal_offsets(call.e, query.dim(2)?, key.dim(2)?)?.le(0);
        is_seen = Some(is_seen.map_or(is_past, |is_seen| is_seen & is_past));
    }
    if let Some(is_seen) = is_seen {
        mask = Some(mask.map_or(is_seen, |bias| bias.when(is_seen, f64::NEG_INFINITY)));
    }
    let scale = call.argument(5, &["scale"]).optional(Setting::number)?;
    matmul(Attention { query, key, value, mask, is_causal: false, scale }.weights()?, value)?.move_axis(1, 2)
}
