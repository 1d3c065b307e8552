//! Element-wise operations, casts and products.

use std::f64::consts::{LN_2, LN_10};

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::einsum::einsum;
use litesmith_lower::toolkit::term::Term;
use litesmith_lower::toolkit::{activation, dot, matmul, scalar};
use litesmith_ops::{BinaryFn, Dot, Unary};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::promoted;
use crate::call::{Call, axis_of};
use crate::layers::Definition::{self, Plain};

pub(super) fn definition(class: &str) -> Option<Definition> {
    Some(Plain(match class {
        "Add" => |call| binary(call, BinaryFn::Add),
        "Subtract" => |call| binary(call, BinaryFn::Sub),
        "Multiply" => |call| binary(call, BinaryFn::Mul),
        "Maximum" => |call| binary(call, BinaryFn::Max),
        "Minimum" => |call| binary(call, BinaryFn::Min),
        "Power" => power,
        "Divide" | "TrueDivide" => |call| float_pair(call).map(|[a, b]| a / b),
        "DivideNoNan" => |call| float_pair(call).map(|[a, b]| (a / b).unless(b.eq(0.0), 0.0)),
        "FloorDivide" => |call| pair(call).map(|[a, b]| a.binary(&tfl::FLOOR_DIV, b)),
        "Mod" => |call| pair(call).map(|[a, b]| a.floor_mod(b)),
        "Arctan2" => |call| float_pair(call).and_then(|[a, b]| scalar::binary(BinaryFn::Atan2, a, b)),
        "Equal" => |call| pair(call).map(|[a, b]| a.eq(b)),
        "NotEqual" => |call| pair(call).map(|[a, b]| a.ne(b)),
        "Less" => |call| pair(call).map(|[a, b]| a.lt(b)),
        "LessEqual" => |call| pair(call).map(|[a, b]| a.le(b)),
        "Greater" => |call| pair(call).map(|[a, b]| a.gt(b)),
        "GreaterEqual" => |call| pair(call).map(|[a, b]| a.ge(b)),
        "LogicalAnd" => |call| bool_pair(call).map(|[a, b]| a & b),
        "LogicalOr" => |call| bool_pair(call).map(|[a, b]| a | b),
        "LogicalXor" => |call| bool_pair(call).map(|[a, b]| a.ne(b)),
        "LogicalNot" => |call| Ok(!call.first().term()?.cast(DType::Bool)),
        "Where" => select,
        "Clip" => clip,

        "Negative" => |call| Ok(-own_type(call)?),
        "Abs" | "Absolute" => |call| Ok(own_type(call)?.abs()),
        "Square" => |call| own_type(call).map(|x| x * x),
        "Sign" => |call| own_type(call).and_then(|x| Ok(scalar::unary(Unary::Sign, x)?.cast(x.dtype))),
        "Round" => round,
        "Reciprocal" => |call| Ok(1.0 / call.first().floats()?),
        "Log2" => |call| Ok(call.first().floats()?.log() * LN_2.recip()),
        "Log10" => |call| Ok(call.first().floats()?.log() * LN_10.recip()),
        "Exp2" => |call| Ok((call.first().floats()? * LN_2).exp()),
        "Deg2rad" => |call| Ok(call.first().floats()? * 1f64.to_radians()),
        "Rad2deg" => |call| Ok(call.first().floats()? * 1f64.to_degrees()),
        "NanToNum" => without_special_values,
        "Isnan" => |call| Ok(call.first().floats()?.is_nan()),
        "Isinf" => |call| of_floats(call, Unary::IsInf),
        "Isfinite" => |call| of_floats(call, Unary::IsFinite),
        "Floor" => |call| of_floats(call, Unary::Floor),
        "Ceil" => |call| of_floats(call, Unary::Ceil),
        "Sqrt" => |call| of_floats(call, Unary::Sqrt),
        "Rsqrt" => |call| of_floats(call, Unary::Rsqrt),
        "Exp" => |call| of_floats(call, Unary::Exp),
        "Expm1" => |call| of_floats(call, Unary::Expm1),
        "Log" => |call| of_floats(call, Unary::Log),
        "Log1p" => |call| of_floats(call, Unary::Log1p),
        "Sin" => |call| of_floats(call, Unary::Sin),
        "Cos" => |call| of_floats(call, Unary::Cos),
        "Tan" => |call| of_floats(call, Unary::Tan),
        "Sinh" => |call| of_floats(call, Unary::Sinh),
        "Cosh" => |call| of_floats(call, Unary::Cosh),
        "Tanh" => |call| of_floats(call, Unary::Tanh),
        "Arcsin" => |call| of_floats(call, Unary::Asin),
        "Arccos" => |call| of_floats(call, Unary::Acos),
        "Arctan" => |call| of_floats(call, Unary::Atan),
        "Arcsinh" => |call| of_floats(call, Unary::Asinh),
        "Arccosh" => |call| of_floats(call, Unary::Acosh),
        "Arctanh" => |call| of_floats(call, Unary::Atanh),
        "Erf" => |call| of_floats(call, Unary::Erf),
        "Erfc" => |call| of_floats(call, Unary::Erfc),
        "Erfinv" => |call| of_floats(call, Unary::ErfInv),

        "Cast" => |call| Ok(call.first().term()?.cast(call.get("dtype").dtype()?)),
        "ConvertToTensor" | "Array" => |call| with_dtype(call, call.first().term()?),
        "Copy" | "StopGradient" => |call| call.first().term(),
        "ZerosLike" => |call| with_dtype(call, call.first().term()?)?.filled_with(0.0),
        "OnesLike" => |call| with_dtype(call, call.first().term()?)?.filled_with(1.0),
        "FullLike" => |call| {
            with_dtype(call, call.first().term()?)?.filled_with(call.argument(1, &["fill_value"]).number()?)
        },

        "Matmul" => matrix_product,
        "Dot" => numpy_dot,
        "Outer" => |call| pair(call).and_then(|[a, b]| Ok(a.flatten()?.with_axis(1)? * b.flatten()?)),
        "Tensordot" => tensordot,
        "Einsum" => |call| {
            let terms = promoted(&Vec::from_iter(call.all_positional().iter().map(|operand| operand.term)));
            einsum(call.get("subscripts").text()?, &terms, terms.first().or_skip()?.dtype)
        },
        _ => return None,
    }))
}

