//! The files, such as labels, that tools zip onto the end of a model.

use std::io::{Cursor, Read, Seek, Write};

use litesmith_ir::{Attr, Attrs, Result, error};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

/// Starts the record that ends an archive. The record's last field is the length of a comment that follows it.
const END_MARK: &[u8] = b"PK\x05\x06";
const END_RECORD_BYTES: usize = 22;

/// Weights may hold the mark by chance, so the length of the comment has to fit too.
fn has_archive(model: &[u8]) -> bool {
    let mut records = model.windows(END_RECORD_BYTES).rev().zip(0..=u16::MAX);
    records.any(|(record, comment_bytes)| {
        record.starts_with(END_MARK) && record.ends_with(&comment_bytes.to_le_bytes())
    })
}

/// Each file's contents, by name.
pub fn read(model: &[u8]) -> Result<Attrs> {
    if !has_archive(model) {
        return Ok(Attrs::new());
    }
    let unpack = || -> zip::result::ZipResult<Attrs> {
        let (mut archive, mut files) = (ZipArchive::new(Cursor::new(model))?, Attrs::new());
        for index in 0..archive.len() {
            let (mut file, mut contents) = (archive.by_index(index)?, Vec::new());
            file.read_to_end(&mut contents)?;
            files.set(String::from_utf8_lossy(file.name_raw()).into_owned(), Attr::Str(contents.into()));
        }
        Ok(files)
    };
    unpack().map_err(|cause| error!("the files zipped onto the model cannot be read: {cause}"))
}

pub fn append(files: &Attrs, output: impl Write + Seek) -> std::io::Result<()> {
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    let mut archive = ZipWriter::new(output);
    for (name, contents) in files.iter() {
        archive.start_file(name, stored.last_modified_time(DateTime::default()))?;
        archive.write_all(contents.as_bytes().map_or(&[], |bytes| bytes))?;
    }
    archive.finish()?;
    Ok(())
}
