//! Random numbers that may come from LiteRT's own generator.

use litesmith_ir::dialects::func;
use litesmith_ir::rewrite::{Match, Rewriter, require};
use litesmith_ir::{Attrs, Module, Op, OpDef, Pass, Result, Type, TypeKind, attrs, error};
use litesmith_stablehlo::attrs::case;
use litesmith_stablehlo::ops as hlo;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use crate::toolkit::term::{Emitter, Term};

pub static LEGALIZE_RANDOM: Pass<LegalizeRandom> =
    Pass::new("Give JAX's wrapped generators LiteRT's random ops as their bodies", |module, config, _| {
        let is_builtin = config.uses_builtins;
        module.functions().into_iter().try_for_each(|function| replace_body(module, function, is_builtin))
    });

#[derive(Clone, Default)]
pub struct LegalizeRandom {
    /// Otherwise it makes custom ops.
    pub uses_builtins: bool,
}

/// What the wrapper's name holds, its builtin op, and its custom one.
static WRAPPERS: [(&str, &OpDef, &str); 2] = [
    ("tfl_wrapped_jax_random_normal", &tfl::RANDOM_STANDARD_NORMAL, "RandomStandardNormal"),
    ("tfl_wrapped_jax_random_uniform", &tfl::RANDOM_UNIFORM, "RandomUniform"),
];

fn replace_body(module: &mut Module, function: Op, is_builtin: bool) -> Result<()> {
    let name = module.symbol_name(function).unwrap_or_default();
    let Some(&(_, builtin, custom)) = WRAPPERS.iter().find(|(marker, ..)| name.contains(marker)) else {
        return Ok(());
    };
    let Some(end) = module.body(function).and_then(|body| module.terminator(body)) else { return Ok(()) };
    let wrong =
        || error!("`{name}` must give one float32 tensor of known shape").at(module.location(function));
    let &[declared] = module.function_type(function).1 else { return Err(wrong()) };
    let ty = match declared.kind() {
        TypeKind::Tuple(parts) if parts.len() == 1 => parts[0],
        _ => declared,
    };
    let shape = ty
        .shape()
        .filter(|_| ty.static_shape().is_some() && ty.dtype() == Some(DType::F32))
        .ok_or_else(wrong)?;
    let mut ir = Rewriter::before(module, end);
    ir.constant_op = &hlo::CONSTANT;
    let shape = ir.make_i32s(shape).map_err(|_| error!("{ty} is too large"))?;
    let mut last = match is_builtin {
        true => ir.add_op(builtin, &[shape], &[ty], unseeded()),
        false => ir.add_op(
            &tfl::CUSTOM,
            &[shape],
            &[ty],
            attrs!["custom_code" => custom, "custom_option" => tfl::custom_options(&[])],
        ),
    };
    if ty != declared {
        let numbers = ir.result(last);
        last = ir.add_op(&hlo::TUPLE, &[numbers], &[declared], Attrs::new());
    }
    module.set_def(end, &func::RETURN);
    module.set_operands(end, &[module.result(last)]);
    module.erase_dead_ops(function);
    Ok(())
}

fn unseeded() -> Attrs {
    attrs!["seed" => 0i64, "seed2" => 0i64]
}

/// StableHLO leaves the generator of `rng` open.
pub(super) fn rng<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let ([a, b, shape], ty) = (e.operands()?, Type::tensor(DType::F32, e.result_shape()?));
    require(a.dtype == DType::F32, "LiteRT draws only float32 numbers")?;
    let draw = |def| e.build_as(def, &[shape.cast(DType::I32)], unseeded(), ty);
    match e.read(|op| case(op, "rng_distribution") == "NORMAL") {
        true => Ok(draw(&tfl::RANDOM_STANDARD_NORMAL)? * b + a),
        false => Ok(draw(&tfl::RANDOM_UNIFORM)? * (b - a) + a),
    }
}
