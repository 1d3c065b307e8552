//! The TPU bridge: from ops that are marked with their cluster to ops that compile and run it.

mod clusters;
mod compile;
mod devices;
mod islands;
mod lifting;
mod marks;
mod metadata;
mod outline;
mod replicas;
mod replicate;

pub use clusters::FORM_CLUSTERS;
pub use compile::{REWRITE, RewriteClusters};
pub use islands::{BREAK_UP_ISLANDS, MERGE_ISLANDS};
pub use lifting::LIFT_RESOURCES;
use litesmith_ir::passes::SYMBOL_DCE;
use litesmith_ir::{Pass, Pipeline};
use litesmith_tf::passes::CONTROL_FLOW_TO_FUNCTIONS;
pub use marks::clear_marks;
pub use metadata::IDENTIFY_SHARDING;
pub use outline::{OUTLINE_CLUSTERS, SINK_CONSTANTS};
pub use replicas::{HOIST_COMPILATION, LAUNCH_TO_DEVICE, REPLICATE_TO_ISLANDS, copy_replica};

pub static BRIDGE: Pass<Bridge> = Pass::new(
    "Turn the ops of each TPU cluster into ops that compile and execute it",
    |module, config, session| {
        let mut pipeline = Pipeline::of(&[
            &MERGE_ISLANDS,
            &FORM_CLUSTERS,
            &lifting::LIFT_RESOURCES,
            &outline::SINK_CONSTANTS,
            &outline::OUTLINE_CLUSTERS,
            &CONTROL_FLOW_TO_FUNCTIONS,
            &metadata::IDENTIFY_SHARDING,
        ]);
        pipeline.push(REWRITE.with(RewriteClusters { local_cores: config.local_cores, writes_text: false }));
        pipeline.add(&[
            &replicas::HOIST_COMPILATION,
            &replicas::REPLICATE_TO_ISLANDS,
            &replicas::LAUNCH_TO_DEVICE,
            &islands::BREAK_UP_ISLANDS,
            &SYMBOL_DCE,
        ]);
        pipeline.run(module, session)
    },
);

#[derive(Clone, Default)]
pub struct Bridge {
    /// Those of the one host, for a module that does not list its devices.
    pub local_cores: usize,
}
