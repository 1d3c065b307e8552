//! A subgraph's tensors.

use litesmith_ir::def::QuantRule;
use litesmith_ir::def::types::{VARIANT, class_of};
use litesmith_ir::{
    Attr, DYNAMIC, LocationKind, Module, OpRef, Origin, Result, Type, TypeKind, Value, bail, ensure, error,
};
use litesmith_tensor::{DType, Granularity, Quantization, Tensor};

use super::builder::Field;
use super::graph::{Graph, is_stored};
use super::sparsity;
use crate::builtin::Builtin;
use crate::file::schema::{self, tensor, type_code, variant_sub_type};
use crate::file::{IS_VARIABLE, PART_SUFFIX, data};
use crate::sparsity::Sparsity;
use crate::{ops, quantfork};

type Fields = Vec<(u16, Field)>;

impl<'m> Graph<'_, 'm> {
    /// The tensor of an operand. A constant gets one when it is first used.
    pub fn tensor_of(&mut self, value: Value) -> Result<i32> {
        let module = self.writer.module;
        if module.ty(value).is_none() {
            return Ok(schema::NO_TENSOR);
        }
        let value = if self.indices.contains_key(&value) {
            value
        } else {
            quantfork::without_statistics(module, value)
        };
        match self.indices.get(&value) {
            Some(&index) => Ok(index),
            None if is_stored(module, value) => self.define(value),
            None => bail!("a value is used before it is made"),
        }
    }

    /// Makes the tensor of a value.
    pub fn define(&mut self, value: Value) -> Result<i32> {
        let module = self.writer.module;
        let mut fields = match module.defining_op(value).filter(|_| is_stored(module, value)) {
            Some(constant) => self.constant(module.op(constant))?,
            None => vec![(tensor::IS_VARIABLE, Field::flag(is_state(module, value)))],
        };
        fields.extend(self.statistics(value)?);
        let name = self
            .given_names
            .get(&value)
            .cloned()
            .unwrap_or_else(|| self.unused_name(&name_of(module, value)));
        let initial = self.initial_shapes.get(&value).cloned();
        let index = self.add(&name, module.ty(value), initial, fields)?;
        self.indices.insert(value, index);
        if let Some(entry) = self.writer.memory_plan.last_mut() {
            *entry = self.writer.arena_offsets.get(&value).copied();
        }
        Ok(index)
    }

    /// A tensor that no value stands for.
    pub fn scratch(&mut self, name: &str, ty: Type) -> Result<i32> {
        let name = self.unused_name(name);
        self.add(&name, ty, None, Fields::new())
    }

    /// The tensor of an operand that the kernel overwrites, and which therefore cannot be shared by chance.
    pub fn state(&mut self, value: Value) -> Result<i32> {
        let module = self.writer.module;
        let value = quantfork::without_statistics(module, value);
        let Some(producer) = module.defining_op(value).map(|op| module.op(op)) else {
            return self.tensor_of(value);
        };
        if !is_stored(module, value) {
            ensure!(
                module.has_one_use(value),
                "its state is also used elsewhere, but the kernel overwrites it"
            );
        } else if producer.attr(IS_VARIABLE).is_none() && !module.ty(value).is_none() {
            let mut fields = variable(producer)?;
            fields.extend(self.statistics(value)?);
            let name = self.unused_name(&name_of(module, value));
            return self.add(&name, module.ty(value), None, fields);
        }
        self.tensor_of(value)
    }

    /// A bias that changes nothing, for a convolution that has none.
    pub fn zero_bias(&mut self, op: OpRef) -> Result<i32> {
        let (input, filter) = (op.operand_type(0), op.operand_type(1));
        let QuantRule::Affine { axis: Some(axis), .. } = op.def().quant else { bail!("it takes no bias") };
        let channels = filter.static_shape().and_then(|shape| shape.get(axis).copied());
        let channels =
            channels.ok_or_else(|| error!("the kernel needs a bias, but the filter's shape is not known"))?;
        let element =
            input.quantization().zip(filter.quantization()).map_or(input.element(), |(input, filter)| {
                let format = Quantization::per_tensor(if input.bits > 8 { 64 } else { 32 }, true, 1.0, 0);
                let scales: Vec<_> = filter.scales.iter().map(|scale| scale * input.scales[0]).collect();
                Type::quantized(Quantization {
                    granularity: Granularity::Axis(0),
                    zero_points: vec![0; scales.len()],
                    scales,
                    ..format
                })
            });
        let (name, ty) = (self.unused_name("zero_bias"), Type::static_tensor(element, &[channels]));
        let zeros = self.buffer(&ops::initial_state(ty)?, ty)?;
        self.add(&name, ty, None, vec![zeros])
    }

    pub fn unused_name(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while !is_shared_name(&name) && self.names.contains_key(&name) {
            let count = self.names.entry(wanted.into()).or_default();
            *count += 1;
            name = format!("{wanted}{count}");
        }
        self.names.insert(name.clone(), 0);
        name
    }

    pub fn add(
        &mut self,
        name: &str,
        ty: Type,
        initial: Option<Vec<i64>>,
        mut fields: Fields,
    ) -> Result<i32> {
        ensure!(ty.is_tensor(), "{ty} is not a tensor");
        let sizes = ty.shape().unwrap_or(&[]);
        let initial = initial.filter(|initial| ty.shape_is_compatible_with(ty.with_shape(initial)));
        let initial = initial.unwrap_or_else(|| sizes.iter().map(|size| size.abs()).collect());
        if sizes.contains(&DYNAMIC) {
            fields.push((tensor::SHAPE_SIGNATURE, self.shape(sizes)?));
        }
        let has_scales = fields.iter().any(|&(slot, _)| slot == tensor::QUANTIZATION);
        if let Some(quantization) = ty.quantization().filter(|_| !has_scales) {
            fields.push((tensor::QUANTIZATION, self.quantization(name, ty, quantization)?));
        }
        let builder = &mut self.writer.builder;
        let name = if is_shared_name(name) { builder.shared_text(name) } else { builder.text(name) };
        fields.extend([
            (tensor::SHAPE, self.shape(&initial)?),
            (tensor::TYPE, Field::Byte(type_code(ty)?).unless(0)),
            (tensor::NAME, name),
            (tensor::HAS_RANK, Field::flag(ty.rank() == Some(0))),
            (tensor::VARIANT_TENSORS, self.subtypes(ty)?),
        ]);
        self.writer.memory_plan.push(None);
        self.tensors.push(self.writer.builder.table(&fields));
        Ok(self.tensors.len() as i32 - 1)
    }

    fn shape(&mut self, sizes: &[i64]) -> Result<Field> {
        let narrow = sizes.iter().map(|&size| i32::try_from(size)).collect::<Result<_, _>>();
        Ok(self
            .writer
            .builder
            .shape(narrow.map_err(|_| error!("the shape {sizes:?} does not fit in 32 bits"))?))
    }

    fn subtypes(&mut self, ty: Type) -> Result<Field> {
        let (TypeKind::Dialect { subtypes, .. }, VARIANT) = (ty.element().kind(), class_of(ty)) else {
            return Ok(Field::Absent);
        };
        let table = |&subtype: &Type| {
            let fields = [
                (variant_sub_type::SHAPE, self.shape(subtype.shape().unwrap_or(&[]))?),
                (variant_sub_type::TYPE, Field::Byte(type_code(subtype)?)),
                (variant_sub_type::HAS_RANK, Field::flag(subtype.rank().is_some())),
            ];
            Ok(self.writer.builder.table(&fields))
        };
        let tables = subtypes.iter().map(table).collect::<Result<Vec<_>>>()?;
        Ok(self.writer.builder.optional_vector(&tables))
    }

    fn constant(&mut self, op: OpRef<'m>) -> Result<Fields> {
        if op.attr(IS_VARIABLE).is_some() {
            return variable(op);
        }
        if op.def() == &ops::EXTERNAL_CONST {
            let Some(place) = op.attr("external_buffer").and_then(Attr::as_dict) else {
                bail!("a constant's data was left in the file that it was read from");
            };
            return Ok(vec![(tensor::EXTERNAL_BUFFER, Field::Int(self.writer.external_buffer(place)))]);
        }
        let ty = op.result_type(0)?;
        if op.def() == &ops::PSEUDO_PACKED_QCONST {
            let (name, scales) = (name_of(op.module, op.results()[0]), op.tensor("scales")?);
            let block = ty.element_count().unwrap_or(0) / scales.len().max(1);
            let buffer = Field::index(self.writer.buffers.add(op.tensor("packed")?)?);
            return Ok(vec![
                (tensor::BUFFER, buffer),
                (tensor::QUANTIZATION, self.blocks(&name, scales, None, block)?),
            ]);
        }
        let (elements, sparsity) = match op.attr("s_param") {
            Some(attr) => {
                let table = sparsity::table(&mut self.writer.builder, &Sparsity::from_attr(attr)?);
                (op.tensor("compressed_data")?, table)
            }
            None => (op.tensor("value")?, Field::Absent),
        };
        let width = ty.storage().map(DType::size);
        ensure!(width == Some(elements.dtype().size()), "a constant of type {ty} holds {elements}");
        Ok(vec![self.buffer(&elements, ty)?, (tensor::SPARSITY, sparsity)])
    }

    pub fn buffer(&mut self, elements: &Tensor, ty: Type) -> Result<(u16, Field)> {
        Ok((tensor::BUFFER, Field::index(self.writer.buffers.add(data::encode(elements, ty)?)?)))
    }
}

