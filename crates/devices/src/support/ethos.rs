//! Vela's constraints for the Ethos-U55 and U65 that span ops.

use litesmith_ir::def::QuantRule;
use litesmith_ir::def::types::{F32, QI2, QI4, QI8, QU4, class_of};
use litesmith_ir::{OpRef, Result, ensure, error};
use litesmith_tfl::builtin::Devices;
use litesmith_tfl::ops::limits::ethos::check_padding_stays;
use litesmith_tfl::ops::limits::tensor_types;
use litesmith_tfl::ops::{ARG_MAX, CUSTOM, DEQUANTIZE, HARD_SWISH, QUANTIZE, UNIDIRECTIONAL_SEQUENCE_LSTM};

use super::{check_kernel, data_type};

pub(crate) fn check(op: OpRef, awaits_integers: bool) -> Result<()> {
    // What Vela has compiled already.
    if op.def() == &CUSTOM && op.str("custom_code")? == "ethos-u" {
        return Ok(());
    }
    check_readable(op)?;
    let mut class = data_type(op).map(class_of);
    if awaits_integers && class == Some(F32) && op.def().quant != QuantRule::Float {
        class = Some(QI8);
    } else if op.def() == &DEQUANTIZE || op.def() == &QUANTIZE && class == Some(F32) {
        return Err(error!("it converts between floats and integers")
            .help("this goes away with the float op, input or output next to it"));
    } else if class == Some(F32) && Devices::of(op).ethos.is_some() {
        return Err(
            error!("it computes in float").help("`convert --target ethos-u` quantizes it, or says why not")
        );
    }
    check_kernel(op, class, Devices::of(op).ethos)?;
    let is_scalar = |&value| op.module.constant(value).is_none() && op.module.ty(value).rank() == Some(0);
    ensure!(!op.operands().iter().chain(op.results()).any(is_scalar), "it has a tensor without axes");
    Ok(())
}

/// For an op that the NPU does not take: fails unless Vela passes it on to the CPU.
pub(crate) fn check_passed_on(op: OpRef) -> Result<()> {
    let must_be_quantized = [&ARG_MAX, &HARD_SWISH, &UNIDIRECTIONAL_SEQUENCE_LSTM].contains(&op.def());
    ensure!(!must_be_quantized || op.is_quantized(), "Vela fails on it unless it is quantized");
    check_readable(op)
}

/// Fails for what Vela fails on, wherever it would run.
fn check_readable(op: OpRef) -> Result<()> {
    let is_narrow = |ty| class_of(ty) & (QI2 | QI4 | QU4) != 0;
    ensure!(!tensor_types(op).any(is_narrow), "Vela reads no integers of fewer than 8 bits");
    if op.is_quantized() && op.def().attr("stride_h").is_some() {
        let has_fixed_filter = !op.has_operand(1) || op.constant_operand(1).is_some();
        ensure!(has_fixed_filter, "Vela fails on a filter that is not a constant");
        check_padding_stays(op)?;
    }
    Ok(())
}
