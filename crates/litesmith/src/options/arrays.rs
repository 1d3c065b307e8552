//! Samples that a program hands over in memory.

use std::fmt;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use litesmith_tensor::Blob;
use tempfile::{SpooledData, SpooledTempFile};

/// Past this size, samples go to a mapped file with no name, so that memory does not grow with their number.
const MAX_RESIDENT_BYTES: usize = 64 << 20;

/// Named arrays in NumPy's `.npy` format: what one `.npz` file would hold.
pub(crate) type ArrayGroup = Arc<[(String, Blob)]>;

/// The samples for one signature, or for all that they fit. [`ArraysWriter`] makes them.
#[derive(Clone)]
pub struct Arrays {
    pub(crate) signature: Option<String>,
    pub(crate) groups: Vec<ArrayGroup>,
    /// Whether the groups came one after another, as the files of a folder do.
    pub(crate) is_sequence: bool,
}

impl fmt::Debug for Arrays {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Arrays").field("signature", &self.signature).finish_non_exhaustive()
    }
}

/// Collects arrays. Start a group, then start each of its arrays and write it in the `.npy` format.
pub struct ArraysWriter {
    bytes: SpooledTempFile,
    len: usize,
    groups: Vec<WrittenGroup>,
    is_sequence: bool,
}

struct WrittenGroup {
    signature: Option<String>,
    arrays: Vec<(String, Range<usize>)>,
}

impl ArraysWriter {
    pub fn new(is_sequence: bool) -> Self {
        Self { bytes: SpooledTempFile::new(MAX_RESIDENT_BYTES), len: 0, groups: Vec::new(), is_sequence }
    }

    pub fn start_group(&mut self, signature: Option<String>) {
        self.groups.push(WrittenGroup { signature, arrays: Vec::new() });
    }

    pub fn start_array(&mut self, name: String) {
        if let Some(group) = self.groups.last_mut() {
            group.arrays.push((name, self.len..self.len));
        }
    }

    /// The samples by signature. With none at all there is still one entry, so that their lack is reported.
    pub fn finish(self) -> io::Result<Vec<Arrays>> {
        let bytes = match self.bytes.into_inner() {
            SpooledData::InMemory(cursor) => Blob::from_vec(cursor.into_inner()),
            SpooledData::OnDisk(file) => Blob::map_file(&file, Path::new("samples"))?,
        };
        let empty = |signature| Arrays { signature, groups: Vec::new(), is_sequence: self.is_sequence };
        let mut all: Vec<Arrays> = Vec::new();
        for WrittenGroup { signature, arrays } in self.groups {
            let known = all.iter().position(|own| own.signature == signature);
            let position = known.unwrap_or(all.len());
            all.extend(known.is_none().then(|| empty(signature)));
            let with_data = |(name, place): (String, Range<usize>)| {
                (name, bytes.slice(place.start, place.len()).expect("these bytes were written"))
            };
            all[position].groups.push(arrays.into_iter().map(with_data).collect());
        }
        if all.is_empty() {
            all.push(empty(None));
        }
        Ok(all)
    }
}

impl Write for ArraysWriter {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let array = self.groups.last_mut().and_then(|group| group.arrays.last_mut());
        let (_, place) = array.ok_or_else(|| io::Error::other("no array was started"))?;
        let written = self.bytes.write(data)?;
        self.len += written;
        place.end = self.len;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.bytes.flush()
    }
}
