//! Buffers over time, and which of them may lie in the same bytes. Nothing here knows of ops.

use litesmith_tfl::ops::limits::memory::ALIGNMENT;

/// Memory that is in use from one step to another, both included.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Buffer {
    /// A multiple of the arena's alignment.
    pub bytes: u64,
    pub first: usize,
    pub last: usize,
}

impl Buffer {
    pub fn is_alive_at(self, step: usize) -> bool {
        self.first <= step && step <= self.last
    }

    pub fn meets(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

/// Why a kernel still works when one of its tensors lies within another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overlap {
    /// The inner buffer is an operand of a concatenation, and is made where it would be copied to.
    Part,
    /// The inner buffer is a reshape or a slice of the outer one, so its bytes are copied onto themselves.
    View,
    /// The inner buffer is an element-wise result, which replaces its operand element by element.
    InPlace,
}

/// Leave for the buffer `inner` to lie `offset` bytes into `outer`, if no other buffer is harmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Alias {
    pub overlap: Overlap,
    pub inner: usize,
    pub outer: usize,
    pub offset: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Timeline {
    pub buffers: Vec<Buffer>,
    /// In the order of the steps.
    pub aliases: Vec<Alias>,
    pub steps: usize,
}

impl Timeline {
    /// Returns the index of a new buffer, which lives only at `step` so far.
    pub fn add(&mut self, bytes: u64, step: usize) -> usize {
        self.buffers.push(Buffer { bytes: bytes.next_multiple_of(ALIGNMENT), first: step, last: step });
        self.steps = self.steps.max(step + 1);
        self.buffers.len() - 1
    }

    pub fn keep_until(&mut self, buffer: usize, step: usize) {
        self.buffers[buffer].last = self.buffers[buffer].last.max(step);
        self.steps = self.steps.max(step + 1);
    }

    /// Optimized kernels want every tensor aligned, so no other offset is allowed.
    pub fn allow(&mut self, overlap: Overlap, inner: usize, outer: usize, offset: u64) {
        if offset.is_multiple_of(ALIGNMENT) {
            self.aliases.push(Alias { overlap, inner, outer, offset });
        }
    }
}

/// The index of a slice's first element, if the slice is one unbroken run of a tensor of `shape`.
pub(crate) fn contiguous_start(shape: &[i64], start: &[i64], size: &[i64]) -> Option<u64> {
    let last_cut = (0..shape.len()).rfind(|&axis| size[axis] != shape[axis]).unwrap_or(0);
    let index = shape.iter().zip(start).fold(0, |index, (len, start)| index * len + start);
    size[..last_cut].iter().all(|&len| len == 1).then_some(index as u64)
}

/// Whether the operands of a concatenation along `axis` lie one after the other in its result.
pub(crate) fn joins_end_to_end(shape: &[i64], axis: usize) -> bool {
    shape[..axis].iter().all(|&len| len == 1)
}
