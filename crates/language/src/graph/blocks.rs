//! The small formulas of a layer, and the function that holds ops while they are built.

use litesmith_ir::rewrite::{Match, Miss};
use litesmith_ir::{Error, Module, Op, Result, Type, error};
use litesmith_lower::toolkit::activation::{gelu, silu};
use litesmith_lower::toolkit::norm::rms_normalize;
use litesmith_lower::toolkit::term::{Emitter, Term};

use crate::model::Activation;

pub(crate) fn rms_norm<'e>(x: Term<'e>, gain: Term<'e>, epsilon: f32) -> Match<Term<'e>> {
    Ok(rms_normalize(x, &[x.rank()? - 1], epsilon.into())? * gain)
}

pub(crate) fn gated<'e>(gate: Term<'e>, up: Term<'e>, activation: Activation) -> Match<Term<'e>> {
    let open = match activation {
        Activation::Silu => silu(gate),
        Activation::Gelu => gelu(gate, false)?,
        Activation::GeluTanh => gelu(gate, true)?,
    };
    Ok(open * up)
}

pub(crate) fn unbuilt(miss: Miss) -> Error {
    error!("LiteRT cannot compute this model: {}", miss.0.unwrap_or_default())
}

/// Adds a function whose results `build` makes from its arguments.
pub(crate) fn add_function(
    module: &mut Module,
    name: &str,
    inputs: &[Type],
    build: impl for<'e> FnOnce(&[Term<'e>]) -> Match<Vec<Term<'e>>>,
) -> Result<Op> {
    let (function, body) = module.add_function(name, inputs);
    module.finish_function(function, &[]);
    let end = module.terminator(body).expect("it was just finished");
    let arguments = module.arguments(body).to_vec();
    let emit = |module: &mut Module| {
        let e = Emitter::new(module, end);
        let arguments = arguments.iter().map(|&argument| e.term(argument)).collect::<Match<Vec<_>>>()?;
        let results: Vec<_> = build(&arguments)?.iter().map(|result| result.value).collect();
        e.check().map(|()| results)
    };
    let results = emit(module).map_err(unbuilt)?;
    module.set_operands(end, &results);
    module.erase_dead_ops(function);
    module.sync_function_type(function);
    Ok(function)
}
