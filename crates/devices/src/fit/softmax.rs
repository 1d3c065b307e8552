//! The 8-bit softmax of many classes, whose kernel for microcontrollers aborts unless its result has 16 bits.

use litesmith_tensor::Quantization;

use super::build::*;

pub static REWRITES: &[Rewrite] = rewrites![widen_probabilities: [SOFTMAX]];

/// The only 16-bit result that the kernel for 8-bit logits gives.
fn wide_probabilities() -> Type {
    Type::quantized(Quantization::per_tensor(16, true, 1.0 / 65536.0, i16::MIN.into()))
}

/// softmax(x)  =>  quantize(softmax(x) in 16 bits)
fn widen_probabilities(ir: &mut Rewriter, op: Op) -> Match {
    let (logits, narrow) = (ir.operand(op, 0), ir.ty(ir.result(op)));
    let is_int8 = |ty: Type| ty.quantization().is_some_and(|params| params.storage() == DType::I8);
    expect(is_int8(ir.ty(logits)) && is_int8(narrow))?;
    let attrs = ir.attrs(op).clone();
    let wide = ir.build_as(&SOFTMAX, &[logits], attrs, narrow.with_element(wide_probabilities()))?;
    let converted = quantize(ir, wide, narrow)?;
    ir.replace(op, converted)
}