/// `x` in the type that the call asks for, if it asks for one.
pub(super) fn with_dtype<'e>(call: &Call<'_, 'e>, x: Term<'e>) -> Match<Term<'e>> {
    let wanted = call.get("dtype");
    // Keras 3.0 to 3.3 keep a policy under this name.
    Ok(if wanted.item.as_text().is_some() { x.cast(wanted.dtype()?) } else { x })
}

fn own_type<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    Ok(promoted(&[call.first().term()?])[0])
}

fn of_floats<'e>(call: &Call<'_, 'e>, function: Unary) -> Match<Term<'e>> {
    scalar::unary(function, call.first().floats()?)
}

fn operands<'e>(call: &Call<'_, 'e>) -> Match<[Term<'e>; 2]> {
    Ok([call.argument(0, &["x1"]).term()?, call.argument(1, &["x2", "y", "b", "other"]).term()?])
}

pub(super) fn pair<'e>(call: &Call<'_, 'e>) -> Match<[Term<'e>; 2]> {
    promoted(&operands(call)?).try_into().ok().or_skip()
}

fn float_pair<'e>(call: &Call<'_, 'e>) -> Match<[Term<'e>; 2]> {
    Ok(operands(call)?.map(|term| term.cast(DType::F32)))
}

fn bool_pair<'e>(call: &Call<'_, 'e>) -> Match<[Term<'e>; 2]> {
    Ok(operands(call)?.map(|term| term.cast(DType::Bool)))
}

fn binary<'e>(call: &Call<'_, 'e>, function: BinaryFn) -> Match<Term<'e>> {
    let [a, b] = pair(call)?;
    Ok(scalar::binary(function, a, b)?.cast(a.dtype))
}

