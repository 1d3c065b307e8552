//! Erasing private symbols that nothing reaches.

use rustc_hash::FxHashSet;

use crate::{Module, Op, Pass};

pub static SYMBOL_DCE: Pass = Pass::new("Erase private functions that nothing refers to", |module, _, _| {
    erase_unused_symbols(module);
    Ok(())
});

pub fn erase_unused_symbols(module: &mut Module) {
    let all: Vec<Op> = module.ops_in(module.top()).collect();
    let public = all.iter().copied().filter(|&op| module.is_public(op)).collect();
    let reached = FxHashSet::from_iter(module.reached_from(public, &module.symbols()));
    all.into_iter().filter(|op| !reached.contains(op)).for_each(|op| module.erase(op));
}
