//! Common subexpression elimination.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};
use smallvec::SmallVec;

use crate::def::{Effect, traits};
use crate::{Attr, Module, Op, Pass};

/// Larger constants are weights, which are never read just to compare them.
const MAX_COMPARED_BYTES: usize = 1 << 10;

pub static CSE: Pass = Pass::new("Merge ops that compute the same value", |module, _, _| {
    if !module.settled.equal_ops {
        merge_equal_ops(module);
        module.settled.equal_ops = true;
    }
    Ok(())
});

fn merge_equal_ops(module: &mut Module) {
    module.erase_dead_ops(module.root());
    let mut seen: FxHashMap<u64, SmallVec<[Op; 1]>> = FxHashMap::default();
    for op in module.all_ops() {
        let def = module.def(op);
        if module.effect(op) != Effect::Pure || def.has(traits::TERMINATOR) || !module.regions(op).is_empty()
        {
            continue;
        }
        let Some(hash) = hash(module, op) else { continue };
        let candidates = seen.entry(hash).or_default();
        match candidates.iter().find(|&&earlier| are_equal(module, earlier, op)) {
            Some(&earlier) => {
                let results = module.results(earlier).to_vec();
                module.replace_op(op, &results);
            }
            None => candidates.push(op),
        }
    }
}

/// `None` for an op that holds weights.
fn hash(module: &Module, op: Op) -> Option<u64> {
    let mut hasher = FxHasher::default();
    (module.block_of(op), module.operands(op)).hash(&mut hasher);
    hash_settings(module, op, &mut hasher)?;
    Some(hasher.finish())
}

/// Hashes what equal ops share wherever they stand. At weights it stops, and gives `None`.
pub(super) fn hash_settings(module: &Module, op: Op, hasher: &mut FxHasher) -> Option<()> {
    (module.def(op).name, module.types(module.results(op))).hash(hasher);
    for (_, attr) in module.attrs(op).iter() {
        match attr {
            Attr::Int(value, _) => value.hash(hasher),
            Attr::Float(value, _) => value.to_bits().hash(hasher),
            Attr::Str(bytes) => bytes.hash(hasher),
            _ => attr.as_tensor().map_or(Some(Vec::new()), comparable_bytes)?.hash(hasher),
        }
    }
    Some(())
}

/// Bytes that two tensors of one type share exactly when they are equal, if that is cheap to find.
pub(crate) fn comparable_bytes(tensor: &litesmith_tensor::Tensor) -> Option<Vec<u8>> {
    let shortest = match tensor.byte_len() <= MAX_COMPARED_BYTES {
        true => tensor.uniform_element().unwrap_or_else(|| tensor.clone()),
        false => tensor.stored_splat()?,
    };
    Some(shortest.blob().ok()?.to_vec())
}

fn are_equal(module: &Module, a: Op, b: Op) -> bool {
    module.def(a) == module.def(b)
        && module.block_of(a) == module.block_of(b)
        && module.operands(a) == module.operands(b)
        && module.types(module.results(a)) == module.types(module.results(b))
        && module.attrs(a) == module.attrs(b)
}
