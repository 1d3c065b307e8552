//! Bringing the layers of a program into the one form in which they are lifted and quantized.

mod affine;
mod constants;
mod halves;
mod layout;

use litesmith_ir::rewrite::Driver;
use litesmith_ir::{Config, Module, Op, Pass, Result, Session, Value};
use litesmith_tensor::{DType, Tensor};

use super::UNFUSING;
use crate::ops::CONSTANT;
use crate::spot::is_layer;

pub static PREPARE_LIFTING: Pass = Pass {
    rewrites: &[UNFUSING],
    ..Pass::new("Give layers constant weights, channels last, and one bias in place of a batch norm", run)
};

fn run(module: &mut Module, config: &Config, session: &mut Session) -> Result<()> {
    let folding = Driver::new(config.rewrites).with_constants(&CONSTANT);
    folding.run(module, session)?;
    constants::move_inwards(module);
    folding.run(module, session)?;
    halves::widen_layers(module);
    folding.run(module, session)?;
    layers(module).into_iter().try_for_each(|op| layout::put_channels_last(module, op))?;
    folding.run(module, session)?;
    layers(module).into_iter().try_for_each(|op| affine::fold_into_layer(module, op))?;
    module.erase_dead_ops(module.root());
    // A layer may know less of its sizes than the op that was folded into it.
    module.functions().into_iter().for_each(|function| module.sync_function_type(function));
    Ok(())
}

fn layers(module: &Module) -> Vec<Op> {
    let is_float = |op: Op| {
        module
            .operands(op)
            .iter()
            .chain(module.results(op))
            .all(|&value| module.ty(value).dtype() == Some(DType::F32))
    };
    module.all_ops().into_iter().filter(|&op| is_layer(module, op) && is_float(op)).collect()
}

fn weights(module: &Module, value: Value) -> Option<Tensor> {
    module.constant(value).filter(|data| !data.is_empty()).cloned()
}
