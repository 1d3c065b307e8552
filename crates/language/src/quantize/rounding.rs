//! Rounding one matrix.

use bytemuck::cast_slice;
use half::f16;
use litesmith_ir::{Result, ensure};
use litesmith_kernels::quantize::{RunParams, peaks, scale_columns, to_integers};
use litesmith_kernels::rounding::{self, Feedback, Row};
use litesmith_kernels::{blocks, convert, reduce};
use litesmith_tensor::Blob;

use super::balance::Balance;
use crate::checkpoint::{Matrix, Rows};
use crate::weights::{Format, Rounded, row_params};

/// Some columns, and how the errors of their weights are passed on among them.
pub(super) struct Correlated {
    pub columns: Vec<usize>,
    pub feedback: Feedback,
}

/// Weights in none of `groups` go to the nearest level.
pub(super) fn round(
    matrix: &Matrix,
    format: Format,
    balance: &Balance,
    groups: &[Correlated],
) -> Result<Rounded> {
    let chunks = matrix.map_chunks(|_, rows| {
        let (low, high) = reduce::range(rows);
        ensure!(low.is_finite() && high.is_finite(), "`{}` holds NaN or infinity", matrix.name);
        scale_columns(rows, &balance.column_factors);
        let scales = choose_scales(rows, format, &balance.importance);
        groups.iter().for_each(|group| compensate(rows, balance.importance.len(), &scales, format, group));
        Ok(encode(rows, &scales, format))
    });
    matrix.release_pages();
    let (integers, scales): (Vec<_>, Vec<_>) = chunks.into_iter().collect::<Result<_>>()?;
    let [integers, scales] = [integers, scales].map(|chunks| Blob::from_vec(chunks.concat()));
    Ok(Rounded { format, shape: matrix.shape(), integers, scales })
}

fn choose_scales(rows: &[f32], format: Format, importance: &[f32]) -> Vec<f32> {
    match format {
        Format::Int8 => {
            let scale = |peak: f32| (peak / format.levels()[1]).max(f32::MIN_POSITIVE);
            peaks(rows, importance.len()).into_iter().map(scale).collect()
        }
        Format::Int4 => {
            let mut scales = vec![0.0; rows.len() / blocks::BLOCK];
            blocks::search_scales(rows, importance, &mut scales);
            scales
        }
    }
}

fn compensate(rows: &mut [f32], width: usize, scales: &[f32], format: Format, group: &Correlated) {
    let each = rows.chunks_exact_mut(width).zip(scales.chunks_exact(width / format.run(width)));
    let mut rows: Vec<Row> = each.map(|(weights, scales)| Row { weights, scales }).collect();
    for rows in rows.chunks_mut(rounding::ROWS_AT_ONCE) {
        group.feedback.round(rows, &group.columns, format.levels());
    }
}

/// The bytes of the integers, and those of the scales.
fn encode(rows: &[f32], scales: &[f32], format: Format) -> (Vec<u8>, Vec<u8>) {
    match format {
        Format::Int8 => {
            let (mut integers, each) = (vec![0; rows.len()], row_params(scales));
            let params = RunParams { run: rows.len() / scales.len(), each: &each, levels: format.levels() };
            to_integers(rows, params, &mut integers);
            (integers, cast_slice(scales).to_vec())
        }
        Format::Int4 => {
            let (mut packed, mut halves) = (vec![0; rows.len() / 2], vec![f16::ZERO; scales.len()]);
            blocks::pack(rows, scales, &mut packed);
            convert::to_half(scales, &mut halves);
            (packed, cast_slice(&halves).to_vec())
        }
    }
}
