//! `inspect --target micro`: where a file's arena is fullest.

use litesmith_devices::Arena;
use litesmith_ir::Module;
use serde::Serialize;

use crate::memory::{describe_tensor, step_name};

/// The text lists this many tensors.
const MAX_LISTED: usize = 10;

/// The op at which a microcontroller's arena holds the most.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Peak {
    pub layer: Option<String>,
    /// `None` where the inputs alone are the most.
    pub op: Option<String>,
    /// What the tensors cover together.
    pub bytes: u64,
    /// From the largest down.
    pub tensors: Vec<LiveTensor>,
}

/// A tensor that is alive at the peak. Tensors may overlap, where an op works in place.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LiveTensor {
    pub name: Option<String>,
    /// `None` for a kernel's scratch buffer.
    pub shape: Option<Vec<i64>>,
    /// In the arena.
    pub offset: u64,
    pub bytes: u64,
}

/// The peak, and lines of text on the arena.
pub(super) fn describe(module: &Module, arena: &Arena) -> (Peak, Vec<String>) {
    let peak = arena.peak();
    let planner = if arena.is_planned { "the file's own plan" } else { "the runtime's planner" };
    let mut lines = vec![
        format!("{} bytes of it hold activations, as {planner} places them", arena.activation_bytes()),
        format!("the most are alive at {}:", step_name(module, peak.op)),
    ];
    lines.extend(
        peak.tensors.iter().take(MAX_LISTED).map(|tensor| format!("  {}", describe_tensor(module, tensor))),
    );
    lines.extend(
        (peak.tensors.len() > MAX_LISTED).then(|| format!("  and {} more", peak.tensors.len() - MAX_LISTED)),
    );

    let public = |tensor: &litesmith_devices::LiveTensor| LiveTensor {
        name: tensor.value.and_then(|value| module.value_location(value).layer()),
        shape: tensor.value.and_then(|value| module.ty(value).shape()).map(<[i64]>::to_vec),
        offset: tensor.offset,
        bytes: tensor.bytes,
    };
    let peak = Peak {
        layer: peak.op.and_then(|op| module.location(op).layer()),
        op: peak.op.map(|op| module.def(op).name.into()),
        bytes: peak.bytes,
        tensors: peak.tensors.iter().map(public).collect(),
    };
    (peak, lines)
}
