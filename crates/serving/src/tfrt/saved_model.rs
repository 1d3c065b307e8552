//! From the `tf_saved_model` dialect to plain functions, which the runtime finds by their names.

use litesmith_ir::{Attr, Attrs, Error, INITIALIZER, Module, Op, Place, Result, Signature};
use litesmith_tf::dialects::saved_model::SESSION_INITIALIZER;
use rustc_hash::FxHashSet;

use super::LowerSavedModel;
use super::hoist::hoist;
use crate::walk::{all_of, callee_names};

const PREFIX: &str = "tf_saved_model.";

pub fn lower(module: &mut Module, settings: &LowerSavedModel) -> Result<()> {
    let bound = module
        .ops_in(module.top())
        .filter(|&op| module.def(op).name.starts_with(PREFIX) && !module.is(op, &SESSION_INITIALIZER));
    Error::collect(bound.map(|op| {
        module
            .op(op)
            .error("is passed to functions by their caller, which TFRT does not do")
            .help("run `-tf-saved-model-freeze-global-tensors` first")
    }))?;
    let (symbols, lists) = (module.symbols(), all_of(module, &SESSION_INITIALIZER));
    let listed = lists
        .iter()
        .flat_map(|&list| callee_names(module, list))
        .filter_map(|name| symbols.get(name).copied());
    let marked =
        module.functions().into_iter().filter(|&function| module.attrs(function).get(INITIALIZER).is_some());
    let initializers: Vec<Op> = listed.chain(marked).collect();
    lists.into_iter().for_each(|list| module.erase(list));
    if settings.hoists {
        hoist(module, &initializers, !settings.fetches_singly);
    }
    // Loading is fastest where every op may get a thread.
    initializers.into_iter().for_each(|function| module.set_attr(function, "tfrt.cost_threshold", 1i64));
    let called: FxHashSet<String> =
        module.symbols_used_by(module.root()).into_iter().map(str::to_owned).collect();
    let mut taken: FxHashSet<String> = symbols.into_keys().collect();
    for function in module.functions() {
        export(module, function, &called, &mut taken)?;
    }
    module.attrs_mut(module.root()).retain(|name, _| !name.starts_with(PREFIX));
    Ok(())
}

/// Leaves a function of each name that `function` is exported under.
fn export(
    module: &mut Module,
    function: Op,
    called: &FxHashSet<String>,
    taken: &mut FxHashSet<String>,
) -> Result<()> {
    let (signature, own) = (Signature::of(module, function), module.op(function).str("sym_name")?.to_owned());
    let without_dialect = |attrs: &Attrs| -> Attrs {
        attrs
            .iter()
            .filter(|(name, _)| !name.starts_with(PREFIX))
            .map(|(name, value)| (name.to_owned(), value.clone()))
            .collect()
    };
    let mut attrs = without_dialect(module.attrs(function));
    for name in ["arg_attrs", "res_attrs"] {
        if let Some(ports) = module.attrs(function).get(name).and_then(Attr::as_array) {
            attrs.set(name, Attr::array(ports.iter().filter_map(Attr::as_dict).map(without_dialect)));
        }
    }
    *module.attrs_mut(function) = attrs;
    for name in signature.keys().filter(|&name| name != own) {
        if !taken.insert(name.into()) {
            return Err(module
                .op(function)
                .error(format!("is exported as `{name}`, which is another function's name")));
        }
        let copy = module.clone_op(function, Place::Before(function), &mut Default::default());
        module.set_attr(copy, "sym_name", name);
    }
    match signature.key.is_some() && !signature.has_key(&own) {
        true if called.contains(&own) => module.set_private(function),
        true => module.erase(function),
        false => {}
    }
    Ok(())
}
