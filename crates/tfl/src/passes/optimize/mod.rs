//! `-tfl-optimize`: fusing ops into their neighbours, and dropping those that do nothing.

mod activations;
pub(super) mod arithmetic;
pub(super) mod clamps;
mod fold_input;
mod fold_output;
mod logic;
mod normalizations;
mod padding;
pub(super) mod products;
mod reductions;
mod reshapes;
pub(super) mod slices;
pub(super) mod transposes;
mod upsampling;

pub use activations::GELU_REWRITES;
use litesmith_ir::rewrite::Driver;
use litesmith_ir::{Config, Module, Pass, Result, Session};

use super::{broadcasts, canonical};

pub static OPTIMIZE: Pass<Optimize> = Pass {
    // Formulas come first, as the later rewrites would fold their parts away.
    rewrites: &[
        canonical::IDENTITIES,
        canonical::REWRITES,
        arithmetic::IDLE,
        clamps::IDLE,
        slices::IDLE,
        broadcasts::DROPPING,
        GELU_REWRITES,
        activations::REWRITES,
        normalizations::REWRITES,
        fold_output::REWRITES,
        clamps::REWRITES,
        arithmetic::REWRITES,
        fold_input::SCALING,
        fold_input::OTHERS,
        padding::REWRITES,
        products::TRANSPOSES,
        products::OTHERS,
        reductions::REWRITES,
        transposes::MERGING,
        transposes::OTHERS,
        upsampling::REWRITES,
        reshapes::REWRITES,
        slices::REWRITES,
        logic::REWRITES,
    ],
    ..Pass::new("Fold constants into weights, fuse activations, and simplify tfl ops", optimize)
};

#[derive(Clone, Default)]
pub struct Optimize {
    pub skips_canonicalization: bool,
    /// Leaves a product in front of a layer out of its weights.
    pub keeps_input_scales: bool,
}

fn optimize(module: &mut Module, config: &Config<Optimize>, session: &mut Session) -> Result<()> {
    let switches = [
        (canonical::REWRITES, !config.skips_canonicalization),
        (fold_input::SCALING, !config.keeps_input_scales),
    ];
    let mut lists = config.rewrites.to_vec();
    lists.retain(|&list| switches.iter().all(|&(switched, is_on)| is_on || list[0].name != switched[0].name));
    Driver::new(&lists).run(module, session)
}
