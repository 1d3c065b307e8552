//! The members of a zip file, as slices of the mapped file.

use std::io::{Cursor, Read};

use litesmith_ir::{Result, error};
use litesmith_tensor::Blob;
use zip::{CompressionMethod, ZipArchive};

/// A compressed member may grow to this many times the archive. PyTorch itself compresses nothing.
const MAX_GROWTH: u64 = 100;

struct Mapped(Blob);

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub struct Archive {
    bytes: Blob,
    zip: ZipArchive<Cursor<Mapped>>,
    /// The folder that holds all members, with its slash. It has the name that the file was first saved under.
    root: String,
}

impl Archive {
    pub fn open(bytes: &Blob) -> Result<Self> {
        if !bytes.starts_with(b"PK\x03\x04") {
            return Err(error!("it is not a zip file"));
        }
        let zip = ZipArchive::new(Cursor::new(Mapped(bytes.clone()))).map_err(|cause| error!("{cause}"))?;
        let first = zip.file_names().next().unwrap_or_default();
        let root = first.find('/').map_or("", |end| &first[..=end]).to_owned();
        Ok(Self { bytes: bytes.clone(), zip, root })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.zip.file_names().filter_map(|name| name.strip_prefix(&self.root))
    }

    pub fn has(&self, name: &str) -> bool {
        self.zip.index_for_name(&format!("{}{name}", self.root)).is_some()
    }

    /// Fails if the member does not match its checksum.
    pub fn member(&mut self, name: &str) -> Result<Blob> {
        let damaged = |cause: &dyn std::fmt::Display| {
            error!("its member `{}` is damaged: {cause}", name.escape_debug())
        };
        let mut member =
            self.zip.by_name(&format!("{}{name}", self.root)).map_err(|cause| damaged(&cause))?;
        if member.compression() != CompressionMethod::Stored {
            let (mut data, limit) = (Vec::new(), self.bytes.len() as u64 * MAX_GROWTH);
            (&mut member).take(limit).read_to_end(&mut data).map_err(|cause| damaged(&cause))?;
            return if data.len() as u64 == limit {
                Err(damaged(&"it is too large"))
            } else {
                Ok(Blob::from_vec(data))
            };
        }
        let data = self.bytes.slice(member.data_start() as usize, member.size() as usize);
        let data = data.ok_or_else(|| damaged(&"it reaches past the end of the file"))?;
        // `torch.serialization.set_crc32_options` can leave the checksums at zero.
        let is_intact = member.crc32() == 0 || member.crc32() == crc32fast::hash(&data);
        data.release_pages();
        if is_intact { Ok(data) } else { Err(damaged(&"its checksum differs")) }
    }
}
