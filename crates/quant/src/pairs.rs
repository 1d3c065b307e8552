//! Pairs of `tfl.quantize` and `tfl.dequantize`, which mark a float value with its scale and zero point.
//! What reads pairs also reads those of the `quantization` dialect, which mark StableHLO.

use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Attr, Module, Op, Origin, Place, Result, Type, Value, attrs};
use litesmith_stablehlo::ops as hlo;
use litesmith_tensor::{DType, Quantization, Tensor};
use litesmith_tfl::ops::{DEQUANTIZE, PSEUDO_QCONST, QUANTIZE};

use crate::xla::dialect::{DCAST, QCAST};

/// Marks a `tfl.quantize` that we added and may drop again, as opposed to one that the model asks for.
pub const VOLATILE: &str = "volatile";

pub fn is_float(module: &Module, value: Value) -> bool {
    module.ty(value).is_tensor() && module.ty(value).dtype() == Some(DType::F32)
}

pub fn is_quantize(module: &Module, op: Op) -> bool {
    module.is(op, &QUANTIZE) || module.is(op, &QCAST)
}

/// The positions of the op's float operands.
pub fn float_operands(module: &Module, op: Op) -> Vec<usize> {
    (0..module.operands(op).len()).filter(|&index| is_float(module, module.operand(op, index))).collect()
}

pub fn float_results(module: &Module, op: Op) -> Vec<Value> {
    module.results(op).iter().copied().filter(|&result| is_float(module, result)).collect()
}

/// The data of a float constant.
pub fn float_constant(module: &Module, value: Value) -> Option<Tensor> {
    module.constant(value).filter(|_| is_float(module, value)).cloned()
}

/// Gives one operand a constant of its own.
pub fn set_constant(module: &mut Module, op: Op, index: usize, data: Tensor) {
    let ir = &mut Rewriter::before(module, op);
    let old = ir.defining_op(ir.operand(op, index)).map(|old| ir.def(old));
    if let Some(own) = old.filter(|old| [&hlo::CONSTANT, &litesmith_tf::ops::CONST].contains(old)) {
        ir.constant_op = own;
    }
    let constant = ir.make_constant(data);
    module.set_operand(op, index, constant);
}

/// The quantized value that `value` is the dequantized form of.
pub fn source(module: &Module, value: Value) -> Option<Value> {
    let op = module.defining_op(value).filter(|&op| module.is(op, &DEQUANTIZE) || module.is(op, &DCAST))?;
    Some(module.operand(op, 0)).filter(|&source| module.ty(source).quantization().is_some())
}

/// The parameters that `value` comes from.
pub fn params_before(module: &Module, value: Value) -> Option<&'static Quantization> {
    module.ty(source(module, value)?).quantization()
}

/// The `tfl.quantize` that is all that uses `value`.
pub fn sink(module: &Module, value: Value) -> Option<Op> {
    module.only_user(value).filter(|&op| is_quantize(module, op))
}

/// The parameters that `value` goes to.
pub fn params_after(module: &Module, value: Value) -> Option<&'static Quantization> {
    module.ty(module.result(sink(module, value)?)).quantization()
}

/// The `tfl.quantize` and the float constant behind a dequantized value.
pub fn rounded_constant(module: &Module, value: Value) -> Option<(Op, Tensor)> {
    let quantize = module.defining_op(source(module, value)?).filter(|&op| is_quantize(module, op))?;
    Some((quantize, float_constant(module, module.operand(quantize, 0))?))
}

pub fn is_volatile(module: &Module, op: Op) -> bool {
    is_quantize(module, op) && module.attrs(op).get(VOLATILE).is_some()
}

/// Builds right after `value` is made, under its name.
pub fn after(module: &mut Module, value: Value) -> Rewriter<'_> {
    let place = match module.origin(value) {
        Origin::Result(op, _) => Place::After(op),
        Origin::Argument(block, _) => Place::Start(block),
    };
    let location = module.value_location(value).clone();
    Rewriter::new(module, place, location)
}

pub fn quantized_type(module: &Module, value: Value, params: Quantization) -> Type {
    module.ty(value).with_element(Type::quantized(params))
}

