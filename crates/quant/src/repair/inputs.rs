//! Evening out the input channels of each lifted layer by itself.
//!
//! Its input comes from float ops, and XLA merges the factors into the rounding, so nothing else has to change.

use litesmith_ir::{Config, Module, Pass, Place, Result};
use litesmith_stablehlo::builder::{apply_along, builder};
use litesmith_stablehlo::ops::MULTIPLY;
use litesmith_tensor::Tensor;

use super::equalize::Equalizer;
use crate::Context;
use crate::layer::Layer;
use crate::precision::Precision;
use crate::xla::call::{calls, is_lifted};

pub static EQUALIZE_INPUTS: Pass<EqualizeInputs, Context> = Pass::new(
    "Scale the uneven input channels of integer layers to a common range, and undo it in their weights",
    run,
);

#[derive(Clone, Default)]
pub struct EqualizeInputs {
    pub only_after_float_ops: bool,
}

fn run(module: &mut Module, config: &Config<EqualizeInputs>, context: &mut Context) -> Result<()> {
    let between_layers = !config.only_after_float_ops;
    let mut equalizer = Equalizer::of_single_layers(module, context.statistics()?);
    for call in calls(equalizer.module) {
        let module = &*equalizer.module;
        let Some(layer) =
            Layer::of(module, call).filter(|_| Precision::of(module, call) == Some(Precision::Int8))
        else {
            continue;
        };
        let input = module.operand(call, layer.input);
        let follows_layer = module.defining_op(input).is_some_and(|op| is_lifted(module, op));
        // Shared weights would need a copy.
        if follows_layer && !between_layers || !module.has_one_use(module.operand(call, layer.weights)) {
            continue;
        }
        let Some(factors) = equalizer.factors_for_input(layer)? else { continue };
        equalizer.divide_weights(&layer, &factors)?;
        let ir = &mut builder(equalizer.module, call, Place::Before);
        let channels = ir.ty(input).rank().unwrap_or(1) - 1;
        let product = apply_along(ir, &MULTIPLY, input, Tensor::vector(factors.clone()), &[channels]);
        ir.set_operand(call, layer.input, product);
        let activations = &mut equalizer.statistics.activations;
        activations.extend(activations.get(&input).cloned().map(|own| (product, own)));
        equalizer.follow(product, &factors);
    }
    module.erase_dead_ops(module.root());
    Ok(())
}
