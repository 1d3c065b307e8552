//! Why a model does not fit the arena that it was given, and the ways out.

use litesmith_devices::{SplitModel, can_be_split};
use litesmith_ir::{Error, error};
use litesmith_tensor::DType;

use super::{describe_tensor, step_name};

const MAX_LISTED_TENSORS: usize = 6;

pub(super) fn has_custom_ops() -> Error {
    error!("`--max-arena` cannot be met for certain, as only the kernels of the model's custom ops know what they need")
        .help("cut those ops off with `--inputs` or `--outputs`, or drop `--max-arena`")
}

/// `smallest` is the split that needs the least.
pub(super) fn out_of_reach(smallest: &SplitModel, budget: u64) -> Error {
    let SplitModel { module, arena, .. } = smallest;
    let (least, peak) = (arena.bytes(), arena.peak());
    let mut error =
        error!("the model needs an arena of at least {least} bytes, but `--max-arena` is {budget}")
            .note(format!(
                "{} bytes hold the runtime's records, which each op and each channel adds to",
                arena.record_bytes()
            ))
            .note(format!(
                "{} bytes hold activations, which peak at {}",
                arena.activation_bytes(),
                step_name(module, peak.op)
            ));
    if peak.op.is_some_and(|op| !can_be_split(module, op)) {
        error = error.note("that op cannot be computed in parts");
    }
    for tensor in peak.tensors.iter().filter(|tensor| !tensor.is_shared).take(MAX_LISTED_TENSORS) {
        error = error.note(format!("alive then are {}", describe_tensor(module, tensor)));
    }

    let mut values = peak.tensors.iter().filter_map(|tensor| tensor.value);
    let has_floats = values.any(|value| module.ty(value).dtype() == Some(DType::F32));
    let shrink = match has_floats {
        true => "store these floats in a byte each with `--quantize int8 --io-type int8`",
        false => "give the model a smaller input, or these layers fewer channels",
    };
    error.help(format!("allow it with `--max-arena {least}`, or {shrink}"))
}
