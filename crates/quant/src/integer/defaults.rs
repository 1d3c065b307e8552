//! Quantizing with one range for every activation, to try a model's speed and size without samples.

use litesmith_ir::def::QuantRule;
use litesmith_ir::{Config, Module, Pass, Result, Session, Value, ensure};
use litesmith_tfl::ops::QUANTIZE;

use super::prepare::{Settings, complete};
use crate::pairs::{self, float_operands, float_results, is_float};
use crate::params::Range;
use crate::precision::wants_integers;

pub static DEFAULT_QUANT: Pass<DefaultQuant> =
    Pass::new("Give one range to every activation that has none", run);

#[derive(Clone)]
pub struct DefaultQuant {
    pub min: f64,
    pub max: f64,
    pub signed: bool,
}

impl Default for DefaultQuant {
    fn default() -> Self {
        Self { min: -1.0, max: 1.0, signed: false }
    }
}

fn run(module: &mut Module, config: &Config<DefaultQuant>, _: &mut Session) -> Result<()> {
    let (range, settings) = (Range { min: config.min, max: config.max }, Settings::new(8, config.signed));
    ensure!(range.min < range.max && range.width().is_finite(), "the default range must have a width");
    for value in unmarked(module) {
        pairs::attach(module, value, settings.activations.params(range), |_, _| true);
    }
    complete(module, settings)
}

/// The activations around integer kernels that have no scale yet.
fn unmarked(module: &Module) -> Vec<Value> {
    let mut values = Vec::new();
    for op in module.all_ops().into_iter().filter(|&op| wants_integers(module, op)) {
        let bias = if let QuantRule::Affine { bias, .. } = module.def(op).quant { bias } else { None };
        let operands = float_operands(module, op).into_iter().filter(|&index| Some(index) != bias);
        values.extend(operands.map(|index| module.operand(op, index)).chain(float_results(module, op)));
    }
    values.sort_by_key(|value| value.index());
    values.dedup();
    let is_marked = |value| {
        pairs::source(module, value).is_some() || module.users(value).any(|user| module.is(user, &QUANTIZE))
    };
    values.retain(|&value| is_float(module, value) && module.constant(value).is_none() && !is_marked(value));
    values
}
