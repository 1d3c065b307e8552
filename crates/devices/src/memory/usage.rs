//! What an arena holds over time.

use std::cmp::Reverse;

use litesmith_ir::{Op, Value};

use super::{Arena, sharing};

/// A tensor counts as shared only within one of this many largest.
const MAX_HOLDERS: usize = 256;

/// The step at which the most bytes are in use.
pub struct Peak {
    /// `None` where the inputs alone are the most.
    pub op: Option<Op>,
    pub bytes: u64,
    /// From the largest down.
    pub tensors: Vec<LiveTensor>,
}

pub struct LiveTensor {
    /// `None` for a kernel's scratch buffer.
    pub value: Option<Value>,
    pub offset: u64,
    pub bytes: u64,
    /// Whether it lies within a tensor that is listed before it, and so takes no bytes of its own.
    pub is_shared: bool,
}

impl Arena {
    /// For each step, the op that runs and the bytes that tensors and scratch buffers cover.
    pub fn usage(&self) -> Vec<(Option<Op>, u64)> {
        let (timeline, offsets) = (&self.lifetimes.timeline, &self.placement.offsets);
        let mut in_use = timeline.aliases.clone();
        in_use.retain(|alias| offsets[alias.inner] == offsets[alias.outer] + alias.offset);
        let covered = sharing::live_bytes(timeline, &sharing::groups(timeline, &in_use));
        self.lifetimes.ops.iter().copied().zip(covered).collect()
    }

    pub fn peak(&self) -> Peak {
        let steps = self.usage().into_iter().enumerate();
        let fullest = steps.min_by_key(|&(_, (op, bytes))| (Reverse(bytes), op.is_none()));
        let (step, (op, bytes)) = fullest.unwrap_or_default();
        let buffers = self.lifetimes.timeline.buffers.iter().enumerate();
        let mut alive: Vec<_> = buffers.filter(|(_, buffer)| buffer.is_alive_at(step)).collect();
        alive.sort_by_key(|(_, buffer)| Reverse(buffer.bytes));

        let mut tensors: Vec<LiveTensor> = Vec::new();
        for (index, buffer) in alive {
            let (offset, bytes) = (self.placement.offsets[index], buffer.bytes);
            let holds_it =
                |other: &LiveTensor| other.offset <= offset && offset + bytes <= other.offset + other.bytes;
            let is_shared = tensors.iter().take(MAX_HOLDERS).any(holds_it);
            tensors.push(LiveTensor {
                value: self.lifetimes.tensors.get(index).copied(),
                offset,
                bytes,
                is_shared,
            });
        }
        Peak { op, bytes, tensors }
    }
}
