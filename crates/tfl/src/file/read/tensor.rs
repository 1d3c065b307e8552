//! A subgraph's tensors, as types and constants.

use std::collections::hash_map::Entry;

use litesmith_ir::flatbuffer::{Table, entry};
use litesmith_ir::{
    Attr, Attrs, Location, OpDef, Result, Signedness, Type, TypeKind, Value, attrs, ensure, error,
};
use litesmith_tensor::{Blob, DType, Quantization, Tensor};

use super::graph::Graph;
use super::quantization::statistics;
use super::sparsity::sparsity_of;
use crate::file::schema::{
    self, element_type, external_buffer, external_buffer_group, model, tensor, variant_sub_type,
};
use crate::file::{IS_VARIABLE, data};
use crate::{ops, quantfork};

impl Graph<'_> {
    pub fn operand(&mut self, index: i32, may_be_weights: bool) -> Result<Value> {
        if index != schema::NO_TENSOR {
            return self.value_of(index, may_be_weights);
        }
        if self.none.is_none() {
            let op = self.append(
                &ops::NO_VALUE,
                &[],
                &[Type::none()],
                attrs!["value" => Attr::Unit],
                Location::UNKNOWN,
            );
            self.none = Some(self.module.result(op));
        }
        Ok(self.none.expect("it was just made"))
    }

    /// A constant gets its op when it is first used.
    pub fn value_of(&mut self, index: i32, may_be_weights: bool) -> Result<Value> {
        if !self.values.contains_key(&index) {
            let (mut ty, location) = (self.type_of(index)?, Location::name(&self.name_of(index)?));
            let is_weights = may_be_weights && !self.tensor(index)?.flag(tensor::IS_VARIABLE)?;
            // No operator resizes it, so it has its stored shape, whatever sizes its signature leaves open.
            let stored = shape_of(self.tensor(index)?, [tensor::SHAPE; 2], true)?;
            ty = ty.with_shape(&stored.unwrap_or_default());
            ty = if is_weights { narrowed(ty) } else { ty };
            let (def, attrs) = self.constant(index, ty).map_err(|error| self.blame(index, error))?;
            let op = self.append(def, &[], &[ty], attrs, location);
            self.bind(index, self.module.result(op))?;
        }
        Ok(self.values[&index])
    }

    /// Makes `value` what the tensor holds, behind a `quantfork.stats` if the file has its range.
    pub fn bind(&mut self, index: i32, mut value: Value) -> Result<()> {
        let ty = self.module.ty(value);
        if let Some(attrs) =
            statistics(self.tensor(index)?)?.filter(|_| ty.dtype().is_some_and(DType::is_float))
        {
            let op = self.append(
                &quantfork::STATS,
                &[value],
                &[ty],
                attrs,
                self.module.value_location(value).clone(),
            );
            value = self.module.result(op);
        }
        self.values.insert(index, value);
        Ok(())
    }

    pub fn type_of(&self, index: i32) -> Result<Type> {
        let table = self.tensor(index)?;
        let ty = || {
            let shape =
                shape_of(table, [tensor::SHAPE, tensor::SHAPE_SIGNATURE], table.flag(tensor::HAS_RANK)?)?;
            let stored = element_type(table.get(tensor::TYPE)?)?;
            let element = match stored.kind() {
                TypeKind::Dialect { name, .. } => Type::dialect(name, subtypes(table)?),
                &TypeKind::Integer { bits: bits @ 2.., sign } => {
                    let format = Quantization::per_tensor(bits, sign != Signedness::Unsigned, 1.0, 0);
                    self.quantization(table, format, shape.as_deref().unwrap_or(&[]))?
                        .map_or(stored, Type::quantized)
                }
                _ => stored,
            };
            Ok(Type::shaped(element, shape))
        };
        ty().map_err(|error| self.blame(index, error))
    }

    fn constant(&self, index: i32, ty: Type) -> Result<(&'static OpDef, Attrs)> {
        let table = self.tensor(index)?;
        let (buffer, external) =
            (table.get::<u32>(tensor::BUFFER)?, table.get::<u32>(tensor::EXTERNAL_BUFFER)?);
        let bytes = self.file.buffer(buffer)?;
        if external != 0 {
            return Ok((&ops::EXTERNAL_CONST, attrs!["external_buffer" => self.external_buffer(external)?]));
        }
        if self.file.options.external_constants && !bytes.is_empty() {
            return Ok((&ops::EXTERNAL_CONST, attrs!["buffer_index" => buffer as i32]));
        }
        let is_quantized = ty.quantization().is_some();
        let mut attrs = if is_quantized { attrs!["qtype" => ty] } else { Attrs::new() };
        let value = if let Some(sparsity) = table.table(tensor::SPARSITY)? {
            let count = bytes.len() * 8
                / data::packed_bits(ty).or(ty.storage().map(|dtype| dtype.size().max(1) * 8)).unwrap_or(8);
            attrs.set("compressed_data", stored(ty, data::decode(bytes, ty, &[count])?)?);
            attrs.set("s_param", sparsity_of(sparsity)?.to_attr());
            attrs.set("value", stored(ty, ops::initial_state(ty)?)?);
            return Ok((
                if is_quantized { &ops::PSEUDO_SPARSE_QCONST } else { &ops::PSEUDO_SPARSE_CONST },
                attrs,
            ));
        } else if table.flag(tensor::IS_VARIABLE)? {
            attrs.set(IS_VARIABLE, Attr::Unit);
            ops::initial_state(ty)?
        } else {
            ensure!(
                !bytes.is_empty() || ty.element_count() == Some(0),
                "it is read before any operator writes it"
            );
            let mut decoded = self.file.decoded.borrow_mut();
            match decoded.entry((buffer, ty)) {
                Entry::Occupied(shared) => shared.get().clone(),
                Entry::Vacant(new) => new.insert(elements(bytes, ty)?).clone(),
            }
        };
        Ok((
            if is_quantized { &ops::PSEUDO_QCONST } else { &ops::PSEUDO_CONST },
            attrs.with("value", stored(ty, value)?),
        ))
    }

    fn external_buffer(&self, id: u32) -> Result<Attr> {
        let all = self.file.root.tables(model::EXTERNAL_BUFFERS)?;
        let has_id = |table: &&Table| table.get::<u32>(external_buffer::ID).is_ok_and(|own| own == id);
        let table = all.iter().find(has_id).ok_or_else(|| error!("there is no external buffer {id}"))?;
        let groups = self.file.root.tables(model::EXTERNAL_BUFFER_GROUPS)?;
        let group = entry(&groups, table.get::<u32>(external_buffer::GROUP)?, "buffer group")?;
        let fields = attrs![
            "group_name" => group.text(external_buffer_group::NAME)?,
            "offset" => table.get::<i64>(external_buffer::OFFSET)?,
            "length" => table.get::<i64>(external_buffer::LENGTH)?,
            "packing" => table.text(external_buffer::PACKING)?,
        ];
        Ok(Attr::Dialect("tfl.external_buffer", fields.into()))
    }
}

