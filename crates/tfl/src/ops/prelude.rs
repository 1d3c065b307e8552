//! The words that rows are written in.

pub use litesmith_ir::def::traits::*;
pub use litesmith_ir::def::types::*;
pub use litesmith_ir::def::{
    AttrKind, AttrSpec, AxisRule, Effect, FixedRange, Literal, Port, QuantRule, attr, port,
};
pub use litesmith_ir::{Meaning, OpDef, OpRef, Result, bail, ensure, error, rows, views};
pub use litesmith_ops::indexed::*;
pub use litesmith_ops::movement::*;
pub use litesmith_ops::*;
pub use litesmith_tensor::DType;

pub(crate) use super::adapted::Adapted;
pub use super::fused::{ACTIVATION, Fused};
pub(crate) use super::limits::{
    self, BLOCKWISE, COMPARABLE_ON_MICRO, FIXED_SECOND, GPU_BINARY, GPU_COMPARISON, MICRO_CASTABLE, MOVABLE,
    NIBBLES_WITH_BYTES, ON_GPU, PLAIN_INTEGERS, SIGNED, ethos, gpu, memory, micro,
};
pub(crate) use super::{checks, integer};
pub use crate::builtin::Demand::*;
pub use crate::builtin::When::*;
pub(crate) use crate::builtin::builtin;
pub use crate::builtin::{Demand, Derived, Feature, NEWEST, When, Wire, since, version};
pub use crate::passes::support::has_many_scales;

/// The widths of quantized activations.
pub const Q8: Types = QI8 | QU8;
pub const Q: Types = Q8 | QI16;
/// By storage, quantized or not.
pub const INT4: Types = I4 | QI4;
pub const INT8: Types = I8 | QI8;
pub const UINT8: Types = U8 | QU8;
pub const INT16: Types = I16 | QI16;
/// What nearly every kernel that only moves elements takes.
pub const COMMON: Types = F32 | I32 | I64 | INT8 | UINT8 | INT16;

/// The usual history: 8-bit integers came in one release, and 16-bit ones in another.
pub const V2_INT8: Feature = version(2, since(1, 14), In(0, INT8));
pub const V3_INT16: Feature = version(3, since(2, 3), In(0, INT16));

pub const fn tfl(name: &'static str) -> OpDef {
    OpDef::new(name).limits(crate::builtin::check_limits)
}

pub type Meant = Result<Box<dyn Meaning>>;

pub fn is(meaning: impl Meaning + 'static) -> Meant {
    Ok(Box::new(meaning))
}

pub fn fused(op: OpRef) -> Result<Activation> {
    Activation::from_name(op.str(ACTIVATION)?)
}

pub fn result_dtype(op: OpRef) -> Result<DType> {
    let ty = op.result_type(0)?;
    ty.dtype().ok_or_else(|| error!("litesmith cannot compute with {ty}"))
}

/// The type of a result that holds sizes or positions: int32, unless the op is built with another.
pub fn index_dtype(op: OpRef, result: usize) -> DType {
    op.result_type(result).ok().and_then(|ty| ty.dtype()).unwrap_or(DType::I32)
}

pub const fn activation(field: u16) -> AttrSpec {
    choice(ACTIVATION, <Fused as strum::VariantNames>::VARIANTS, field)
}

pub const fn padding(field: u16) -> AttrSpec {
    attr("padding", AttrKind::Enum(&["SAME", "VALID"])).field(field)
}

/// The cases come in the schema's order, and builders fill in the first.
pub const fn choice(name: &'static str, cases: &'static [&'static str], field: u16) -> AttrSpec {
    attr(name, AttrKind::Enum(cases)).usually(Literal::Str(cases[0])).field(field)
}

pub const fn function(name: &'static str, field: u16) -> AttrSpec {
    attr(name, AttrKind::Symbol).field(field)
}

pub const fn int(name: &'static str, field: u16) -> AttrSpec {
    attr(name, AttrKind::I32).field(field)
}

/// A stride or a dilation.
pub const fn step(name: &'static str, field: u16) -> AttrSpec {
    int(name, field).usually(Literal::Int(1)).at_least(1)
}

pub const fn float(name: &'static str, field: u16) -> AttrSpec {
    attr(name, AttrKind::F32).field(field)
}

/// A required boolean that builders may leave out.
pub const fn flag(name: &'static str, field: u16) -> AttrSpec {
    attr(name, AttrKind::Bool).usually(Literal::Bool(false)).field(field)
}

pub const fn asymmetric_inputs(field: u16) -> AttrSpec {
    flag("asymmetric_quantize_inputs", field).optional()
}

/// The width of the sums in a 16-bit kernel.
pub const fn bias_type(field: u16) -> AttrSpec {
    attr("quantized_bias_type", AttrKind::Type).optional().field(field)
}

/// An element-wise op of one operand.
macro_rules! unary {
    ($name:literal, $types:expr) => {
        tfl($name).takes(&[port("x", $types)]).gives(&[port("y", $types)]).traits(ELEMENTWISE)
    };
}

/// An element-wise op of two operands.
macro_rules! binary {
    ($name:literal, $types:expr) => {
        binary!($name, $types => $types)
    };
    ($name:literal, $operands:expr => $result:expr) => {
        tfl($name)
            .takes(&[port("lhs", $operands), port("rhs", $operands)])
            .gives(&[port("output", $result)])
            .traits(ELEMENTWISE)
    };
}

/// As [`binary`], with the short text form.
macro_rules! short {
    ($($row:tt)*) => {
        binary!($($row)*).syntax(crate::syntax::parse_binary, crate::syntax::print_binary)
    };
}

/// An op whose result holds elements of its first operand, `input`.
macro_rules! moves {
    ($name:literal, $types:expr, $ranks:expr $(, $more:expr)*) => {
        tfl($name)
            .takes(&[Port { ranks: $ranks, ..port("input", $types) } $(, $more)*])
            .gives(&[port("output", $types)])
            .quant(QuantRule::SameScale)
    };
}

pub(crate) use {binary, moves, short, unary};

pub const ANY_RANK: std::ops::RangeInclusive<usize> = 0..=usize::MAX;
