//! The passes that bring the ops of every front end to tfl.

use litesmith_ir::passes::{INLINE, infer_shapes_strictly};
use litesmith_ir::{Module, Pipeline, Step};
use litesmith_lower::frontend::{Destination, Lowering};

use crate::frontends::FRONTENDS;

pub(super) fn sizing(source: &Module, destination: Destination) -> impl Iterator<Item = Step> {
    let lowerings = FRONTENDS.iter().filter_map(move |frontend| frontend.lowering(source, destination));
    lowerings.flat_map(|lowering| lowering.sizing.steps)
}

/// `widening` takes half floats to float32, as early as the front ends allow.
pub(super) fn build(source: &Module, destination: Destination, mut widening: Option<Step>) -> Pipeline {
    let lowerings: Vec<_> =
        FRONTENDS.iter().filter_map(|frontend| frontend.lowering(source, destination)).collect();
    let phase = |of: fn(&Lowering) -> &Pipeline| {
        lowerings.iter().flat_map(move |lowering| of(lowering).steps.clone())
    };
    let mut pipeline = Pipeline::default();
    pipeline.extend(phase(|lowering| &lowering.unwrapping));
    pipeline.extend(phase(|lowering| &lowering.flattening));
    if lowerings.is_empty() {
        pipeline.add(&[&INLINE]);
    } else if lowerings.iter().all(|lowering| lowering.widens_early) {
        pipeline.extend(widening.take());
    }
    pipeline.extend(phase(|lowering| &lowering.to_tfl));
    pipeline.push(infer_shapes_strictly());
    pipeline.extend(widening);
    // Lowering makes no such ops, but other converters do.
    if lowerings.is_empty() && !litesmith_tfl::is_as_in_version_1(source) {
        pipeline.add(&[&litesmith_tfl::passes::FIT_HIGH_RANKS]);
    }
    pipeline
}
