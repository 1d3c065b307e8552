//! What devices and older runtimes take, and the rewrites that fit a model to them.
//! Internal to litesmith: no stable API.

mod c_array;
mod counting;
mod fit;
mod memory;
mod misfits;
mod runtime;
mod sizes;
mod split;
mod support;
mod trim_loops;
mod work;

pub use c_array::CArray;
pub use fit::FIT_TO_TARGET;
pub use memory::{Arena, LiveTensor, Peak, ask_for_memory_plan, order_for_memory};
pub use misfits::{CHECK_TARGET, CheckTarget, Misfit, misfits};
pub use runtime::{Device, Runtime, parse_release, write_options};
pub use sizes::{FIX_BATCH, assume_stored_sizes};
pub use split::{SplitModel, Stretch, can_be_split, split_to_fit};
pub use trim_loops::TRIM_LOOPS;
pub use work::multiply_accumulates;
