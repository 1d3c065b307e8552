//! Declaring the messages that are read or written as text, without `.proto` files.

use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumValueDescriptorProto, FieldDescriptorProto, FileDescriptorProto,
};
use prost_reflect::{DescriptorPool, MessageDescriptor};

use super::fields::{REFERENCE_OFFSET, data_type_name};

/// The type of a field that holds a message which we do not read. Its name must be that of no other field.
pub(super) const SKIPPED: &str = "Skipped";

/// A field's name, its type, which is in brackets if it repeats, and its number.
pub type Field = (&'static str, &'static str, i32);

pub struct Schema(DescriptorPool);

/// Declares a [`Schema`] that is built on first use. Besides its own messages, a field's type may be a scalar,
/// `DataType` or `Skipped`. A map is a list of entries, which keeps their order.
#[macro_export]
macro_rules! proto_schema {
    ($visibility:vis $schema:ident: $($message:ident { $($field:ident: $ty:tt = $number:literal),* })*) => {
        $visibility static $schema: std::sync::LazyLock<$crate::proto::Schema> = std::sync::LazyLock::new(|| {
            $crate::proto::Schema::new(&[
                $((stringify!($message), &[$((stringify!($field), stringify!($ty), $number)),*])),*
            ])
        });
    };
}

impl Schema {
    pub fn new(messages: &[(&str, &[Field])]) -> Self {
        let messages = messages.iter().chain(&[(SKIPPED, &[] as &[Field])]);
        let messages = messages.map(|&(name, fields)| DescriptorProto {
            name: Some(name.into()),
            field: fields.iter().map(field_descriptor).collect(),
            ..Default::default()
        });
        // The default syntax is proto2, where a field that is set to zero stays set, as a `oneof` needs.
        let file = FileDescriptorProto {
            name: Some("schema".into()),
            message_type: messages.collect(),
            enum_type: vec![data_type_descriptor()],
            ..Default::default()
        };
        let mut pool = DescriptorPool::new();
        pool.add_file_descriptor_proto(file).expect("the declarations are fixed");
        Self(pool)
    }

    pub fn message(&self, name: &str) -> MessageDescriptor {
        self.0.get_message_by_name(name).expect("the message is declared")
    }
}

fn field_descriptor(&(name, ty, number): &Field) -> FieldDescriptorProto {
    let label = if ty.starts_with('[') { Label::Repeated } else { Label::Optional };
    let ty = ty.trim_matches(['[', ' ', ']']);
    let scalar = Type::from_str_name(&format!("TYPE_{}", ty.to_uppercase()));
    FieldDescriptorProto {
        name: Some(name.into()),
        number: Some(number),
        label: Some(label.into()),
        r#type: scalar.map(Into::into),
        type_name: scalar.is_none().then(|| format!(".{ty}")),
        ..Default::default()
    }
}

fn data_type_descriptor() -> EnumDescriptorProto {
    let values = (0..2 * REFERENCE_OFFSET).filter(|&code| code != REFERENCE_OFFSET).filter_map(|code| {
        let name = data_type_name(code)?;
        Some(EnumValueDescriptorProto { name: Some(name), number: Some(code as i32), options: None })
    });
    EnumDescriptorProto { name: Some("DataType".into()), value: values.collect(), ..Default::default() }
}
