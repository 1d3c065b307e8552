//! The name of each pass and of each of its options. Where TensorFlow's compiler has the pass, they are its names.

mod general;
mod onnx;
mod quantize;
mod serving;
mod stablehlo;
mod tensorflow;
mod tfl;
mod torch;

use std::sync::LazyLock;

use super::row::NamedPass;

/// A pass with two names is printed under the first.
pub(crate) static PASSES: LazyLock<Vec<NamedPass>> = LazyLock::new(|| {
    let groups = [
        general::all(),
        tensorflow::all(),
        stablehlo::all(),
        torch::all(),
        onnx::all(),
        tfl::all(),
        quantize::all(),
        serving::all(),
    ];
    groups.into_iter().flatten().collect()
});
