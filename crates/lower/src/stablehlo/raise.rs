//! Recovering, after lowering, the LiteRT ops that JAX spells out.
//!
//! In a .tflite file that carries StableHLO, these also meet ops that have fused activations.

use std::sync::LazyLock;

use litesmith_ir::rewrite::{Match, OrMiss, Rewrite, Rewriter, expect, require};
use litesmith_ir::{Attrs, DYNAMIC, Module, Op, Type, Value, rewrites};
use litesmith_stablehlo::ops::chlo;
use litesmith_tensor::DType;
use litesmith_tfl::ops::{AVERAGE_POOL_2D, DIV, MEAN, MUL, RESHAPE, SELECT_V2, SUM, TRANSPOSE};
use litesmith_tfl::passes::support::{is_bare, named_axes, operands_of};

use super::likeness::is_same_function;
use crate::toolkit::scalar::special;
use crate::toolkit::term::Emitter;

pub(super) const RAISINGS: &[Rewrite] = rewrites![
    raise_erfc: [SELECT_V2],
    raise_mean: [DIV],
    raise_average_pool: [DIV],
];

/// A function that computes `erfc` as JAX does, and its result.
static ERFC: LazyLock<(Module, Value)> = LazyLock::new(|| {
    let mut module = Module::new();
    let (function, body) = module.add_function("erfc", &[Type::tensor(DType::F32, &[DYNAMIC])]);
    module.finish_function(function, &[]);
    let (argument, end) = (module.arguments(body)[0], module.terminator(body).expect("it was just added"));
    let e = Emitter::new(&mut module, end);
    let result = special::erfc(e.term(argument).expect("float32 is computable")).value;
    (module, result)
});

fn raise_erfc(ir: &mut Rewriter, select: Op) -> Match {
    let (mut input, (pattern, result)) = (None, &*ERFC);
    expect(is_same_function((pattern, *result), (ir, ir.result(select)), &mut |_, value| {
        *input.get_or_insert(value) == value
    }))?;
    ir.replace_with(select, &chlo::ERFC, &[input.or_skip()?], Attrs::new())
}

fn number(ir: &Rewriter, value: Value) -> Option<f64> {
    ir.tensor(value).ok().filter(|data| data.len() == 1)?.uniform_value()
}

/// `value`, or what it is a regrouping of that nothing else uses.
fn before_regrouping(ir: &Rewriter, mut value: Value) -> Value {
    while let Ok(op) = ir.producer(value, &RESHAPE).or_else(|_| ir.producer(value, &TRANSPOSE))
        && ir.has_one_use(ir.operand(op, 0))
    {
        value = ir.operand(op, 0);
    }
    value
}

/// sum(x) / count  =>  mean(x)
fn raise_mean(ir: &mut Rewriter, divide: Op) -> Match {
    let [total, divisor] = ir.inputs(divide)?;
    let sum = ir.producer(before_regrouping(ir, total), &SUM)?;
    let shape = ir.shape(ir.operand(sum, 0))?;
    let lengths = named_axes(ir, ir.operand(sum, 1), shape.len())?.into_iter().map(|axis| shape[axis]);
    let count: Option<f64> = lengths.map(|len| (len > 0).then_some(len as f64)).product();
    expect(ir.dtype(total)?.is_float() && count.is_some() && count == number(ir, divisor))?;
    require(is_bare(ir, divide), "the quotient has an activation")?;
    require(ir.has_one_use(total), "the sum is used elsewhere")?;
    ir.replace(divide, total)?;
    ir.set_def(sum, &MEAN);
    Ok(())
}

/// A sum over windows is lowered as average_pool(x) · counts, which a division by those counts undoes.
fn raise_average_pool(ir: &mut Rewriter, divide: Op) -> Match {
    let [total, divisor] = ir.inputs(divide)?;
    let [average, counts] = operands_of(ir, total, &MUL)?;
    ir.producer(before_regrouping(ir, average), &AVERAGE_POOL_2D)?;
    require(is_bare(ir, divide), "the quotient has an activation")?;
    ir.tensor(counts).and(ir.tensor(divisor))?;
    let ratio = ir.build(&DIV, &[counts, divisor], Attrs::new())?;
    require(ir.tensor(ratio)?.uniform_value() == Some(1.0), "the divisor is not the size of each window")?;
    ir.replace(divide, average)
}
