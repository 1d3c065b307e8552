//! Element-wise ops that LiteRT has no kernel for, or none for their type.

use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_ops::{BinaryFn, Compare, Unary};
use litesmith_tensor::DType;
use litesmith_tf::ops::{self as tf, Function, Registered};
use litesmith_tfl::ops as tfl;

use crate::toolkit::norm::{BatchNorm, moments};
use crate::toolkit::scalar;
use crate::toolkit::term::{Emitter, Term, wide};

pub(super) fn function<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    e.read(|op| op.meaning())?;
    match (e.def().extra::<Registered>().and_then(|row| row.function).or_skip()?, &e.all_operands()?[..]) {
        (Function::Unary(function), &[x]) => unary(function, x),
        (Function::Binary(function), &[a, b]) => binary(function, a, b),
        (Function::Compare(relation), &[a, b]) => scalar::compare(Compare::new(relation), a, b),
        _ => None.or_skip(),
    }
}

fn unary(function: Unary, x: Term) -> Match<Term> {
    const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
    const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;
    let is_float = x.dtype.is_float();
    Ok(match function {
        Unary::Relu if is_float => x.unary(&tfl::RELU),
        Unary::Relu6 if is_float => x.unary(&tfl::RELU6),
        Unary::Relu => x.max(0),
        Unary::Relu6 => x.max(0).min(6),
        Unary::Elu => x.unary(&tfl::ELU),
        Unary::Selu => {
            x.unary(&tfl::RELU) * SELU_SCALE + x.min(0.0).unary(&tfl::ELU) * (SELU_SCALE * SELU_ALPHA)
        }
        // The plain `log(1 + exp(x))` overflows above 88, and loses all digits below -17.
        Unary::Softplus => x.unary(&tfl::RELU) + scalar::unary(Unary::Log1p, (-x.abs()).exp())?.cast(x.dtype),
        Unary::Softsign => x / (x.abs() + 1.0),
        Unary::Reciprocal if !x.dtype.is_complex() => 1.0 / x,
        Unary::IsNan => x.is_nan(),
        Unary::Floor | Unary::Ceil | Unary::RoundEven if x.dtype.is_integer() => x,
        Unary::Angle if x.dtype == DType::C64 => {
            scalar::binary(BinaryFn::Atan2, scalar::unary(Unary::Imag, x)?, scalar::unary(Unary::Real, x)?)?
        }
        _ => scalar::unary(function, x)?,
    })
}

fn binary<'e>(function: BinaryFn, a: Term<'e>, b: Term<'e>) -> Match<Term<'e>> {
    Ok(match function {
        BinaryFn::SquaredDifference if !a.dtype.is_complex() => {
            let difference = a - b;
            difference * difference
        }
        // TensorFlow fails on a divisor of zero, so nothing has to guard against one.
        BinaryFn::Div if wide(a.dtype) == DType::I32 => a / b,
        BinaryFn::FloorMod => a.floor_mod(b),
        // Taking the remainder off first makes the division exact, however it rounds.
        BinaryFn::FloorDiv if a.dtype.is_integer() => binary(BinaryFn::Div, a - a.floor_mod(b), b)?,
        BinaryFn::FloorDiv => (a / b).floor(),
        BinaryFn::DivNoNan => (a / b).unless(b.eq(0.0), 0.0),
        BinaryFn::MulNoNan => (a * b).unless(b.eq(0.0), 0.0),
        BinaryFn::Xdivy => (a / b).unless(a.eq(0.0), 0.0),
        BinaryFn::Xlogy => (a * b.log()).unless(a.eq(0.0), 0.0),
        BinaryFn::Xlog1py => (a * scalar::unary(Unary::Log1p, b)?.cast(a.dtype)).unless(a.eq(0.0), 0.0),
        _ => scalar::binary(function, a, b)?,
    })
}

pub(super) fn add_n<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let operands = e.all_operands()?;
    let (&first, others) = operands.split_first().or_skip()?;
    others.iter().try_fold(first, |sum, &other| scalar::binary(BinaryFn::Add, sum, other))
}

pub(super) fn clip<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [x, low, high] = e.operands()?;
    Ok(x.min(high).max(low))
}

pub(super) fn leaky_relu<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let ([x], alpha) = (e.operands()?, e.read(|op| op.float("alpha"))?);
    Ok(x.when(x.gt(0.0), x * alpha))
}

pub(super) fn right_shift<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [a, b] = e.operands()?;
    scalar::binary(
        if a.dtype.is_signed_integer() {
            BinaryFn::ShiftRightArithmetic
        } else {
            BinaryFn::ShiftRightLogical
        },
        a,
        b,
    )
}

pub(super) fn select<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [mut condition, a, b] = e.operands()?;
    if e.def() == &tf::SELECT && condition.rank()? == 1 {
        condition = condition.spread(&[0], a.rank()?.max(1))?;
    }
    Ok(a.when(condition, b))
}

pub(super) fn bias_add<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [x, bias] = e.operands()?;
    Ok(x + if e.read(tf::is_channels_first)? { bias.spread(&[0], x.rank()? - 1)? } else { bias })
}

pub(super) fn filled_like<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [x] = e.operands()?;
    let value = e.number(x.dtype, f64::from(e.def() == &tf::ONES_LIKE)).widened();
    e.build(&tfl::FILL, &[e.build(&tfl::SHAPE, &[x], Default::default())?, value], Default::default())
}

pub(super) fn batch_norm<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let [x, scale, offset, mut mean, mut variance] = e.operands()?.map(Term::widened);
    let rank = x.rank().or_else(|_| Match::Ok(e.read(|op| op.str("data_format").map(str::len))?))?;
    let axis = litesmith_ops::axis_index(e.read(tf::channel_axis)?, rank)?;
    let norm = BatchNorm { scale, offset, epsilon: e.read(|op| op.float("epsilon"))?, axis, rank };
    let y = if e.read(|op| op.bool("is_training"))? {
        let moments = moments(x, axis, rank)?;
        (mean, variance) = (moments.mean, moments.variance);
        norm.with_moments(&moments)?
    } else {
        norm.with_statistics(x, mean, variance)?
    };
    let count = e.read(|op| op.results().len());
    Ok([y].into_iter().chain([mean, variance].into_iter().cycle()).take(count).collect())
}
