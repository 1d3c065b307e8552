//! Reading rows, which are indices of the first axis, from an array in Fortran order.
//!
//! Each row is spread over the whole array, so reading one would bring all of a mapped file into memory. A large array
//! is therefore regrouped once, tile by tile, into a temporary file in which each row lies in one piece.

use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use litesmith_ir::{Result, error};
use litesmith_kernels::copy;
use litesmith_tensor::Blob;

/// What is in memory at a time. A smaller array is read where it lies.
const TILE_BYTES: usize = 4 << 20;
/// The least that a tile takes of each row, so that it is not written in tiny pieces.
const MIN_PIECE_BYTES: usize = 2 << 10;

#[derive(Default)]
pub(super) struct ColumnMajor {
    /// The rows one after the other, each still in Fortran order.
    regrouped: OnceLock<io::Result<Blob>>,
}

impl ColumnMajor {
    /// Fills `target` with `rows` of the array `data`, in C order.
    pub fn read_rows(
        &self,
        data: &Blob,
        shape: &[usize],
        rows: Range<usize>,
        target: &mut [u8],
    ) -> Result<()> {
        if target.is_empty() {
            return Ok(());
        }
        let (row_count, row_len) = (shape[0], shape[1..].iter().product::<usize>());
        let element_size = data.len() / (row_count * row_len);
        let part_shape = [&[rows.len()], &shape[1..]].concat();
        let strides = |between_rows: usize, within_row: usize| -> Vec<isize> {
            let inner = (1..shape.len()).map(|axis| within_row * shape[1..axis].iter().product::<usize>());
            [between_rows].into_iter().chain(inner).map(|stride| stride as isize).collect()
        };
        if data.len() <= TILE_BYTES || rows.len() == row_count {
            copy::strided(
                element_size,
                data,
                rows.start as isize,
                &strides(1, row_count),
                &part_shape,
                target,
            );
            return Ok(());
        }
        let regrouped = self.regrouped.get_or_init(|| regroup(data, row_count, element_size)).as_ref();
        let regrouped = regrouped.map_err(|cause| {
            error!("an array in Fortran order needs a temporary file of its size: {cause}")
                .help("save it with `numpy.ascontiguousarray`, or set TMPDIR to a folder with room")
        })?;
        let first = (rows.start * row_len) as isize;
        copy::strided(element_size, regrouped, first, &strides(row_len, 1), &part_shape, target);
        regrouped.release_pages();
        Ok(())
    }
}

/// Transposes `data`, a matrix whose every line holds one element of each row.
fn regroup(data: &Blob, row_count: usize, element_size: usize) -> io::Result<Blob> {
    let (line_bytes, row_bytes) = (row_count * element_size, data.len() / row_count);
    let row_len = row_bytes / element_size;
    let tile_width = (TILE_BYTES / line_bytes).max(MIN_PIECE_BYTES / element_size).clamp(1, row_len);
    let tile_height = (TILE_BYTES / (tile_width * element_size)).clamp(1, row_count);
    // With no name, it cannot be left behind.
    let mut file = tempfile::tempfile()?;
    let mut tile = Vec::new();
    for left in (0..row_len).step_by(tile_width) {
        for top in (0..row_count).step_by(tile_height) {
            let (height, width) = (tile_height.min(row_count - top), tile_width.min(row_len - left));
            tile.resize(height * width * element_size, 0);
            let first = (left * row_count + top) as isize;
            copy::strided(element_size, data, first, &[1, row_count as isize], &[height, width], &mut tile);
            data.release_pages();
            // Whole rows follow each other in the file.
            let piece_bytes = if width == row_len { tile.len() } else { width * element_size };
            for (row, piece) in (top..).zip(tile.chunks(piece_bytes)) {
                file.seek(SeekFrom::Start((row * row_bytes + left * element_size) as u64))?;
                file.write_all(piece)?;
            }
        }
    }
    Blob::map_file(&file, Path::new(""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_come_in_c_order_whatever_the_tiles() {
        // Read in place; tiles of whole rows; tiles of whole lines; and tiles that are cut both ways.
        for shape in [[5, 3, 2], [200_001, 3, 2], [7, 401, 400], [2_101, 3, 173]] {
            let [rows, height, width] = shape;
            let data = Blob::from_vec(Vec::from_iter(0..(rows * height * width) as u32));
            let order = ColumnMajor::default();
            for wanted in [0..1, 2..4, rows - 1..rows] {
                let mut bytes = vec![0; wanted.len() * height * width * 4];
                order.read_rows(&data, &shape, wanted.clone(), &mut bytes).unwrap();
                for (place, element) in bytes.as_chunks().0.iter().enumerate() {
                    let (row, y, x) =
                        (wanted.start + place / (height * width), place / width % height, place % width);
                    assert_eq!(
                        u32::from_ne_bytes(*element) as usize,
                        row + rows * (y + height * x),
                        "{shape:?}"
                    );
                }
            }
        }
    }
}
