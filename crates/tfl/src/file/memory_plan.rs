//! The metadata that tells LiteRT for Microcontrollers where in its arena each tensor lies.
//!
//! It is a list of 32-bit integers: a version, an unused index, the number of tensors, and then an offset for each
//! tensor of each subgraph in turn. It counts tensors, so it is never copied from one file to another.

use litesmith_ir::Value;
use rustc_hash::FxHashMap;

pub(super) const NAME: &str = "OfflineMemoryAllocation";
const VERSION: i32 = 0;
const HEADER_WORDS: usize = 3;
/// The offset of a tensor that the runtime places itself, or that has no place in the arena.
const UNPLANNED: i32 = -1;

/// Where values lie in the arena, in bytes. The runtime places all others.
pub type ArenaOffsets = FxHashMap<Value, u32>;

/// What a file says of its tensors, beyond what its module does.
#[derive(Clone, Debug, Default)]
pub struct TensorLayout {
    /// In all subgraphs, used or not.
    pub count: usize,
    pub offsets: ArenaOffsets,
}

/// `offsets` has an entry for each tensor of the file.
pub(super) fn encode(offsets: &[Option<u32>]) -> Vec<u8> {
    let header = [VERSION, 0, offsets.len() as i32];
    let offsets = offsets.iter().map(|offset| offset.map_or(UNPLANNED, u32::cast_signed));
    header.into_iter().chain(offsets).flat_map(i32::to_le_bytes).collect()
}

pub(super) fn decode(bytes: &[u8]) -> Vec<Option<u32>> {
    let (words, _) = bytes.as_chunks();
    words.iter().skip(HEADER_WORDS).map(|&word| i32::from_le_bytes(word).try_into().ok()).collect()
}
