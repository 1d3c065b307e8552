//! The text form of a GraphDef, which is made from the binary one.
//!
//! `prost-reflect` prints a repeated field as one list, `node: [{…}, {…}]`. TensorFlow prints `node {…}` for each
//! element, and that is what tools and tests which read these files by line expect.

use std::fmt::Write;

use prost::encoding::{WireType, decode_key, decode_varint};
use prost_reflect::{Kind, MessageDescriptor};

use super::fields::{GRAPH, data_type_name};

/// `binary` is a GraphDef that we encoded.
pub fn graph_to_text(binary: &[u8]) -> String {
    let mut text = String::new();
    message(&GRAPH.message("GraphDef"), binary, 0, &mut text).expect("our own encoding is well formed");
    text
}

fn message(descriptor: &MessageDescriptor, mut bytes: &[u8], depth: usize, text: &mut String) -> Option<()> {
    let indent = "  ".repeat(depth);
    // A number that is zero is left out of a map's entry, but the text form shows both halves.
    let is_map_entry = descriptor.get_field_by_name("key").is_some();
    let zeros = |tags: std::ops::Range<u32>, text: &mut String| {
        for field in descriptor.fields() {
            if is_map_entry && tags.contains(&field.number()) && field.kind() == Kind::Int64 {
                _ = writeln!(text, "{indent}{}: 0", field.name());
            }
        }
    };
    let mut next_tag = 1;
    while !bytes.is_empty() {
        let (tag, wire) = decode_key(&mut bytes).ok()?;
        zeros(std::mem::replace(&mut next_tag, tag + 1)..tag, text);
        let field = descriptor.get_field(tag)?;
        let name = field.name();
        let kind = &field.kind();
        if wire != WireType::LengthDelimited {
            writeln!(text, "{indent}{name}: {}", number(kind, &mut bytes)?).ok()?;
            continue;
        }
        let len = decode_varint(&mut bytes).ok()? as usize;
        let mut value = bytes.split_off(..len)?;
        match kind {
            Kind::Message(inner) => {
                writeln!(text, "{indent}{name} {{").ok()?;
                message(inner, value, depth + 1, text)?;
                writeln!(text, "{indent}}}").ok()?;
            }
            Kind::Bytes => writeln!(text, "{indent}{name}: \"{}\"", escaped(value)).ok()?,
            _ => {
                while !value.is_empty() {
                    writeln!(text, "{indent}{name}: {}", number(kind, &mut value)?).ok()?;
                }
            }
        }
    }
    zeros(next_tag..u32::MAX, text);
    Some(())
}

fn number(kind: &Kind, bytes: &mut &[u8]) -> Option<String> {
    Some(match kind {
        Kind::Float => f32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?).to_string(),
        Kind::Double => f64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?).to_string(),
        Kind::Bool => (decode_varint(bytes).ok()? != 0).to_string(),
        Kind::Uint64 => decode_varint(bytes).ok()?.to_string(),
        Kind::Enum(_) => data_type_name(decode_varint(bytes).ok()? as usize)?,
        _ => (decode_varint(bytes).ok()? as i64).to_string(),
    })
}

fn escaped(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        _ = match byte {
            b'\n' | b'\r' | b'\t' | b' '..=b'~' => write!(text, "{}", byte.escape_ascii()),
            _ => write!(text, "\\{byte:03o}"),
        };
    }
    text
}
