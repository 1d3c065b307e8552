//! A bound on attributes, types and locations that a file builds from references to others.
//!
//! Reading a reference takes neither stack nor time, but printing or searching the result does: a
//! chain of them can be as deep as the file is long, and can double in size at each step.

/// Tracebacks make long chains of locations.
const DEEPEST: usize = 600;
/// How much larger than the file a value may be.
const MAX_GROWTH: usize = 1 << 20;

/// What a value would amount to with all references in it written out.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extent {
    pub depth: usize,
    pub size: usize,
}

impl Extent {
    /// Counts a reference to `part`, which stands `depth` levels inside this value.
    pub fn include(&mut self, part: Self, depth: usize) {
        self.depth = self.depth.max(depth + part.depth);
        self.size = self.size.saturating_add(part.size);
    }

    pub fn suits(self, file_len: usize) -> bool {
        self.depth <= DEEPEST && self.size <= MAX_GROWTH + file_len
    }
}
