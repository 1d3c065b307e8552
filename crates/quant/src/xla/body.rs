//! Quantizing the inside of a lifted function.

use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Attrs, Module, Op, OpDef, Place, Result, Type, Value, error};
use litesmith_stablehlo::builder::{add, builder};
use litesmith_stablehlo::ops::{ADD, MULTIPLY, SUBTRACT, UNIFORM_DEQUANTIZE, UNIFORM_QUANTIZE};
use litesmith_stablehlo::spot::{Activation, Spot, moves_values, sums_params};
use litesmith_tensor::{DType, Granularity, Quantization};

use super::call::spot_in;
use crate::pairs::float_operands;
use crate::params::Range;

pub enum Body {
    Layer(Spot),
    /// One op, whose result has the scale of its one float operand.
    Mover(Op),
    /// One op that takes any scales.
    Arithmetic(Op),
}

impl Body {
    pub fn of(module: &Module, function: Op) -> Option<Self> {
        if let Some(spot) = spot_in(module, function) {
            return Some(Self::Layer(spot));
        }
        let body = module.body(function)?;
        let [op, _] = Vec::from_iter(module.ops_in(body))[..] else { return None };
        let has_one_input = float_operands(module, op) == [0];
        match module.def(op) {
            _ if module.operands(op) != module.arguments(body)
                || module.results(op) != module.yielded(body) =>
            {
                None
            }
            def if [&ADD, &MULTIPLY, &SUBTRACT].contains(&def) => Some(Self::Arithmetic(op)),
            _ => (moves_values(module, op) && has_one_input).then_some(Self::Mover(op)),
        }
    }
}

/// Gives the function these types. Those that stay float mean that only weights are quantized, or no result.
pub fn quantize(module: &mut Module, function: Op, inputs: &[Type], result: Type) -> Result<()> {
    let parts = Body::of(module, function)
        .zip(module.body(function))
        .and_then(|(kind, body)| Some((kind, body, module.terminator(body)?)));
    let (kind, body, end) = parts.ok_or_else(|| error!("its function is neither one layer nor one op"))?;
    module
        .arguments(body)
        .to_vec()
        .into_iter()
        .zip(inputs)
        .for_each(|(argument, &ty)| module.set_type(argument, ty));
    let mut value = match kind {
        Body::Layer(spot) if inputs[0].quantization().is_some() => quantize_layer(module, &spot, result)?,
        Body::Layer(spot) => module.result(spot.last()),
        Body::Mover(op) => retype(module, op, inputs[0].element()),
        Body::Arithmetic(op) => retype(module, op, result.element()),
    };
    let ir = &mut builder(module, end, Place::Before);
    if result.quantization().is_none() && ir.ty(value) != result {
        value = cast(ir, &UNIFORM_DEQUANTIZE, value, result.element());
    } else if result.quantization().is_some()
        && !ir.defining_op(value).is_some_and(|op| ir.ty(value) == result && !moves_values(ir, op))
    {
        value = cast(ir, &UNIFORM_QUANTIZE, value, result.element());
    }
    module.set_operand(end, 0, value);
    module.erase_dead_ops(function);
    module.sync_function_type(function);
    Ok(())
}

fn retype(module: &mut Module, op: Op, element: Type) -> Value {
    let result = module.result(op);
    module.set_type(result, module.ty(result).with_element(element));
    result
}

fn cast(ir: &mut Rewriter, def: &'static OpDef, value: Value, element: Type) -> Value {
    let ty = ir.ty(value).with_element(element);
    add(ir, def, &[value], Attrs::new(), ty)
}

/// Gives `op` the real form of `value`.
fn dequantize_for(module: &mut Module, op: Op, value: Value) {
    let real = cast(&mut builder(module, op, Place::Before), &UNIFORM_DEQUANTIZE, value, DType::F32.into());
    module.replace_uses_if(value, real, |_, used| used.op == op);
}

/// Returns the last value that is needed: the sums, unless a bias or an activation has to work in float.
fn quantize_layer(module: &mut Module, spot: &Spot, result: Type) -> Result<Value> {
    let [input, weights] = [0, 1].map(|index| module.op(spot.core).operand_type(index).quantization());
    let sums =
        input.zip(weights).and_then(|operand_params| sums_params(module, spot.core, operand_params.into()));
    let sums = sums.ok_or_else(|| {
        error!("its scales must be one for the input, and one for each output channel at most")
    })?;
    let element = Type::quantized(sums.clone());
    let mut value = retype(module, spot.core, element);
    if let Some(bias) = spot.bias {
        let own = module.ty(bias.source).quantization();
        if own.is_some_and(|own| is_on(own, &sums, bias.axis)) {
            bias.broadcast.into_iter().chain([bias.add]).for_each(|op| _ = retype(module, op, element));
        } else {
            dequantize_for(module, bias.add, value);
            own.into_iter()
                .for_each(|_| dequantize_for(module, bias.broadcast.unwrap_or(bias.add), bias.source));
        }
        value = module.result(bias.add);
    }
    let Some(activation) =
        spot.activation.filter(|own| !result.quantization().is_some_and(|params| clamps_as(params, own)))
    else {
        return Ok(value);
    };
    if module.ty(value).quantization().is_some() {
        dequantize_for(module, activation.op, value);
    }
    Ok(module.result(activation.op))
}

fn is_on(bias: &Quantization, sums: &Quantization, axis: usize) -> bool {
    let granularity =
        if sums.granularity == Granularity::Tensor { Granularity::Tensor } else { Granularity::Axis(axis) };
    *bias == Quantization { granularity, ..sums.clone() }
}

/// Whether rounding to `params` does all that the activation would.
fn clamps_as(params: &Quantization, activation: &Activation) -> bool {
    let range = Range::of(params);
    range.min >= 0.0 && range.max <= activation.limit + params.scales[0] / 2.0
}
