//! Replacing `tf.MlirPassthroughOp` by the MLIR that it carries.

use litesmith_ir::text::{self, ParseOptions, Source};
use litesmith_ir::{Error, Module, Op, Pass, Place, Registry, Result, ValueMap, ensure, error};

use crate::ops::MLIR_PASSTHROUGH_OP;

pub static MATERIALIZE_PASSTHROUGH: Pass =
    Pass::new("Inline the MLIR that a passthrough op carries", |module, _, session| {
        let ops: Vec<_> =
            module.all_ops().into_iter().filter(|&op| module.is(op, &MLIR_PASSTHROUGH_OP)).collect();
        let fault =
            |op| materialize(module, op, session.registry).err().map(|error| module.op(op).blame(error));
        Error::collect(ops.into_iter().filter_map(fault))
    });

fn materialize(module: &mut Module, op: Op, registry: &Registry) -> Result<()> {
    let options = ParseOptions { allow_unregistered_dialects: true, ..ParseOptions::default() };
    let carried =
        text::parse(Source::new("mlir_module", module.op(op).str("mlir_module")?), registry, options)?;
    let main = carried.function("main").ok_or_else(|| error!("its module has no function `main`"))?;
    let body = carried.body(main).filter(|_| carried.blocks(carried.regions(main)[0]).len() == 1);
    let body = body.ok_or_else(|| error!("its `main` must have one block"))?;
    ensure!(carried.symbols_used_by(main).is_empty(), "its `main` must not call other functions");
    let (taken, given) = (carried.arguments(body), carried.yielded(body));
    let fits = taken.len() == module.operands(op).len() && given.len() == module.results(op).len();
    ensure!(fits, "its `main` takes {} values and gives {}, but the op does not", taken.len(), given.len());

    let mut map: ValueMap = taken.iter().copied().zip(module.operands(op).iter().copied()).collect();
    for inner in carried.ops_in(body).filter(|&inner| Some(inner) != carried.terminator(body)) {
        let copy = module.import_op(&carried, inner, Place::Before(op), &mut map);
        module.set_location(copy, module.location(op).clone());
    }
    let function = module.function_of(op);
    module.replace_op(op, &given.iter().map(|value| map[value]).collect::<Vec<_>>());
    function.into_iter().for_each(|function| module.sync_function_type(function));
    Ok(())
}
