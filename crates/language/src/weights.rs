//! The weights that are written: floats, or integers with their scales.

use std::ops::Range;

use half::f16;
use litesmith_ir::Result;
use litesmith_kernels::blocks::{self, BLOCK};
use litesmith_kernels::convert::from_half;
use litesmith_kernels::quantize::{Params, RunParams, from_integers};
use litesmith_tensor::{Blob, Tensor};
use rustc_hash::FxHashMap;

use crate::checkpoint::{Matrix, Rows};
use crate::model::Decoder;

/// LiteRT's own kernel takes blocks only for this many outputs or more.
const MIN_BLOCKED_ROWS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A float32 scale for each row.
    Int8,
    /// Two to a byte, with a float16 scale for each block of a row.
    Int4,
}

impl Format {
    /// The least and the greatest stored value.
    pub(crate) fn levels(self) -> [f32; 2] {
        match self {
            Self::Int8 => [-127.0, 127.0],
            Self::Int4 => blocks::LEVELS,
        }
    }

    /// How many weights of a row share a scale.
    pub(crate) fn run(self, columns: usize) -> usize {
        match self {
            Self::Int8 => columns,
            Self::Int4 => BLOCK,
        }
    }

    /// What the integers of a row take, and what its scales take.
    pub(crate) fn row_bytes(self, columns: usize) -> [usize; 2] {
        match self {
            Self::Int8 => [columns, size_of::<f32>()],
            Self::Int4 => [columns / 2, columns / BLOCK * size_of::<f16>()],
        }
    }

    pub(crate) fn bytes(self, [rows, columns]: [usize; 2]) -> usize {
        rows * self.row_bytes(columns).iter().sum::<usize>()
    }

    /// This, if LiteRT can hold a matrix of that shape in it.
    pub(crate) fn or_wider(self, [rows, columns]: [usize; 2]) -> Self {
        if rows >= MIN_BLOCKED_ROWS && columns.is_multiple_of(BLOCK) { self } else { Self::Int8 }
    }
}

/// A quantized matrix, in the bytes that the file gets.
#[derive(Clone)]
pub(crate) struct Rounded {
    pub format: Format,
    pub shape: [usize; 2],
    pub integers: Blob,
    pub scales: Blob,
}

impl Rows for Rounded {
    fn shape(&self) -> [usize; 2] {
        self.shape
    }

    fn read(&self, rows: Range<usize>, values: &mut [f32]) {
        let columns = self.shape[1];
        let [integer_bytes, scale_bytes] = self.format.row_bytes(columns);
        let part = |all: &Blob, bytes: usize| {
            all.slice(rows.start * bytes, rows.len() * bytes).expect("it has the rows")
        };
        let (integers, scales) = (part(&self.integers, integer_bytes), part(&self.scales, scale_bytes));
        match self.format {
            Format::Int8 => {
                let each = row_params(&bytemuck::pod_collect_to_vec(&scales));
                let params = RunParams { run: columns, each: &each, levels: self.format.levels() };
                from_integers(&integers, true, params, values);
            }
            Format::Int4 => {
                let mut wide = vec![0.0; values.len() / BLOCK];
                from_half(&bytemuck::pod_collect_to_vec(&scales), &mut wide);
                blocks::unpack(&integers, &wide, values);
            }
        }
        integers.release_pages();
    }

    fn release_pages(&self) {
        self.integers.release_pages();
        self.scales.release_pages();
    }
}

pub(crate) fn row_params(scales: &[f32]) -> Vec<Params> {
    scales.iter().map(|&scale| Params { scale, zero_point: 0.0 }).collect()
}

pub(crate) enum Stored {
    Float(Tensor),
    Rounded(Rounded),
}

/// By the names of the checkpoint's matrices.
#[derive(Default)]
pub struct Weights {
    pub(crate) matrices: FxHashMap<String, Stored>,
    /// What the inputs of a matrix are multiplied by, since its columns were divided by it.
    pub(crate) input_factors: FxHashMap<String, Vec<f32>>,
}

impl Weights {
    pub fn in_float(decoder: &Decoder) -> Result<Self> {
        let entry = |matrix: &Matrix| Ok((matrix.name.clone(), Stored::Float(matrix.deferred()?)));
        Ok(Self { matrices: decoder.matrices().map(entry).collect::<Result<_>>()?, ..Self::default() })
    }

    pub(crate) fn input_factors(&self, matrix: &Matrix) -> Option<&[f32]> {
        self.input_factors.get(&matrix.name).map(Vec::as_slice)
    }

    /// What the rows of the stored table are multiplied by to give embeddings.
    pub(crate) fn embedding_factors(&self, decoder: &Decoder) -> Option<Vec<f32>> {
        let (scale, width) = (decoder.embedding_scale, decoder.embedding.shape()[1]);
        match self.input_factors(&decoder.embedding) {
            Some(factors) => Some(factors.iter().map(|factor| factor * scale).collect()),
            None => (scale != 1.0).then(|| vec![scale; width]),
        }
    }

    /// How many matrices are in `format`.
    pub fn count(&self, format: Format) -> usize {
        let is_in_format =
            |stored: &&Stored| matches!(stored, Stored::Rounded(rounded) if rounded.format == format);
        self.matrices.values().filter(is_in_format).count()
    }
}
