//! The formats that litesmith reads.

pub(crate) mod confined;
mod stablehlo;
pub(crate) mod tensorflow;
mod tflite;

use litesmith_lower::frontend::Frontend;

/// Files are offered to them in this order, and their lowerings run in it.
pub(crate) static FRONTENDS: &[&dyn Frontend] = &[
    &tflite::Tflite,
    &litesmith_language::LitertLm,
    &litesmith_language::HuggingFace,
    &litesmith_keras::Keras,
    &litesmith_onnx::Onnx,
    &tensorflow::TensorFlow,
    &stablehlo::StableHlo,
    &litesmith_torch::PyTorch,
];
