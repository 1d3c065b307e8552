//! The `.litertlm` file: a header that lists sections, each of which starts on a page of its own.
//!
//! The file begins with a mark, a version of three numbers and the end of the header, which is a flatbuffer.

pub mod metadata;
mod read;
mod write;

pub use read::{Container, Section, is_container};
pub use write::write;

const MARK: &[u8; 8] = b"LITERTLM";
const VERSION: [u32; 3] = [1, 7, 0];
/// Where the number that says where the header ends is, and where the header begins.
const HEADER_END_FIELD: usize = 24;
const HEADER_START: usize = 32;
/// The runtime maps sections, and no phone has larger pages.
const ALIGNMENT: u64 = 16 << 10;

/// The key that says what a graph is for, and its value for the language model itself.
const MODEL_TYPE: &str = "model_type";
const PREFILL_DECODE: &str = "tf_lite_prefill_decode";

mod kind {
    pub const TFLITE: u8 = 3;
    pub const SENTENCEPIECE: u8 = 4;
    pub const METADATA: u8 = 5;
    /// The length of a `tokenizer.json` in eight bytes, and then its contents through zlib.
    pub const TOKENIZER: u8 = 6;
}

/// The slots of the header's tables.
mod slot {
    pub const SYSTEM: u16 = 0;
    pub const SECTIONS: u16 = 1;
    /// The only field of the system's table, of the table of sections, and of a value.
    pub const CONTENT: u16 = 0;

    pub const ITEMS: u16 = 0;
    pub const START: u16 = 1;
    pub const END: u16 = 2;
    pub const KIND: u16 = 3;

    pub const KEY: u16 = 0;
    pub const VALUE_KIND: u16 = 1;
    pub const VALUE: u16 = 2;
}

/// The kind of value that is text.
const TEXT_VALUE: u8 = 9;