/// Whether several tensors may have this name.
fn is_shared_name(name: &str) -> bool {
    name.is_empty() || name.ends_with(PART_SUFFIX)
}

/// The runtime starts every variable tensor at zero.
fn variable(constant: OpRef) -> Result<Fields> {
    let zero = ops::initial_state(constant.result_type(0)?)?;
    let starts_at_zero = constant.tensor("value")?.to_f64s()? == zero.to_f64s()?;
    ensure!(starts_at_zero, "a state that the kernel keeps between calls can only start at zero");
    Ok(vec![(tensor::IS_VARIABLE, Field::flag(true))])
}

fn is_state(module: &Module, value: Value) -> bool {
    module.uses(value).any(|used| match Builtin::of(module.def(used.op)) {
        Some(builtin) => builtin.states.contains(&used.index()),
        None => module.is(used.op, &quantfork::STATS) && is_state(module, module.result(used.op)),
    })
}

/// The layer's name. An op that was read from a file has one for each result.
fn name_of(module: &Module, value: Value) -> String {
    let location = module.value_location(value);
    let (op, index) = match module.origin(value) {
        Origin::Argument(_, index) => return location.layer().unwrap_or_else(|| format!("arg{index}")),
        Origin::Result(op, index) => (op, index),
    };
    let own = match location.kind() {
        Some(LocationKind::Fused { parts, .. }) if index > 0 => {
            parts.get(index).and_then(|part| part.layer())
        }
        _ => None,
    };
    own.unwrap_or_else(|| {
        let layer = location.layer().unwrap_or_else(|| module.def(op).name.into());
        if index == 0 { layer } else { format!("{layer}:{index}") }
    })
}
