//! Whole numbers and flags, such as an attention mask, on their way into integer ops with no float between.

use litesmith_ir::Pass;
use litesmith_tensor::Quantization;
use litesmith_tfl::passes::support::*;

use crate::params::Range;

pub static CAST_TO_INTEGERS: Pass = Pass::rewriting(
    "Cast whole numbers and flags straight to quantized integers",
    &[rewrites![cast_to_integers: [QUANTIZE]]],
);

/// quantize(cast(x) to float)  =>  quantize(cast(x) to integers with a scale of 1)
fn cast_to_integers(ir: &mut Rewriter, op: Op) -> Match {
    let [mut whole] = operands_of(ir, ir.operand(op, 0), &CAST)?;
    let (dtype, target) = (ir.dtype(whole)?, ir.ty(ir.result(op)));
    expect(dtype.is_integer() || dtype == DType::Bool)?;
    let params = target.quantization().or_skip()?;
    let reach = Range::of(params).magnitude();
    // Runtimes convert most readily between integers of one width.
    let bits = if params.bits == 8 && reach <= f64::from(i8::MAX) { 8 } else { 16 };
    require(reach <= f64::from(i16::MAX), "its values do not fit in 16 bits")?;
    if dtype != DType::Bool {
        // A cast wraps round, where a conversion saturates.
        if dtype != DType::I64 && dtype != DType::I32 {
            require(dtype.size() <= 2, "its values do not fit in 32 bits")?;
            whole = ir.build_as(&CAST, &[whole], attrs![], ir.ty(whole).with_element(DType::I32))?;
        }
        let (least, most) = Quantization::full_range(bits, true);
        for (def, bound) in [(&MAXIMUM, least), (&MINIMUM, most)] {
            let bound = ir.make_scalar(ir.dtype(whole)?, bound as f64)?;
            whole = ir.build(def, &[whole, bound], attrs![])?;
        }
    }
    let steps_of_one = Type::quantized(Quantization::per_tensor(bits, true, 1.0, 0));
    let cast = ir.build_as(&CAST, &[whole], attrs![], target.with_element(steps_of_one))?;
    ir.replace_with(op, &QUANTIZE, &[cast], attrs!["qtype" => target])
}
