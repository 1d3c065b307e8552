//! The rules of LiteRT for Microcontrollers that span ops, or that take more than a line.

use litesmith_ir::def::QuantRule;
use litesmith_ir::def::types::{F32, class_of};
use litesmith_ir::{OpRef, Result, Type, ensure, error};
use litesmith_tfl::builtin::Builtin;
use litesmith_tfl::ops::{CUSTOM, RESHAPE, SHAPE, SOFTMAX, SQUEEZE, is_stored};

use super::{Limit, Row, check_kernel, data_type, ints, shape};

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
    Row::of(op.def()).filter(|row| row.micro.is_some()).map(|row| row.resolver)
}

pub(crate) fn check(op: OpRef) -> Result<()> {
    if op.def() == &CUSTOM {
        let code = op.str("custom_code")?.escape_debug();
        return resolver(op)
            .map(drop)
            .ok_or_else(|| error!("the custom op `{code}` needs a kernel of your own"));
    }
    check_kernel(op, data_type(op).map(class_of), |row| row.micro)?;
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
        false => Limit::MostAxes(MAX_AXES).check(op),
    }
}

fn is_hybrid(op: OpRef) -> bool {
    let has_weights = matches!(op.def().quant, QuantRule::Affine { .. })
        || Builtin::of(op.def()).is_some_and(|builtin| !builtin.states.is_empty());
    has_weights && data_type(op).map(class_of) == Some(F32) && op.is_quantized()
}

pub(super) fn few_parts(op: OpRef) -> Result<()> {
    let count = op.operands().len();
    ensure!(count <= crate::fit::MAX_PARTS, "it joins {count} tensors, and at most 10 are taken");
    Ok(())
}

pub(super) fn bounds_for_each_axis(op: OpRef) -> Result<()> {
    ensure!(shape(op, 1) == [shape(op, 0).len() as i64], "it lacks bounds for some axes");
    Ok(())
}

/// The kernel only clamps stored values.
pub(super) fn keeps_scale(op: OpRef) -> Result<()> {
    ensure!(op.operand_type(0).element() == op.result_type(0)?.element(), "its kernel does not rescale");
    Ok(())
}

/// The 8-bit kernels abort unless a step of the input exceeds their unit of 2^-26.
pub(super) fn coarse_logits(op: OpRef) -> Result<()> {
    let grid = op.operand_type(0).quantization().filter(|grid| grid.bits == 8);
    let step = grid.and_then(|grid| grid.scales.first()).map(|scale| scale * op.float("beta").unwrap_or(1.0));
    ensure!(step.is_none_or(|step| step > 0.5f64.powi(26)), "the scale of its input is too small");
    Ok(())
}

/// From this step on, the 8-bit kernels of `logistic` and `tanh` give their lowest result for zero.
pub(super) fn fine_steps(op: OpRef) -> Result<()> {
    const TOO_COARSE: f64 = 8.0;
    let grid = op.operand_type(0).quantization().filter(|grid| grid.bits == 8);
    let step = grid.and_then(|grid| grid.scales.first());
    ensure!(step.is_none_or(|&step| step < TOO_COARSE), "the scale of its input is too large");
    Ok(())
}

/// The 8-bit kernels sum a term of up to 1 for each class, with 12 bits before the point. An 8-bit softmax
/// aborts at a smaller sum already, as it would have to shift by more than 31 bits.
pub(super) fn few_classes(op: OpRef) -> Result<()> {
    const OVERFLOWING: i64 = 4096;
    const ABORTING: i64 = 512;
    let is_narrow = |ty: Type| ty.quantization().is_some_and(|grid| grid.bits == 8);
    let classes = shape(op, 0).last().copied().unwrap_or(1);
    let shifts_too_far = op.def() == &SOFTMAX && is_narrow(op.result_type(0)?);
    let too_many = if shifts_too_far && classes < OVERFLOWING { ABORTING } else { OVERFLOWING };
    ensure!(
        !is_narrow(op.operand_type(0)) || classes < too_many,
        "its 8-bit kernel overflows from {too_many} classes, and it has {classes}"
    );
    Ok(())
}

/// The kernel never sets the value that it pads with.
pub(super) fn no_padding(op: OpRef) -> Result<()> {
    ensure!(ints(op, 2).iter().all(|&amount| amount == 0), "its kernel pads with arbitrary values");
    Ok(())
}

/// Vela has the same limits.
pub(super) fn plain_lstm(op: OpRef) -> Result<()> {
    ensure!(op.has_operand(1), "its input and forget gates are coupled");
    ensure!(!op.has_operand(10), "it has peepholes");
    ensure!(!op.has_operand(16), "it has a projection");
    ensure!(!op.has_operand(21), "it has layer norm");
    ensure!(!op.bool("diagonal_recurrent_tensors")?, "its recurrent weights are diagonal");
    ensure!(op.str("fused_activation_function")? == "TANH", "its activation is not tanh");
    Ok(())
}
