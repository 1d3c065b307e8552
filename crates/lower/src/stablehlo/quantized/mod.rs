//! Lowering ops with quantized types to LiteRT's integer kernels.
//!
//! An op that has no such kernel as it stands is left in float, between conversions that mark its scales. Once it is
//! lowered and fused like any float op, those give it integers as they do for a model that was trained for them.

mod layers;
mod leftovers;
mod movement;

pub use leftovers::EXPOSE_PARAMS;
use litesmith_ir::rewrite::{Driver, Match, OrMiss, Rewrite, Rewriter, expect, require};
use litesmith_ir::{Attr, Attrs, Config, Module, Op, Pass, Result, Session, Type, Value, attrs, rewrites};
use litesmith_stablehlo::attrs::Family;
use litesmith_stablehlo::ops::*;
use litesmith_tensor::{DType, Granularity, Quantization, Tensor};
use litesmith_tfl::ops as tfl;

use super::control::check_lowerable;

pub static LOWER_QUANTIZED: Pass = Pass {
    rewrites: STAGES,
    ..Pass::new("Lower StableHLO ops with quantized types to integer tfl ops", run)
};

const STAGES: &[&[Rewrite]] = &[
    layers::WEIGHTS,
    layers::LAYERS,
    movement::MOVERS,
    movement::WITH_SHARED_PARAMS,
    rewrites![
        lower_quantized_add: [ADD],
        lower_uniform_quantize: [UNIFORM_QUANTIZE],
        lower_uniform_dequantize: [UNIFORM_DEQUANTIZE],
        lower_quantized_constant: [CONSTANT],
    ],
];

fn run(module: &mut Module, config: &Config, session: &mut Session) -> Result<()> {
    if !module.all_ops().into_iter().any(|op| is_quantized_hlo(module, op)) {
        return Ok(());
    }
    config.rewrites.iter().try_for_each(|&stage| Driver::new(&[stage]).without_folding().run(module, session))
}

fn is_quantized_hlo(module: &Module, op: Op) -> bool {
    Family::of(module.def(op)).is_some() && module.op(op).is_quantized()
}

/// The parameters of a value that stands for float32 numbers.
fn params_of(module: &Module, value: Value) -> Match<&'static Quantization> {
    let ty = module.ty(value);
    let params = ty.quantization().or_skip()?;
    require(ty.element() == Type::quantized(params.clone()), "LiteRT quantizes only float32").map(|()| params)
}

/// The parameters of an activation that LiteRT's 8-bit kernels take.
fn byte_params(module: &Module, value: Value) -> Match<&'static Quantization> {
    let params = params_of(module, value)?;
    let is_whole = (params.min, params.max) == Quantization::full_range(8, true);
    require(is_whole && params.granularity == Granularity::Tensor, "an activation is not int8 with one scale")
        .map(|()| params)
}

fn quantized_constant(ir: &mut Rewriter, stored: Tensor, params: Quantization) -> Match<Value> {
    let ty = Type::static_tensor(Type::quantized(params), stored.shape());
    ir.build_as(&tfl::PSEUDO_QCONST, &[], attrs!["qtype" => ty, "value" => Attr::from(stored)], ty)
}

fn lower_quantized_constant(ir: &mut Rewriter, op: Op) -> Match {
    params_of(ir, ir.result(op))?;
    super::movement::lower_constant(ir, op)
}

fn lower_uniform_quantize(ir: &mut Rewriter, op: Op) -> Match {
    let ([input], ty) = (ir.inputs(op)?, ir.ty(ir.result(op)));
    check_lowerable(ir, op)?;
    expect(ir.ty(input).dtype() == Some(DType::F32))?;
    require(is_activation(params_of(ir, ir.result(op))?), "LiteRT rounds to 8 bits, or to 16 signed ones")?;
    ir.replace_with(op, &tfl::QUANTIZE, &[input], attrs!["qtype" => ty])
}

fn lower_uniform_dequantize(ir: &mut Rewriter, op: Op) -> Match {
    let [input] = ir.inputs(op)?;
    check_lowerable(ir, op)?;
    require(is_activation(params_of(ir, input)?), "LiteRT widens 8 bits, or 16 signed ones")?;
    ir.replace_with(op, &tfl::DEQUANTIZE, &[input], Attrs::new())
}

fn is_activation(params: &Quantization) -> bool {
    params.bits == 8 || params.bits == 16 && params.signed
}

fn lower_quantized_add(ir: &mut Rewriter, op: Op) -> Match {
    let [left, right] = ir.inputs(op)?;
    check_lowerable(ir, op)?;
    [left, right, ir.result(op)].into_iter().try_for_each(|value| byte_params(ir, value).map(drop))?;
    ir.replace_with(op, &tfl::ADD, &[left, right], Attrs::new())
}
