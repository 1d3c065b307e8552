//! The slots of the metadata schema's tables, and the values of its enums and unions.

pub const IDENTIFIER: &str = "M001";

/// Where a subgraph's table has what it says of its inputs, or of its outputs.
pub struct SideSlots {
    pub tensors: u16,
    pub process_units: u16,
    pub groups: u16,
}

// Every field of the first three tables is a pointer.
pub mod model {
    pub const NAME: u16 = 0;
    pub const SUBGRAPHS: u16 = 3;
    pub const FILES: u16 = 6;
    pub const MIN_PARSER_VERSION: u16 = 7;
}

pub mod subgraph {
    pub const FILES: u16 = 4;
    pub const CUSTOM: u16 = 9;
    pub const INPUTS: super::SideSlots = super::SideSlots { tensors: 2, process_units: 5, groups: 7 };
    pub const OUTPUTS: super::SideSlots = super::SideSlots { tensors: 3, process_units: 6, groups: 8 };
}

pub mod tensor {
    pub const NAME: u16 = 0;
    pub const CONTENT: u16 = 3;
    pub const PROCESS_UNITS: u16 = 4;
    pub const STATS: u16 = 5;
    pub const FILES: u16 = 6;
}

pub mod content {
    pub const KIND: u16 = 0;
    pub const PROPERTIES: u16 = 1;
    pub const RANGE: u16 = 2;
    pub const FEATURES: u8 = 1;
    pub const IMAGE: u8 = 2;
    pub const BOXES: u8 = 3;
    pub const AUDIO: u8 = 4;
}

pub mod image {
    pub const COLOR_SPACE: u16 = 0;
    pub const RGB: u8 = 1;
    pub const GRAYSCALE: u8 = 2;
}

pub mod boxes {
    pub const INDEX: u16 = 0;
    pub const KIND: u16 = 1;
    pub const BOUNDARIES: u8 = 1;
}

pub mod audio {
    pub const SAMPLE_RATE: u16 = 0;
    pub const CHANNELS: u16 = 1;
}

pub mod range {
    pub const MIN: u16 = 0;
    pub const MAX: u16 = 1;
}

pub mod process_unit {
    pub const KIND: u16 = 0;
    pub const OPTIONS: u16 = 1;
    pub const NORMALIZATION: u8 = 1;
    pub const BERT_TOKENIZER: u8 = 4;
    pub const SENTENCE_PIECE_TOKENIZER: u8 = 5;
    pub const REGEX_TOKENIZER: u8 = 6;
}

pub mod normalization {
    pub const MEAN: u16 = 0;
    pub const STD: u16 = 1;
}

pub mod stats {
    pub const MAX: u16 = 0;
    pub const MIN: u16 = 1;
}

pub mod group {
    pub const NAME: u16 = 0;
    pub const TENSOR_NAMES: u16 = 1;
}

pub mod file {
    pub const NAME: u16 = 0;
    pub const KIND: u16 = 2;
    pub const AXIS_LABELS: u8 = 2;
    pub const VALUE_LABELS: u8 = 3;
}
