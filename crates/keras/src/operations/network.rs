//! The operations of `keras.ops.nn` and `keras.ops.image`.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_ir::{OpDef, attrs};
use litesmith_lower::toolkit::activation as toolkit;
use litesmith_lower::toolkit::layout::Channels;
use litesmith_lower::toolkit::norm::rms_normalize;
use litesmith_lower::toolkit::term::Term;
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

use super::arithmetic::with_dtype;
use crate::call::{Call, Setting};
use crate::layers::Definition::{self, Plain};
use crate::layers::normalization::{EPSILON, along, layer_core};
use crate::layers::{activation, categories, images, pooling};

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
        "Resize" => resize,
        "RGBToGrayscale" => grayscale,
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

fn resize<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let images = call.first().term()?;
    let is_nearest = images::Resize::with_default(call, "bilinear")?.is_nearest();
    let size =
        call.get("size").sizes()?.try_into().ok().or_miss("its size must have a height and a width")?;
    let resized = images::resize_to(call, images, size)?;
    Ok(if is_nearest { resized.cast(images.dtype) } else { resized })
}

fn grayscale<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    const LUMA: [f32; 3] = [0.2989, 0.5870, 0.1140];
    require(call.first().term()?.dtype == DType::F32, "its input must be float32")?;
    images::on_images(call, floats(call)?, |images| {
        require(images.len(3)? == 3, "its input must have 3 channels")?;
        (images * call.e.constant(Tensor::new(&[3], LUMA.to_vec()))).reduce_over(&tfl::SUM, &[3], true)
    })
}
