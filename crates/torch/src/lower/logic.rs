//! Comparisons, logic, bits and selection.

use litesmith_ir::rewrite::Match;
use litesmith_lower::toolkit::scalar;
use litesmith_lower::toolkit::term::Term;
use litesmith_ops::{BinaryFn, Compare, Relation, Unary};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::arithmetic::apply;
use super::call::Call;
use super::indexing::nonzero_columns;
use super::math::has_sign_bit;
use super::table::{Row, many, one};

pub static ROWS: &[Row] = &[
    one(&["eq"], |c| compare(c, Relation::Equal)),
    one(&["ne", "not_equal"], |c| compare(c, Relation::NotEqual)),
    one(&["lt", "less"], |c| compare(c, Relation::Less)),
    one(&["le", "less_equal"], |c| compare(c, Relation::LessEqual)),
    one(&["gt", "greater"], |c| compare(c, Relation::Greater)),
    one(&["ge", "greater_equal"], |c| compare(c, Relation::GreaterEqual)),
    one(&["isclose"], is_close),
    one(&["allclose"], |c| is_close(c)?.flatten()?.reduce(&tfl::REDUCE_ALL, &[0])),
    one(&["isnan"], |c| Ok(c.x()?.is_nan())),
    one(&["isfinite"], |c| classify(c, Unary::IsFinite)),
    one(&["isinf"], |c| classify(c, Unary::IsInf)),
    one(&["isposinf"], |c| classify(c, Unary::IsPosInf)),
    one(&["isneginf"], |c| classify(c, Unary::IsNegInf)),
    one(&["isreal"], |c| match c.x()? {
        z if z.dtype.is_complex() => Ok(scalar::parts(z)?[1].eq(0.0)),
        x => c.e.number(DType::Bool, 1.0).broadcast(&x.dims()?),
    }),
    one(&["signbit"], |c| has_sign_bit(c.x()?)),
    one(&["isin"], |c| {
        let (elements, listed) =
            c.pair(c.either(&["elements", "element"]), c.either(&["test_elements", "test_element"]))?;
        let rank = elements.rank()?;
        let is_in = elements.with_axis(rank)?.eq(listed.flatten()?).reduce(&tfl::REDUCE_ANY, &[rank])?;
        Ok(if c.flag("invert", false)? { !is_in } else { is_in })
    }),
    one(&["logical_not"], |c| Ok(!c.term_as("self", DType::Bool)?)),
    one(&["logical_and"], |c| logical(c, BinaryFn::And)),
    one(&["logical_or"], |c| logical(c, BinaryFn::Or)),
    one(&["logical_xor"], |c| logical(c, BinaryFn::Xor)),
    one(&["bitwise_not"], |c| scalar::unary(Unary::Not, c.x()?)),
    one(&["bitwise_and", "__and__"], |c| apply(c, BinaryFn::And)),
    one(&["bitwise_or", "__or__"], |c| apply(c, BinaryFn::Or)),
    one(&["bitwise_xor", "__xor__"], |c| apply(c, BinaryFn::Xor)),
    one(&["bitwise_left_shift", "__lshift__"], |c| apply(c, BinaryFn::ShiftLeft)),
    one(&["bitwise_right_shift", "__rshift__"], |c| {
        let is_signed = c.dtype()?.is_signed_integer();
        apply(c, if is_signed { BinaryFn::ShiftRightArithmetic } else { BinaryFn::ShiftRightLogical })
    }),
    many(&["where"], |c| match c.term_as("condition", DType::Bool)? {
        condition if c.has("other") => Ok(vec![c.input()?.when(condition, c.term("other")?)]),
        condition => nonzero_columns(condition),
    }),
    one(&["masked_fill"], |c| Ok(c.input()?.unless(c.term_as("mask", DType::Bool)?, c.term("value")?))),
];

fn compare<'e>(c: &Call<'e>, relation: Relation) -> Match<Term<'e>> {
    let (a, b) = c.pair("self", "other")?;
    scalar::compare(Compare::new(relation), a, b)
}

fn logical<'e>(c: &Call<'e>, function: BinaryFn) -> Match<Term<'e>> {
    scalar::binary(function, c.term_as("self", DType::Bool)?, c.term_as("other", DType::Bool)?)
}

fn classify<'e>(c: &Call<'e>, test: Unary) -> Match<Term<'e>> {
    match c.x()? {
        x if x.dtype.is_float() || x.dtype.is_complex() => scalar::unary(test, x),
        x => c.e.number(DType::Bool, f64::from(matches!(test, Unary::IsFinite))).broadcast(&x.dims()?),
    }
}

fn is_close<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (a, b) = c.pair("self", "other")?;
    let (distance, size) = ((a - b).abs().cast(DType::F32), b.abs().cast(DType::F32));
    let allowed = size * c.float("rtol", 1e-5)? + c.float("atol", 1e-8)?;
    let is_close = a.eq(b) | (distance.le(allowed) & distance.lt(f64::INFINITY));
    Ok(if c.flag("equal_nan", false)? { is_close | (a.is_nan() & b.is_nan()) } else { is_close })
}
