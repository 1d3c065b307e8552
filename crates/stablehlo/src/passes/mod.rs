//! Passes from StableHLO to StableHLO.

mod batch_norm;
mod bfloat16;
mod call_module;
mod convolution;
mod custom_calls;
mod lifting;
mod mhlo;
mod programs;
mod transposes;
mod tuples;
mod unpack;

pub use batch_norm::{UNFUSE_BATCH_NORM, UNFUSING};
pub use bfloat16::{TO_BFLOAT16, ToBfloat16, in_bfloat16, narrowed, to_bfloat16};
pub use call_module::{CALL_LIFTED_FUNCTIONS, ENTRY, INLINE_CALL_MODULES, for_each_call, read_program};
pub(crate) use call_module::{CALL_MODULE, bind_platform};
pub use convolution::{FUSE_CONVOLUTION, FUSE_MHLO_CONVOLUTION};
pub use custom_calls::{COMPOSITES_FROM_CALLS, DROP_SHAPE_ASSERTIONS, RAISE_CALLS, RAISINGS};
pub use lifting::PREPARE_LIFTING;
use litesmith_ir::passes::refine_function;
use litesmith_ir::rewrite::Driver;
use litesmith_ir::{Config, Module, Pass, Result, Session};
pub use mhlo::{FROM_MHLO, TO_MHLO, as_stablehlo};
pub use programs::{CLOSE_PROGRAMS, FROM_PROGRAM, MODULE_ATTRS, OPEN_PROGRAMS, is_lifted, store_program};
pub use transposes::{ABSORB_TRANSPOSES, COMMUTE_TRANSPOSES};
pub use tuples::FLATTEN_TUPLES;
pub use unpack::UNPACK_QUANTIZED_TYPES;

use crate::ops;

pub static FOLD_BROADCASTS: Pass = Pass::new("Fold arithmetic on broadcast constants", |module, _, _| {
    module.functions().into_iter().for_each(|function| _ = refine_function(module, function));
    Ok(())
});

/// Applies a pass's rewrites to StableHLO and MHLO alike, and folds nothing.
fn rewrite(module: &mut Module, config: &Config, session: &mut Session) -> Result<()> {
    let driver = Driver::new(config.rewrites).with_constants(&ops::CONSTANT).without_folding();
    as_stablehlo(module, |module| driver.run(module, session))
}
