//! Arrays in files, which are mapped and then read a slice at a time.

use std::io::{Cursor, Write};
use std::path::Path;

use litesmith_ir::{Error, Result, bail, ensure, error};
use litesmith_tensor::{Blob, Bytes, DType, Shape, Tensor, element_count};
use npyz::{Endianness, NpyHeader, Order, TypeChar};
use safetensors::{Dtype, SafeTensors};
use zip::{CompressionMethod, ZipArchive};

use super::column_major::ColumnMajor;
use crate::options::ArrayGroup;

/// One of the things that a file holds.
pub(super) struct Entry {
    /// Empty for a file that holds just one array.
    pub name: String,
    /// What cannot be read, such as pickled objects, is a fault only if an input needs it.
    pub array: Result<Array>,
}

pub(super) struct Array {
    pub dtype: DType,
    pub shape: Shape,
    data: Blob,
    /// Bytes in one element, and in one of the numbers or characters that it is made of.
    element_size: usize,
    unit_size: usize,
    /// For an array in Fortran order.
    column_major: Option<ColumnMajor>,
    big_endian: bool,
}

/// The arrays of an `.npy`, `.npz` or `.safetensors` file, which is recognised by its content.
pub(super) fn read(path: &Path) -> Result<Vec<Entry>> {
    let file = Blob::map(path).map_err(fault)?;
    match &file[..] {
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => {
            Ok(vec![Entry { name: String::new(), array: Ok(npy(&file)?) }])
        }
        [b'P', b'K', ..] => npz(&file, path),
        [_, _, _, _, _, _, _, _, b'{', ..] => safetensors(&file),
        _ => Err(error!("it is not an .npz, .npy or .safetensors file, nor named .csv, .tsv or .wav")
            .help("save samples with `numpy.savez(path, input_name=array)`")),
    }
}

pub(super) fn in_memory(group: &ArrayGroup) -> Vec<Entry> {
    let entry = |(name, data): &(String, Blob)| Entry {
        name: name.clone(),
        array: npy(data).map_err(|error| error.context(format!("`{name}`"))),
    };
    group.iter().map(entry).collect()
}

fn fault(cause: impl std::fmt::Display) -> Error {
    error!("{cause}")
}

fn npz(file: &Blob, path: &Path) -> Result<Vec<Entry>> {
    let mut archive = ZipArchive::new(Cursor::new(&file[..]))
        .map_err(|cause| error!("it is not a whole .npz file: {cause}"))?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(fault)?;
        let Some(name) = entry.name().strip_suffix(".npy").map(str::to_owned) else { continue };
        let data = if entry.compression() == CompressionMethod::Stored {
            file.slice(entry.data_start() as usize, entry.size() as usize)
                .ok_or_else(|| error!("`{name}` is cut short"))?
        } else {
            // On disk rather than in memory, however many samples there are. With no name, it cannot be left behind.
            let mut inflated = tempfile::tempfile().map_err(fault)?;
            std::io::copy(&mut entry, &mut inflated).map_err(|cause| error!("`{name}`: {cause}"))?;
            Blob::map_file(&inflated, path).map_err(fault)?
        };
        let array = npy(&data).map_err(|error| error.context(format!("`{name}`")));
        arrays.push(Entry { name, array });
    }
    Ok(arrays)
}

fn npy(file: &Blob) -> Result<Array> {
    let mut rest = &file[..];
    let header = NpyHeader::from_reader(&mut rest).map_err(fault)?;
    let npyz::DType::Plain(kind) = header.dtype() else { bail!("it holds records, not numbers") };
    let size = kind.size_field() as usize;
    let (dtype, element_size, unit_size) = match (kind.type_char(), size) {
        (TypeChar::Bool, 1) => (DType::Bool, 1, 1),
        (TypeChar::Int | TypeChar::Uint, 1 | 2 | 4 | 8) => {
            (DType::integer(8 * size as u32, kind.type_char() == TypeChar::Int), size, size)
        }
        (TypeChar::Float, 2) => (DType::F16, 2, 2),
        (TypeChar::Float, 4) => (DType::F32, 4, 4),
        (TypeChar::Float, 8) => (DType::F64, 8, 8),
        (TypeChar::Complex, 8) => (DType::C64, 8, 4),
        (TypeChar::Complex, 16) => (DType::C128, 16, 8),
        (TypeChar::ByteStr, 1..) => (DType::Str, size, 1),
        (TypeChar::UnicodeStr, 1..) => (DType::Str, size.saturating_mul(4), 4),
        _ => bail!("its elements, of NumPy's type `{kind}`, are neither numbers nor strings"),
    };
    let shape: Shape = header.shape().iter().map(|&len| len as usize).collect();
    let data = element_count(&shape)?
        .checked_mul(element_size)
        .and_then(|len| file.slice(file.len() - rest.len(), len));
    let column_major = (header.order() == Order::Fortran && shape.len() > 1).then(ColumnMajor::default);
    let big_endian = kind.endianness() == Endianness::Big;
    Ok(Array {
        dtype,
        shape,
        data: data.ok_or_else(|| error!("it is cut short"))?,
        element_size,
        unit_size,
        column_major,
        big_endian,
    })
}

