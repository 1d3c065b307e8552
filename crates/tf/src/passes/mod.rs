//! The passes that stay within the tf dialect.

mod assertions;
mod broadcast_gradients;
mod call_regions;
mod freeze;
mod global_tensors;
mod grouped_gradients;
mod lists;
mod outline;
mod references;
mod regions;
mod simplify;
mod tensor_protos;
mod unfreeze;
mod unroll;

pub use assertions::CHECK_ASSERTIONS;
pub use broadcast_gradients::SUM_BROADCAST_GRADIENTS;
pub use call_regions::CALLS_TO_REGIONS;
pub use freeze::{FREEZE_VARIABLES, FreezeVariables};
pub use global_tensors::{FREEZE_GLOBAL_TENSORS, bind_global_tensors};
pub use grouped_gradients::SPLIT_GROUPED_GRADIENTS;
pub use lists::{ARRAYS_TO_LISTS, LOWER_LISTS, LowerLists};
use litesmith_ir::passes::{INFER_SHAPES, INLINE, MERGE_SIGNATURES};
use litesmith_ir::rewrite::{Driver, Rewrite, expand_formula};
use litesmith_ir::{Pass, Pipeline};
pub use outline::{CONTROL_FLOW_TO_FUNCTIONS, erase_if_unused, outline_regions};
pub use references::replace_reference_variables;
pub use regions::{CONTROL_FLOW_TO_REGIONS, give_regions};
pub use simplify::{CONTROL_FLOW, HARMLESS, PASS_THROUGH, SIMPLIFY, VARIABLES};
pub use tensor_protos::{DECODE_TENSOR_PROTOS, decode_tensor_protos, tensor_proto_in};
pub use unfreeze::{UNFREEZE_CONSTANTS, UnfreezeConstants};
pub use unroll::UNROLL_LOOPS;

use crate::executor::{GRAPH_PRUNING, MATERIALIZE_PASSTHROUGH, TO_FUNCTIONAL};

pub static EXPAND_FORMULAS: Pass = Pass {
    rewrites: &[&[Rewrite { name: "expand_formula", roots: &[], apply: expand_formula }]],
    ..Pass::new("Replace the ops that are defined by a formula of others", |module, config, session| {
        Driver::new(config.rewrites).with_constants(&crate::ops::CONST).run_once(module, session);
        Ok(())
    })
};

/// The passes that leave one function for each signature, with weights as constants.
pub fn freezing() -> Pipeline {
    Pipeline::of(&[
        &GRAPH_PRUNING,
        &TO_FUNCTIONAL,
        &MATERIALIZE_PASSTHROUGH,
        &DECODE_TENSOR_PROTOS,
        &CONTROL_FLOW_TO_REGIONS,
        &INLINE,
        &ARRAYS_TO_LISTS,
        &FREEZE_GLOBAL_TENSORS,
        &EXPAND_FORMULAS,
        &assertions::CHECK_ASSERTIONS,
        &SIMPLIFY,
        &FREEZE_VARIABLES,
        &MERGE_SIGNATURES,
        &INFER_SHAPES,
        &SIMPLIFY,
    ])
}

/// The passes that leave only plain tensors, and only the loops that are worth keeping.
pub fn flattening() -> Pipeline {
    Pipeline::of(&[
        &SUM_BROADCAST_GRADIENTS,
        &SPLIT_GROUPED_GRADIENTS,
        &lists::LOWER_LISTS,
        &INFER_SHAPES,
        &SIMPLIFY,
        &INFER_SHAPES,
        &unroll::UNROLL_LOOPS,
    ])
}
