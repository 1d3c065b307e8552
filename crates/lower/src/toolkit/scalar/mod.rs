//! Each element-wise function, in terms of LiteRT's kernels.

mod complex;
mod float;
mod integer;
pub mod special;

use litesmith_ir::rewrite::{Match, Miss, expect};
use litesmith_ops::{BinaryFn, Compare, Relation, Unary};
use litesmith_tensor::DType;

pub use self::complex::{from_parts, parts};
pub use self::float::{order_key, reduce_precision};
use super::term::Term;

/// The result may be of a wider type than `x`, as may that of [`binary`].
pub fn unary(function: Unary, x: Term) -> Match<Term> {
    match x.dtype {
        DType::C64 => complex::unary(function, x),
        dtype if dtype.is_float() => float::unary(function, x.widened()),
        _ => integer::unary(function, x),
    }
}

pub fn binary<'e>(function: BinaryFn, a: Term<'e>, b: Term<'e>) -> Match<Term<'e>> {
    use BinaryFn::*;
    Ok(match (a.dtype, function) {
        (DType::C64, _) => complex::binary(function, a, b)?,
        (DType::Bool, And | Mul | Min) => a & b,
        (DType::Bool, Or | Add | Max) => a | b,
        (DType::Bool, Xor) => a.ne(b),
        (_, Add) => a + b,
        (_, Sub) => a - b,
        (_, Mul) => a * b,
        (_, Max) => a.max(b),
        (_, Min) => a.min(b),
        (dtype, _) if dtype.is_float() => float::binary(function, a.widened(), b.widened())?,
        _ => integer::binary(function, a, b)?,
    })
}

pub fn compare<'e>(compare: Compare, mut a: Term<'e>, mut b: Term<'e>) -> Match<Term<'e>> {
    expect(!a.dtype.is_complex())?;
    if compare.total_order && a.dtype.is_float() {
        (a, b) = (order_key(a)?, order_key(b)?);
    }
    Ok(match compare.relation {
        Relation::Equal => a.eq(b),
        Relation::NotEqual => a.ne(b),
        Relation::Less => a.lt(b),
        Relation::LessEqual => a.le(b),
        Relation::Greater => a.gt(b),
        Relation::GreaterEqual => a.ge(b),
    })
}

fn lacks<T>(dtype: DType) -> Match<T> {
    Err(Miss::because(format!("LiteRT's ops cannot compute it for {dtype}")))
}
