//! Other formulas for the parts of a transformer that integers cannot compute as they are written.
//!
//! The pass follows calibration, so one file of statistics serves every mode. The values that it adds are
//! bounded by their formulas.

mod builder;
mod masks;
mod normalization;
mod probabilities;
mod roots;

use litesmith_ir::rewrite::Match;
use litesmith_ir::{Config, Module, Op, Pass, Result};
use litesmith_tfl::ops::{DIV, RSQRT, SOFTMAX, SQUARE};

use crate::Context;
use crate::calibration::Statistics;
use crate::precision::{Precision, Wide};
use builder::Builder;
pub(crate) use masks::MASKED;

pub static REFORMULATE: Pass<Reformulate, Context> = Pass::new(
    "Rewrite normalizations, masks, quotients and long attention so that integers can hold them",
    run,
);

#[derive(Clone, Default)]
pub struct Reformulate {
    /// With floats, all but long attention can stay as it is.
    pub integers_only: bool,
    /// Leaves attention alone, as 16-bit activations hold its probabilities.
    pub keeps_probabilities: bool,
}

fn run(module: &mut Module, config: &Config<Reformulate>, context: &mut Context) -> Result<()> {
    let statistics = context.statistics()?;
    if config.integers_only {
        masks::soften(module, statistics)?;
        rewrite_all(module, statistics, &DIV, roots::multiply_by_inverse_root);
        rewrite_all(module, statistics, &RSQRT, normalization::normalize_in_stages);
        rewrite_all(module, statistics, &DIV, roots::multiply_by_reciprocal);
        rewrite_all(module, statistics, &SQUARE, roots::multiply_by_itself);
    }
    if !config.keeps_probabilities {
        let wide = Wide::new(config.integers_only);
        rewrite_all(module, statistics, &SOFTMAX, |builder, op| probabilities::refine(builder, op, wide));
    }
    Ok(())
}

/// Tries `rewrite` on each op of one kind, unless a recipe or an error budget keeps that op in float.
fn rewrite_all(
    module: &mut Module,
    statistics: &mut Statistics,
    kind: &litesmith_ir::OpDef,
    rewrite: impl Fn(&mut Builder, Op) -> Match,
) {
    let first_new = module.op_capacity();
    for op in module.all_ops() {
        let is_float = |op| Precision::of(module, op).is_some_and(|precision| precision.bits().is_none());
        if !module.is_erased(op) && module.is(op, kind) && !is_float(op) {
            // An op that does not match is left to the plan of precisions, which names it if it stays in float.
            _ = rewrite(&mut Builder::before(module, statistics, op), op);
        }
    }
    if module.op_capacity() > first_new {
        module.erase_dead_ops(module.root());
    }
}
