//! TensorFlow's functions in Keras 2 models. Most are an operation of Keras 3 under another name.

use litesmith_ir::rewrite::{Match, require};
use litesmith_lower::toolkit::sort::Extreme;
use litesmith_lower::toolkit::term::Term;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::arithmetic::pair;
use super::reductions::{position, reduce};
use crate::call::{Call, Setting};
use crate::layers::Definition::{self, Plain};
use crate::layers::normalization::{MIN_SQUARE_SUM, to_unit_length};

/// By its name without `tf.`.
pub fn of_tensorflow(function: &str) -> Option<Definition> {
    let function =
        function.strip_prefix("compat.v1.").filter(|name| SAME_IN_V1.contains(name)).unwrap_or(function);
    Some(Plain(match function {
        "shape" => |call| {
            let dims = call.first().term()?.dims()?;
            Ok(call
                .e
                .vector(&dims)?
                .cast(call.get("out_type").optional(Setting::dtype)?.unwrap_or(DType::I32)))
        },
        "math.squared_difference" => |call| pair(call).map(|[a, b]| (a - b) * (a - b)),
        "math.reduce_mean" => |call| {
            let x = call.first().term()?;
            require(x.dtype.is_float(), "litesmith does not convert a mean of integers")?;
            reduce(call, &tfl::MEAN, x)
        },
        "math.l2_normalize" => |call| {
            let x = call.first().floats()?;
            let axes = call.any(&["axis", "dim"]).axes(x.rank()?)?;
            to_unit_length(x, &axes, call.get("epsilon").number_or(MIN_SQUARE_SUM)?)
        },
        "math.argmax" => |call| typed_position(call, Extreme::Largest),
        "math.argmin" => |call| typed_position(call, Extreme::Smallest),
        "nn.bias_add" => |call| {
            let (x, bias) = (call.first().term()?, call.get("bias").term()?);
            call.channels()?.apply(x, |x| Ok(x + bias.cast(x.dtype)))
        },
        _ => return super::definition(TWINS.iter().find(|(own, _)| *own == function)?.1),
    }))
}

fn typed_position<'e>(call: &Call<'_, 'e>, extreme: Extreme) -> Match<Term<'e>> {
    Ok(position(call, extreme)?.cast(call.get("output_type").optional(Setting::dtype)?.unwrap_or(DType::I64)))
}

/// Keras records these under their names in TensorFlow 1.
const SAME_IN_V1: [&str; 6] = ["shape", "squeeze", "transpose", "gather", "pad", "expand_dims"];

#[rustfmt::skip]
const TWINS: &[(&str, &str)] = &[
    ("__operators__.add", "Add"), ("__operators__.eq", "Equal"), ("__operators__.ne", "NotEqual"),
    ("__operators__.getitem", "GetItem"),
    ("math.add", "Add"), ("math.subtract", "Subtract"), ("math.multiply", "Multiply"), ("math.divide", "Divide"),
    ("math.truediv", "Divide"), ("math.divide_no_nan", "DivideNoNan"), ("math.floordiv", "FloorDivide"),
    ("compat.v1.floor_div", "FloorDivide"), ("math.floormod", "Mod"), ("math.pow", "Power"),
    ("math.maximum", "Maximum"), ("math.minimum", "Minimum"),
    ("math.equal", "Equal"), ("math.not_equal", "NotEqual"), ("math.less", "Less"), ("math.less_equal", "LessEqual"),
    ("math.greater", "Greater"), ("math.greater_equal", "GreaterEqual"), ("math.logical_and", "LogicalAnd"),
    ("math.logical_or", "LogicalOr"), ("math.logical_not", "LogicalNot"), ("where", "Where"),
    ("clip_by_value", "Clip"),
    ("math.negative", "Negative"), ("math.abs", "Abs"), ("math.square", "Square"), ("math.sign", "Sign"),
    ("math.round", "Round"), ("math.floor", "Floor"), ("math.ceil", "Ceil"), ("math.reciprocal", "Reciprocal"),
    ("math.sqrt", "Sqrt"), ("math.rsqrt", "Rsqrt"), ("math.exp", "Exp"), ("math.log", "Log"), ("math.log1p", "Log1p"),
    ("math.sin", "Sin"), ("math.cos", "Cos"), ("math.tanh", "Tanh"), ("math.erf", "Erf"),
    ("math.sigmoid", "Sigmoid"), ("math.softplus", "Softplus"), ("nn.softsign", "Softsign"), ("nn.relu", "Relu"),
    ("nn.relu6", "Relu6"), ("nn.leaky_relu", "LeakyRelu"), ("nn.elu", "Elu"), ("nn.selu", "Selu"), ("nn.gelu", "Gelu"),
    ("nn.silu", "Silu"), ("nn.softmax", "Softmax"), ("nn.log_softmax", "LogSoftmax"),
    ("math.reduce_sum", "Sum"), ("math.reduce_prod", "Prod"), ("math.reduce_max", "Max"), ("math.reduce_min", "Min"),
    ("math.reduce_any", "Any"), ("math.reduce_all", "All"), ("math.reduce_variance", "Var"),
    ("math.reduce_std", "Std"), ("math.reduce_logsumexp", "Logsumexp"), ("norm", "Norm"), ("math.cumsum", "Cumsum"),
    ("math.top_k", "TopK"), ("nn.moments", "Moments"),
    ("cast", "Cast"), ("identity", "Copy"), ("stop_gradient", "Copy"), ("convert_to_tensor", "ConvertToTensor"),
    ("zeros_like", "ZerosLike"), ("ones_like", "OnesLike"), ("one_hot", "OneHot"),
    ("linalg.matmul", "Matmul"), ("tensordot", "Tensordot"),
    ("reshape", "Reshape"), ("expand_dims", "ExpandDims"), ("squeeze", "Squeeze"), ("transpose", "Transpose"),
    ("reverse", "Flip"), ("roll", "Roll"), ("concat", "Concatenate"), ("stack", "Stack"), ("split", "Split"),
    ("unstack", "Unstack"), ("tile", "Tile"), ("broadcast_to", "BroadcastTo"), ("pad", "Pad"), ("gather", "Take"),
    ("nn.depth_to_space", "DepthToSpace"), ("nn.space_to_depth", "SpaceToDepth"), ("image.resize", "Resize"),
    ("image.rgb_to_grayscale", "RGBToGrayscale"),
];
