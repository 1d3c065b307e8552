//! Loops, branches, calls and ops that the user's own kernels run.

use litesmith_ir::{Attr, Type, attrs};
use litesmith_tensor::Bytes;

use super::prelude::*;
use crate::syntax::{CONST_BYTES, parse_control_node, print_control_node};

rows! {
    /// Its regions are the condition and the body, which both take the loop's values. They may use
    /// values from around them.
    WHILE = tfl("tfl.while").takes_any().gives_any().regions(2)
        .attrs(&[attr("is_stateless", AttrKind::Bool).or(Literal::Bool(false))])
        .traits(OWN_CONSTANTS)
        .effect(Effect::OfRegions)
        .verify(verify_while)
        .control(|op, planner| control::repeat(planner.region(op, 0)?, planner.region(op, 1)?))
        .flow(control::loop_facts)
        .with(&builtin(119, since(1, 15)).options(93).derived(&[(0, Derived::Region(0)), (1, Derived::Region(1))])
            .records(8, 8)
            .micro("While", ANY, &[]));
    /// Its two regions take no arguments, and use values from around them.
    IF = tfl("tfl.if").takes(&[port("cond", I1)]).gives_any().regions(2)
        .traits(OWN_CONSTANTS)
        .effect(Effect::OfRegions)
        .control(|op, planner| control::branch(planner.region(op, 0)?, planner.region(op, 1)?))
        .flow(control::branch_facts)
        .with(&builtin(118, since(1, 15)).options(92).derived(&[(0, Derived::Region(0)), (1, Derived::Region(1))])
            .records(8, 8)
            .micro("If", ANY, &[]));
    YIELD = tfl("tfl.yield").takes_any().traits(TERMINATOR);
    /// Runs a function without operands or results, the first time that it is reached.
    CALL_ONCE = tfl("tfl.call_once")
        .attrs(&[attr("session_init_function", AttrKind::SymbolName).field(0)])
        .effect(Effect::Writes)
        .control(|op, planner| {
            let name = op.str("session_init_function")?;
            control::once(name, planner.function(name)?)
        })
        .with(&builtin(129, since(2, 5)).options(103)
            .records(4, 8)
            .micro("CallOnce", ANY, &[]));
    CALL = tfl("tfl.call").takes_any().gives_any().attrs(&[function("subgraph", 0)]).effect(Effect::Writes)
        .calls("subgraph")
        .with(&builtin(31, since(1, 5)).options(16).demands(&[Check(checks::no_kernel)]));
    /// `custom_option` is made by [`custom_options`].
    CUSTOM = tfl("tfl.custom").takes_any().gives_any()
        .attrs(&[attr("custom_code", AttrKind::Str), attr("custom_option", AttrKind::Any)])
        .effect(Effect::Writes)
        .control(|op, _| super::custom::evaluate(op))
        .with(&builtin(32, since(1, 5)));
    /// Holds a TensorFlow op that is to become a custom op.
    CUSTOM_TF = tfl("tfl.custom_tf").takes_any().gives_any().regions(1).traits(ISOLATED).effect(Effect::OfRegions);
    /// Runs the one op in its region after the nodes whose tokens it takes. Its last result is its own token.
    CONTROL_NODE = tfl("tfl.control_node").takes_any().gives_any().regions(1).effect(Effect::Writes)
        .syntax(parse_control_node, print_control_node);
}

fn verify_while(op: OpRef) -> Result<()> {
    let module = op.module;
    let count = op.operands().len();
    ensure!(op.results().len() == count, "it has {count} operands, but {} results", op.results().len());
    let (Some(condition), Some(body)) = (module.entry(op.id, 0), module.entry(op.id, 1)) else {
        return Ok(());
    };
    let (tested, carried) = (module.types(module.arguments(condition)), module.types(module.arguments(body)));
    let alike = |(a, &b): (&Type, _)| a.shape_is_compatible_with(b);
    ensure!(
        tested.len() == carried.len() && tested.iter().zip(&carried).all(alike),
        "the condition takes {tested:?}, but the body takes {carried:?}"
    );
    Ok(())
}

/// The op in the region of a [`CONTROL_NODE`].
pub fn controlled(node: OpRef) -> Result<OpRef> {
    let module = node.module;
    let ops: Vec<_> = module.entry(node.id, 0).into_iter().flat_map(|block| module.ops_in(block)).collect();
    match ops[..] {
        [inner, end] if module.results(inner) == module.operands(end) => Ok(module.op(inner)),
        _ => bail!("its region must hold one op, and yield that op's results"),
    }
}

/// The `custom_option` attribute that holds `bytes`.
pub fn custom_options(bytes: &[u8]) -> Attr {
    Attr::Dialect(CONST_BYTES, attrs!["bytes" => Attr::Str(Bytes::copy_from_slice(bytes))].into())
}

/// The bytes in the `custom_option` of a [`CUSTOM`] op.
pub fn custom_option_bytes(op: OpRef) -> Result<Bytes> {
    let bytes = op.attr("custom_option").and_then(|options| options.as_dict()?.get("bytes")?.as_bytes());
    bytes.cloned().ok_or_else(|| error!("`custom_option` must be a #tfl<const_bytes>"))
}
