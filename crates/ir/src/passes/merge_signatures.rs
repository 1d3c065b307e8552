//! One function for signatures that are the same but for their key, as Keras exports `serve` and `serving_default`.

use std::cell::LazyCell;
use std::hash::Hasher;

use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

use super::cse::hash_settings;
use crate::signature::DEFAULT_SIGNATURE;
use crate::{Endpoint, Module, Op, Pass, Signature, Value};

pub static MERGE_SIGNATURES: Pass = Pass::new("Let equal signatures share one function", |module, _, _| {
    merge_equal_signatures(module);
    Ok(())
});

pub static KEEP_DEFAULT_SIGNATURE: Pass =
    Pass::new("Where a model's only function is `serving_default`, drop its other keys", |module, _, _| {
        if let [only] = &Signature::all(module)[..]
            && only.has_key(DEFAULT_SIGNATURE)
        {
            Signature { key: Some(DEFAULT_SIGNATURE.into()), aliases: Vec::new(), ..only.clone() }
                .write(module);
        }
        Ok(())
    });

pub fn merge_equal_signatures(module: &mut Module) {
    let mut by_outline: FxHashMap<_, Vec<Signature>> = FxHashMap::default();
    let called = LazyCell::new(|| {
        let callers = module.functions().into_iter();
        callers.flat_map(|caller| module.symbols_used_by(caller)).collect::<FxHashSet<_>>()
    });
    let is_called = |function| module.symbol_name(function).is_some_and(|name| called.contains(name));
    let mut merged = Vec::new();
    for signature in Signature::all(module).into_iter().filter(|signature| signature.key.is_some()) {
        let ends = |endpoints: &[Endpoint]| {
            endpoints.iter().map(|end| (end.key.clone(), end.ty)).collect::<Vec<_>>()
        };
        let (ops, mut hasher) = (module.walk(signature.function), FxHasher::default());
        ops.iter().for_each(|&op| _ = hash_settings(module, op, &mut hasher));
        let outline = (ends(&signature.inputs), ends(&signature.outputs), ops.len(), hasher.finish());
        let alike = by_outline.entry(outline).or_default();
        match alike.iter_mut().find(|first| {
            are_equal(module, first.function, signature.function) && !is_called(signature.function)
        }) {
            Some(first) => {
                first.aliases.extend(signature.keys().map(str::to_owned));
                merged.push((first.function, signature.function));
            }
            None => alike.push(signature),
        }
    }
    let grown: FxHashSet<Op> = merged.iter().map(|&(first, _)| first).collect();
    for signature in by_outline.values().flatten().filter(|signature| grown.contains(&signature.function)) {
        signature.write(module);
    }
    merged.into_iter().for_each(|(_, twin)| module.erase(twin));
}

/// For functions with the same number of ops.
fn are_equal(module: &Module, a: Op, b: Op) -> bool {
    let defined = |op: Op| -> Vec<Value> { module.defined_by(op).collect() };
    let mut twins: FxHashMap<Value, Value> = defined(a).into_iter().zip(defined(b)).collect();
    module.walk(a).into_iter().zip(module.walk(b)).all(|(a, b)| {
        let (ours, theirs) = (defined(a), defined(b));
        let is_equal = module.def(a) == module.def(b)
            && module.next(a).is_some() == module.next(b).is_some()
            && module.regions(a).len() == module.regions(b).len()
            && module.types(&ours) == module.types(&theirs)
            && module.operands(a).iter().map(|operand| twins.get(operand)).eq(module.operands(b).iter().map(Some))
            // A state that lasts between calls belongs to its own function.
            && !(module.starts_state(a) && module.operands(a).is_empty())
            && module.attrs(a) == module.attrs(b);
        twins.extend(ours.into_iter().zip(theirs));
        is_equal
    })
}
