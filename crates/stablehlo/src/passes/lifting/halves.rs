//! Letting the layers of a model with half floats compute in float32, which is what gets quantized.

use litesmith_ir::{Module, Op, Place};
use litesmith_tensor::DType;

use crate::builder::{builder, convert};
use crate::ops::GATHER;
use crate::spot::{MIN_WEIGHTS, is_layer};

pub(super) fn widen_layers(module: &mut Module) {
    for op in module.all_ops() {
        let is_half = |value| matches!(module.ty(value).dtype(), Some(DType::F16 | DType::BF16));
        let is_weights = |&value: &_| {
            is_half(value) && module.constant(value).is_some_and(|data| data.len() >= MIN_WEIGHTS)
        };
        if module.operands(op).iter().any(is_weights) && (module.is(op, &GATHER) || is_layer(module, op)) {
            widen(module, op);
        }
    }
}

fn widen(module: &mut Module, op: Op) {
    for (index, operand) in module.operands(op).to_vec().into_iter().enumerate() {
        if module.ty(operand).dtype().is_some_and(DType::is_float) {
            let wide = convert(&mut builder(module, op, Place::Before), operand, DType::F32);
            module.set_operand(op, index, wide);
        }
    }
    let result = module.result(op);
    let (ty, uses) = (module.ty(result), Vec::from_iter(module.uses(result)));
    module.attrs_mut(op).remove("algorithm");
    module.set_type(result, ty.with_element(DType::F32));
    let narrow = convert(&mut builder(module, op, Place::After), result, ty.element());
    uses.into_iter().for_each(|used| module.set_operand(used.op, used.index(), narrow));
}
