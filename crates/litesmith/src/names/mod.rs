//! Passes, their settings and their rewrites as text, for `opt`, `--print-pipeline` and `--disable`.
//! All other code has only the typed values.

mod passes;
mod row;
mod syntax;
mod values;

use litesmith_ir::rewrite::Rewrite;
use litesmith_ir::{Result, error};
pub(crate) use passes::PASSES;
pub(crate) use row::NamedPass;
pub(crate) use syntax::{Invocation, parse, print};

use crate::quantize::Step;
use crate::registry::REGISTRY;

pub(crate) fn pass(name: &str) -> Option<&'static NamedPass> {
    PASSES.iter().find(|pass| pass.name == name)
}

pub(crate) fn sorted_passes() -> Vec<&'static NamedPass> {
    let mut passes: Vec<_> = PASSES.iter().collect();
    passes.sort_by_key(|pass| pass.name);
    passes
}

pub(crate) fn name_of(step: &Step) -> &'static str {
    syntax::describe(step).0
}

/// Every rewrite that a pass or a dialect lists.
pub(crate) fn rewrites() -> impl Iterator<Item = &'static Rewrite> {
    let of_passes = PASSES.iter().flat_map(|pass| pass.rewrites).copied();
    of_passes.chain(REGISTRY.canonical_rewrites()).flatten()
}

/// The rewrite's own copy of `name`.
pub(crate) fn rewrite(name: &str) -> Result<&'static str> {
    let names = || rewrites().map(|rewrite| rewrite.name);
    names().find(|&own| own == name).ok_or_else(|| {
        error!("there is no rewrite `{name}`").suggest(name, names()).help("`--explain` shows their names")
    })
}
