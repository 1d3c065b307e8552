//! Variables that the model writes, and the function that sets them and the tables up.

use litesmith_ir::rewrite::{Driver, Match, Rewriter, require};
use litesmith_ir::{
    Attr, Attrs, INITIALIZER, Module, Op, Pass, Place, Signature, Type, Value, attrs, rewrites,
};
use litesmith_tensor::DType;
use litesmith_tf::dialects::saved_model::SESSION_INITIALIZER;
use litesmith_tf::ops as tf;
use litesmith_tfl::ops as tfl;

pub static LEGALIZE_VARIABLES: Pass = Pass {
    rewrites: &[rewrites![
        lower_variable_handle: [tf::VAR_HANDLE_OP],
        lower_variable_access: [tf::READ_VARIABLE_OP, tf::ASSIGN_VARIABLE_OP],
    ]],
    ..Pass::new("Lower the variables that the model writes", |module, config, session| {
        let is_wanted =
            module.attrs(module.root()).get("tfl._legalize_tfl_variables").and_then(Attr::as_bool);
        if is_wanted == Some(false) { Ok(()) } else { Driver::new(config.rewrites).run(module, session) }
    })
};

fn lower_variable_handle(ir: &mut Rewriter, op: Op) -> Match {
    let is_storable = |held: Type| tfl::READ_VARIABLE.results[0].takes_element(held);
    require(
        tf::held_type(ir.ty(ir.result(op))).is_none_or(is_storable),
        "LiteRT's variables cannot hold its type",
    )?;
    let (container, name) = (ir.op(op).str("container")?.to_owned(), tf::resource_name(ir.op(op))?);
    let name = name.strip_prefix(&format!("{container}/")).unwrap_or(&name).to_owned();
    ir.replace_with(op, &tfl::VAR_HANDLE, &[], attrs!["container" => container, "shared_name" => name])
}

fn lower_variable_access(ir: &mut Rewriter, op: Op) -> Match {
    let builtin = if ir.is(op, &tf::READ_VARIABLE_OP) { &tfl::READ_VARIABLE } else { &tfl::ASSIGN_VARIABLE };
    let mut operands = ir.operands(op).to_vec();
    if !holds_bits(ir, operands[0]) {
        return ir.replace_with(op, builtin, &operands, Attrs::new());
    }
    if let Some(contents) = operands.get_mut(1) {
        let ty = ir.ty(*contents).with_element(DType::I32);
        *contents = ir.build_as(&tfl::BITCAST, &[*contents], Attrs::new(), ty)?;
        return ir.replace_with(op, builtin, &operands, Attrs::new());
    }
    let ty = ir.ty(ir.result(op)).with_element(DType::I32);
    let bits = ir.build_as(builtin, &operands, Attrs::new(), ty)?;
    ir.replace_with(op, &tfl::BITCAST, &[bits], Attrs::new())
}

/// XNNPACK takes a variable of floats into memory of a fixed size, so one whose size may change is kept as int32.
fn holds_bits(ir: &Rewriter, handle: Value) -> bool {
    let may_change = |held: Type| held.dtype() == Some(DType::F32) && held.static_shape().is_none();
    tf::held_type(ir.ty(handle)).is_some_and(may_change) && !litesmith_tfl::is_as_in_version_1(ir)
}

pub static INSERT_CALL_ONCE: Pass =
    Pass::new("Have each signature run the initializers first, once", |module, _, _| {
        let names = take_initializers(module);
        for signature in Signature::all(module) {
            let Some(body) = module.body(signature.function) else { continue };
            let mut ir = Rewriter::new(module, Place::Start(body), Default::default());
            for name in &names {
                ir.add_op(&tfl::CALL_ONCE, &[], &[], attrs!["session_init_function" => name.as_str()]);
            }
        }
        Ok(())
    });

/// Makes the initializers plain private functions, and returns their names.
fn take_initializers(module: &mut Module) -> Vec<String> {
    let (mut names, symbols) = (Vec::new(), module.symbols());
    for op in module.ops_in(module.top()).collect::<Vec<_>>() {
        if module.is(op, &SESSION_INITIALIZER) {
            names.extend(module.symbols_used_by(op).into_iter().map(str::to_owned));
            module.erase(op);
        } else if module.attrs(op).get(INITIALIZER).is_some() {
            names.extend(module.symbol_name(op).map(str::to_owned).filter(|name| !names.contains(name)));
        }
    }
    for &initializer in names.iter().filter_map(|name| symbols.get(name)) {
        module
            .attrs_mut(initializer)
            .retain(|name, _| !name.starts_with("tf_saved_model.") && name != "tf.entry_function");
        module.set_private(initializer);
    }
    names
}
