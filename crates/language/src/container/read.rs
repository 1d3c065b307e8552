//! Reading a container. Its sections stay slices of the file.

use std::io::Read;

use flate2::read::ZlibDecoder;
use litesmith_ir::flatbuffer::Table;
use litesmith_ir::{Error, Module, Result, ensure, error};
use litesmith_tensor::Blob;
use prost::Message;

use super::metadata::Metadata;
use super::{
    HEADER_END_FIELD, HEADER_START, MARK, MODEL_TYPE, PREFILL_DECODE, TEXT_VALUE, VERSION, kind, slot,
};

/// The largest that is published has 33 MB.
const MAX_TOKENIZER_BYTES: u64 = 256 << 20;

pub struct Container {
    pub version: [u32; 3],
    pub sections: Vec<Section>,
}

pub struct Section {
    kind: u8,
    /// What a graph is for.
    model_type: Option<String>,
    pub bytes: Blob,
}

pub fn is_container(bytes: &[u8]) -> bool {
    bytes.starts_with(MARK)
}

fn cut_short() -> Error {
    error!("the .litertlm file is cut short or damaged")
}

impl Container {
    pub fn read(file: &Blob) -> Result<Self> {
        ensure!(is_container(file), "it is not a .litertlm file");
        let start = file.get(..HEADER_START).ok_or_else(cut_short)?;
        let version: [u32; 3] = bytemuck::pod_read_unaligned(&start[MARK.len()..][..size_of_val(&VERSION)]);
        ensure!(
            version[0] == VERSION[0],
            "it is a .litertlm file of version {}, not {}",
            version[0],
            VERSION[0]
        );
        let end: u64 = bytemuck::pod_read_unaligned(&start[HEADER_END_FIELD..]);
        let root = Table::root(file.get(HEADER_START..end as usize).ok_or_else(cut_short)?)?;
        let tables = root.table(slot::SECTIONS)?.unwrap_or(Table::EMPTY).tables(slot::CONTENT)?;
        let sections = tables.into_iter().map(|table| Section::read(table, file)).collect::<Result<_>>()?;
        Ok(Self { version, sections })
    }

    fn find(&self, kind: u8) -> Option<&Section> {
        let is_main = |section: &Section| {
            section.model_type.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(PREFILL_DECODE))
        };
        self.sections.iter().find(|section| section.kind == kind && is_main(section))
    }

    pub fn graph(&self) -> Result<Module> {
        let section =
            self.find(kind::TFLITE).ok_or_else(|| error!("it holds no graph for prefill and decode"))?;
        litesmith_tfl::read(section.bytes.clone(), &Default::default())
    }

    /// Empty if there is none.
    pub fn metadata(&self) -> Result<Metadata> {
        let bytes = self.find(kind::METADATA).map_or(&[][..], |section| &section.bytes);
        Metadata::decode(bytes).map_err(|cause| error!("its metadata is damaged: {cause}"))
    }

    /// The text of its `tokenizer.json`.
    pub fn tokenizer(&self) -> Result<String> {
        let section =
            self.find(kind::TOKENIZER).ok_or_else(|| error!("it holds no Hugging Face tokenizer"))?;
        let (&len, compressed) = section.bytes.split_first_chunk().ok_or_else(cut_short)?;
        let (len, mut text) = (u64::from_le_bytes(len), String::new());
        ensure!(
            len <= MAX_TOKENIZER_BYTES,
            "its tokenizer is larger than the limit of {MAX_TOKENIZER_BYTES} bytes"
        );
        let outcome = ZlibDecoder::new(compressed).take(len).read_to_string(&mut text);
        outcome.map_err(|cause| error!("its tokenizer is damaged: {cause}"))?;
        Ok(text)
    }
}

impl Section {
    fn read(table: Table, file: &Blob) -> Result<Self> {
        let (start, end) = (table.get::<u64>(slot::START)?, table.get::<u64>(slot::END)?);
        let bytes = end.checked_sub(start).and_then(|len| file.slice(start as usize, len as usize));
        let mut model_type = None;
        for item in table.tables(slot::ITEMS)? {
            if item.text(slot::KEY)? == MODEL_TYPE && item.get::<u8>(slot::VALUE_KIND)? == TEXT_VALUE {
                model_type = Some(item.table(slot::VALUE)?.unwrap_or(Table::EMPTY).text(slot::CONTENT)?);
            }
        }
        Ok(Self { kind: table.get(slot::KIND)?, model_type, bytes: bytes.ok_or_else(cut_short)? })
    }

    pub fn description(&self) -> String {
        match (self.kind, &self.model_type) {
            (kind::TFLITE, Some(purpose)) => format!("graph ({purpose})"),
            (kind::TFLITE, None) => "graph".into(),
            (kind::SENTENCEPIECE, _) => "tokenizer (SentencePiece)".into(),
            (kind::TOKENIZER, _) => "tokenizer (Hugging Face)".into(),
            (kind::METADATA, _) => "chat settings".into(),
            (other, _) => format!("data of kind {other}"),
        }
    }
}
