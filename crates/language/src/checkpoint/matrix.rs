//! A weight matrix of a checkpoint. It is read a few rows at a time, so that no whole one is ever in memory.

use std::ops::Range;
use std::sync::Arc;

use litesmith_ir::Result;
use litesmith_kernels::matmul::{Packed, multiply};
use litesmith_kernels::{Clamp, convert};
use litesmith_tensor::{Blob, DType, Tensor};
use rayon::prelude::*;

/// This many rows stay in the cache, and fill whole tiles of the kernels that multiply and round them.
pub const ROWS_AT_ONCE: usize = 96;

/// Weights of the shape `[outputs, inputs]`.
pub trait Rows: Sync {
    fn shape(&self) -> [usize; 2];

    fn read(&self, rows: Range<usize>, values: &mut [f32]);

    /// Calls `task(first_row, values)` in parallel for each [`ROWS_AT_ONCE`] rows, and lists its results in order.
    fn map_chunks<T: Send>(&self, task: impl Fn(usize, &mut [f32]) -> T + Sync) -> Vec<T> {
        let [rows, columns] = self.shape();
        let on_chunk = |values: &mut Vec<f32>, chunk: usize| {
            let chunk = chunk * ROWS_AT_ONCE..rows.min((chunk + 1) * ROWS_AT_ONCE);
            values.resize(chunk.len() * columns, 0.0);
            self.read(chunk.clone(), values);
            task(chunk.start, values)
        };
        (0..rows.div_ceil(ROWS_AT_ONCE)).into_par_iter().map_init(Vec::new, on_chunk).collect()
    }

    /// The rows at `indices`, one after another.
    fn gather(&self, indices: impl ExactSizeIterator<Item = usize>) -> Vec<f32> {
        let [_, columns] = self.shape();
        let mut values = vec![0.0; indices.len() * columns];
        for (row, values) in indices.zip(values.chunks_exact_mut(columns)) {
            self.read(row..row + 1, values);
        }
        self.release_pages();
        values
    }

    fn release_pages(&self);
}

#[derive(Clone)]
pub struct Matrix {
    pub name: String,
    dtype: DType,
    shape: [usize; 2],
    data: Blob,
    update: Option<LowRank>,
}

/// What an adapter adds to a matrix: `up · down`.
#[derive(Clone)]
pub(super) struct LowRank {
    /// A row for each of the matrix's.
    pub up: Arc<[f32]>,
    pub down: Arc<Packed>,
}

impl Matrix {
    /// `tensor` has two axes.
    pub(super) fn new(name: &str, tensor: &Tensor, update: Option<LowRank>) -> Result<Self> {
        let shape = [tensor.shape()[0], tensor.shape()[1]];
        Ok(Self { name: name.into(), dtype: tensor.dtype(), shape, data: tensor.blob()?, update })
    }

    /// Some rows of a matrix that joins several layers.
    pub fn part(&self, name: &str, rows: Range<usize>) -> Self {
        let update = self.update.as_ref().map(|LowRank { up, down }| LowRank {
            up: up[rows.start * down.depth()..rows.end * down.depth()].into(),
            down: down.clone(),
        });
        let shape = [rows.len(), self.shape[1]];
        Self { name: name.into(), dtype: self.dtype, shape, data: self.bytes(rows), update }
    }

    /// The same weights as those of `other`, by their bits.
    pub fn equals(&self, other: &Self) -> bool {
        let are_equal = |start: usize| {
            let rows = start..self.shape[0].min(start + ROWS_AT_ONCE);
            let parts = [self.bytes(rows.clone()), other.bytes(rows)];
            let are_equal = parts[0][..] == parts[1][..];
            parts.iter().for_each(Blob::release_pages);
            are_equal
        };
        let are_alike = (self.dtype, self.shape) == (other.dtype, other.shape);
        let are_plain = self.update.is_none() && other.update.is_none();
        are_alike && are_plain && (0..self.shape[0]).step_by(ROWS_AT_ONCE).all(are_equal)
    }

    /// As float32, computed each time that it is read.
    pub fn deferred(&self) -> Result<Tensor> {
        let matrix = self.clone();
        Ok(Tensor::deferred(DType::F32, &self.shape, Vec::new(), move |_| {
            let columns = matrix.shape[1];
            Tensor::build(&matrix.shape, |values: &mut [f32]| {
                values.par_chunks_mut(ROWS_AT_ONCE * columns).enumerate().for_each(|(chunk, values)| {
                    let start = chunk * ROWS_AT_ONCE;
                    matrix.read(start..start + values.len() / columns, values);
                });
            })
        })?)
    }

    fn bytes(&self, rows: Range<usize>) -> Blob {
        let row_bytes = self.shape[1] * self.dtype.size();
        self.data.slice(rows.start * row_bytes, rows.len() * row_bytes).expect("the rows are the matrix's")
    }
}

impl Rows for Matrix {
    fn shape(&self) -> [usize; 2] {
        self.shape
    }

    fn read(&self, rows: Range<usize>, values: &mut [f32]) {
        let bytes = self.bytes(rows.clone());
        widen(self.dtype, &bytes, values);
        bytes.release_pages();
        if let Some(LowRank { up, down }) = &self.update {
            let mut change = vec![0.0; values.len()];
            multiply(&up[rows.start * down.depth()..], down, None, Clamp::NONE, &mut change);
            values.iter_mut().zip(change).for_each(|(value, change)| *value += change);
        }
    }

    fn release_pages(&self) {
        self.data.release_pages();
    }
}

fn widen(dtype: DType, bytes: &[u8], values: &mut [f32]) {
    match dtype {
        DType::BF16 => convert::from_bfloat(bytes, values),
        DType::F16 => convert::from_half(&bytemuck::pod_collect_to_vec(bytes), values),
        _ => bytemuck::cast_slice_mut(values).copy_from_slice(bytes),
    }
}

/// The elements of a checkpoint's tensor.
pub(super) fn floats(tensor: &Tensor) -> Result<Vec<f32>> {
    let mut values = vec![0.0; tensor.len()];
    widen(tensor.dtype(), &tensor.blob()?, &mut values);
    Ok(values)
}
