//! Calls that must stay calls, as regions: their bodies can then see weights and shapes from outside.

use litesmith_ir::{Attr, Module, Op, Pass, Result, Type};

use crate::ops::{self, MUST_COMPILE};

pub static CALLS_TO_REGIONS: Pass = Pass::new(
    "Give a region to each call that is batched, compiled or placed on a device, so that inlining keeps it",
    |module, _, _| {
        let symbols = module.symbols();
        for op in module.all_ops() {
            let callee = module.op(op).symbol("f").ok().and_then(|name| symbols.get(name).copied());
            let compiles =
                |op: Op, name: &str| module.attrs(op).get(name).and_then(Attr::as_bool) == Some(true);
            let must_compile = compiles(op, MUST_COMPILE)
                || callee.is_some_and(|callee| compiles(callee, &format!("tf.{MUST_COMPILE}")));
            let is_placed = module.op(op).str("device").is_ok_and(|device| !device.is_empty());
            if module.is(op, &ops::BATCH_FUNCTION)
                || module.def(op).callee == Some("f") && (must_compile || is_placed)
            {
                give_region(module, op, must_compile).map_err(|error| module.op(op).blame(error))?;
            }
        }
        Ok(())
    },
);

fn give_region(module: &mut Module, op: Op, must_compile: bool) -> Result<()> {
    let (view, operands) = (module.op(op), module.operands(op).to_vec());
    let (callee, results) = (Attr::symbol(view.symbol("f")?), module.types(view.results()));
    let batched = match module.is(op, &ops::BATCH_FUNCTION) {
        true => crate::schema::Schemas::of(module)
            .derived_attrs(view)?
            .get("Tin")
            .and_then(Attr::as_array)
            .map_or(0, <[Attr]>::len),
        false => 0,
    };
    let attrs = module.attrs_mut(op);
    attrs.retain(|name, _| !["f", "Tin", "Tcaptured", "Tout", "operandSegmentSizes"].contains(&name));
    if must_compile {
        attrs.set(MUST_COMPILE, true);
    }
    module.set_attr(op, "is_batched", module.is(op, &ops::BATCH_FUNCTION));
    let (own, captured) = operands.split_at(batched);
    let types = own.iter().map(|&value| Type::unranked(module.ty(value).element()));
    let block = module.add_body(op, &Vec::from_iter(types));
    let passed = [module.arguments(block), captured].concat();
    super::regions::yield_call(module, op, block, callee, &passed, &results);
    module.set_operands(op, own);
    module.set_def(op, &ops::CALL_REGION);
    Ok(())
}
