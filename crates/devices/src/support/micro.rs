//! The rules of LiteRT for Microcontrollers that span ops.

use litesmith_ir::def::QuantRule;
use litesmith_ir::def::types::{F32, class_of};
use litesmith_ir::{OpRef, Result, ensure, error};
use litesmith_tfl::builtin::{Builtin, Demand, Devices};
use litesmith_tfl::ops::{CUSTOM, RESHAPE, SHAPE, SQUEEZE, is_stored};

use super::{check_kernel, data_type};

/// The runtime keeps a shape in an array of this length.
const MAX_AXES: usize = 6;

/// The custom ops that come with the runtime, and their methods in the resolver.
const CUSTOM_OPS: &[(&str, &str)] = &[
    ("CIRCULAR_BUFFER", "CircularBuffer"),
    ("SignalDelay", "Delay"),
    ("SignalEnergy", "Energy"),
    ("SignalFftAutoScale", "FftAutoScale"),
    ("SignalFilterBank", "FilterBank"),
    ("SignalFilterBankLog", "FilterBankLog"),
    ("SignalFilterBankSpectralSubtraction", "FilterBankSpectralSubtraction"),
    ("SignalFilterBankSquareRoot", "FilterBankSquareRoot"),
    ("SignalFramer", "Framer"),
    ("SignalIrfft", "Irfft"),
    ("SignalOverlapAdd", "OverlapAdd"),
    ("SignalPCAN", "PCAN"),
    ("SignalRfft", "Rfft"),
    ("SignalStacker", "Stacker"),
    ("SignalWindow", "Window"),
    ("TFLite_Detection_PostProcess", "DetectionPostprocess"),
];

/// What follows `Add` in the resolver's method for `op`, if the runtime has a kernel of its kind.
pub(crate) fn resolver(op: OpRef) -> Option<&'static str> {
    if op.def() == &CUSTOM {
        let code = op.str("custom_code").ok()?;
        return CUSTOM_OPS.iter().find(|(own, _)| *own == code).map(|&(_, method)| method);
    }
    let devices = Devices::of(op);
    devices.micro.map(|_| devices.resolver)
}

pub(crate) fn check(op: OpRef) -> Result<()> {
    if op.def() == &CUSTOM {
        let code = op.str("custom_code")?.escape_debug();
        return resolver(op)
            .map(drop)
            .ok_or_else(|| error!("the custom op `{code}` needs a kernel of your own"));
    }
    check_kernel(op, data_type(op).map(class_of), Devices::of(op).micro)?;
    if is_hybrid(op) {
        return Err(error!("no kernel takes integer weights with float activations")
            .help("quantize the float model with `--quantize int8`"));
    }
    let is_sparse = |&value| {
        op.module.constant(value).is_none()
            && !op.module.ty(value).is_none()
            && op
                .module
                .defining_op(value)
                .is_some_and(|own| is_stored(op.module.def(own)) && !op.module.starts_state(own))
    };
    ensure!(!op.operands().iter().any(is_sparse), "its weights are sparse, or lie outside the file");
    match [&RESHAPE, &SQUEEZE, &SHAPE].contains(&op.def()) {
        true => Ok(()),
        false => Demand::MaxAxes(MAX_AXES).check(op),
    }
}

fn is_hybrid(op: OpRef) -> bool {
    let has_weights = matches!(op.def().quant, QuantRule::Affine { .. })
        || Builtin::of(op.def()).is_some_and(|builtin| !builtin.states.is_empty());
    has_weights && data_type(op).map(class_of) == Some(F32) && op.is_quantized()
}
