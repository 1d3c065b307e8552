//! Functions of integers. LiteRT has only exclusive or and right shifts for bits, and no 64-bit division.

use litesmith_ir::rewrite::Match;
use litesmith_ops::{BinaryFn, Unary};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::lacks;
use crate::toolkit::term::{Size, Term};

fn width(x: Term) -> i64 {
    x.dtype.size() as i64 * 8
}

fn with_sign(x: Term, signed: bool) -> Term {
    x.cast(DType::integer(width(x) as u32, signed))
}

pub(super) fn unary(function: Unary, x: Term) -> Match<Term> {
    Ok(match function {
        Unary::Not if x.dtype == DType::Bool => !x,
        Unary::Not if x.dtype == DType::I64 => -1.0 - x,
        Unary::Not => xor(x, x.e.integer(x.dtype, -1))?,
        Unary::Abs => x.abs(),
        Unary::Neg => -x,
        Unary::Square => x * x,
        Unary::Sign => x.widened().max(-1).min(1),
        Unary::PopCount => count_shifts(x, |shifted| shifted.floor_mod(2))?,
        Unary::LeadingZeros => count_shifts(x, |shifted| shifted.eq(0))?,
        _ => return lacks(x.dtype),
    })
}

pub(super) fn binary<'e>(function: BinaryFn, a: Term<'e>, b: Term<'e>) -> Match<Term<'e>> {
    let term = match function {
        BinaryFn::Div => divide(a, b),
        BinaryFn::Rem => remainder(a, b),
        BinaryFn::Pow => power(a.widened(), b.widened()),
        BinaryFn::Xor => xor(a, b)?,
        BinaryFn::And => in_words(a, b, and)?,
        BinaryFn::Or => in_words(a, b, |a, b| a + b - and(a, b))?,
        BinaryFn::ShiftLeft => a.widened() * power_of_two(a, amount(b))?,
        BinaryFn::ShiftRightArithmetic => shift_right_arithmetic(a, amount(b))?,
        BinaryFn::ShiftRightLogical => shift_right_logical(a, amount(b))?,
        _ => return lacks(a.dtype),
    };
    Ok(term.cast(a.dtype))
}

/// Applies a bitwise function to int32 words.
fn in_words<'e>(a: Term<'e>, b: Term<'e>, function: fn(Term<'e>, Term<'e>) -> Term<'e>) -> Match<Term<'e>> {
    match a.dtype {
        DType::I64 => function(a.bitcast(DType::I32)?, b.bitcast(DType::I32)?).bitcast(DType::I64),
        _ => Ok(function(a.cast(DType::I32), b.cast(DType::I32))),
    }
}

fn xor<'e>(a: Term<'e>, b: Term<'e>) -> Match<Term<'e>> {
    let function = |a: Term<'e>, b| a.apply(&tfl::BITWISE_XOR, &[b]);
    if a.dtype == DType::I64 { in_words(a, b, function) } else { Ok(function(a, b)) }
}

/// a + b = 2 (a & b) + (a ^ b), halved before adding so that the top bit survives.
fn and<'e>(a: Term<'e>, b: Term<'e>) -> Term<'e> {
    let half = |x: Term<'e>| x.binary(&tfl::RIGHT_SHIFT, a.e.integer(DType::I32, 1));
    half(a) + half(b) - half(a.binary(&tfl::BITWISE_XOR, b)) + a.floor_mod(2) * b.floor_mod(2)
}

/// A shift's amount as int32, with all that are out of range at the width.
fn amount(b: Term) -> Term {
    let wide = b.widened();
    wide.unless(wide.lt(0) | wide.gt(width(b)), width(b)).cast(DType::I32)
}

/// In the wide type of `like`, and zero from its width on.
fn power_of_two<'e>(like: Term<'e>, exponent: Term<'e>) -> Match<Term<'e>> {
    like.table(&(0..width(like)).map(|bit| 1 << bit).chain([0]).collect::<Vec<_>>()).gather(0, exponent, 0)
}

fn shift_right_arithmetic<'e>(a: Term<'e>, amount: Term<'e>) -> Match<Term<'e>> {
    if a.dtype != DType::I64 {
        let signed = with_sign(a, true);
        return Ok(signed.apply(&tfl::RIGHT_SHIFT, &[amount.min(width(a) - 1).cast(signed.dtype)]));
    }
    let divisor = power_of_two(a, amount.min(62))?;
    let floor = long_quotient(a - a.floor_mod(divisor), divisor);
    Ok(floor.unless(amount.gt(62), -a.lt(0).cast(DType::I64)))
}

