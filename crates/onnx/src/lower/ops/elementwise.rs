//! Arithmetic, logic, comparisons and casts.

use litesmith_ir::Dim;
use litesmith_lower::toolkit::{activation, erf, scalar};
use litesmith_ops::{BinaryFn, Unary};

use super::prelude::*;

pub static OPERATORS: &[Operator] = &[
    one("Abs", |n| unary(n, Unary::Abs)),
    one("Acos", |n| unary(n, Unary::Acos)),
    one("Acosh", |n| unary(n, Unary::Acosh)),
    one("Asin", |n| unary(n, Unary::Asin)),
    one("Asinh", |n| unary(n, Unary::Asinh)),
    one("Atan", |n| unary(n, Unary::Atan)),
    one("Atanh", |n| unary(n, Unary::Atanh)),
    one("BitwiseNot", |n| unary(n, Unary::Not)),
    one("Ceil", |n| unary(n, Unary::Ceil)),
    one("Cos", |n| unary(n, Unary::Cos)),
    one("Cosh", |n| unary(n, Unary::Cosh)),
    one("Erf", |n| erf::erf(n.x()?)),
    one("Exp", |n| unary(n, Unary::Exp)),
    one("Expm1", |n| unary(n, Unary::Expm1)),
    one("Floor", |n| unary(n, Unary::Floor)),
    one("Log", |n| unary(n, Unary::Log)),
    one("Log1p", |n| unary(n, Unary::Log1p)),
    one("Neg", |n| unary(n, Unary::Neg)),
    one("Not", |n| unary(n, Unary::Not)),
    one("Reciprocal", |n| Ok(1.0 / n.x()?)),
    one("Round", |n| unary(n, Unary::RoundEven)),
    one("Sign", |n| unary(n, Unary::Sign)),
    one("Sin", |n| unary(n, Unary::Sin)),
    one("Sinh", |n| unary(n, Unary::Sinh)),
    one("Sqrt", |n| unary(n, Unary::Sqrt)),
    one("Tan", |n| unary(n, Unary::Tan)),
    one("IsNaN", |n| Ok(n.x()?.is_nan())),
    one("IsInf", |n| match (n.x()?, n.flag("detect_positive", true)?, n.flag("detect_negative", true)?) {
        (x, true, true) => scalar::unary(Unary::IsInf, x),
        (x, true, false) => scalar::unary(Unary::IsPosInf, x),
        (x, false, true) => scalar::unary(Unary::IsNegInf, x),
        (x, false, false) => x.cast(DType::Bool).filled_with(0.0),
    }),
    one("Add", |n| combine(n, BinaryFn::Add)),
    one("Sum", |n| combine(n, BinaryFn::Add)),
    one("Sub", |n| combine(n, BinaryFn::Sub)),
    one("Mul", |n| combine(n, BinaryFn::Mul)),
    one("Div", |n| in_narrowest_type(n, |a, b| scalar::binary(BinaryFn::Div, a, b))),
    one("Max", |n| combine(n, BinaryFn::Max)),
    one("Min", |n| combine(n, BinaryFn::Min)),
    one("Mean", |n| Ok(combine(n, BinaryFn::Add)? / n.items(0).len() as f64)),
    one("Mod", |n| match n.flag("fmod", false)? {
        true => in_narrowest_type(n, |a, b| scalar::binary(BinaryFn::Rem, a, b)),
        false => in_narrowest_type(n, |a, b| Ok(a.floor_mod(b))),
    }),
    one("Pow", power),
    one("And", |n| combine(n, BinaryFn::And)),
    one("Or", |n| combine(n, BinaryFn::Or)),
    one("Xor", |n| combine(n, BinaryFn::Xor)),
    one("BitwiseAnd", |n| combine(n, BinaryFn::And)),
    one("BitwiseOr", |n| combine(n, BinaryFn::Or)),
    one("BitwiseXor", |n| combine(n, BinaryFn::Xor)),
    one("BitShift", |n| match n.text("direction", "")? {
        "LEFT" => combine(n, BinaryFn::ShiftLeft),
        "RIGHT" if n.x()?.dtype.is_signed_integer() => combine(n, BinaryFn::ShiftRightArithmetic),
        "RIGHT" => combine(n, BinaryFn::ShiftRightLogical),
        _ => n.unsupported("direction"),
    }),
    one("Equal", |n| Ok(equal_sizes(n)?.unwrap_or(n.x()?.eq(n.term(1)?)))),
    one("Less", |n| Ok(n.x()?.lt(n.term(1)?))),
    one("LessOrEqual", |n| Ok(n.x()?.le(n.term(1)?))),
    one("Greater", |n| Ok(n.x()?.gt(n.term(1)?))),
    one("GreaterOrEqual", |n| Ok(n.x()?.ge(n.term(1)?))),
    one("Where", |n| Ok(chosen_sizes(n)?.unwrap_or(n.term(1)?.when(n.x()?, n.term(2)?)))),
    one("Clip", clip),
    one("Cast", cast),
    one("CastLike", |n| Ok(n.x()?.cast(n.term(1)?.dtype))),
    one("BitCast", |n| {
        let (x, to) = (n.x()?, n.dtype("to", DType::F32)?);
        require(
            n.element("to")?.is_some_and(|own| own.dtype == to),
            "LiteRT reads bits only as float32 or integers",
        )?;
        require(x.dtype.size() == to.size(), "its types differ in their width as LiteRT holds them")?;
        if x.dtype.is_float() || to.is_float() { x.bitcast(to) } else { Ok(x.cast(to)) }
    }),
];

