//! Readying the quantized ops that no kernel took as they were, for being lowered in float.

use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Attrs, Config, Module, Op, Pass, Place, Result, Session, Value, attrs};
use litesmith_stablehlo::builder::{add, builder};
use litesmith_stablehlo::ops::{MAXIMUM, UNIFORM_DEQUANTIZE, UNIFORM_QUANTIZE};
use litesmith_tensor::{DType, Quantization, Tensor};
use litesmith_tfl::ops as tfl;

use super::{is_activation, is_quantized_hlo};

pub static EXPOSE_PARAMS: Pass = Pass::new(
    "Compute 32-bit sums and reductions in float, and give quantized weights a float form to be rounded from",
    run,
);

fn run(module: &mut Module, _: &Config, _: &mut Session) -> Result<()> {
    for op in module.all_ops() {
        let is_reduction = !module.regions(op).is_empty() && module.def(op).control.is_none();
        if is_reduction && !module.is_erased(op) && is_quantized_hlo(module, op) {
            reduce_in_float(module, op)?;
        }
    }
    for op in module.all_ops() {
        if let &[result] = module.results(op)
            && let Some(params) = module.ty(result).quantization()
        {
            match module.constant(result).cloned() {
                Some(stored) => expose_constant(module, op, stored, params)?,
                None if params.bits > 16 && stays_inside(module, result) => set_real(module, result),
                None if params.bits > 16
                    && module.def(op).dialect() == "stablehlo"
                    && module.def(op).meaning.is_some() =>
                {
                    let error = module.op(op).error(format!(
                        "hands on quantized values of {} bits, which LiteRT cannot round to",
                        params.bits
                    ));
                    return Err(error.help("quantize them to 8 or 16 bits, or dequantize them, first"));
                }
                None => {}
            }
        }
    }
    module.all_ops().into_iter().for_each(|op| drop_idle_conversion(module, op));
    module.erase_dead_ops(module.root());
    Ok(())
}

/// Whether only StableHLO's plain ops make and use `value`, so that its type may change.
fn stays_inside(module: &Module, value: Value) -> bool {
    let is_plain = |op: Op| module.def(op).dialect() == "stablehlo" && module.def(op).meaning.is_some();
    module
        .users(value)
        .chain(module.defining_op(value))
        .all(|op| is_plain(op) || module.def(op).dialect() == "shape")
}

fn set_real(module: &mut Module, value: Value) {
    if module.ty(value).quantization().is_some() {
        module.set_type(value, module.ty(value).with_element(DType::F32));
    }
}

fn drop_idle_conversion(module: &mut Module, op: Op) {
    if (module.is(op, &UNIFORM_QUANTIZE) || module.is(op, &UNIFORM_DEQUANTIZE))
        && module.ty(module.result(op)).dtype().is_some()
    {
        module.set_def(op, &UNIFORM_DEQUANTIZE);
        if module.ty(module.operand(op, 0)) == module.ty(module.result(op)) {
            module.replace_op(op, &[module.operand(op, 0)]);
        }
    }
}

/// Transposes and reshapes pass through a rounded float constant, and so reach the weights. A bias is just float.
fn expose_constant(module: &mut Module, op: Op, stored: Tensor, params: &'static Quantization) -> Result<()> {
    let (value, ty) = (module.result(op), module.ty(module.result(op)));
    let computes_in_float = |user: Op| {
        module.is(user, &tfl::DEQUANTIZE)
            || module.def(user).dialect() == "stablehlo" && module.def(user).meaning.is_some()
    };
    let uses = Vec::from_iter(module.uses(value).filter(|used| computes_in_float(used.op)));
    if uses.is_empty()
        || module.starts_state(op)
        || params.run_length(stored.shape()).is_err()
        || !is_activation(params) && params.bits <= 16
    {
        return Ok(());
    }
    let real = Tensor::deferred(DType::F32, stored.shape(), vec![stored.clone()], |stored| {
        params.dequantize(&stored[0])
    })?;
    let ir = &mut builder(module, op, Place::Before);
    let mut exposed = ir.make_constant(real);
    if params.bits <= 16 {
        exposed = add(ir, &tfl::QUANTIZE, &[exposed], attrs!["qtype" => ty], ty);
    }
    uses.into_iter().for_each(|used| module.set_operand(used.op, used.index(), exposed));
    Ok(())
}

/// The region of a reduction, a sort or a scatter is lowered for whole tensors, which takes plain types.
fn reduce_in_float(module: &mut Module, op: Op) -> Result<()> {
    let inner = module.walk(op);
    let takes_maximum = matches!(inner[..], [first, _] if module.is(first, &MAXIMUM));
    for (index, operand) in module.operands(op).to_vec().into_iter().enumerate() {
        let real =
            real_operand(&mut builder(module, op, Place::Before), operand, takes_maximum && index == 1)?;
        module.set_operand(op, index, real);
    }
    let blocks = module.regions(op).iter().flat_map(|&region| module.blocks(region));
    let arguments = blocks.flat_map(|&block| module.arguments(block));
    let computed =
        inner.iter().flat_map(|&own| module.results(own)).filter(|&&value| module.constant(value).is_none());
    Vec::from_iter(arguments.chain(computed).copied()).into_iter().for_each(|value| set_real(module, value));
    for result in module.results(op).to_vec() {
        let (ty, uses) = (module.ty(result), Vec::from_iter(module.uses(result)));
        if ty.quantization().is_some() {
            set_real(module, result);
            let rounded =
                add(&mut builder(module, op, Place::After), &UNIFORM_QUANTIZE, &[result], Attrs::new(), ty);
            uses.into_iter().for_each(|used| module.set_operand(used.op, used.index(), rounded));
        }
    }
    Ok(())
}

/// The least level starts a maximum as minus infinity would, which is what LiteRT's pool starts from.
fn real_operand(ir: &mut Rewriter, value: Value, starts_maximum: bool) -> Result<Value> {
    let Some(params) = ir.ty(value).quantization() else { return Ok(value) };
    let Some(stored) = ir.constant(value).filter(|data| data.rank() == 0).cloned() else {
        let ty = ir.ty(value).with_element(DType::F32);
        return Ok(add(ir, &UNIFORM_DEQUANTIZE, &[value], Attrs::new(), ty));
    };
    let is_least = stored.reinterpreted(params.storage(), &[])?.to_i64()? == params.min;
    Ok(ir.make_constant(if starts_maximum && is_least {
        Tensor::scalar(f32::NEG_INFINITY)
    } else {
        params.dequantize(&stored)?
    }))
}