fn power<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let [base, exponent] = pair(call)?;
    match exponent.uniform().filter(|_| exponent.ty().rank() == Some(0)) {
        Some(2.0) => Ok(base * base),
        _ => Ok(scalar::binary(BinaryFn::Pow, base, exponent)?.cast(base.dtype)),
    }
}

fn select<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let condition = call.argument(0, &["condition"]).term()?.cast(DType::Bool);
    let sides = promoted(&[call.argument(1, &["x1", "x"]).term()?, call.argument(2, &["x2", "y"]).term()?]);
    Ok(sides[0].when(condition, sides[1]))
}

fn clip<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (low, high) = (call.any(&["x_min", "clip_value_min"]), call.any(&["x_max", "clip_value_max"]));
    let x = own_type(call)?;
    if let (true, Ok(low), Ok(high)) = (x.dtype == DType::F32, low.number(), high.number()) {
        return Ok(activation::clip(x, low, high));
    }
    let all = promoted(&[x, low.term()?, high.term()?]);
    Ok(all[0].max(all[1]).min(all[2]))
}

fn without_special_values<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (x, largest) = (call.first().term()?, f64::from(f32::MAX));
    require(x.dtype == DType::F32, "its input must be float32")?;
    let cases =
        [(x.is_nan(), "nan", 0.0), (x.gt(largest), "posinf", largest), (x.lt(-largest), "neginf", -largest)];
    cases
        .into_iter()
        .try_fold(x, |x, (is_met, name, usual)| Ok(x.unless(is_met, call.get(name).number_or(usual)?)))
}

fn round<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (x, decimals) = (own_type(call)?, call.get("decimals").int_or(0)?);
    let factor = 10f64.powi(decimals as i32);
    match decimals {
        0.. if !x.dtype.is_float() => Ok(x),
        0 => Ok(x.unary(&tfl::ROUND)),
        _ => Ok(((x.cast(DType::F32) * factor).unary(&tfl::ROUND) / factor).cast(x.dtype)),
    }
}

fn matrix_product<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let mut factors = pair(call)?;
    for (factor, flags) in
        factors.iter_mut().zip([["transpose_a", "adjoint_a"], ["transpose_b", "adjoint_b"]])
    {
        if call.get(flags[0]).flag()? | call.get(flags[1]).flag()? {
            let rank = factor.rank()?;
            *factor = factor.move_axis(axis_of(-1, rank)?, axis_of(-2, rank)?)?;
        }
    }
    matmul::matmul(factors[0], factors[1])
}

fn contract<'e>([a, b]: [Term<'e>; 2], axes: [Vec<i64>; 2]) -> Match<Term<'e>> {
    require(axes[0].len() == axes[1].len(), "its factors have different numbers of summed axes")?;
    let mut contracted = [Vec::new(), Vec::new()];
    for (&left, &right) in axes[0].iter().zip(&axes[1]) {
        let (left, right) = (axis_of(left, a.rank()?)?, axis_of(right, b.rank()?)?);
        let sizes = [a.shape()?[left], b.shape()?[right]];
        require(
            sizes[0] == sizes[1] || sizes.iter().any(|&size| size < 0),
            "its factors differ in a summed axis",
        )?;
        contracted[0].push(left as i64);
        contracted[1].push(right as i64);
    }
    dot::dot(a, b, &Dot { contracted, ..Dot::default() }, a.dtype)
}

fn numpy_dot<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let [a, b] = pair(call)?;
    match (a.rank()?, b.rank()?) {
        (0, _) | (_, 0) => Ok(a * b),
        (_, 1) => contract([a, b], [vec![-1], vec![-1]]),
        _ => contract([a, b], [vec![-1], vec![-2]]),
    }
}

fn tensordot<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (factors, axes) = (pair(call)?, call.get("axes"));
    if axes.is_list() {
        let lists = axes.per_axis(2, |side| side.each(|axis| axis.int()))?;
        return contract(factors, lists.try_into().ok().or_skip()?);
    }
    let count = axes.int_or(2)?;
    require((0..=factors[0].rank()? as i64).contains(&count), "it sums over more axes than there are")?;
    contract(factors, [(-count..0).collect(), (0..count).collect()])
}
