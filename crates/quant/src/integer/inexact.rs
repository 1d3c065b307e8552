//! The pass that keeps values from the integer kernels that would get them wrong.
//!
//! It runs once the scales are marked and while the ops still compute in float. So an op stays in float by
//! changing its precision, and gets other scales by a conversion.

use litesmith_ir::{Config, Module, Op, Pass, Result};
use litesmith_tfl::ops::{MEAN, REDUCE_PROD, RESIZE_BILINEAR};

use super::{resize, sums, tables};
use crate::Context;
use crate::calibration::Statistics;
use crate::pairs::{float_operands, params_before};
use crate::precision::{Precision, wants_integers};

pub static AVOID_INEXACT_KERNELS: Pass<AvoidInexactKernels, Context> = Pass::new(
    "Rescale the operands that a kernel would overflow on, and keep ops with coarse kernels in float",
    run,
);

#[derive(Clone, Default)]
pub struct AvoidInexactKernels {
    /// Uses float only where no integer form is usable.
    pub prefers_integers: bool,
}

/// In decibels. With this, a table adds less error than a layer's 8-bit weights do.
const HARMLESS_TABLE: f64 = 45.0;
const USABLE_TABLE: f64 = 20.0;

fn run(module: &mut Module, config: &Config<AvoidInexactKernels>, context: &mut Context) -> Result<()> {
    let prefers_integers = config.prefers_integers;
    let statistics = context.statistics.as_ref();
    for op in module.all_ops() {
        if !has_marked_operands(module, op) {
            continue;
        }
        match obstacle(module, op, statistics, prefers_integers)
            .map_err(|error| module.op(op).blame(error))?
        {
            Some(reason) => {
                Precision::Dynamic.set_because(module, op, reason);
                tables::keep_off_zero(module, op, reason);
            }
            None => {
                tables::narrow_input(module, op);
                sums::coarsen_terms(module, op);
                sums::coarsen_factors(module, op);
            }
        }
    }
    Ok(())
}

fn has_marked_operands(module: &Module, op: Op) -> bool {
    let operands = float_operands(module, op);
    let is_marked = |&index: &usize| params_before(module, module.operand(op, index)).is_some();
    wants_integers(module, op) && !operands.is_empty() && operands.iter().all(is_marked)
}

/// Why the op must stay in float.
fn obstacle(
    module: &Module,
    op: Op,
    statistics: Option<&Statistics>,
    prefers_integers: bool,
) -> Result<Option<&'static str>> {
    let least_snr = if prefers_integers { USABLE_TABLE } else { HARMLESS_TABLE };
    let table_snr = statistics.map(|statistics| tables::snr(module, op, statistics)).transpose()?.flatten();
    let def = module.def(op);
    let reason = if table_snr.is_some_and(|snr| snr < least_snr) {
        "LiteRT's 16-bit lookup table is too coarse for its values"
    } else if def == &RESIZE_BILINEAR && !resize::can_use_integers(module, op, prefers_integers) {
        "LiteRT's integer kernel would sample the image at the wrong places"
    } else if def == &REDUCE_PROD {
        "LiteRT's integer kernel rounds after each factor"
    } else if def == &MEAN && !prefers_integers && sums::is_unbounded_mean(module, op) {
        "its 16-bit kernel overflows from 65,536 elements, and their number is dynamic"
    } else if sums::must_overflow(module, op) {
        "its sums do not fit in the 32 bits of LiteRT's integer kernel"
    } else {
        return Ok(None);
    };
    Ok(Some(reason))
}
