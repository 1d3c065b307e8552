//! What a quantized module computes in integers, and why the rest stays in float.

use litesmith_ir::def::QuantRule;
use litesmith_ir::{Module, Op, Value};
use litesmith_stablehlo::attrs::Family;
use litesmith_tfl::ops::{CONV_3D, CONV_3D_TRANSPOSE, DEQUANTIZE, QUANTIZE};

use crate::calibration::computes_in_float;
use crate::pairs::float_constant;
use crate::precision::{self, Precision, is_layer};
use crate::tf::takes_weights;
use crate::xla::call::is_lifted;

/// The ops that have float activations for one reason.
pub struct LeftInFloat {
    pub reason: String,
    pub ops: Vec<Op>,
    /// How many of the first are convolutions or matrix products.
    pub layers: usize,
}

/// Smaller weights are not worth a line.
const NOTABLE_WEIGHTS: usize = 1024;

pub fn left_in_float(module: &Module) -> Vec<LeftInFloat> {
    by_reason(module, |op| {
        if is_lifted(module, op) || takes_weights(module, op) {
            return precision::reason(module, op)
                .filter(|_| Precision::of(module, op) != Some(Precision::Int8));
        }
        Some(precision::reason(module, op).unwrap_or(match module.def(op).quant {
            QuantRule::Float => "LiteRT has no integer kernel for it",
            _ => "it lacks ranges that LiteRT's integer kernel takes",
        }))
    })
}

/// The layers whose weights are still float32.
pub fn float_weights(module: &Module) -> Vec<LeftInFloat> {
    by_reason(module, |op| {
        if is_lifted(module, op) || takes_weights(module, op) {
            return precision::reason(module, op)
                .filter(|_| Precision::of(module, op) == Some(Precision::Float));
        }
        let is_notable = |&value: &Value| {
            float_constant(module, value).is_some_and(|data| data.rank() > 1 && data.len() >= NOTABLE_WEIGHTS)
        };
        let has_weights =
            is_layer(module, op) || module.is(op, &CONV_3D) || module.is(op, &CONV_3D_TRANSPOSE);
        let reason = precision::reason(module, op)
            .unwrap_or("LiteRT has no kernel for its weights in this mode, or they do not fit its type");
        (has_weights && module.operands(op).iter().any(is_notable)).then_some(reason)
    })
}

/// The float ops for which `reason_of` has one, with convolutions and matrix products first.
fn by_reason<'m>(module: &Module, reason_of: impl Fn(Op) -> Option<&'m str>) -> Vec<LeftInFloat> {
    let mut groups: Vec<LeftInFloat> = Vec::new();
    let mut ops: Vec<Op> = module.all_ops().into_iter().filter(|&op| computes_in_float(module, op)).collect();
    ops.sort_by_key(|&op| !is_layer(module, op));
    for (op, reason) in ops.into_iter().filter_map(|op| Some((op, reason_of(op)?))) {
        match groups.iter_mut().find(|group| group.reason == reason) {
            Some(group) => group.ops.push(op),
            None => groups.push(LeftInFloat { reason: reason.into(), ops: vec![op], layers: 0 }),
        }
    }
    groups.iter_mut().for_each(|group| group.layers = group.ops.partition_point(|&op| is_layer(module, op)));
    groups
}

/// The kind of op that a recipe calls `op`.
pub fn kind_of(module: &Module, op: Op) -> &'static str {
    crate::xla::call::kind(module, op)
        .unwrap_or(module.def(op).name.trim_start_matches("tfl.").trim_start_matches("tf."))
}

/// The op as messages name it. The call of a lifted layer goes by the op that users wrote.
pub fn describe(module: &Module, op: Op) -> String {
    let (text, kind) = (module.op(op).describe(), crate::xla::call::kind(module, op));
    kind.map_or(text.clone(), |kind| text.replace(module.def(op).name, &format!("stablehlo.{kind}")))
}

/// Whether the module is StableHLO whose only quantized values are constants.
pub fn has_only_quantized_weights(module: &Module) -> bool {
    let values = || module.all_ops().into_iter().flat_map(|op| module.operands(op));
    let quantized = || values().filter(|&&value| module.ty(value).quantization().is_some());
    quantized().next().is_some() && quantized().all(|&value| module.constant(value).is_some())
}

/// Whether the module computes with quantized values, or has quantized weights that cannot be widened again.
pub fn is_quantized(module: &Module) -> bool {
    let converts = |op| module.is(op, &QUANTIZE) || module.is(op, &DEQUANTIZE);
    module.all_ops().into_iter().any(|op| !converts(op) && module.op(op).is_quantized())
        && !crate::weights::can_widen_weights(module)
}

/// Whether a module, of any dialect, has the ops that quantization-aware training leaves, or is quantized StableHLO.
pub fn was_trained_for_integers(module: &Module) -> bool {
    let rounds = |name: &str| {
        let starts = [
            "tf.FakeQuantWithMinMax",
            "tf.QuantizeAndDequantize",
            "aten.fake_quantize_",
            "torch.ops.quantized_decomposed.",
            "onnx.QuantizeLinear",
            "onnx.DequantizeLinear",
            "onnx.QLinear",
            "onnx.com.microsoft.QuantizeLinear",
            "onnx.com.microsoft.DequantizeLinear",
            "onnx.com.microsoft.QLinear",
            "onnx.com.microsoft.QGemm",
        ];
        starts.iter().any(|start| name.starts_with(start))
    };
    let has_params = |op| Family::of(module.def(op)).is_some() && module.op(op).is_quantized();
    module.all_ops().into_iter().any(|op| rounds(module.def(op).name) || has_params(op))
}
