//! Preparing a model of any format for the evaluator.

use litesmith_ir::def::traits::UNREGISTERED;
use litesmith_ir::passes::INFER_SHAPES;
use litesmith_ir::{Endpoint, Module, Pipeline, Result, Session, Signature};
use litesmith_lower::frontend::Evaluation;

use super::SET_INPUT_SHAPES;
use crate::frontends::FRONTENDS;
use crate::options::InputShape;
use crate::registry::REGISTRY;

/// The phases of all front ends together.
pub(super) fn evaluation(module: &Module) -> Evaluation {
    let mut all = Evaluation::default();
    for own in FRONTENDS.iter().map(|frontend| frontend.evaluation(module)) {
        all.freezing.extend(own.freezing.steps);
        all.must_freeze |= own.must_freeze;
        all.unwrapping.extend(own.unwrapping.steps);
        all.finishing.extend(own.finishing.steps);
    }
    all
}

fn run(pipeline: &Pipeline, module: &mut Module) -> Result<()> {
    pipeline.run(module, &mut Session::new(&REGISTRY))
}

/// The model with its calls inlined, its weights as constants and its shapes known, but no op rewritten.
pub(crate) fn runnable(mut module: Module) -> Result<Module> {
    let Evaluation { freezing, unwrapping, .. } = evaluation(&module);
    run(&freezing, &mut module)?;
    run(&unwrapping, &mut module)?;
    Ok(module)
}

/// Completes a [`runnable`] module, or names the ops that cannot be computed. `shapes` gives those of the inputs that
/// it will be called with, and is asked only if an op is left that may need them.
pub(crate) fn finish(module: &mut Module, shapes: impl FnOnce() -> Result<Vec<InputShape>>) -> Result<()> {
    let finishing = evaluation(module).finishing;
    if finishing.steps.is_empty() {
        return Ok(());
    }
    let mut pipeline = Pipeline::default();
    pipeline.extend([SET_INPUT_SHAPES.with(shapes()?), INFER_SHAPES.step()]);
    pipeline.extend(finishing.steps);
    run(&pipeline, module)
}

/// As [`finish`], for the sizes that a converted model has fixed. Its inputs may have another layout, and those are left alone.
pub(crate) fn finish_like(module: &mut Module, converted: &Module) -> Result<()> {
    let inputs = |module: &Module| {
        Signature::all(module).into_iter().flat_map(|signature| signature.inputs.into_iter().enumerate())
    };
    let (own, fixed): (Vec<_>, Vec<_>) = (inputs(module).collect(), inputs(converted).collect());
    let shape_of = |(position, input): &(usize, Endpoint)| {
        let name = input.name(*position);
        let (_, twin) = fixed.iter().find(|(position, twin)| twin.name(*position) == name)?;
        let dims = twin.ty.shape().filter(|_| twin.ty.shape_is_compatible_with(input.ty))?;
        Some(InputShape { name: Some(name), dims: dims.to_vec() })
    };
    finish(module, || Ok(own.iter().filter_map(shape_of).collect()))
}

/// The graph as it was read. Only if that holds ops that we cannot compute are those that nothing needs dropped first.
pub(crate) fn reference(mut as_read: Module) -> Result<Module> {
    let Evaluation { must_freeze, unwrapping, .. } = evaluation(&as_read);
    run(&unwrapping, &mut as_read)?;
    let has_unknown_ops = as_read.all_ops().into_iter().any(|op| as_read.def(op).has(UNREGISTERED));
    if has_unknown_ops || must_freeze { runnable(as_read) } else { Ok(as_read) }
}
