//! Replica groups that are given by the axes of a mesh of devices.
//!
//! Only collectives use them, which we never compute, so they are kept as StableHLO's text.

use litesmith_ir::bytecode::Entry;
use litesmith_ir::{Attr, Result, error};

/// VHLO and StableHLO store the same fields in different ways.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Portable,
    Plain,
}

#[derive(Clone, Copy)]
pub(super) enum MeshAttr {
    SubAxis,
    AxisRef,
    ReplicaGroups,
    Axis,
    Mesh,
}

impl MeshAttr {
    pub fn with_code(code: u64, layout: Layout) -> Option<Self> {
        use Layout::{Plain, Portable};
        match (layout, code) {
            (Portable, 21) | (Plain, 19) => Some(Self::SubAxis),
            (Portable, 22) | (Plain, 20) => Some(Self::AxisRef),
            (Portable, 23) | (Plain, 18) => Some(Self::ReplicaGroups),
            (Portable, 24) | (Plain, 21) => Some(Self::Axis),
            (Portable, 25) | (Plain, 22) => Some(Self::Mesh),
            _ => None,
        }
    }

    pub fn read(self, entry: &mut Entry, layout: Layout) -> Result<Attr> {
        let text = match self {
            Self::SubAxis => format!("#stablehlo.sub_axis_info<({}){}>", entry.signed()?, entry.signed()?),
            Self::AxisRef => {
                let name = layout.name(entry)?;
                match layout.flagged(entry)? {
                    Some(part) => {
                        format!("#stablehlo.axis_ref<name = {name}, sub_axis_info = {}>", fields(&part)?)
                    }
                    None => format!("#stablehlo.axis_ref<name = {name}>"),
                }
            }
            Self::ReplicaGroups => {
                let mesh = entry.attr()?;
                // VHLO has no symbols.
                let mesh = mesh.as_str().map_or_else(|| mesh.clone(), Attr::symbol);
                let axes = match layout {
                    Layout::Portable => entry.attr()?,
                    Layout::Plain => Attr::array(entry.list(Entry::attr)?),
                };
                format!("#stablehlo.replica_group_mesh_axes<mesh = {mesh}, axes = {axes}>")
            }
            Self::Axis => {
                format!("#stablehlo.mesh_axis<name = {}, size = {}>", layout.name(entry)?, entry.signed()?)
            }
            Self::Mesh => {
                let axes = entry.attr()?;
                let axes = axes.as_array().ok_or_else(|| error!("the axes of a mesh are not a list"))?;
                let axes =
                    axes.iter().map(|axis| Ok(format!("<{}>", fields(axis)?))).collect::<Result<Vec<_>>>()?;
                let devices = match layout {
                    Layout::Portable => entry.optional_attr()?,
                    Layout::Plain => layout.flagged(entry)?,
                };
                let devices = devices.map(|ids| format!(", device_ids={ids}")).unwrap_or_default();
                format!("#stablehlo.mesh<axes=[{}]{devices}>", axes.join(", "))
            }
        };
        Ok(Attr::Opaque(text.into()))
    }
}

impl Layout {
    fn name(self, entry: &mut Entry) -> Result<Attr> {
        match self {
            Self::Portable => entry.attr(),
            Self::Plain => entry.string().map(Attr::Str),
        }
    }

    /// An attribute after a flag that says whether there is one.
    fn flagged(self, entry: &mut Entry) -> Result<Option<Attr>> {
        let flag = match self {
            Self::Portable => entry.number()?,
            Self::Plain => entry.bits(8)?,
        };
        (flag != 0).then(|| entry.attr()).transpose()
    }
}

/// The text between an attribute's angle brackets, which is all that it shows inside another.
fn fields(attr: &Attr) -> Result<&str> {
    let inner = match attr {
        Attr::Opaque(text) => text.split_once('<').and_then(|(_, rest)| rest.strip_suffix('>')),
        _ => None,
    };
    inner.ok_or_else(|| error!("a part of a mesh is of the wrong kind"))
}
