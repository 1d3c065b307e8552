//! What devices and older runtimes take, and the rewrites that fit a model to them.
//! Internal to litesmith: no stable API.

mod arena;
mod c_array;
mod fit;
mod misfits;
mod occupancy;
mod runtime;
mod sizes;
mod support;

pub use arena::arena_bytes;
pub use c_array::CArray;
pub use fit::FIT_TO_TARGET;
pub use misfits::{CHECK_TARGET, CheckTarget, Misfit, misfits};
pub use runtime::{Device, Runtime, parse_release, write_options};
pub use sizes::{FIX_BATCH, assume_stored_sizes};
