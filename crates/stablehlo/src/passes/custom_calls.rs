//! Custom calls and composites that stand for something that we know.

use litesmith_ir::rewrite::{Match, OrMiss, Rewrite, Rewriter, expect};
use litesmith_ir::{Attr, Attrs, Op, OpDef, Pass, Place, attrs, rewrites};

use super::rewrite;
use crate::attrs::ints;
use crate::meaning::DynamicWindow;
use crate::ops::{self, COMPOSITE, CUSTOM_CALL, chlo};

pub static DROP_SHAPE_ASSERTIONS: Pass = Pass {
    rewrites: &[rewrites![drop_shape_assertion: [CUSTOM_CALL]]],
    ..Pass::new("Drop the checks that JAX makes on symbolic dimensions", rewrite)
};

pub static COMPOSITES_FROM_CALLS: Pass = Pass {
    rewrites: &[rewrites![composite_from_call: [CUSTOM_CALL]]],
    ..Pass::new("Turn custom calls that encode composites into those", rewrite)
};

pub static RAISE_CALLS: Pass = Pass {
    rewrites: &[RAISINGS],
    ..Pass::new("Turn custom calls and composites into the ops that they stand for", rewrite)
};

pub const RAISINGS: &[Rewrite] = rewrites![
    drop_placement: [CUSTOM_CALL],
    raise_custom_call: [CUSTOM_CALL],
    raise_composite: [COMPOSITE],
    raise_constant_window: [CUSTOM_CALL],
];

fn target<'m>(ir: &'m Rewriter, op: Op) -> &'m str {
    ir.op(op).str("call_target_name").unwrap_or_default()
}

fn drop_shape_assertion(ir: &mut Rewriter, op: Op) -> Match {
    expect(target(ir, op) == crate::assertions::TARGET)?;
    ir.replace_all(op, &[])
}

fn composite_from_call(ir: &mut Rewriter, op: Op) -> Match {
    expect(target(ir, op) == "stablehlo.composite")?;
    let config = ir
        .op(op)
        .attr("composite.backend_config")
        .and_then(Attr::as_dict)
        .or_miss("it has no configuration")?;
    let Some([decomposition]) = ir.op(op).attr("called_computations").and_then(Attr::as_array) else {
        return None.or_miss("it does not call exactly one function");
    };
    let mut attrs = attrs!["decomposition" => decomposition.clone()];
    for (from, to) in [("name", "name"), ("attributes", "composite_attributes")] {
        config.get(from).into_iter().for_each(|value| attrs.set(to, value.clone()));
    }
    replace_keeping_operands(ir, op, &COMPOSITE, attrs)
}

fn replace_keeping_operands(ir: &mut Rewriter, op: Op, def: &'static OpDef, attrs: Attrs) -> Match {
    let operands = ir.operands(op).to_vec();
    ir.replace_with(op, def, &operands, attrs)
}

/// Hints on where a value should live mean nothing on one device.
fn drop_placement(ir: &mut Rewriter, op: Op) -> Match {
    const HINTS: &[&str] =
        &["Sharding", "LayoutConstraint", "annotate_device_placement", "xla.sdy.FuncResultSharding"];
    expect(HINTS.contains(&target(ir, op)))?;
    let operands = ir.operands(op).to_vec();
    ir.replace_all(op, &operands)
}

/// Older exports hold the ops that StableHLO lacks as calls to `mhlo.NAME`.
fn raise_custom_call(ir: &mut Rewriter, op: Op) -> Match {
    if target(ir, op) == "stablehlo.dynamic_top_k" {
        let [input, k] = ir.inputs(op)?;
        let k = ir.tensor(k)?.to_i64()?;
        return ir.replace_with(op, &chlo::TOP_K, &[input], attrs!["k" => k]);
    }
    let name = target(ir, op).strip_prefix("mhlo.").or_skip()?.replace("topk", "top_k");
    let def = ops::CHLO.ops().find(|def| def.name.strip_prefix("chlo.") == Some(&name)).or_skip()?;
    raise(ir, op, def, "mhlo.attributes")
}

/// A dynamic window whose sizes have become known is an ordinary one.
fn raise_constant_window(ir: &mut Rewriter, op: Op) -> Match {
    expect(target(ir, op) == DynamicWindow::TARGET)?;
    DynamicWindow::of(ir.op(op))?;
    let (body, mut operands) = (DynamicWindow::body(ir.op(op))?, ir.operands(op).to_vec());
    let names = ["window_dimensions", "window_strides", "base_dilations", "window_dilations", "padding"];
    let lists = operands.split_off(operands.len() - names.len());
    let attrs = names
        .into_iter()
        .zip(lists)
        .map(|(name, list)| Ok((name, ints(ir.ints(list)?))))
        .collect::<Match<Attrs>>()?;
    let (results, arguments) = (ir.types(ir.results(op)), ir.types(ir.arguments(body)));
    let window = ir.add_op(&ops::REDUCE_WINDOW, &operands, &results, attrs);
    let region = ir.add_body(window, &arguments);
    ir.place = Place::End(region);
    let (end, arguments) = (ir.add_op(&ops::RETURN, &[], &[], Attrs::new()), ir.arguments(region).to_vec());
    let combined = ir.inline_block(body, &arguments, end);
    ir.set_operands(end, &combined);
    let results = ir.results(window).to_vec();
    ir.replace_all(op, &results)
}

/// Only these lower better than their decompositions do.
fn raise_composite(ir: &mut Rewriter, op: Op) -> Match {
    let name = ir.op(op).str("name")?;
    let def = [&chlo::ERF, &chlo::ERFC, &chlo::TOP_K].into_iter().find(|def| def.name == name).or_skip()?;
    raise(ir, op, def, "composite_attributes")
}

fn raise(ir: &mut Rewriter, op: Op, def: &'static OpDef, dictionary: &str) -> Match {
    let mut attrs = ir.op(op).attr(dictionary).and_then(Attr::as_dict).cloned().unwrap_or_default();
    expect(attrs.remove("largest") != Some(false.into()))?;
    replace_keeping_operands(ir, op, def, attrs)
}
