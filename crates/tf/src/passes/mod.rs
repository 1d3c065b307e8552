//! The passes that stay within the tf dialect.

mod assertions;
mod call_regions;
mod freeze;
mod global_tensors;
mod lists;
mod outline;
mod references;
mod regions;
mod simplify;
mod tensor_protos;
mod unfreeze;
mod unroll;

pub use call_regions::CALLS_TO_REGIONS;
pub use freeze::FREEZE_VARIABLES;
pub use global_tensors::{FREEZE_GLOBAL_TENSORS, bind_global_tensors};
pub use lists::ARRAYS_TO_LISTS;
use litesmith_ir::passes::{INFER_SHAPES, INLINE, MERGE_SIGNATURES};
use litesmith_ir::rewrite::{Driver, Rewrite, expand_formula};
use litesmith_ir::{Pass, Pipeline};
pub use outline::{CONTROL_FLOW_TO_FUNCTIONS, erase_if_unused, outline_regions};
pub use references::replace_reference_variables;
pub use regions::{CONTROL_FLOW_TO_REGIONS, give_regions};
pub use simplify::{CONTROL_FLOW, HARMLESS, PASS_THROUGH, SIMPLIFY, VARIABLES};
pub use tensor_protos::{DECODE_TENSOR_PROTOS, decode_tensor_protos, tensor_proto_in};
pub use unfreeze::UNFREEZE_CONSTANTS;

use crate::executor::{GRAPH_PRUNING, MATERIALIZE_PASSTHROUGH, TO_FUNCTIONAL};

static SHAPE_INFERENCE: Pass =
    Pass { name: "tf-shape-inference", about: "`infer-shapes`, under upstream's name", ..INFER_SHAPES };

pub static EXPAND_FORMULAS: Pass = Pass {
    rewrites: &[&[Rewrite { name: "expand_formula", roots: &[], apply: expand_formula }]],
    ..Pass::new(
        "tf-expand-formulas",
        "Replace the ops that are defined by a formula of others",
        |module, step, session| {
            Driver::new(step.pass.rewrites).with_constants(&crate::ops::CONST).run_once(module, session);
            Ok(())
        },
    )
};

pub static PASSES: &[&Pass] = &[
    &DECODE_TENSOR_PROTOS,
    &FREEZE_GLOBAL_TENSORS,
    &GRAPH_PRUNING,
    &TO_FUNCTIONAL,
    &MATERIALIZE_PASSTHROUGH,
    &CONTROL_FLOW_TO_REGIONS,
    &CONTROL_FLOW_TO_FUNCTIONS,
    &FREEZE_VARIABLES,
    &UNFREEZE_CONSTANTS,
    &CALLS_TO_REGIONS,
    &ARRAYS_TO_LISTS,
    &lists::LOWER_LISTS,
    &unroll::UNROLL_LOOPS,
    &SHAPE_INFERENCE,
    &assertions::CHECK_ASSERTIONS,
    &SIMPLIFY,
    &EXPAND_FORMULAS,
];

/// Adds the passes that leave one function for each signature, with weights as constants.
pub fn add_freezing(pipeline: &mut Pipeline) {
    pipeline.add(&[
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
    ]);
}

/// Adds the passes that leave only plain tensors, and only the loops that are worth keeping.
pub fn add_flattening(pipeline: &mut Pipeline) {
    pipeline.add(&[&lists::LOWER_LISTS, &INFER_SHAPES, &SIMPLIFY, &INFER_SHAPES, &unroll::UNROLL_LOOPS]);
}
