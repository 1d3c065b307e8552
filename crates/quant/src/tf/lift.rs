//! Moving each layer, with its bias and its activation, into a function of its own.

use litesmith_ir::{Attr, Config, Module, Op, Pass, Place, Result, Session, Value, ValueMap, attrs, error};
use litesmith_tf::ops::{
    CONV_2D_BACKPROP_INPUT, CONV_3D_BACKPROP_INPUT_V2, DEPTHWISE_CONV_2D_NATIVE, PARTITIONED_CALL,
    is_channels_first,
};
use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::spot::{Spot, is_product, weights_operand};
use super::units::{node_and_function, unit_in};
use crate::precision::Precision;

/// Marks a call whose layer is to compute in integers.
pub(super) const TRAIT: &str = "_tfl_quant_trait";
pub(super) const COMPOSITE: &str = "tf_quant.composite_function";

pub static LIFT_SPOTS: Pass<LiftSpots> =
    Pass::new("Move each product and convolution, with its bias and activation, into a function", run);

#[derive(Clone, Default)]
pub struct LiftSpots {
    /// Regular expressions for whole names. The layers that match stay in float.
    pub skipped_nodes: String,
    pub skipped_functions: String,
}

fn run(module: &mut Module, config: &Config<LiftSpots>, _: &mut Session) -> Result<()> {
    let whole_name =
        |pattern| Regex::new(&format!("^(?:{pattern})$")).map_err(|cause| error!("`{pattern}`: {cause}"));
    let patterns = [whole_name(&config.skipped_nodes)?, whole_name(&config.skipped_functions)?];
    let (mut taken, mut counts) =
        (FxHashSet::from_iter(module.symbols().into_keys()), FxHashMap::<_, usize>::default());
    let mut functions = module.functions();
    functions.retain(|&function| module.attrs(function).get(COMPOSITE).is_none());
    for layer in functions.into_iter().flat_map(|function| module.walk(function)).collect::<Vec<_>>() {
        if [&CONV_2D_BACKPROP_INPUT, &CONV_3D_BACKPROP_INPUT_V2].contains(&module.def(layer))
            && Precision::of(module, layer).is_none()
        {
            Precision::WeightsOnly.set_because(
                module,
                layer,
                "a transposed convolution gets only integer weights",
            );
        }
        let Some(spot) = (!module.is_erased(layer)).then(|| Spot::at(module, layer)).flatten() else {
            continue;
        };
        let names = <[String; 2]>::from(node_and_function(module, layer));
        if names.iter().zip(&patterns).any(|(name, pattern)| !name.is_empty() && pattern.is_match(name)) {
            Precision::Float.set_because(module, layer, "the options exclude its name from quantization");
        }
        let is_chosen = Precision::of(module, layer).is_none_or(|precision| precision == Precision::Int8);
        let obstacle = obstacle(module, layer).filter(|_| is_chosen);
        obstacle.into_iter().for_each(|reason| Precision::WeightsOnly.set_because(module, layer, reason));
        let count = counts.entry(spot.name.clone()).or_default();
        let mut numbered = std::iter::repeat_with(|| {
            *count += 1;
            format!("composite_{}_fn_{count}", spot.name)
        });
        let name = numbered.find(|name| taken.insert(name.clone())).unwrap_or_default();
        lift(module, &spot, &name, is_chosen && obstacle.is_none());
    }
    Ok(())
}

/// Why the layer cannot compute in integers.
fn obstacle(module: &Module, layer: Op) -> Option<&'static str> {
    let (weights, input) =
        (module.operand(layer, weights_operand(module, layer)?), module.ty(module.operand(layer, 0)));
    let channels = || {
        if is_channels_first(module.op(layer)).ok()? { input.shape()?.get(1) } else { input.shape()?.last() }
    };
    match () {
        () if !is_constant(module, weights) => Some("its weights are not constant"),
        () if module.is(layer, &DEPTHWISE_CONV_2D_NATIVE) => {
            Some("a depthwise convolution gets only integer weights")
        }
        () if !is_product(module, layer) && channels().is_none_or(|&size| size < 0) => {
            Some("its channels are not known")
        }
        () => None,
    }
}

/// Also through the casts that training for integers leaves.
fn is_constant(module: &Module, value: Value) -> bool {
    let is_cast =
        |op: &Op| module.def(*op).name.ends_with(".qcast") || module.def(*op).name.ends_with(".dcast");
    let before =
        |&value: &Value| module.operands(module.defining_op(value).filter(is_cast)?).first().copied();
    std::iter::successors(Some(value), before).any(|value| module.constant(value).is_some())
}

/// The spot's last op becomes the call, so that statistics of its result still hold.
fn lift(module: &mut Module, spot: &Spot, name: &str, is_quantizable: bool) {
    let (layer, call) = (spot.ops[0], spot.last());
    let (function, body) = module.add_function(name, &module.types(&spot.inputs));
    module.set_private(function);
    module.set_attr(function, COMPOSITE, Attr::Unit);
    let mut map: ValueMap = spot.inputs.iter().copied().zip(module.arguments(body).iter().copied()).collect();
    spot.ops.iter().for_each(|&op| _ = module.clone_op(op, Place::End(body), &mut map));
    module.finish_function(function, &[map[&module.result(call)]]);

    let mut attrs =
        attrs!["f" => Attr::symbol(name), "config" => "", "config_proto" => "", "executor_type" => ""];
    attrs.extend(
        module
            .attrs(layer)
            .get("device")
            .filter(|device| device.as_str() != Some(""))
            .map(|device| ("device", device.clone()))
            .into_iter()
            .collect(),
    );
    if is_quantizable {
        attrs.set(TRAIT, "fully_quantizable");
    }
    let location = module.location(layer);
    module.set_location(call, unit_in(location).unwrap_or(location).clone());
    module.set_def(call, &PARTITIONED_CALL);
    module.set_operands(call, &spot.inputs);
    *module.attrs_mut(call) = attrs;
    spot.ops.iter().rev().skip(1).for_each(|&op| module.erase(op));
}
