//! Types, tensors and attributes as protocol buffers.

use std::collections::BTreeMap;

use litesmith_ir::{Attr, Attrs, Result, Type, bail, error};
use litesmith_tensor::{Bytes, DType, Tensor};

use super::Exporter;
use crate::dialects::tf_type;
use crate::import::values::type_code;
use crate::ops::shape_in;
use crate::proto::{
    self, AttrKind, AttrValue, ListValue, NameAttrList, ShapeDim, TensorProto, TensorShape, text,
};

/// So few half floats are listed one by one, where the text form shows them as numbers.
const MAX_LISTED_HALVES: usize = 8;

pub type AttrMap = BTreeMap<String, AttrValue>;

pub fn shape(dims: Option<&[i64]>) -> TensorShape {
    let dim = dims.into_iter().flatten().map(|&size| ShapeDim { size }).collect();
    TensorShape { dim, unknown_rank: dims.is_none() }
}

pub fn static_shape(sizes: &[usize]) -> TensorShape {
    TensorShape {
        dim: sizes.iter().map(|&size| ShapeDim { size: size as i64 }).collect(),
        unknown_rank: false,
    }
}

fn tensor(ty: Type, data: &Tensor) -> Result<TensorProto> {
    let mut proto = TensorProto {
        dtype: type_code(ty)?,
        tensor_shape: Some(static_shape(data.shape())),
        ..Default::default()
    };
    let is_half = matches!(data.dtype(), DType::F16 | DType::BF16);
    match data.stored_splat().or_else(|| (data.len() == 1).then(|| data.clone())) {
        _ if data.is_empty() => {}
        // The last value that is listed stands for all that follow, and none for zeros.
        splat if data.dtype() == DType::Str => {
            proto.string_val = splat.as_ref().unwrap_or(data).strings()?.to_vec()
        }
        Some(element) if element.blob()?.iter().all(|&byte| byte == 0) => {}
        Some(element) => list_values(&element, &mut proto)?,
        None if is_half && data.len() <= MAX_LISTED_HALVES => list_values(data, &mut proto)?,
        None => proto.tensor_content = Bytes::from_owner(data.blob()?),
    }
    Ok(proto)
}

fn list_values(data: &Tensor, proto: &mut TensorProto) -> Result<()> {
    let bits = |dtype: DType| data.reinterpreted(dtype, &[data.byte_len() / dtype.size()]);
    let narrowed =
        |data: &Tensor| data.to_i64s().map(|values| values.into_iter().map(|value| value as i32).collect());
    match data.dtype() {
        DType::F32 => proto.float_val = data.values()?.into_owned(),
        DType::F64 => proto.double_val = data.values()?.into_owned(),
        DType::C64 => proto.scomplex_val = bits(DType::F32)?.values()?.into_owned(),
        DType::C128 => proto.dcomplex_val = bits(DType::F64)?.values()?.into_owned(),
        DType::I64 => proto.int64_val = data.values()?.into_owned(),
        DType::U32 => proto.uint32_val = data.values()?.into_owned(),
        DType::U64 => proto.uint64_val = data.values()?.into_owned(),
        DType::Bool => proto.bool_val = data.to_i64s()?.into_iter().map(|value| value != 0).collect(),
        DType::F16 | DType::BF16 => proto.half_val = narrowed(&bits(DType::U16)?)?,
        _ => proto.int_val = narrowed(data)?,
    }
    Ok(())
}

/// TensorFlow's MLIR tools once wrote types and shapes as strings with a mark.
fn string(bytes: &Bytes) -> Result<AttrKind> {
    if let Some(name) = bytes.strip_prefix(b"tfdtype$").map(String::from_utf8_lossy) {
        return proto::data_type(&name).map(AttrKind::Type).ok_or_else(|| error!("`{name}` is not a type"));
    }
    Ok(match bytes.strip_prefix(b"tfshape$") {
        Some(fields) => AttrKind::Shape(proto::decode(text::shape_to_binary(fields)?.into(), "the shape")?),
        None => AttrKind::Str(bytes.clone()),
    })
}

impl Exporter<'_> {
    /// An attribute `f.name` belongs to the function in the attribute `f`. Others with a dot are a dialect's.
    pub(crate) fn attrs(&self, attrs: &Attrs) -> Result<AttrMap> {
        let mut map = AttrMap::new();
        for (name, attr) in attrs.iter() {
            let value = || self.attr(attr).map_err(|error| error.context(format!("the attribute `{name}`")));
            let Some((outer, inner)) = name.split_once('.') else {
                map.insert(name.into(), value()?);
                continue;
            };
            if let Some(AttrKind::Func(function)) = map.get_mut(outer).and_then(|attr| attr.value.as_mut()) {
                function.attr.insert(inner.into(), value()?);
            }
        }
        Ok(map)
    }

    fn attr(&self, attr: &Attr) -> Result<AttrValue> {
        let kind = match attr {
            Attr::Unit => return Ok(AttrValue { value: None }),
            Attr::Bool(value) => AttrKind::Bool(*value),
            Attr::Int(value, _) => AttrKind::Int(*value),
            Attr::Float(value, _) => AttrKind::Float(*value as f32),
            Attr::Str(bytes) => string(bytes)?,
            Attr::Type(ty) => AttrKind::Type(if ty.is_none() { 0 } else { type_code(*ty)? }),
            Attr::Symbol(name) => AttrKind::Func(self.function_attr(name, &Attrs::new())?),
            Attr::Array(items) => self.list(items)?,
            Attr::DenseArray(data) => {
                self.list(&Vec::from_iter(data.tensor.to_i64s()?.into_iter().map(Attr::from)))?
            }
            Attr::Elements(data) => AttrKind::Tensor(tensor(data.ty, &data.tensor)?.into()),
            Attr::Dialect(tf_type::SHAPE, _) => AttrKind::Shape(shape(shape_in(attr).as_deref())),
            Attr::Dialect(tf_type::FUNC, fields) => AttrKind::Func(self.function_attr(
                fields.get("name").and_then(Attr::as_symbol).unwrap_or_default(),
                fields.get("attrs").and_then(Attr::as_dict).unwrap_or(&Attrs::new()),
            )?),
            _ => bail!("a graph has no attribute of its kind"),
        };
        Ok(AttrValue { value: Some(kind) })
    }

    fn function_attr(&self, symbol: &str, attrs: &Attrs) -> Result<NameAttrList> {
        Ok(NameAttrList { name: self.function_name(symbol).into(), attr: self.attrs(attrs)? })
    }

    fn list(&self, items: &[Attr]) -> Result<AttrKind> {
        let mut list = ListValue::default();
        for item in items {
            match self.attr(item)?.value {
                Some(AttrKind::Str(value)) => list.s.push(value),
                Some(AttrKind::Int(value)) => list.i.push(value),
                Some(AttrKind::Float(value)) => list.f.push(value),
                Some(AttrKind::Bool(value)) => list.b.push(value),
                Some(AttrKind::Type(value)) => list.dtype.push(value),
                Some(AttrKind::Shape(value)) => list.shape.push(value),
                Some(AttrKind::Tensor(value)) => list.tensor.push(*value),
                Some(AttrKind::Func(value)) => list.func.push(value),
                _ => bail!("a graph has no lists of lists"),
            }
        }
        Ok(AttrKind::List(list.into()))
    }
}
