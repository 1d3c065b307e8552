//! Batching, TPU clusters, and lowering to the TFRT and IFRT runtimes. Internal to litesmith: no stable API.

mod batching;
mod cpu;
mod effects;
mod identities;
mod ifrt;
mod tfrt;
mod tpu;
mod walk;

pub use batching::{Batching, RECONFIGURE};
pub use cpu::{TO_CPU, ToCpu, WIDEN_BF16, is_for_tpu};
pub use identities::PROPAGATE;
pub use ifrt::{LOWER_RESTORES, LowerRestores};
use litesmith_ir::Dialect;
pub use tfrt::{FUSE_KERNELS, LOWER, LOWER_SAVED_MODEL, LowerSavedModel, PIPELINE, TfrtPipeline, ToTfrt};
pub use tpu::{
    BREAK_UP_ISLANDS, BRIDGE, Bridge, FORM_CLUSTERS, HOIST_COMPILATION, IDENTIFY_SHARDING, LAUNCH_TO_DEVICE,
    LIFT_RESOURCES, MERGE_ISLANDS, OUTLINE_CLUSTERS, REPLICATE_TO_ISLANDS, REWRITE, RewriteClusters,
    SINK_CONSTANTS,
};

pub static DIALECTS: &[&Dialect] =
    &[&tfrt::dialects::TFRT, &tfrt::dialects::FALLBACK, &tfrt::dialects::CORERT];
