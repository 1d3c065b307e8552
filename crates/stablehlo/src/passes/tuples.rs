//! Replacing tuples by their elements.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter};
use litesmith_ir::{Attrs, Block, Location, Module, Op, Pass, Place, Type, TypeKind, Value, attrs, rewrites};
use rustc_hash::FxHashSet;

use crate::ops::{GET_TUPLE_ELEMENT, TUPLE};

pub static FLATTEN_TUPLES: Pass = Pass {
    rewrites: &[rewrites![take_from_tuple: [GET_TUPLE_ELEMENT]]],
    ..Pass::new("Give entry points the elements of their tuples", |module, config, session| {
        let called: FxHashSet<String> =
            module.symbols_used_by(module.root()).into_iter().map(str::to_owned).collect();
        for function in module.functions() {
            if !module.symbol_name(function).is_some_and(|name| called.contains(name)) {
                flatten_signature(module, function);
            }
        }
        super::rewrite(module, config, session)
    })
};

fn take_from_tuple(ir: &mut Rewriter, op: Op) -> Match {
    let tuple = ir.producer(ir.operand(op, 0), &TUPLE)?;
    let element = *ir.operands(tuple).get(ir.op(op).size("index")?).or_skip()?;
    ir.replace(op, element)
}

fn is_tuple(ty: &Type) -> bool {
    matches!(ty.kind(), TypeKind::Tuple(_))
}

fn flatten_signature(module: &mut Module, function: Op) {
    let Some((body, end)) = module.body(function).and_then(|body| Some((body, module.terminator(body)?)))
    else {
        return;
    };
    let (inputs, results) = module.function_type(function);
    if inputs.iter().any(is_tuple) {
        let mut ir = Rewriter::new(module, Place::Start(body), Location::UNKNOWN);
        for old in ir.arguments(body).to_vec() {
            let new = assemble(&mut ir, body, old, None);
            ir.replace_uses(old, new);
        }
        module.retain_arguments(body, |index| index >= inputs.len());
        module.attrs_mut(function).remove("arg_attrs");
    }
    if results.iter().any(is_tuple) {
        let (mut ir, mut leaves) = (Rewriter::before(module, end), Vec::new());
        ir.operands(end).to_vec().into_iter().for_each(|value| take_apart(&mut ir, value, &mut leaves));
        module.set_operands(end, &leaves);
        module.attrs_mut(function).remove("res_attrs");
    }
    module.sync_function_type(function);
}

/// A value of the type of `old`, or of its `part`, made of new arguments.
fn assemble(ir: &mut Rewriter, body: Block, old: Value, part: Option<Type>) -> Value {
    let (ty, location) = (part.unwrap_or(ir.ty(old)), ir.value_location(old).clone());
    let TypeKind::Tuple(parts) = ty.kind() else { return ir.add_argument(body, ty, location) };
    let elements: Vec<_> = parts.iter().map(|&part| assemble(ir, body, old, Some(part))).collect();
    let tuple = ir.add_op(&TUPLE, &elements, &[ty], Attrs::new());
    ir.result(tuple)
}

fn take_apart(ir: &mut Rewriter, value: Value, leaves: &mut Vec<Value>) {
    let TypeKind::Tuple(parts) = ir.ty(value).kind() else { return leaves.push(value) };
    for (index, &part) in parts.iter().enumerate() {
        let element = ir.add_op(&GET_TUPLE_ELEMENT, &[value], &[part], attrs!["index" => index as i32]);
        take_apart(ir, ir.result(element), leaves);
    }
}
