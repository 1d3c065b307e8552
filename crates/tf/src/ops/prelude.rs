//! The words that rows are written in.

pub use litesmith_ir::def::traits::*;
pub use litesmith_ir::def::{AttrKind, AttrSpec, Effect, Literal, attr, port, types};
pub use litesmith_ir::rewrite::require;
use litesmith_ir::{Analysis, Op};
pub use litesmith_ir::{Fact, Meaning, OpDef, OpRef, Result, ensure, error, rows};
pub use litesmith_ops::indexed::*;
pub use litesmith_ops::movement::*;
pub use litesmith_ops::*;
pub use litesmith_tensor::{DType, Tensor};

pub(super) use super::expr::{Expr, Graph, Results, expand};
pub use super::{Output, Registered};

/// An op as TensorFlow registers it: `Split(split_dim, value) -> output[num_split]: T`.
///
/// `[]` marks a list. An output's type is the first of `a | b` that is an attribute or a type's name.
macro_rules! tf {
    ($name:ident($($input:ident $([$($_list:tt)?])?),*) $(-> $($output:ident $([$($count:ident)?])?: $($ty:ident)|+),+)? $(; $function:expr)?) => {
        OpDef::new(concat!("tf.", stringify!($name)))
            .takes(&[$(tf!(@port $input $([$($_list)?])?)),*])
            .gives(&[$($(tf!(@port $output $([$($count)?])?)),+)?])
            .folds_to(&$crate::ops::CONST)
            .with(&Registered { function: tf!(@function $($function)?), outputs: &[$($(Output {
                name: stringify!($output),
                types: &[$(stringify!($ty)),+],
                count: tf!(@count $($($count)?)?),
            }),+)?] })
    };
    (@port $name:ident) => { port(stringify!($name), types::ANY) };
    (@port $name:ident $_list:tt) => { tf!(@port $name).variadic() };
    (@function) => { None };
    (@function $function:expr) => { $function };
    (@count) => { None };
    (@count $attr:ident) => { Some(stringify!($attr)) };
}

pub(crate) use tf;

pub type Meant = Result<Box<dyn Meaning>>;

pub fn is(meaning: impl Meaning + 'static) -> Meant {
    Ok(Box::new(meaning))
}

pub fn result_dtype(op: OpRef, index: usize) -> Result<DType> {
    let ty = op.result_type(index)?;
    ty.dtype().ok_or_else(|| error!("litesmith cannot compute with {ty}"))
}

/// The type of a result that holds sizes or positions: int32, unless the op is built with another.
pub fn index_dtype(op: OpRef, index: usize) -> DType {
    result_dtype(op, index).unwrap_or(DType::I32)
}

/// The facts of a result that has the type and the shape of an operand.
pub fn like<const OPERAND: usize>(_: &mut Analysis, _: Op, inputs: &[Fact]) -> Result<Vec<Fact>> {
    Ok(vec![inputs[OPERAND].like(inputs[OPERAND].dtype)])
}

/// The facts of a result whose sizes are in the operand `SHAPE`, and whose type is that of the operand `DATA`.
pub fn shaped_by<const SHAPE: usize, const DATA: usize>(
    _: &mut Analysis,
    _: Op,
    inputs: &[Fact],
) -> Result<Vec<Fact>> {
    Fill.infer(&[inputs[SHAPE].clone(), Fact::new(inputs[DATA].dtype, [])])
}

pub const fn int(name: &'static str, default: i64) -> AttrSpec {
    attr(name, AttrKind::I64).or(Literal::Int(default))
}

pub const fn ints(name: &'static str, default: &'static [i64]) -> AttrSpec {
    attr(name, AttrKind::Ints).or(Literal::Ints(default))
}

pub const fn float(name: &'static str, default: f32) -> AttrSpec {
    attr(name, AttrKind::F32).or(Literal::Float(default))
}

pub const fn flag(name: &'static str, default: bool) -> AttrSpec {
    attr(name, AttrKind::Bool).or(Literal::Bool(default))
}

pub const fn text(name: &'static str, default: &'static str) -> AttrSpec {
    attr(name, AttrKind::Str).or(Literal::Str(default))
}

/// One that we carry along without reading it.
pub const fn unread(name: &'static str) -> AttrSpec {
    attr(name, AttrKind::Any).optional()
}
