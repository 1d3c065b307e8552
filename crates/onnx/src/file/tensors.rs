//! Element types, and the ways in which a tensor's elements are stored.

use litesmith_ir::{Result, ensure, error};
use litesmith_tensor::{Blob, DType, Shape, Tensor, check_rank, element_count};

use super::proto;

/// A sparse tensor is stored densely, so a few bytes of the file could otherwise ask for any memory.
const MAX_SPARSE_ELEMENTS: usize = 1 << 28;

#[derive(Clone, Copy, PartialEq)]
pub struct Element {
    pub dtype: DType,
    /// The width of integers that share a byte in the file. They get one each.
    pub packed_bits: Option<u32>,
}

/// From ONNX's number for it.
pub fn element_type(code: i64) -> Result<Element> {
    let (dtype, packed_bits) = match code {
        1 => (DType::F32, None),
        2 => (DType::U8, None),
        3 => (DType::I8, None),
        4 => (DType::U16, None),
        5 => (DType::I16, None),
        6 => (DType::I32, None),
        7 => (DType::I64, None),
        9 => (DType::Bool, None),
        10 => (DType::F16, None),
        11 => (DType::F64, None),
        12 => (DType::U32, None),
        13 => (DType::U64, None),
        16 => (DType::BF16, None),
        21 => (DType::U8, Some(4)),
        22 => (DType::I8, Some(4)),
        25 => (DType::U8, Some(2)),
        26 => (DType::I8, Some(2)),
        8 => return Err(error!("LiteRT does not compute with strings")),
        14 | 15 => return Err(error!("ONNX has no ops for complex numbers")),
        17..=20 | 23 | 24 => return Err(error!("LiteRT does not compute with floats of 8 bits or fewer")),
        _ => return Err(error!("its element type, number {code}, is not one that litesmith knows")),
    };
    Ok(Element { dtype, packed_bits })
}

fn shape_of(dims: &[i64]) -> Result<Shape> {
    check_rank(dims.len())?;
    dims.iter().map(|&size| usize::try_from(size).map_err(|_| error!("it has a negative size"))).collect()
}

/// `bytes` are the elements as the file has them in a row, if it does.
pub(super) fn dense(stored: &proto::Tensor, bytes: Option<Blob>) -> Result<Tensor> {
    let (Element { dtype, packed_bits }, shape) =
        (element_type(stored.data_type.into())?, shape_of(&stored.dims)?);
    let count = element_count(&shape)?;
    let Some(bits) = packed_bits else { return elements(stored, bytes, dtype, &shape) };
    let packed = elements(stored, bytes, DType::U8, &[count.div_ceil(8 / bits as usize)])?;
    Ok(unpacked(packed, bits, dtype, &shape)?)
}

fn elements(stored: &proto::Tensor, bytes: Option<Blob>, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    if let Some(bytes) = bytes {
        return Ok(Tensor::from_blob(dtype, shape, bytes)?);
    }
    let numbers: Vec<i64> = match dtype {
        DType::I64 => stored.int64_data.clone(),
        DType::U32 | DType::U64 => stored.uint64_data.iter().map(|&number| number as i64).collect(),
        _ => stored.int32_data.iter().copied().map(i64::from).collect(),
    };
    let count = element_count(shape)?;
    ensure!(numbers.len() == count, "it has {} elements, but its shape needs {count}", numbers.len());
    // Half floats are listed as their bits.
    if matches!(dtype, DType::F16 | DType::BF16) {
        return Ok(Tensor::from_i64s(DType::U16, shape, &numbers)?.reinterpreted(dtype, shape)?);
    }
    Ok(Tensor::from_i64s(dtype, shape, &numbers)?)
}

/// Integers of `bits` each from the bytes of `packed`, the lowest bits first.
pub fn unpacked(
    packed: Tensor,
    bits: u32,
    dtype: DType,
    shape: &[usize],
) -> litesmith_tensor::Result<Tensor> {
    let (own_shape, per_byte) = (shape.to_vec(), 8 / bits as usize);
    Tensor::deferred(dtype, shape, vec![packed], move |sources| {
        let bytes = sources[0].blob()?;
        Tensor::build_bytes(dtype, &own_shape, |integers| {
            for (index, integer) in integers.iter_mut().enumerate() {
                let on_top = bytes[index / per_byte] << (8 - bits * (1 + index % per_byte) as u32);
                *integer = match dtype.is_signed_integer() {
                    true => (on_top.cast_signed() >> (8 - bits)).cast_unsigned(),
                    false => on_top >> (8 - bits),
                };
            }
        })
    })
}

/// `indices` has a flat position, or a row of coordinates, for each of `values`.
pub(super) fn densified(dims: &[i64], values: &Tensor, indices: &Tensor) -> Result<Tensor> {
    let shape = shape_of(dims)?;
    let count = element_count(&shape)?;
    ensure!(count <= MAX_SPARSE_ELEMENTS, "it is sparse, and has more than {MAX_SPARSE_ELEMENTS} elements");
    let sizes = if indices.rank() == 2 { &shape[..] } else { &[count] };
    let (coordinates, bytes, width) = (indices.to_i64s()?, values.blob()?, values.dtype().size());
    ensure!(
        !sizes.is_empty() && coordinates.len() == values.len() * sizes.len(),
        "it does not have an index for each value"
    );
    let mut dense = vec![0u8; count * width];
    for (index, value) in coordinates.chunks(sizes.len()).zip(bytes.chunks(width)) {
        let position = index.iter().zip(sizes).try_fold(0, |position, (&at, &size)| {
            usize::try_from(at).ok().filter(|&at| at < size).map(|at| position * size + at)
        });
        let position = position.ok_or_else(|| error!("one of its indices is out of range"))?;
        dense[position * width..][..width].copy_from_slice(value);
    }
    Ok(Tensor::from_blob(values.dtype(), &shape, Blob::from_vec(dense))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_integers_come_from_the_low_bits_first() {
        let packed = Tensor::vector(vec![0x8f_u8, 0x07]);
        let numbers =
            |bits, dtype, count| unpacked(packed.clone(), bits, dtype, &[count]).unwrap().to_i64s().unwrap();
        assert_eq!(numbers(4, DType::I8, 3), [-1, -8, 7]);
        assert_eq!(numbers(4, DType::U8, 3), [15, 8, 7]);
        assert_eq!(numbers(2, DType::I8, 6), [-1, -1, 0, -2, -1, 1]);
    }

    #[test]
    fn a_sparse_tensor_takes_positions_or_coordinates() {
        let values = Tensor::vector(vec![5, 6]);
        let dense =
            |indices: Tensor| densified(&[2, 2], &values, &indices).map(|all| all.to_i64s().unwrap()).ok();
        assert_eq!(dense(Tensor::vector(vec![1i64, 2])), Some(vec![0, 5, 6, 0]));
        assert_eq!(dense(Tensor::new(&[2, 2], vec![0i64, 1, 1, 0]).unwrap()), Some(vec![0, 5, 6, 0]));
        assert_eq!(dense(Tensor::vector(vec![1i64, 4])), None);
    }
}
