//! Reading tensor data: `dense`, `dense_resource` and `array`.

use std::sync::Arc;

use litesmith_tensor::{Blob, Bytes, DType, Shape, Tensor, element_count};
use rustc_hash::FxHashMap;

use super::Parser;
use crate::{Attr, Elements, Resource, Result, Signedness, Type, TypeKind, ensure, error};

/// Each blob starts with its alignment, in four bytes.
pub(super) type Resources = FxHashMap<String, Blob>;

/// The elements of a literal, in the order of the text.
#[derive(Default)]
struct Data {
    bytes: Vec<u8>,
    strings: Vec<Bytes>,
}

impl Data {
    fn into_tensor(self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        Ok(match dtype {
            DType::Str => Tensor::from_strings(shape, self.strings)?,
            _ => Tensor::from_blob(dtype, shape, Blob::from_vec(self.bytes))?,
        })
    }
}

/// A splat of strings is stored in full.
const MAX_REPEATED_STRINGS: usize = 1 << 24;

impl Parser<'_> {
    pub(super) fn dense(&mut self) -> Result<Attr> {
        self.expect("dense")?;
        let start = self.offset;
        if !self.peek("<") {
            return Err(self.expected("`<`"));
        }
        let (text, colon) = (self.bracketed()?, self.offset);
        self.expect(":")?;
        let ty = self.ty()?;
        let Some(dtype) = literal_storage(ty) else {
            self.rewind(colon);
            return self.opaque_attr(format!("dense{text}"));
        };
        let place = self.location_at(start);
        let tensor = self.reread(start, |p| p.dense_literal(ty, dtype)).map_err(|error| error.at(&place))?;
        Ok(Attr::elements(ty, tensor))
    }

    pub(super) fn dense_array(&mut self) -> Result<Attr> {
        self.expect("array")?;
        self.expect("<")?;
        let (start, ty) = (self.offset, self.ty()?);
        let dtype = ty.storage().filter(|dtype| dtype.size() > 0 && !ty.is_tensor());
        let dtype = dtype.ok_or_else(|| self.error_at(start, "expected an integer or float type"))?;
        let mut data = Data::default();
        let count =
            if self.eat(":") { self.separated(|p| p.element(ty, dtype, &mut data))?.len() } else { 0 };
        self.expect(">")?;
        Ok(Attr::DenseArray(Arc::new(Elements {
            ty,
            tensor: data.into_tensor(dtype, &[count])?,
            resource: None,
        })))
    }

    pub(super) fn dense_resource(&mut self) -> Result<Attr> {
        self.expect("dense_resource")?;
        self.expect("<")?;
        let (place, name) = (self.location_at(self.offset), self.name()?);
        self.expect(">")?;
        let without_data =
            self.opaque_attr(format!("dense_resource<{}>", &Attr::symbol(&name).to_string()[1..]))?;
        let ty = self.opaque_attr_type.ok_or_else(|| self.expected("`:` and a type"))?;
        if self.resources.is_none() {
            self.resources = Some(Resources::default());
            if let Some(section) = self.source.text.rfind("{-#") {
                self.reread(section, Self::resource_section)?;
            }
        }
        let Some(blob) = self.resources.as_ref().and_then(|all| all.get(&name)) else {
            return Ok(without_data);
        };
        resource_elements(name, blob, ty).map_err(|error| error.at(&place))
    }

    /// `{-# dialect_resources: { builtin: { name: "0x…" } } #-}`. Other kinds of entry are dropped.
    pub(super) fn resource_section(&mut self) -> Result<()> {
        let is_wanted = self.resources.as_ref().is_some_and(Resources::is_empty);
        let key = |p: &mut Self| p.name().and_then(|name| p.expect(":").map(|()| name));
        let blob = |p: &mut Self| Ok((key(p)?, Blob::from_vec(p.hex_string()?)));
        let group = |p: &mut Self| {
            if key(p)? == "builtin" && is_wanted {
                p.resources = Some(p.list("{", "}", blob)?.into_iter().collect());
                return Ok(());
            }
            p.bracketed().map(drop)
        };
        self.list("{-#", "#-}", |p| key(p).and_then(|_| p.list("{", "}", group))).map(drop)
    }

    fn dense_literal(&mut self, ty: Type, dtype: DType) -> Result<Tensor> {
        let shape = static_shape(ty)?;
        let (count, mut data) = (element_count(&shape)?, Data::default());
        self.expect("<")?;
        let tensor = if self.peek(">") {
            ensure!(count == 0, "the literal is empty, but its type is {ty}");
            data.into_tensor(dtype, &shape)?
        } else if self.peek("[") {
            self.rows(ty, dtype, &shape, &mut data)?;
            data.into_tensor(dtype, &shape)?
        } else if self.peek("\"") && dtype != DType::Str {
            from_raw_bytes(self.hex_string()?, ty, dtype, &shape)?
        } else {
            ensure!(dtype != DType::Str || count <= MAX_REPEATED_STRINGS, "{ty} holds too many strings");
            self.element(ty.element(), dtype, &mut data)?;
            data.into_tensor(dtype, &[])?.splat_to(&shape)?
        };
        self.expect(">").map(|()| tensor)
    }

    fn rows(&mut self, ty: Type, dtype: DType, shape: &[usize], data: &mut Data) -> Result<()> {
        let (start, is_list) = (self.offset, self.peek("["));
        let fits = match shape.split_first() {
            None if !is_list => return self.element(ty.element(), dtype, data),
            Some((&size, inner)) if is_list => {
                self.nested(|p| p.list("[", "]", |p| p.rows(ty, dtype, inner, data)))?.len() == size
            }
            _ => false,
        };
        if fits {
            Ok(())
        } else {
            Err(self.error_at(start, format!("the literal does not have the shape of {ty}")))
        }
    }

    fn element(&mut self, ty: Type, dtype: DType, data: &mut Data) -> Result<()> {
        let bits = match *ty.kind() {
            _ if dtype == DType::Str => return self.string().map(|string| data.strings.push(string)),
            TypeKind::Complex(part) => {
                let part_dtype = if dtype == DType::C64 { DType::F32 } else { DType::F64 };
                for before in ["(", ","] {
                    self.expect(before)?;
                    self.element(part, part_dtype, data)?;
                }
                return self.expect(")");
            }
            TypeKind::Float(kind) => self.float_bits(kind)?,
            TypeKind::Quantized { .. } => self.integer_of(dtype.into())? as u64,
            _ => self.integer_of(ty)? as u64,
        };
        data.bytes.extend(&bits.to_le_bytes()[..dtype.size()]);
        Ok(())
    }
}