fn unary<'e>(n: &Node<'e>, function: Unary) -> Match<Term<'e>> {
    let x = n.x()?;
    Ok(scalar::unary(function, x)?.cast(x.dtype))
}

/// Of all inputs, from left to right.
fn combine<'e>(n: &Node<'e>, function: BinaryFn) -> Match<Term<'e>> {
    let first = n.x()?;
    n.terms(1)?
        .into_iter()
        .try_fold(first, |total, term| Ok(scalar::binary(function, total, term)?.cast(first.dtype)))
}

/// LiteRT does not divide int64, and the formula for that is long. Sizes do without it.
fn in_narrowest_type<'e>(n: &Node<'e>, divide: fn(Term<'e>, Term<'e>) -> Match<Term<'e>>) -> Match<Term<'e>> {
    let (a, b) = (n.x()?, n.term(1)?);
    let dtype = if a.dtype == DType::I64 && n.takes_only_sizes() { DType::I32 } else { a.dtype };
    Ok(divide(a.cast(dtype), b.cast(dtype))?.cast(a.dtype))
}

fn power<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let (base, exponent) = (n.x()?, n.term(1)?);
    let dtype = if exponent.dtype.is_float() { exponent.dtype } else { base.dtype };
    Ok(scalar::binary(BinaryFn::Pow, base.cast(dtype), exponent.cast(dtype))?.cast(base.dtype))
}

/// Exporters compare a shape with -1 before they expand to it. No size is negative, so that is decided now.
fn equal_sizes<'e>(n: &Node<'e>) -> Match<Option<Term<'e>>> {
    let [a, b] = [n.x()?, n.term(1)?].map(|term| n.walk.shapes.fact_of(term));
    let (Some(left), Some(right), Some(shape)) = (a.elements(), b.elements(), a.static_shape()) else {
        return Ok(None);
    };
    if b.rank() > a.rank() || left.len() != right.len() && right.len() != 1 || a.rank() > Some(1) {
        return Ok(None);
    }
    let decide = |(&a, &b): (&Dim, &Dim)| match (a, b) {
        (Dim::Known(a), Dim::Known(b)) => Some(i64::from(a == b)),
        (Dim::Multiple { .. }, Dim::Known(..0)) | (Dim::Known(..0), Dim::Multiple { .. }) => Some(0),
        _ => a.is_same(b).then_some(1),
    };
    let answers: Option<Vec<i64>> = left.iter().zip(right.iter().cycle()).map(decide).collect();
    Ok(answers.map(|answers| n.e.constant(Tensor::from_i64s(DType::Bool, &shape, &answers))))
}

/// A choice between two shapes by a known condition keeps what is known of each size.
fn chosen_sizes<'e>(n: &Node<'e>) -> Match<Option<Term<'e>>> {
    let (condition, sides) = (n.x()?, [n.term(1)?, n.term(2)?]);
    let is_list = |side: &Term| side.dtype.is_integer() && side.ty().shape() == condition.ty().shape();
    let choices = condition.data().filter(|data| data.rank() == 1 && !data.is_empty());
    let Some(choices) = choices.filter(|_| sides.iter().all(is_list) && n.takes_only_sizes()) else {
        return Ok(None);
    };
    let pick =
        |(index, is_true): (i64, i64)| sides[usize::from(is_true == 0)].slice_axis(0, [index, index + 1, 1]);
    let parts = (0..).zip(choices.to_i64s()?).map(pick).collect::<Match<Vec<_>>>()?;
    n.e.concat(&parts, 0).map(Some)
}

fn clip<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let x = n.x()?;
    let bound = |name: &'static str, index: usize| -> Match<Option<Term<'e>>> {
        let of_attribute = n.attr(name).map(|_| n.float(name, None)).transpose()?;
        Ok(n.scalar(index)?.or(of_attribute.map(|number| n.e.number(x.dtype, number))))
    };
    let (low, high) = (bound("min", 1)?, bound("max", 2)?);
    Ok(match (low.and_then(Term::uniform), high.and_then(Term::uniform)) {
        (Some(low), Some(high)) if x.dtype.is_float() => activation::clip(x, low, high),
        _ => {
            let raised = low.map_or(x, |low| x.max(low));
            high.map_or(raised, |high| raised.min(high))
        }
    })
}

/// A half float is held as the float32 that it rounds to.
fn cast<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let (x, to) = (n.x()?, n.element("to")?.or_miss("it lacks the attribute `to`")?);
    let is_half = matches!(to.dtype, DType::F16 | DType::BF16) && x.dtype.is_float();
    Ok(if is_half { x.cast(to.dtype) } else { x }.cast(n.dtype("to", x.dtype)?))
}
