//! Writing a container.

use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;

use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset, field_index_to_field_offset as at};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use litesmith_ir::{Error, Module, Result, error};
use prost::Message;

use super::metadata::Metadata;
use super::{
    ALIGNMENT, HEADER_END_FIELD, HEADER_START, MARK, MODEL_TYPE, PREFILL_DECODE, TEXT_VALUE, VERSION, kind,
    slot,
};

type Offset = WIPOffset<UnionWIPOffset>;

/// Higher levels take twice the time for a twentieth less.
const TOKENIZER_COMPRESSION: u32 = 4;

fn failure(cause: io::Error) -> Error {
    error!("cannot write the model: {cause}")
}

/// Writes to an empty `output`.
pub fn write(
    graph: &Module,
    metadata: &Metadata,
    tokenizer: &str,
    output: &mut (impl Write + Seek),
) -> Result<()> {
    let mut sections = Sections { output, written: Vec::new() };
    sections.add(kind::METADATA, |section| section.write_all(&metadata.encode_to_vec()).map_err(failure))?;
    sections.add(kind::TOKENIZER, |section| compress(tokenizer, section).map_err(failure))?;
    sections.add(kind::TFLITE, |section| litesmith_tfl::write(graph, Default::default(), section))?;
    let header = header(&sections.written);
    output.rewind().and_then(|()| output.write_all(&header)).map_err(failure)
}

fn compress(text: &str, output: &mut impl Write) -> io::Result<()> {
    output.write_all(&(text.len() as u64).to_le_bytes())?;
    let mut encoder = ZlibEncoder::new(output, Compression::new(TOKENIZER_COMPRESSION));
    encoder.write_all(text.as_bytes())?;
    encoder.try_finish()
}

struct Sections<'o, W> {
    output: &'o mut W,
    written: Vec<(u8, Range<u64>)>,
}

impl<W: Write + Seek> Sections<'_, W> {
    fn add(&mut self, kind: u8, write: impl FnOnce(&mut Section<W>) -> Result<()>) -> Result<()> {
        // The header of three sections is far shorter than a page.
        let start = self.written.last().map_or(ALIGNMENT, |(_, bytes)| bytes.end.next_multiple_of(ALIGNMENT));
        self.output.seek(SeekFrom::Start(start)).map_err(failure)?;
        write(&mut Section { output: self.output, start })?;
        let end = self.output.seek(SeekFrom::End(0)).map_err(failure)?;
        self.written.push((kind, start..end));
        Ok(())
    }
}

/// The end of a file, as a file of its own.
struct Section<'o, W> {
    output: &'o mut W,
    start: u64,
}

impl<W: Write> Write for Section<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

impl<W: Seek> Seek for Section<'_, W> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let to = if let SeekFrom::Start(position) = to { SeekFrom::Start(self.start + position) } else { to };
        Ok(self.output.seek(to)? - self.start)
    }
}

fn header(sections: &[(u8, Range<u64>)]) -> Vec<u8> {
    let builder = &mut FlatBufferBuilder::new();
    let author = entry(builder, "Authors", "litesmith");
    let system = list(builder, &[author]);
    let sections: Vec<Offset> = sections.iter().map(|(kind, bytes)| section(builder, *kind, bytes)).collect();
    let sections = list(builder, &sections);
    let table = builder.start_table();
    builder.push_slot_always(at(slot::SYSTEM), system);
    builder.push_slot_always(at(slot::SECTIONS), sections);
    let root = builder.end_table(table);
    builder.finish_minimal(root);

    let mut header = MARK.to_vec();
    header.extend(VERSION.into_iter().flat_map(u32::to_le_bytes));
    header.resize(HEADER_END_FIELD, 0);
    header.extend(((HEADER_START + builder.finished_data().len()) as u64).to_le_bytes());
    header.extend(builder.finished_data());
    header
}

fn section(builder: &mut FlatBufferBuilder, kind: u8, bytes: &Range<u64>) -> Offset {
    let items = Vec::from_iter((kind == kind::TFLITE).then(|| entry(builder, MODEL_TYPE, PREFILL_DECODE)));
    let items = builder.create_vector(&items);
    let table = builder.start_table();
    builder.push_slot_always(at(slot::START), bytes.start);
    builder.push_slot_always(at(slot::END), bytes.end);
    builder.push_slot_always(at(slot::ITEMS), items);
    builder.push_slot_always(at(slot::KIND), kind);
    builder.end_table(table).as_union_value()
}

fn entry(builder: &mut FlatBufferBuilder, key: &str, value: &str) -> Offset {
    let (key, text) = (builder.create_string(key), builder.create_string(value));
    let value = holding(builder, text.as_union_value());
    let table = builder.start_table();
    builder.push_slot_always(at(slot::KEY), key);
    builder.push_slot_always(at(slot::VALUE), value);
    builder.push_slot_always(at(slot::VALUE_KIND), TEXT_VALUE);
    builder.end_table(table).as_union_value()
}

fn list(builder: &mut FlatBufferBuilder, items: &[Offset]) -> Offset {
    let items = builder.create_vector(items);
    holding(builder, items.as_union_value())
}

/// A table with one field.
fn holding(builder: &mut FlatBufferBuilder, content: Offset) -> Offset {
    let table = builder.start_table();
    builder.push_slot_always(at(slot::CONTENT), content);
    builder.end_table(table).as_union_value()
}
