//! How bytecode stores the attributes and types of these dialects. VHLO's come out as StableHLO's.

use litesmith_ir::bytecode::{self, Encoding, Entry, Properties};
use litesmith_ir::{Attr, Attrs, Result, Type, TypeKind, attrs};

use super::mesh::{Layout, MeshAttr};
use crate::attrs::{COMPARISON, DIRECTION, Family, Field, KINDS, Kind, bounds};

pub(super) static ENCODINGS: &[Encoding] = &[
    Encoding { dialect: "vhlo", attr: portable_attr, ty: portable_type, properties: super::vhlo::properties },
    Encoding { dialect: "stablehlo", attr: plain_attr, ty: plain_type, properties: |_| Properties::OfRow },
    Encoding { dialect: "mhlo", attr: plain_attr, ty: plain_type, properties: |_| Properties::OfRow },
    Encoding { dialect: "chlo", attr: chlo_attr, ty: plain_type, properties: |_| Properties::OfRow },
    // Sharding annotations mean nothing on one device.
    Encoding {
        dialect: "sdy",
        attr: |_| Ok(Attr::Unit),
        ty: plain_type,
        properties: |_| Properties::Ignored,
    },
];

fn read_kind(entry: &mut Entry, kind: &Kind) -> Result<Attr> {
    let family = entry.dialect.parse().unwrap_or(Family::Stablehlo);
    if kind.fields.is_empty() {
        let number = entry.number()?;
        let case = kind.members.get(number as usize).ok_or_else(|| entry.unknown(kind.names[0], number))?;
        return Ok(kind.make(family, attrs!["value" => *case]));
    }
    let mut fields = Attrs::new();
    for (&name, field) in kind.members.iter().zip(kind.fields) {
        let value = match field {
            Field::Int => entry.signed()?.into(),
            Field::Ints => Attr::array(entry.signed_list()?),
            Field::Bool => (entry.bits(8)? != 0).into(),
            Field::Float => entry.double()?.into(),
            Field::Type => entry.ty()?.into(),
            Field::Attr => entry.attr()?,
        };
        fields.set(name, value);
    }
    Ok(kind.make(family, fields))
}

fn plain_attr(entry: &mut Entry) -> Result<Attr> {
    let code = entry.number()?;
    if let Some(part) = MeshAttr::with_code(code, Layout::Plain).filter(|_| entry.dialect == "stablehlo") {
        return part.read(entry, Layout::Plain);
    }
    match KINDS.iter().find(|kind| kind.codes.0 == code) {
        Some(kind) => read_kind(entry, kind),
        None if code == 13 => Ok(bounds(&entry.signed_list()?)),
        None => Err(entry.unknown("attribute", code)),
    }
}

fn chlo_attr(entry: &mut Entry) -> Result<Attr> {
    match entry.number()? {
        0 => read_kind(entry, &DIRECTION),
        1 => read_kind(entry, &COMPARISON),
        code => Err(entry.unknown("attribute", code)),
    }
}

fn plain_type(entry: &mut Entry) -> Result<Type> {
    match entry.number()? {
        0 => entry.type_named(&format!("!{}.token", entry.dialect)),
        1 if entry.dialect == "stablehlo" => Ok(Type::dialect("stablehlo.future", entry.list(Entry::ty)?)),
        code => Err(entry.unknown("type", code)),
    }
}

fn portable_attr(entry: &mut Entry) -> Result<Attr> {
    Ok(match entry.number()? {
        1 => Attr::array(entry.list(Entry::attr)?),
        2 => (entry.number()? != 0).into(),
        5 => (entry.number()? as i32).into(),
        6 => entry.dictionary()?,
        8 => bytecode::float(entry)?,
        9 => bytecode::integer(entry)?,
        14 => Attr::Str(entry.string()?),
        15 => bytecode::elements(entry.ty()?, entry.blob()?)?,
        17 => entry.ty()?.into(),
        18 => bounds(&entry.signed_list()?),
        code if let Some(part) = MeshAttr::with_code(code, Layout::Portable) => {
            part.read(entry, Layout::Portable)?
        }
        code => {
            let kind = KINDS.iter().find(|kind| kind.codes.1 == Some(code));
            read_kind(entry, kind.ok_or_else(|| entry.unknown("attribute", code))?)?
        }
    })
}

/// VHLO's types that have no parameters, by number.
#[rustfmt::skip]
const PLAIN_TYPES: [&str; 41] = [
    "i1", "", "bf16", "f16", "f32", "f64", "f8E4M3FN", "f8E5M2", "", "index",
    "i4", "i8", "i16", "i32", "i64", "ui4", "ui8", "ui16", "ui32", "ui64",
    "", "", "!stablehlo.token", "", "", "", "!shape.witness", "f8E4M3FNUZ", "f8E5M2FNUZ", "f8E4M3B11FNUZ",
    "", "i2", "ui2", "none", "tf32", "f8E4M3", "f8E3M4", "f4E2M1FN", "f6E2M3FN", "f6E3M2FN",
    "f8E8M0FNU",
];

fn portable_type(entry: &mut Entry) -> Result<Type> {
    Ok(match entry.number()? {
        1 => Type::new(TypeKind::Complex(entry.ty()?)),
        8 => Type::function(entry.list(Entry::ty)?, entry.list(Entry::ty)?),
        code @ (20 | 21) => bytecode::tensor_type(entry, code == 21)?,
        23 => Type::new(TypeKind::Tuple(entry.list(Entry::ty)?)),
        code @ (24 | 30) => bytecode::quantized_type(entry, code == 30)?,
        25 => Type::unranked(entry.ty()?),
        41 => {
            let buffer = bytecode::tensor_type(entry, false)?.to_string().replacen("tensor", "memref", 1);
            entry.type_named(&buffer)?
        }
        42 => Type::dialect("stablehlo.future", entry.list(Entry::ty)?),
        code => {
            entry.type_named(PLAIN_TYPES.get(code as usize).ok_or_else(|| entry.unknown("type", code))?)?
        }
    })
}
