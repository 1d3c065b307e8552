//! The part of a row that is LiteRT's own: the op's encoding, its versions, its kernel's limits, and devices.

mod demand;
mod devices;
mod version;

pub(crate) use demand::check_limits;
pub use demand::{Demand, check_class};
pub use devices::{Devices, Kernel, NEWEST, Records};
use litesmith_ir::OpDef;
use litesmith_ir::def::{AttrKind, AttrSpec};
use litesmith_tensor::DType;
pub use version::{FIRST_RELEASE, Feature, Release, When, since, version};

pub struct Builtin {
    /// Its value in the schema's `BuiltinOperator`.
    pub code: i32,
    pub options: Options,
    /// The release that has its first version.
    pub since: Release,
    pub features: &'static [Feature],
    pub demands: &'static [Demand],
    /// The operands that the kernel updates in place from one call to the next.
    pub states: &'static [usize],
    /// Whether the kernel insists on its third operand, the bias. The writer supplies zeros.
    pub needs_bias: bool,
    /// Options that follow from the op's types, and so have no attribute.
    pub derived: &'static [(u16, Derived)],
    /// The options whose encoding is not the usual one for their attribute's kind.
    pub wires: &'static [(u16, Wire)],
    /// The options that the schema sets to 1 when they are left out. All others are 0.
    pub ones: &'static [u16],
    pub devices: Devices,
}

/// The table of an op's options, by its number in one of the schema's two unions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Options {
    None,
    First(u8),
    Second(u8),
}

#[derive(Clone, Copy, Debug)]
pub enum Derived {
    /// The element type of this result.
    ResultType(usize),
    /// The index of the subgraph that this region becomes.
    Region(usize),
}

/// How an attribute lies in the table of options.
#[derive(Clone, Copy, Debug)]
pub enum Wire {
    Bool,
    Int,
    Long,
    Float,
    /// A byte: the position among these.
    Case(&'static [&'static str]),
    /// A byte from `TensorType`.
    ElementType,
    Text,
    Ints(DType),
    Floats,
    /// The index of a function's subgraph.
    Function,
    Functions,
}

pub(crate) const fn builtin(code: i32, since: Release) -> Builtin {
    Builtin {
        code,
        options: Options::None,
        since,
        features: &[],
        demands: &[],
        states: &[],
        needs_bias: false,
        derived: &[],
        wires: &[],
        ones: &[],
        devices: Devices::NONE,
    }
}

impl Builtin {
    /// `None` for constants and the other ops that no kernel runs.
    pub fn of(def: &OpDef) -> Option<&'static Self> {
        def.extra()
    }

    /// [`Builtin::states`], for an op of any dialect.
    pub fn states_of(def: &OpDef) -> &'static [usize] {
        Self::of(def).map_or(&[], |builtin| builtin.states)
    }

    pub fn wire(&self, spec: &AttrSpec) -> Wire {
        let special = self.wires.iter().find(|&&(slot, _)| Some(slot) == spec.field);
        special.map(|&(_, wire)| wire).unwrap_or(match spec.kind {
            AttrKind::Bool => Wire::Bool,
            AttrKind::I32 => Wire::Int,
            AttrKind::I64 => Wire::Long,
            AttrKind::F32 => Wire::Float,
            AttrKind::Enum(cases) | AttrKind::Keyword(_, cases) => Wire::Case(cases),
            AttrKind::Type => Wire::ElementType,
            AttrKind::Symbol | AttrKind::SymbolName => Wire::Function,
            AttrKind::Ints if matches!(self.options, Options::Second(_)) => Wire::Ints(DType::I64),
            AttrKind::Ints => Wire::Ints(DType::I32),
            _ => Wire::Text,
        })
    }

    pub(crate) const fn options(self, table: u8) -> Self {
        Self { options: Options::First(table), ..self }
    }

    pub(crate) const fn options_2(self, table: u8) -> Self {
        Self { options: Options::Second(table), ..self }
    }

    pub(crate) const fn features(self, features: &'static [Feature]) -> Self {
        Self { features, ..self }
    }

    pub(crate) const fn demands(self, demands: &'static [Demand]) -> Self {
        Self { demands, ..self }
    }

    pub(crate) const fn states(self, states: &'static [usize]) -> Self {
        Self { states, ..self }
    }

    pub(crate) const fn needing_bias(self) -> Self {
        Self { needs_bias: true, ..self }
    }

    pub(crate) const fn derived(self, derived: &'static [(u16, Derived)]) -> Self {
        Self { derived, ..self }
    }

    pub(crate) const fn wires(self, wires: &'static [(u16, Wire)]) -> Self {
        Self { wires, ..self }
    }

    pub(crate) const fn ones(self, ones: &'static [u16]) -> Self {
        Self { ones, ..self }
    }
}
