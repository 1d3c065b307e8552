//! The StableHLO ops that a .tflite file carries as builtins, as StableHLO again. There they can be
//! evaluated, and lowered to kernels that are faster and can be quantized.

use litesmith_ir::passes::erase_unused_symbols;
use litesmith_ir::{
    Attr, Attrs, Block, Module, Op, OpDef, Pass, Place, Registry, Result, ValueMap, attrs, error,
};
use litesmith_stablehlo::attrs::{GATHER, Kind, SCATTER};
use litesmith_stablehlo::ops as hlo;
use litesmith_tfl::ops as tfl;

static PAIRS: [(&OpDef, &OpDef); 4] = [
    (&tfl::STABLEHLO_GATHER, &hlo::GATHER),
    (&tfl::STABLEHLO_SCATTER, &hlo::SCATTER),
    (&tfl::STABLEHLO_PAD, &hlo::PAD),
    (&tfl::STABLEHLO_REDUCE_WINDOW, &hlo::REDUCE_WINDOW),
];

pub static FROM_BUILTINS: Pass =
    Pass::new("Turn the builtins that carry StableHLO ops into those ops", |module, _, session| {
        restore_carried_ops(module, session.registry)
    });

fn restore_carried_ops(module: &mut Module, registry: &Registry) -> Result<()> {
    let carried: Vec<_> =
        module.all_ops().into_iter().filter_map(|op| Some((op, counterpart(module, op)?))).collect();
    let symbols = module.symbols();
    for &(op, def) in &carried {
        if let Some(name) = restore(module, op, def).map_err(|error| module.op(op).blame(error))? {
            let body = symbols.get(&name).and_then(|&function| module.body(function));
            let body = body.ok_or_else(|| module.op(op).blame(error!("there is no function `{name}`")))?;
            copy_as_region(module, op, body, registry);
        }
    }
    if !carried.is_empty() {
        erase_unused_symbols(module);
    }
    Ok(())
}

pub fn has_carried_ops(module: &Module) -> bool {
    module.all_ops().into_iter().any(|op| counterpart(module, op).is_some())
}

fn counterpart(module: &Module, op: Op) -> Option<&'static OpDef> {
    PAIRS
        .iter()
        .find(|(builtin, _)| module.is(op, builtin) && !module.op(op).is_quantized())
        .map(|&(_, def)| def)
}

/// Returns the name of the function that is to be its region, if it has one.
fn restore(module: &mut Module, op: Op, def: &'static OpDef) -> Result<Option<String>> {
    let view = module.op(op);
    let numbers = |kind: &Kind, [window, collapsed, indexed]: [&str; 3]| -> Result<_> {
        let vector_axis = [view.size("index_vector_dim")?];
        Ok(kind.of_axes([
            &view.sizes(window)?,
            &view.sizes(collapsed)?,
            &[],
            &[],
            &view.sizes(indexed)?,
            &vector_axis,
        ]))
    };
    let mut restored = if def == &hlo::GATHER {
        attrs!["dimension_numbers" => numbers(&GATHER, ["offset_dims", "collapsed_slice_dims", "start_index_map"])?]
    } else if def == &hlo::SCATTER {
        let names = ["update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims"];
        attrs!["scatter_dimension_numbers" => numbers(&SCATTER, names)?]
    } else {
        Attrs::new()
    };
    for spec in def.attrs {
        // The file has an empty list where StableHLO leaves one out.
        let is_given = |value: &&Attr| spec.required || value.as_array().is_none_or(|list| !list.is_empty());
        view.attr(spec.name)
            .filter(is_given)
            .into_iter()
            .for_each(|value| restored.set(spec.name, value.clone()));
    }
    let callee =
        ["body", "update_computation"].into_iter().find_map(|name| view.symbol(name).ok()).map(str::to_owned);
    *module.attrs_mut(op) = restored;
    module.set_def(op, def);
    Ok(callee)
}

fn copy_as_region(module: &mut Module, op: Op, body: Block, registry: &Registry) {
    let scalar = |module: &Module, value| module.ty(value).with_shape(&[]);
    let types: Vec<_> = module.arguments(body).iter().map(|&argument| scalar(module, argument)).collect();
    let block = module.add_body(op, &types);
    let mut map: ValueMap =
        module.arguments(body).iter().copied().zip(module.arguments(block).iter().copied()).collect();
    for inner in module.ops_in(body).collect::<Vec<_>>() {
        let copy = module.clone_op(inner, Place::End(block), &mut map);
        let name = match module.def(copy).name.trim_start_matches("tfl.") {
            _ if tfl::Fused::of(module.op(copy)) != tfl::Fused::None => None,
            "mul" => Some("multiply"),
            name @ ("add" | "maximum" | "minimum") => Some(name),
            name => name.strip_prefix("stablehlo_").or(name.strip_prefix("logical_")),
        };
        if let Some(def) = name.and_then(|name| registry.op(&format!("stablehlo.{name}"))) {
            module.set_def(copy, def);
            module.attrs_mut(copy).retain(|name, _| def.attr(name).is_some());
        }
        module
            .results(copy)
            .to_vec()
            .into_iter()
            .for_each(|result| module.set_type(result, scalar(module, result)));
    }
    module.terminator(block).into_iter().for_each(|end| module.set_def(end, &hlo::RETURN));
}