/// From the second slot, which may have dynamic sizes, or else from the first.
pub fn shape_of(table: Table, [fixed, signature]: [u16; 2], has_rank: bool) -> Result<Option<Vec<i64>>> {
    let mut sizes = table.vector::<i32>(signature)?;
    if sizes.is_empty() {
        sizes = table.vector(fixed)?;
    }
    ensure!(sizes.iter().all(|&size| size >= -1), "its shape {sizes:?} has a negative size");
    Ok((has_rank || !sizes.is_empty()).then(|| sizes.into_iter().map(i64::from).collect()))
}

fn subtypes(table: Table) -> Result<Vec<Type>> {
    let subtype = |table: Table| {
        let shape = shape_of(table, [variant_sub_type::SHAPE; 2], table.flag(variant_sub_type::HAS_RANK)?)?;
        Ok(Type::shaped(element_type(table.get(variant_sub_type::TYPE)?)?, shape))
    };
    table.tables(tensor::VARIANT_TENSORS)?.into_iter().map(subtype).collect()
}

pub fn elements(bytes: Blob, ty: Type) -> Result<Tensor> {
    data::decode(bytes, ty, &ty.static_shape().ok_or_else(|| error!("it has data, but no fixed shape"))?)
}

/// By convention, 8-bit weights leave the lowest value unused. The file does not record the range.
fn narrowed(ty: Type) -> Type {
    match ty.quantization().filter(|parameters| parameters.bits == 8) {
        Some(full) => ty.with_element(Type::quantized(Quantization { min: full.min + 1, ..full.clone() })),
        None => ty,
    }
}

/// The attribute for data of type `ty`. MLIR holds whole bytes of quantized data as signless integers.
pub fn stored(ty: Type, mut data: Tensor) -> Result<Attr> {
    let element = ty.quantization().map_or(ty.element(), |parameters| {
        let is_unsigned = parameters.bits < 8 && !parameters.signed;
        let sign = if is_unsigned { Signedness::Unsigned } else { Signedness::Signless };
        Type::new(TypeKind::Integer { bits: parameters.bits, sign })
    });
    if let Some(dtype) = element.storage().filter(|&dtype| dtype != data.dtype()) {
        data = data.reinterpreted(dtype, data.shape())?;
    }
    Ok(Attr::elements(Type::static_tensor(element, data.shape()), data))
}
