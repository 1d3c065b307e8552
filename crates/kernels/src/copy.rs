//! Copying a strided view into row-major order: transposes, slices, reversals and broadcasts.

use crate::transpose::{self, SIDE, Strided};

/// The side of a square that is transposed at once, and so the rows of the target that are filled together.
const BAND: usize = 64;
/// Float32 elements this far apart are in different cache lines.
const FAR: usize = 16;
/// Smaller copies are not worth handing to another thread.
const BYTES_PER_TASK: usize = 256 << 10;

#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    stride: isize,
}

/// Fills `target`, of `shape`, with the elements of `source` at `offset + index · strides`.
///
/// `offset` and `strides` count elements. Strides may be zero or negative, and `source` may be unaligned.
pub fn strided(
    element_size: usize,
    source: &[u8],
    offset: isize,
    strides: &[isize],
    shape: &[usize],
    target: &mut [u8],
) {
    assert_eq!(target.len(), shape.iter().product::<usize>() * element_size);
    if target.is_empty() {
        return;
    }
    // The widest unit that divides an element; the rest of the element becomes one more axis.
    let unit = 1 << element_size.trailing_zeros().min(3);
    let units = element_size / unit;
    let axes = shape
        .iter()
        .zip(strides)
        .map(|(&len, &stride)| Axis { len, stride: stride.wrapping_mul(units as isize) });
    let axes = merged(axes.chain([Axis { len: units, stride: 1 }]));
    let offset = offset * units as isize;
    match unit {
        1 => copy_units::<1>(source, offset, &axes, target),
        2 => copy_units::<2>(source, offset, &axes, target),
        4 => copy_units::<4>(source, offset, &axes, target),
        _ => copy_units::<8>(source, offset, &axes, target),
    }
}

/// The same walk in the fewest axes.
fn merged(axes: impl Iterator<Item = Axis>) -> Vec<Axis> {
    let mut merged: Vec<Axis> = Vec::new();
    for axis in axes.filter(|axis| axis.len != 1) {
        match merged.last_mut() {
            Some(outer) if outer.stride == axis.stride * axis.len as isize => {
                *outer = Axis { len: outer.len * axis.len, stride: axis.stride };
            }
            _ => merged.push(axis),
        }
    }
    merged
}

fn copy_units<const N: usize>(source: &[u8], offset: isize, axes: &[Axis], target: &mut [u8]) {
    share(source.as_chunks::<N>().0, offset, axes, target.as_chunks_mut::<N>().0);
}

/// Halves the outermost axis until the parts are small enough for one thread.
fn share<const N: usize>(source: &[[u8; N]], offset: isize, axes: &[Axis], target: &mut [[u8; N]]) {
    let [outer, inner @ ..] = axes else { return copy(source, offset, axes, target) };
    if outer.len == 1 {
        return share(source, offset, inner, target);
    }
    let step = if starts_transpose(axes) { BAND } else { 1 };
    if size_of_val(target) <= BYTES_PER_TASK || outer.len <= step {
        return copy(source, offset, axes, target);
    }
    let half = (outer.len / 2).next_multiple_of(step);
    let (front, back) = target.split_at_mut(target.len() / outer.len * half);
    let shortened = |len| [&[Axis { len, ..*outer }], inner].concat();
    rayon::join(
        || share(source, offset, &shortened(half), front),
        || share(source, offset + half as isize * outer.stride, &shortened(outer.len - half), back),
    );
}

/// Whether the source is contiguous along the outermost axis, and far from it along the innermost.
fn starts_transpose(axes: &[Axis]) -> bool {
    matches!(axes, [outer, .., inner] if outer.stride == 1 && inner.stride.unsigned_abs() >= FAR)
}

fn copy<const N: usize>(source: &[[u8; N]], offset: isize, axes: &[Axis], target: &mut [[u8; N]]) {
    match axes {
        [] | [Axis { stride: 0, .. }] => target.fill(source[offset as usize]),
        [Axis { stride: 1, len }] => target.copy_from_slice(&source[offset as usize..][..*len]),
        [Axis { stride, .. }] => {
            for (index, element) in target.iter_mut().enumerate() {
                *element = source[(offset + index as isize * stride) as usize];
            }
        }
        [outer, inner @ ..] if starts_transpose(axes) => {
            let row_len = target.len() / outer.len;
            for (index, band) in target.chunks_mut(BAND * row_len).enumerate() {
                transpose_band(source, offset + (index * BAND) as isize, inner, band, row_len);
            }
        }
        [outer, inner @ ..] => {
            for (index, part) in target.chunks_exact_mut(target.len() / outer.len).enumerate() {
                copy(source, offset + index as isize * outer.stride, inner, part);
            }
        }
    }
}

/// Fills the rows of `band`, which lie next to each other in the source and each run over `axes`.
fn transpose_band<const N: usize>(
    source: &[[u8; N]],
    offset: isize,
    axes: &[Axis],
    band: &mut [[u8; N]],
    row_len: usize,
) {
    let [middle @ .., inner] = axes else { unreachable!("a transpose has two axes") };
    let rows = band.len() / row_len;
    let mut tile = [[source[offset as usize]; BAND]; BAND];
    for run in 0..row_len / inner.len {
        let run_offset = offset + offset_of(run, middle);
        for column in (0..inner.len).step_by(BAND) {
            // Going through a tile, both sides are visited in runs of whole cache lines, whatever the strides.
            let tile = &mut tile[..BAND.min(inner.len - column)];
            for (index, line) in (column..).zip(tile.iter_mut()) {
                let start = (run_offset + index as isize * inner.stride) as usize;
                match source[start..].first_chunk() {
                    Some(whole) => *line = *whole,
                    None => line[..rows].copy_from_slice(&source[start..][..rows]),
                }
            }
            let corner = run * inner.len + column;
            let [done_rows, done_columns] = write_squares(tile, &mut band[corner..], row_len, rows);
            for (row, target) in (0..BAND).zip(band.chunks_exact_mut(row_len)) {
                let done = if row < done_rows { done_columns } else { 0 };
                let target = &mut target[corner + done..];
                target.iter_mut().zip(&tile[done..]).for_each(|(element, line)| *element = line[row]);
            }
        }
    }
}

/// Transposes as much of `tile` into `rows` of `target` as vector registers can. Returns those rows and columns.
fn write_squares<const N: usize>(
    tile: &[[[u8; N]; BAND]],
    target: &mut [[u8; N]],
    row_len: usize,
    rows: usize,
) -> [usize; 2] {
    if N != size_of::<transpose::Element>() {
        return [0, 0];
    }
    let [rows, columns] = [rows, tile.len()].map(|len| len / SIDE * SIDE);
    let source = Strided { elements: tile.as_flattened().as_flattened().as_chunks().0, stride: BAND };
    let target = Strided { elements: target.as_flattened_mut().as_chunks_mut().0, stride: row_len };
    if transpose::squares(source, target, columns, rows) { [rows, columns] } else { [0, 0] }
}

fn offset_of(mut flat_index: usize, axes: &[Axis]) -> isize {
    let mut offset = 0;
    for axis in axes.iter().rev() {
        offset += (flat_index % axis.len) as isize * axis.stride;
        flat_index /= axis.len;
    }
    offset
}
