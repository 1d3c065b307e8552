//! Lifting each quantizable spot into a function of its own.

use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Attr, Attrs, Config, Module, Op, Pass, Place, Result, Session, Type, ValueMap, attrs};
use litesmith_stablehlo::meaning::{convolution, dot};
use litesmith_stablehlo::ops::{CONVOLUTION, DOT, DYNAMIC_BROADCAST_IN_DIM, DYNAMIC_SLICE, GATHER};
use litesmith_stablehlo::passes::{ENTRY, FROM_PROGRAM, MODULE_ATTRS};
use litesmith_stablehlo::spot::{Spot, is_layer};
use litesmith_tf::ops::XLA_CALL_MODULE;
use rustc_hash::{FxHashMap, FxHashSet};

use super::call::{Functions, GEOMETRY, calls, word_for};
use crate::pairs::{float_constant, is_float};

pub static LIFT_SPOTS: Pass = Pass::new(
    "Move each product, convolution and lookup, with its bias and activation, into a function",
    run,
);

fn run(module: &mut Module, _: &Config, _: &mut Session) -> Result<()> {
    let known = Functions::of(module);
    let lifted: FxHashSet<Op> =
        calls(module).into_iter().filter_map(|call| known.called_by(module, call)).collect();
    let (mut functions, mut counts) = (module.functions(), FxHashMap::<String, usize>::default());
    functions.retain(|function| !lifted.contains(function));
    // Names then do not depend on the order of the functions.
    functions.sort_by_key(|&function| module.symbol_name(function).map(str::to_owned));
    for function in functions {
        for op in module.walk(function).into_iter().rev() {
            let Some(spot) = spot_at(module, op) else { continue };
            let stem = stem(module, &spot);
            let count = counts.entry(stem.clone()).or_default();
            let is_free = |number: &usize| !known.0.contains_key(&format!("{stem}_{number}"));
            *count = (*count + 1..).find(is_free).expect("the numbers never end");
            lift(module, &spot, &format!("{stem}_{count}"));
        }
        module.erase_dead_ops(function);
    }
    Ok(())
}

fn spot_at(module: &Module, op: Op) -> Option<Spot> {
    if module.is_erased(op) {
        return None;
    }
    // The regions of reductions and the like take only ops on single elements.
    let runs_any_op =
        |owner: Op| module.def(owner).dialect() != "stablehlo" || module.def(owner).control.is_some();
    let is_float_layer =
        || module.operands(op).iter().chain(module.results(op)).all(|&value| is_float(module, value));
    let reads_table = || float_constant(module, module.operand(op, 0)).is_some_and(|table| table.rank() > 1);
    match module.def(op) {
        _ if !module.parent(op).is_some_and(runs_any_op) => None,
        def if def != &DOT && is_layer(module, op) && is_float_layer() => {
            Some(Spot::at(module, op, &|bias| float_constant(module, bias).is_some()))
        }
        def if def == &GATHER || def == &DYNAMIC_SLICE && reads_table() => {
            Some(Spot { core: op, bias: None, activation: None })
        }
        _ => None,
    }
}

/// As in `composite_conv_with_bias_and_relu6_dynamic_fn`.
fn stem(module: &Module, spot: &Spot) -> String {
    let bias = spot.bias.map(|bias| if bias.broadcast.is_some() { "bias" } else { "bias_same_shape" });
    let activation =
        spot.activation.map(|activation| if activation.limit.is_finite() { "relu6" } else { "relu" });
    let parts = Vec::from_iter(bias.into_iter().chain(activation)).join("_and_");
    let is_dynamic = spot.ops(module).into_iter().any(|op| module.is(op, &DYNAMIC_BROADCAST_IN_DIM));
    format!(
        "composite_{}{}{parts}{}_fn",
        word_for(module.def(spot.core).name).unwrap_or_default(),
        if parts.is_empty() { "" } else { "_with_" },
        if is_dynamic { "_dynamic" } else { "" }
    )
}

fn lift(module: &mut Module, spot: &Spot, name: &str) {
    let (inputs, ops, last) = (spot.inputs(module), spot.ops(module), spot.last());
    let (function, body) = module.add_function(name, &module.types(&inputs));
    module.set_private(function);
    module.set_attr(function, FROM_PROGRAM, Attr::Unit);
    let (arguments, mut copies) = (module.arguments(body).to_vec(), ValueMap::default());
    for &op in &ops {
        let copy = module.clone_op(op, Place::End(body), &mut copies);
        for (index, value) in module.operands(op).to_vec().into_iter().enumerate() {
            if op == spot.core || spot.takes_bias(op, value) {
                module.set_operand(copy, index, arguments[if op == spot.core { index } else { 2 }]);
            }
        }
    }
    let (result, ty) = (module.result(last), module.ty(module.result(last)));
    module.finish_function(function, &[copies[&result]]);
    let mut attrs = call_attrs(name, ty);
    geometry(module, spot.core).into_iter().for_each(|geometry| attrs.set(GEOMETRY, geometry));
    let location = module.location(spot.core).clone();
    let call =
        Rewriter::new(module, Place::Before(last), location).add_op(&XLA_CALL_MODULE, &inputs, &[ty], attrs);
    module.replace_uses(result, module.result(call));
    for op in ops.into_iter().rev() {
        if module.is_dead(op) {
            module.erase(op);
        }
    }
}

fn call_attrs(name: &str, result: Type) -> Attrs {
    let dims = result.shape().map(|shape| ("dims", Attr::array(shape.iter().copied())));
    attrs![
        "Sout" => Attr::array([Attr::Dialect("tf_type.shape", Attrs::from_iter(dims).into())]),
        "module" => "",
        "platforms" => Attr::array(["CPU"]),
        "version" => 9i64,
        ENTRY => Attr::symbol(name),
        "_original_entry_function" => name,
        MODULE_ATTRS => Attrs::new(),
        "_stablehlo_version" => "1.0.0",
        "_tfl_quant_trait" => "fully_quantizable"
    ]
}

fn geometry(module: &Module, core: Op) -> Option<Attrs> {
    let op = Some(module.op(core)).filter(|_| is_layer(module, core))?;
    let rank = op.operand_type(0).rank()?;
    if !module.is(core, &CONVOLUTION) {
        let dot = dot(op).ok()?;
        let is_dense = dot.batch[0].is_empty()
            && dot.contracted[0] == [rank as i64 - 1]
            && op.operand_type(1).rank()? == 2;
        return is_dense.then(|| attrs!["outputs_last" => dot.contracted[1] == [0]]);
    }
    let conv = convolution(op).ok()?;
    let is_plain = conv.input.order.is_sorted()
        && conv.output.order.is_sorted()
        && conv.filter.order.iter().copied().eq([rank - 1].into_iter().chain(0..rank - 1))
        && conv.batch_groups == 1
        && !conv.reversed.contains(&true)
        && conv.window.input_dilations.iter().all(|&distance| distance == 1);
    let padding =
        op.ints("padding").ok().filter(|amounts| !amounts.is_empty()).unwrap_or(vec![0; 2 * (rank - 2)]);
    is_plain.then(|| {
        attrs![
            "outputs_last" => true,
            "strides" => Attr::array(conv.window.strides),
            "dilations" => Attr::array(conv.window.dilations),
            "padding" => Attr::array(padding)
        ]
    })
}