pub fn quantize(ir: &mut Rewriter, value: Value, params: Quantization) -> Value {
    let ty = quantized_type(ir, value, params);
    let op = ir.add_op(&QUANTIZE, &[value], &[ty], attrs!["qtype" => ty]);
    ir.result(op)
}

pub fn dequantize(ir: &mut Rewriter, value: Value) -> Value {
    let ty = ir.ty(value).with_element(DType::F32);
    let op = ir.add_op(&DEQUANTIZE, &[value], &[ty], attrs![]);
    ir.result(op)
}

/// A float or quantized value in the integers of `params`, by the shortest way.
pub fn converted(ir: &mut Rewriter, value: Value, params: &Quantization) -> Result<Value> {
    let (source, ty) = (source(ir, value).unwrap_or(value), quantized_type(ir, value, params.clone()));
    match float_constant(ir, value) {
        Some(data) => quantized_constant(ir, ty, params.quantize(&data.forced()?)?),
        None if ir.ty(source).element() == ty.element() => Ok(source),
        None => Ok(quantize(ir, source, params.clone())),
    }
}

/// `value` through a volatile pair.
pub fn round(ir: &mut Rewriter, value: Value, params: Quantization) -> Value {
    let quantized = quantize(ir, value, params);
    if let Some(op) = ir.defining_op(quantized) {
        ir.set_attr(op, VOLATILE, Attr::Unit);
    }
    dequantize(ir, quantized)
}

/// Puts a volatile pair between `value` and the users that `chosen` picks, and returns its result.
pub fn attach(
    module: &mut Module,
    value: Value,
    params: Quantization,
    chosen: impl Fn(&Module, Op) -> bool,
) -> Value {
    let uses: Vec<_> = module.uses(value).filter(|used| chosen(module, used.op)).collect();
    let rounded = round(&mut after(module, value), value, params);
    uses.into_iter().for_each(|used| module.set_operand(used.op, used.index(), rounded));
    rounded
}

/// Puts a volatile pair in front of one operand, which gets its own copy of a shared constant.
pub fn attach_to_operand(module: &mut Module, op: Op, index: usize, params: Quantization) -> Value {
    let mut value = module.operand(op, index);
    if let Some(data) = float_constant(module, value).filter(|_| !module.has_one_use(value)) {
        value = after(module, value).make_constant(data);
    }
    let rounded = round(&mut after(module, value), value, params);
    module.set_operand(op, index, rounded);
    rounded
}

/// Converts one operand, which has a scale, to another.
pub fn convert_operand(module: &mut Module, op: Op, index: usize, params: Quantization) {
    let value = module.operand(op, index);
    let Some(source) = source(module, value) else { return };
    let ir = &mut after(module, value);
    let converted = quantize(ir, source, params);
    let rounded = dequantize(ir, converted);
    module.set_operand(op, index, rounded);
    if let Some(old) = module.defining_op(value).filter(|&old| module.is_dead(old)) {
        module.erase(old);
    }
}

/// Gives the result of a `tfl.quantize` another scale.
pub fn set_params(module: &mut Module, quantize: Op, params: Quantization) {
    let result = module.result(quantize);
    let ty = quantized_type(module, result, params);
    module.set_type(result, ty);
    module.set_attr(quantize, "qtype", ty);
}

/// A constant of the quantized type `ty`.
pub fn quantized_constant(ir: &mut Rewriter, ty: Type, stored: Tensor) -> Result<Value> {
    let bits = ty.quantization().map_or(8, |params| params.bits);
    // MLIR spells the bits of unsigned levels as signless integers too.
    let stored = if stored.dtype().is_signed_integer() {
        stored
    } else {
        stored.reinterpreted(DType::integer(bits, true), stored.shape())?
    };
    let data = Attr::elements(Type::static_tensor(Type::int(bits), stored.shape()), stored);
    let op = ir.add_op(&PSEUDO_QCONST, &[], &[ty], attrs!["qtype" => ty, "value" => data]);
    Ok(ir.result(op))
}