fn shift_right_logical<'e>(a: Term<'e>, amount: Term<'e>) -> Match<Term<'e>> {
    if a.dtype == DType::I64 {
        return Ok(shift_right_arithmetic(a, amount)? + power_of_two(a, 64.0 - amount)?.when(a.lt(0), 0));
    }
    let unsigned = with_sign(a, false);
    let shifted = unsigned.apply(&tfl::RIGHT_SHIFT, &[amount.min(width(a) - 1).cast(unsigned.dtype)]);
    let is_inside = amount.lt(width(a));
    Ok(if is_inside.uniform() == Some(1.0) { shifted } else { shifted.when(is_inside, 0) })
}

/// The sum of `measure` over every logical right shift of `x`.
fn count_shifts<'e>(x: Term<'e>, measure: fn(Term<'e>) -> Term<'e>) -> Match<Term<'e>> {
    let rank = x.rank()?;
    let shifted = shift_right_logical(x.with_axis(rank)?, x.e.count(Size::Known(width(x)), 0, 1)?)?;
    measure(shifted.widened()).cast(DType::I32).reduce(&tfl::SUM, &[rank])
}

/// Whether the kernel could stop the program: on zero, and on the least integer divided by -1.
fn may_trap(divisor: Term) -> bool {
    divisor
        .data()
        .and_then(|data| data.to_i64s().ok())
        .is_none_or(|all| all.contains(&0) || all.contains(&-1))
}

/// As XLA does, dividing by zero gives all ones.
fn divide<'e>(a: Term<'e>, b: Term<'e>) -> Term<'e> {
    let (a, b) = (a.widened(), b.widened());
    let quotient = |b| if a.dtype == DType::I64 { long_quotient(a, b) } else { a / b };
    if !may_trap(b) {
        return quotient(b);
    }
    quotient(b.unless(b.eq(0) | b.eq(-1), 1)).unless(b.eq(-1), -a).unless(b.eq(0), -1)
}

/// As XLA does, dividing by zero leaves the dividend.
fn remainder<'e>(a: Term<'e>, b: Term<'e>) -> Term<'e> {
    let (a, b) = (a.widened(), b.widened());
    if may_trap(b) {
        truncated_mod(a, b.unless(b.eq(0) | b.eq(-1), 1)).unless(b.eq(0), a)
    } else {
        truncated_mod(a, b)
    }
}

fn truncated_mod<'e>(a: Term<'e>, b: Term<'e>) -> Term<'e> {
    let floored = a.floor_mod(b);
    floored.unless(floored.ne(0) & a.lt(0).ne(b.lt(0)), floored - b)
}

/// Each float32 estimate falls a little short and settles 20 more bits, which leaves at most one step.
fn long_quotient<'e>(a: Term<'e>, b: Term<'e>) -> Term<'e> {
    let shrunk = (1.0 - 0.5f64.powi(21)) / b.cast(DType::F32);
    let (mut quotient, mut rest) = (a.e.integer(DType::I64, 0), a);
    for _ in 0..4 {
        let step = (rest.cast(DType::F32) * shrunk).cast(DType::I64);
        (quotient, rest) = (quotient + step, rest - step * b);
    }
    let last = a.e.integer(DType::I64, 1).when(a.lt(0).eq(b.lt(0)), -1);
    quotient + last.when(rest.ne(truncated_mod(a, b)), 0)
}

/// By squaring. From the 64th power on, only the parity of the exponent matters to what does not overflow.
fn power<'e>(base: Term<'e>, exponent: Term<'e>) -> Term<'e> {
    let mut left =
        exponent.unless(exponent.lt(0) | exponent.gt(63), exponent.floor_mod(2) + 62).cast(DType::I32);
    let (mut result, mut square) = (base.e.integer(base.dtype, 1), base);
    for _ in 0..6 {
        result = result * square.when(left.floor_mod(2).eq(1), 1);
        (square, left) = (square * square, left / 2);
    }
    result.unless(exponent.lt(0) & base.abs().ne(1), 0)
}
