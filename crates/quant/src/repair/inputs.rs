//! Evening out the input channels of each layer for XLA by itself.
//!
//! Its input comes from float ops, and XLA merges the factors into the rounding, so nothing else has to change.

use litesmith_ir::{Attrs, Config, Module, Op, Pass, Place, Result, Value};
use litesmith_stablehlo::builder::{apply_along, builder};
use litesmith_stablehlo::ops::MULTIPLY;
use litesmith_tensor::Tensor;
use litesmith_tf::ops as tf_ops;

use super::equalize::Equalizer;
use crate::Context;
use crate::layer::Layer;
use crate::precision::Precision;
use crate::tf;
use crate::xla::call::is_lifted;

pub static EQUALIZE_INPUTS: Pass<EqualizeInputs, Context> = Pass::new(
    "Scale the uneven input channels of integer layers to a common range, and undo it in their weights",
    run,
);

#[derive(Clone, Default)]
pub struct EqualizeInputs {
    /// Leaves out a layer that reads another, which would need a float product between the two.
    pub only_after_float_ops: bool,
}

fn run(module: &mut Module, config: &Config<EqualizeInputs>, context: &mut Context) -> Result<()> {
    let between_layers = !config.only_after_float_ops;
    let mut equalizer = Equalizer::of_single_layers(module, context.statistics()?);
    for call in equalizer.module.all_ops() {
        let module = &*equalizer.module;
        // TensorFlow's layers are integer ones unless they are set otherwise.
        let is_tf = tf::weights_layout(module, call).is_some();
        let precision = Precision::of(module, call).or(is_tf.then_some(Precision::Int8));
        let is_integer = (is_tf || is_lifted(module, call)) && precision == Some(Precision::Int8);
        let Some(layer) = is_integer.then(|| Layer::of(module, call)).flatten() else { continue };
        let input = module.operand(call, layer.input);
        let follows_layer = module.defining_op(input).is_some_and(|op| is_lifted(module, op));
        // Shared weights would need a copy.
        if follows_layer && !between_layers || !module.has_one_use(module.operand(call, layer.weights)) {
            continue;
        }
        let Some(factors) = equalizer.factors_for_input(layer)? else { continue };
        equalizer.divide_weights(&layer, &factors)?;
        let product = scaled(equalizer.module, call, input, Tensor::vector(factors.clone()));
        equalizer.module.set_operand(call, layer.input, product);
        let activations = &mut equalizer.statistics.activations;
        activations.extend(activations.get(&input).cloned().map(|own| (product, own)));
        equalizer.follow(product, &factors);
    }
    module.erase_dead_ops(module.root());
    Ok(())
}

/// `input` times a factor for each channel, in the dialect of `layer`.
fn scaled(module: &mut Module, layer: Op, input: Value, factors: Tensor) -> Value {
    let ty = module.ty(input);
    if is_lifted(module, layer) {
        let channels = ty.rank().unwrap_or(1) - 1;
        return apply_along(
            &mut builder(module, layer, Place::Before),
            &MULTIPLY,
            input,
            factors,
            &[channels],
        );
    }
    let location = module.location(layer).clone();
    let mut ir = tf_ops::builder(module, Place::Before(layer), location);
    let factors = ir.make_constant(factors);
    let product = ir.add_op(&tf_ops::MUL, &[input, factors], &[ty], Attrs::new());
    ir.result(product)
}
