//! The steps that follow a search, which it tries on copies of the module. What is measured is thus what is written.

use litesmith_ir::{Module, Result};
use litesmith_quant::{self as quant, tf, xla};

use super::context::{Context, Pipeline, Step};

#[derive(Clone, Default)]
pub(crate) struct Stage {
    pub steps: Vec<Step>,
}

/// A module that a stage has run on.
pub(super) struct Trial {
    pub module: Module,
    pub context: Context,
}

/// Whether rounding begins with `step`, in some dialect and mode. Before that, precisions are chosen.
fn begins_rounding(step: &Step) -> bool {
    step.is(&quant::CHOOSE_RANGES)
        || step.is(&quant::PREPARE_QUANTIZE)
        || step.is(&quant::USE_EMBEDDING_LOOKUP)
        || step.is(&quant::PREPARE_DYNAMIC_RANGE)
        || step.is(&xla::INSERT_AGGREGATORS)
        || step.is(&xla::INSERT_WEIGHT_PARAM)
        || step.is(&tf::LIFT_SPOTS)
        || step.is(&tf::QUANTIZE_WEIGHTS)
}

/// Whether `step` turns marked ops into integer ones.
fn fuses(step: &Step) -> bool {
    step.is(&quant::QUANTIZE_OPS) || step.is(&xla::QUANTIZE)
}

impl Stage {
    fn until(&self, is_end: fn(&Step) -> bool) -> Self {
        Self { steps: self.steps.iter().take_while(|step| !is_end(step)).cloned().collect() }
    }

    /// The steps that leave a float module whose ops have their precisions.
    pub(super) fn planning(&self) -> Self {
        self.until(begins_rounding)
    }

    /// The steps that leave a float module with a mark at each value that is rounded.
    pub(super) fn marking(&self) -> Self {
        self.until(fuses)
    }

    /// The steps that leave integer ops, which still have the ids of the float ones.
    pub(super) fn fusing(&self) -> Self {
        Self { steps: self.steps.iter().take(self.marking().steps.len() + 1).cloned().collect() }
    }

    pub(super) fn run(&self, module: &mut Module, context: &mut Context) -> Result<()> {
        Pipeline { steps: self.steps.clone() }.run(module, context)
    }

    pub(super) fn try_on(&self, mut module: Module, mut context: Context) -> Result<Trial> {
        self.run(&mut module, &mut context)?;
        Ok(Trial { module, context })
    }
}
