//! The data of constants. It follows the flatbuffer in the file, so that only one tensor is ever in memory.

use std::hash::BuildHasher;
use std::io::Write;

use litesmith_ir::flatbuffer::Table;
use litesmith_ir::{Result, error};
use litesmith_tensor::{DType, Identity, Tensor};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::builder::{Builder, Field};
use crate::file::schema::{buffer, model, sub_graph, tensor};

/// Data up to this size is compared at once, and is always within the flatbuffer's reach.
const SMALL_BYTES: usize = 1 << 10;
const ALIGNMENT: u64 = 16;
/// What the 32-bit offsets of a flatbuffer can span.
const MAX_FLATBUFFER_BYTES: usize = i32::MAX as usize;
/// More than the table, the length and the padding of one buffer take.
const OVERHEAD_BYTES: usize = 64;
/// Room for the tables that are built after the choice of offsets.
const SPARE_BYTES: usize = 1 << 20;

pub struct Buffers {
    /// The first is the empty buffer of all tensors that have no data.
    contents: Vec<Tensor>,
    small: FxHashMap<Vec<u8>, usize>,
    /// Those that several tensors share are computed once.
    large: FxHashMap<Identity, usize>,
    /// Whether large buffers are found by their offset in the file, rather than by a flatbuffer's pointer.
    by_offset: bool,
    /// The buffers from this one on hold metadata.
    first_metadata: usize,
}

/// Where a buffer's data went.
#[derive(Clone, Copy)]
enum Placement {
    At(u64),
    SameAs(usize),
}

impl Buffers {
    pub fn new(by_offset: bool) -> Self {
        let small = FxHashMap::from_iter([(Vec::new(), 0)]);
        Self {
            contents: vec![Tensor::vector(Vec::<u8>::new())],
            small,
            large: FxHashMap::default(),
            by_offset,
            first_metadata: usize::MAX,
        }
    }

    /// Returns the buffer's index.
    pub fn add(&mut self, data: Tensor) -> Result<usize> {
        let next = self.contents.len();
        let index = match data.byte_len() {
            ..=SMALL_BYTES => *self.small.entry(data.blob()?.to_vec()).or_insert(next),
            _ => data.identity().map_or(next, |identity| *self.large.entry(identity).or_insert(next)),
        };
        if index == next {
            self.contents.push(data);
        }
        Ok(index)
    }

    /// Comes after all tensors. Readers of metadata expect a plain buffer of its own.
    pub fn add_metadata(&mut self, bytes: &[u8]) -> usize {
        self.first_metadata = self.first_metadata.min(self.contents.len());
        self.contents.push(Tensor::vector(bytes.to_vec()));
        self.contents.len() - 1
    }

    /// Settles, once all tensors are added, whether large buffers are found by their offset. `other_bytes` is
    /// what else the flatbuffer holds.
    pub fn choose_offsets(&mut self, other_bytes: usize) -> bool {
        let total: usize = self.contents.iter().map(|data| data.byte_len() + OVERHEAD_BYTES).sum();
        self.by_offset |= other_bytes + total + SPARE_BYTES > MAX_FLATBUFFER_BYTES;
        self.by_offset
    }

    /// The tables, with fields that [`Buffers::stream`] fills in.
    pub fn tables(&self, builder: &mut Builder) -> Field {
        let empty = builder.vector::<u8>(&[]);
        let table = |(index, data): (usize, &Tensor)| match data.byte_len() {
            0 => builder.table(&[]),
            SMALL_BYTES.. if self.by_offset && index < self.first_metadata => {
                builder.table(&[(buffer::OFFSET, Field::Long(0)), (buffer::SIZE, Field::Long(0))])
            }
            _ => builder.table(&[(buffer::DATA, empty)]),
        };
        let tables: Vec<_> = self.contents.iter().enumerate().map(table).collect();
        builder.vector(&tables)
    }

    /// Writes all data to `output`, which stands just past `header`, and points the header at it.
    pub fn stream(self, header: &mut [u8], output: &mut dyn Write) -> Result<()> {
        let root = Table::root(header)?;
        let tables = root.tables(model::BUFFERS)?;
        let mut order: Vec<usize> =
            (0..tables.len()).filter(|&index| !self.contents[index].is_empty()).collect();
        order.sort_by_key(|&index| tables[index].has(buffer::OFFSET));
        let placements = self.write_data(&order, header.len() as u64, output)?;

        let mut patches: Vec<(usize, Vec<u8>)> = Vec::new();
        for (&index, &placement) in &placements {
            let (Placement::At(start), table) = (placement, tables[index]) else { continue };
            let len = self.contents[index].byte_len() as u64;
            patches.extend(table.position_of(buffer::OFFSET).map(|at| (at, start.to_le_bytes().into())));
            patches.extend(table.position_of(buffer::SIZE).map(|at| (at, len.to_le_bytes().into())));
            let pointer = |at| (at, ((start - 4 - at as u64) as u32).to_le_bytes().into());
            patches.extend(table.position_of(buffer::DATA).map(pointer));
        }
        for graph in root.tables(model::SUBGRAPHS)? {
            for table in graph.tables(sub_graph::TENSORS)? {
                if let Some(&Placement::SameAs(first)) =
                    placements.get(&(table.get::<u32>(tensor::BUFFER)? as usize))
                {
                    patches.extend(
                        table.position_of(tensor::BUFFER).map(|at| (at, (first as u32).to_le_bytes().into())),
                    );
                }
            }
        }
        patches.into_iter().for_each(|(at, bytes)| header[at..][..bytes.len()].copy_from_slice(&bytes));
        Ok(())
    }

    fn write_data(
        &self,
        order: &[usize],
        mut position: u64,
        output: &mut dyn Write,
    ) -> Result<FxHashMap<usize, Placement>> {
        let (mut placements, mut by_hash) = (FxHashMap::default(), FxHashMap::default());
        for &index in order {
            let bytes = self.contents[index].blob()?;
            let first = *by_hash.entry(FxBuildHasher.hash_one(&bytes[..])).or_insert(index);
            if first != index && index < self.first_metadata && self.holds(first, &bytes)? {
                placements.insert(index, Placement::SameAs(first));
            } else {
                // A vector's length comes just before its aligned data.
                let start = (position + 4).next_multiple_of(ALIGNMENT);
                let mut prefix = vec![0; (start - position) as usize - 4];
                prefix.extend((bytes.len() as u32).to_le_bytes());
                output.write_all(&prefix).and_then(|()| output.write_all(&bytes)).map_err(failure)?;
                placements.insert(index, Placement::At(start));
                position = start + bytes.len() as u64;
            }
            bytes.release_pages();
            // The next tensor is computed into the same memory: fresh pages cost more than a transpose.
            Tensor::from_blob(DType::U8, &[bytes.len()], bytes)?.recycle();
        }
        // Vectorized kernels may read a little past the end of the last tensor.
        output.write_all(&[0; ALIGNMENT as usize]).map_err(failure)?;
        Ok(placements)
    }

    fn holds(&self, index: usize, bytes: &[u8]) -> Result<bool> {
        let own = self.contents[index].blob()?;
        let is_equal = own[..] == *bytes;
        own.release_pages();
        Ok(is_equal)
    }
}

pub fn failure(cause: std::io::Error) -> litesmith_ir::Error {
    error!("cannot write the model: {cause}")
}