fn safetensors(file: &Blob) -> Result<Vec<Entry>> {
    let archive = SafeTensors::deserialize(file)
        .map_err(|cause| error!("it is not a whole .safetensors file: {cause}"))?;
    let array = |name: &str, view: safetensors::tensor::TensorView| {
        let dtype = match view.dtype() {
            Dtype::BOOL => DType::Bool,
            Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => {
                DType::integer(view.dtype().bitsize() as u32, true)
            }
            Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64 => {
                DType::integer(view.dtype().bitsize() as u32, false)
            }
            Dtype::F16 => DType::F16,
            Dtype::BF16 => DType::BF16,
            Dtype::F32 => DType::F32,
            Dtype::F64 => DType::F64,
            other => bail!("`{name}` has the type {other:?}, which litesmith does not compute with"),
        };
        let (data, size) =
            (file.slice_of(view.data()).ok_or_else(|| error!("`{name}` is cut short"))?, dtype.size());
        Ok(Array {
            dtype,
            shape: view.shape().into(),
            data,
            element_size: size,
            unit_size: size,
            column_major: None,
            big_endian: false,
        })
    };
    let entries = archive.tensors().into_iter().map(|(name, view)| Entry { array: array(&name, view), name });
    let mut arrays: Vec<Entry> = entries.collect();
    arrays.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(arrays)
}

impl Array {
    /// `tensor` holds numbers.
    pub fn of(tensor: &Tensor) -> Result<Self> {
        let (dtype, shape) = (tensor.dtype(), tensor.shape().into());
        let (element_size, unit_size) = (dtype.size(), dtype.size());
        Ok(Self {
            dtype,
            shape,
            data: tensor.blob()?,
            element_size,
            unit_size,
            column_major: None,
            big_endian: false,
        })
    }

    /// Part number `index` of `parts` along the first axis, as a tensor of `shape`.
    pub fn part(&self, index: usize, parts: usize, shape: &[usize]) -> Result<Tensor> {
        let len = self.data.len() / parts;
        let mut bytes = vec![0; len];
        if let Some(order) = &self.column_major {
            let count = self.shape[0] / parts;
            order.read_rows(&self.data, &self.shape, index * count..(index + 1) * count, &mut bytes)?;
        } else if let Some(part) = self.data.slice(index * len, len) {
            bytes.copy_from_slice(&part);
            part.release_pages();
        }
        if self.big_endian {
            bytes.chunks_mut(self.unit_size).for_each(<[u8]>::reverse);
        }
        Ok(match self.dtype {
            DType::Str => Tensor::from_strings(
                shape,
                bytes.chunks(self.element_size).map(|padded| self.text(padded)).collect(),
            )?,
            dtype => Tensor::from_blob(dtype, shape, Blob::from_vec(bytes))?.forced()?,
        })
    }

    fn text(&self, padded: &[u8]) -> Bytes {
        let mut bytes = match self.unit_size {
            1 => padded.to_vec(),
            _ => padded
                .as_chunks()
                .0
                .iter()
                .filter_map(|&code| char::from_u32(u32::from_le_bytes(code)))
                .collect::<String>()
                .into_bytes(),
        };
        bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
        bytes.into()
    }
}

/// What `numpy.savez` would write. NumPy has no bfloat16, so that becomes float32.
pub(crate) fn to_npz(arrays: &[(String, Tensor)]) -> Result<Vec<u8>> {
    // In memory, as this writer prints to standard error when a file fails.
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, tensor) in arrays {
        let (kind, data) = npy_data(tensor).map_err(|error| error.context(format!("`{name}`")))?;
        let dims: String = tensor.shape().iter().map(|len| format!("{len},")).collect();
        let header = format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': ({dims})}}");
        // The data starts on a multiple of 64 bytes, after ten bytes and a header that ends its line.
        let header = format!("{header:<width$}\n", width = (header.len() + 11).next_multiple_of(64) - 11);
        let options = zip::write::SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        archive
            .start_file(format!("{name}.npy"), options.large_file(data.len() >= 1 << 31))
            .map_err(fault)?;
        let start =
            [&b"\x93NUMPY\x01\x00"[..], &(header.len() as u16).to_le_bytes(), header.as_bytes()].concat();
        archive.write_all(&start).and_then(|()| archive.write_all(&data)).map_err(fault)?;
    }
    Ok(archive.finish().map_err(fault)?.into_inner())
}

fn npy_data(tensor: &Tensor) -> Result<(String, Blob)> {
    let dtype = tensor.dtype();
    ensure!(dtype != DType::Object, "it is not an array");
    let letter = match dtype {
        DType::BF16 => return npy_data(&super::cast(tensor, DType::F32)?),
        DType::Str => {
            let strings = tensor.strings()?;
            let width = strings.iter().map(Bytes::len).max().unwrap_or(0).max(1);
            let padded =
                strings.iter().flat_map(|text| text.iter().copied().chain(std::iter::repeat(0)).take(width));
            return Ok((format!("|S{width}"), Blob::from_vec(padded.collect())));
        }
        DType::Bool => 'b',
        _ if dtype.is_signed_integer() => 'i',
        _ if dtype.is_unsigned_integer() => 'u',
        _ if dtype.is_complex() => 'c',
        _ => 'f',
    };
    Ok((format!("<{letter}{}", dtype.size()), tensor.blob()?))
}
