//! An op's attributes as its table of options.

use litesmith_ir::{Attr, OpRef, Result, error};
use litesmith_tensor::DType;

use super::Writer;
use super::builder::Field;
use crate::builtin::{Builtin, Derived, Options, Wire};
use crate::file::schema::{operator, type_code};

impl Writer<'_> {
    /// The two fields of an operator that hold its options. `subgraphs` are those of its regions.
    pub(super) fn options(
        &mut self,
        op: OpRef,
        builtin: &Builtin,
        subgraphs: &[i32],
    ) -> Result<[(u16, Field); 2]> {
        let (table, type_slot, table_slot) = match builtin.options {
            Options::None => return Ok([(0, Field::Absent); 2]),
            Options::First(table) => (table, operator::BUILTIN_OPTIONS_TYPE, operator::BUILTIN_OPTIONS),
            Options::Second(table) => (table, operator::BUILTIN_OPTIONS2_TYPE, operator::BUILTIN_OPTIONS2),
        };
        let mut fields = Vec::new();
        for spec in op.def().attrs {
            let (Some(slot), Some(value)) = (spec.field, op.attr_or_default(spec.name)) else { continue };
            let field = self.option(builtin.wire(spec), &value)?;
            let field = field.ok_or_else(|| error!("a file cannot hold {value} as `{}`", spec.name))?;
            fields.push((slot, field.unless(builtin.ones.contains(&slot).into())));
        }
        for &(slot, derived) in builtin.derived {
            let empty = || error!("a region is empty");
            fields.push((
                slot,
                match derived {
                    Derived::ResultType(index) => Field::Byte(type_code(op.result_type(index)?)?),
                    Derived::Region(index) => Field::Int(*subgraphs.get(index).ok_or_else(empty)?),
                },
            ));
        }
        Ok([(type_slot, Field::Byte(table)), (table_slot, self.builder.shared_child(&fields))])
    }

    /// `None` if the value is not of the wire's kind.
    fn option(&mut self, wire: Wire, value: &Attr) -> Result<Option<Field>> {
        let function =
            |name: &Attr| self.function_index(name.as_symbol().or(name.as_str()).unwrap_or_default());
        Ok(match wire {
            Wire::Bool => value.as_bool().map(|value| Field::Byte(value.into())),
            Wire::Int => value.as_int().map(|value| Field::Int(value as i32)),
            Wire::Long => value.as_int().map(Field::Long),
            Wire::Float => value.as_float().map(|value| Field::Float(value as f32)),
            Wire::Case(cases) => {
                let case = value.as_str().or(value.as_enum());
                cases.iter().position(|&own| Some(own) == case).map(|index| Field::Byte(index as u8))
            }
            Wire::ElementType => value.as_type().map(type_code).transpose()?.map(Field::Byte),
            Wire::Text => value.as_bytes().map(|bytes| self.builder.text(bytes)),
            Wire::Function => Some(Field::Int(function(value)?)),
            Wire::Functions => {
                let indices =
                    value.as_array().map(|names| names.iter().map(function).collect::<Result<Vec<_>>>());
                indices.transpose()?.map(|indices| self.builder.vector(&indices))
            }
            Wire::Floats => {
                let float = |item: &Attr| Some(item.as_float()? as f32);
                let floats =
                    value.as_array().and_then(|items| items.iter().map(float).collect::<Option<Vec<_>>>());
                floats.map(|floats| self.builder.vector(&floats))
            }
            Wire::Ints(dtype) => value.as_ints().map(|ints| match dtype {
                DType::I64 => self.builder.vector(&ints),
                DType::I32 => self.builder.vector(&ints.iter().map(|&int| int as i32).collect::<Vec<_>>()),
                _ => self.builder.vector(&ints.iter().map(|&int| int as u8).collect::<Vec<_>>()),
            }),
        })
    }
}