fn static_shape(ty: Type) -> Result<Shape> {
    ty.static_shape().ok_or_else(|| error!("a constant needs a tensor type of known shape, not {ty}"))
}

/// `None` for a literal that is kept as text. The elements of any dialect's type are strings.
fn literal_storage(ty: Type) -> Option<DType> {
    match ty.element().kind() {
        TypeKind::Opaque(_) => None,
        TypeKind::Dialect { .. } => Some(DType::Str),
        TypeKind::Float(kind) if !kind.is_decodable() => None,
        _ => ty.storage(),
    }
}

fn resource_elements(name: String, blob: &Blob, ty: Type) -> Result<Attr> {
    let dtype = ty.storage().ok_or_else(|| error!("a resource cannot hold the elements of {ty}"))?;
    let parts = blob.first_chunk().zip(blob.slice(4, blob.len().saturating_sub(4)));
    let (&alignment, data) = parts.ok_or_else(|| error!("the resource `{name}` lacks its alignment"))?;
    let tensor = Tensor::from_blob(dtype, &static_shape(ty)?, data)?;
    let resource = Some(Resource { name, alignment: u32::from_le_bytes(alignment) });
    Ok(Attr::Elements(Arc::new(Elements { ty, tensor, resource })))
}

/// The bytes hold every element, or one for all.
fn from_raw_bytes(mut bytes: Vec<u8>, ty: Type, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let count = element_count(shape)?;
    match *ty.element().kind() {
        // Booleans are packed, or take a byte each, by the version of MLIR that wrote them.
        TypeKind::Integer { bits: 1, .. } if bytes.len() != count && bytes.len() == count.div_ceil(8) => {
            bytes = (0..count).map(|index| bytes[index / 8] >> (index % 8) & 1).collect();
        }
        TypeKind::Integer { bits: bits @ 2..8, sign } if sign != Signedness::Unsigned => {
            bytes.iter_mut().for_each(|byte| *byte = ((*byte << (8 - bits)) as i8 >> (8 - bits)) as u8);
        }
        _ => {}
    }
    Ok(match bytes.len() == dtype.size() {
        true => Tensor::from_blob(dtype, &[], Blob::from_vec(bytes))?.splat_to(shape)?,
        false => Tensor::from_blob(dtype, shape, Blob::from_vec(bytes))?,
    })
}
