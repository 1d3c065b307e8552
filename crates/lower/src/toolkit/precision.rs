//! Keeping the ops of a decomposition out of quantization.

use litesmith_ir::rewrite::Match;
use litesmith_quant::Precision;

use super::term::Emitter;

/// Runs `emit`, and keeps the ops that it makes from being quantized, for this `reason`.
pub fn in_float<'e, T>(
    e: &'e Emitter<'e>,
    reason: &'static str,
    emit: impl FnOnce() -> Match<T>,
) -> Match<T> {
    let first_new = e.with_ir(|ir| ir.op_capacity());
    let emitted = emit()?;
    e.with_ir(|ir| {
        for op in ir.ops_created_since(first_new) {
            if !ir.is_erased(op)
                && ir.results(op).first().is_some_and(|&result| ir.constant(result).is_none())
            {
                Precision::Float.set_because(ir, op, reason);
            }
        }
    });
    Ok(emitted)
}
