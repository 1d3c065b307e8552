//! Sizes and other Python numbers that a program computes, and its checks on them.
//!
//! Integers are int32 scalars, unless they come from a tensor. Floats are float64, which LiteRT lacks: those that
//! are not constant are computed in float32.

use litesmith_ir::rewrite::{Match, require};
use litesmith_lower::toolkit::scalar::binary;
use litesmith_lower::toolkit::term::{Term, product};
use litesmith_ops::BinaryFn;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::FAILED_CHECK;
use super::arithmetic::floor_divide;
use super::call::{Call, narrowed};
use super::table::{Row, many, one};

pub static ROWS: &[Row] = &[
    one(&["sym_size"], |c| Ok(c.x()?.dim(c.along(None)?.1)?.term(c.e))),
    one(&["sym_numel"], |c| Ok(product(&c.x()?.dims()?).term(c.e))),
    one(&["item", "_local_scalar_dense", "is_nonzero"], |c| c.x()?.reshape(&[])),
    many(&["_assert_scalar"], |c| {
        c.ignore(&["assert_msg"]);
        require(c.known("self") != Some(0.0), FAILED_CHECK).map(|()| Vec::new())
    }),
    one(&["_operator.add"], |c| pair(c).map(|(a, b)| a + b)),
    one(&["_operator.sub"], |c| pair(c).map(|(a, b)| a - b)),
    one(&["_operator.mul"], |c| pair(c).map(|(a, b)| a * b)),
    one(&["_operator.truediv"], |c| {
        let dtype = float_type(c, &["a", "b"]);
        Ok(c.term_as("a", dtype)? / c.term_as("b", dtype)?)
    }),
    one(&["_operator.floordiv"], |c| pair(c).and_then(|(a, b)| floor_divide(a, b))),
    one(&["_operator.mod"], |c| pair(c).map(|(a, b)| a.floor_mod(b))),
    one(&["_operator.pow"], |c| pair(c).map(|(a, b)| a.pow(b))),
    one(&["_operator.neg"], |c| Ok(-single(c)?)),
    one(&["_operator.pos", "sym_float"], single),
    one(&["_operator.eq"], |c| pair(c).map(|(a, b)| a.eq(b))),
    one(&["_operator.ne"], |c| pair(c).map(|(a, b)| a.ne(b))),
    one(&["_operator.lt"], |c| pair(c).map(|(a, b)| a.lt(b))),
    one(&["_operator.le"], |c| pair(c).map(|(a, b)| a.le(b))),
    one(&["_operator.gt"], |c| pair(c).map(|(a, b)| a.gt(b))),
    one(&["_operator.ge"], |c| pair(c).map(|(a, b)| a.ge(b))),
    one(&["_operator.and_"], |c| pair(c).and_then(|(a, b)| binary(BinaryFn::And, a, b))),
    one(&["_operator.or_"], |c| pair(c).and_then(|(a, b)| binary(BinaryFn::Or, a, b))),
    one(&["_operator.lshift"], |c| pair(c).and_then(|(a, b)| binary(BinaryFn::ShiftLeft, a, b))),
    one(&["_operator.rshift"], |c| pair(c).and_then(|(a, b)| binary(BinaryFn::ShiftRightArithmetic, a, b))),
    one(&["sym_max"], |c| pair(c).map(|(a, b)| a.max(b))),
    one(&["sym_min"], |c| pair(c).map(|(a, b)| a.min(b))),
    one(&["sym_not"], |c| Ok(!single(c)?)),
    one(&["sym_ite"], |c| Ok(c.term("t")?.when(c.term_as("b", DType::Bool)?, c.term("f")?))),
    one(&["sym_sqrt", "_sym_sqrt"], |c| Ok(c.term_as("a", float_type(c, &["a"]))?.sqrt())),
    one(&["math.trunc", "sym_int"], |c| {
        let x = single(c)?;
        require(
            !x.dtype.is_float() || rounds_alike(x),
            "it rounds a float64 product, whose factors must be known",
        )?;
        Ok(x)
    }),
];

fn float_type(c: &Call, names: &[&'static str]) -> DType {
    if names.iter().all(|name| c.known(name).is_some()) { DType::F64 } else { DType::F32 }
}

fn single<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    c.tensor(c.either(&["a", "x"])).map(narrowed)
}

fn pair<'e>(c: &Call<'e>) -> Match<(Term<'e>, Term<'e>)> {
    let is_wide = |name| c.known(name).is_some_and(|value| value.abs() > i32::MAX.into());
    let has_wide_operand = c.operands.iter().any(|&operand| narrowed(operand).dtype == DType::I64);
    let dtype = match c.promoted(&["a", "b"])? {
        DType::F32 => float_type(c, &["a", "b"]),
        DType::I64 if !has_wide_operand && !is_wide("a") && !is_wide("b") && c.dtype()? != DType::I64 => {
            DType::I32
        }
        dtype => dtype,
    };
    Ok((c.term_as("a", dtype)?, c.term_as("b", dtype)?))
}

/// Whether float32 is sure to have the whole part that Python's float64 has. A product with 0.7 need not.
fn rounds_alike(x: Term) -> bool {
    /// A size times a multiple of this has all its bits in float32.
    const STEP: f64 = 1.0 / 256.0;
    let is_exact = |factor: Term| match factor.uniform() {
        Some(value) => (value / STEP).fract() == 0.0,
        None => factor.made_by(&tfl::CAST).is_ok_and(|[source]| source.dtype.is_integer()),
    };
    let factors = x.made_by::<2>(&tfl::MUL).or_else(|_| x.made_by(&tfl::DIV)).ok();
    let is_computed = [&tfl::ADD, &tfl::SUB, &tfl::POW].into_iter().any(|def| x.made_by::<2>(def).is_ok());
    !is_computed && factors.is_none_or(|factors| factors.into_iter().all(is_exact))
}
