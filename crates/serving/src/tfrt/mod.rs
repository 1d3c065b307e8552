//! Lowering to TFRT, TensorFlow's runtime for serving.

mod body;
mod control;
pub mod dialects;
mod fuse;
mod hoist;
mod kernel;
mod lower;
mod saved_model;

pub use fuse::FUSE_KERNELS;
use litesmith_ir::passes::INLINE;
use litesmith_ir::rewrite::Driver;
use litesmith_ir::{Config, Module, Pass, Pipeline, Result, Session};
use litesmith_tf::executor::{GRAPH_PRUNING, TO_FUNCTIONAL};
use litesmith_tf::import::values::{element_type, type_code};
use litesmith_tf::ops;
use litesmith_tf::passes::{
    CONTROL_FLOW, CONTROL_FLOW_TO_FUNCTIONS, VARIABLES, give_regions, replace_reference_variables,
};

use crate::identities::PROPAGATE;
use crate::walk::all_of;

pub static LOWER: Pass<ToTfrt> = Pass::new(
    "Lower TensorFlow's ops to TFRT's fallback kernels and control flow",
    |module, config, session| lower::lower(module, config, session),
);

#[derive(Clone)]
pub struct ToTfrt {
    /// The cost above which an op may get a thread of its own.
    pub cost_threshold: i64,
    pub merges_streams: bool,
    pub keeps_parallel_iterations: bool,
    pub uses_fallback_on_gpus: bool,
}

impl Default for ToTfrt {
    fn default() -> Self {
        Self {
            cost_threshold: 1,
            merges_streams: false,
            keeps_parallel_iterations: false,
            uses_fallback_on_gpus: false,
        }
    }
}

pub static LOWER_SAVED_MODEL: Pass<LowerSavedModel> =
    Pass::new("Name functions as they are exported, and hoist invariant work", |module, config, _| {
        saved_model::lower(module, config)
    });

#[derive(Clone, Default)]
pub struct LowerSavedModel {
    /// Moves what is the same in every call into `_tfrt_resource_init`.
    pub hoists: bool,
    /// Fetches each hoisted value with an op of its own, in place of one op for each device.
    pub fetches_singly: bool,
}

pub static PIPELINE: Pass<TfrtPipeline> = Pass::new("Lower a graph or a SavedModel to TFRT", run_pipeline);

#[derive(Clone, Default)]
pub struct TfrtPipeline {
    pub optimizes: bool,
    pub decomposes_resource_ops: bool,
    pub saved_model: LowerSavedModel,
    pub lowering: ToTfrt,
}

fn run_pipeline(module: &mut Module, config: &Config<TfrtPipeline>, session: &mut Session) -> Result<()> {
    Pipeline::of(&[&GRAPH_PRUNING, &TO_FUNCTIONAL]).run(module, session)?;
    replace_references(module)?;
    let (optimizes, mut rewrites) = (config.optimizes, Vec::new());
    if optimizes {
        let symbols = module.symbols();
        module.all_ops().into_iter().try_for_each(|op| give_regions(module, op, &symbols).map(drop))?;
        rewrites.push(CONTROL_FLOW);
    }
    rewrites.extend(config.decomposes_resource_ops.then_some(VARIABLES));
    Pipeline::of(&[&INLINE, &PROPAGATE]).run(module, session)?;
    Driver::new(&rewrites).with_constants(&ops::CONST).without_folding().run(module, session)?;
    if optimizes {
        Pipeline::of(&[&FUSE_KERNELS]).run(module, session)?;
    }
    Pipeline::of(&[&CONTROL_FLOW_TO_FUNCTIONS]).run(module, session)?;
    saved_model::lower(module, &config.saved_model)?;
    lower::lower(module, &config.lowering, session)?;
    if optimizes { Pipeline::of(&[&INLINE]).run(module, session) } else { Ok(()) }
}

fn replace_references(module: &mut Module) -> Result<()> {
    for variable in all_of(module, &ops::VARIABLE_V2) {
        let (value, ty) = (module.result(variable), module.ty(module.result(variable)));
        if ops::is_reference(ty) {
            let element =
                type_code(ty).and_then(element_type).map_err(|error| module.op(variable).blame(error))?;
            module.set_type(value, ty.with_element(element));
        }
    }
    replace_reference_variables(module);
    module.functions().into_iter().for_each(|function| module.sync_function_type(function));
    Ok(())
}
