//! Preparing a model of any format for the evaluator.

use litesmith_ir::def::traits::UNREGISTERED;
use litesmith_ir::{Module, Pipeline, Result, Session};
use litesmith_lower::frontend::Evaluation;

use crate::frontends::FRONTENDS;
use crate::registry::REGISTRY;

/// The phases of all front ends together.
pub(super) fn evaluation(module: &Module) -> Evaluation {
    let mut all = Evaluation::default();
    for own in FRONTENDS.iter().map(|frontend| frontend.evaluation(module)) {
        all.freezing.extend(own.freezing.steps);
        all.must_freeze |= own.must_freeze;
        all.unwrapping.extend(own.unwrapping.steps);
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

/// The graph as it was read. Only if that holds ops that we cannot compute are those that nothing needs dropped first.
pub(crate) fn reference(mut as_read: Module) -> Result<Module> {
    let Evaluation { must_freeze, unwrapping, .. } = evaluation(&as_read);
    run(&unwrapping, &mut as_read)?;
    let has_unknown_ops = as_read.all_ops().into_iter().any(|op| as_read.def(op).has(UNREGISTERED));
    if has_unknown_ops || must_freeze { runnable(as_read) } else { Ok(as_read) }
}
