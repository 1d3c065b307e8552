//! Activation functions that frameworks export as formulas.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use litesmith_ops::Unary;

use crate::passes::support::*;

/// For lowerings too, which must find GELU before they write out an error function.
pub static GELU_REWRITES: &[Rewrite] = rewrites![recognize_gelu: [MUL, DIV]];
pub static REWRITES: &[Rewrite] = rewrites![
    recognize_hard_swish: [MUL, DIV],
    recognize_logistic: [DIV],
    recognize_leaky_relu: [MAXIMUM, SELECT, SELECT_V2],
    recognize_elu: [SELECT, SELECT_V2],
    recognize_prelu: [ADD],
];

/// For a result that is `number * x * gate`: what `recognize` makes of the number, `x` and the gate.
fn gated<T>(ir: &Rewriter, op: Op, recognize: impl Fn(f64, Value, Value) -> Match<T>) -> Match<(Value, T)> {
    let (number, [a, b]) = product_of_two(ir, op)?;
    let attempt =
        |x, gate| recognize(number, x, gate).and_then(|found| used_once(ir, gate).map(|()| (x, found)));
    attempt(a, b).or_else(|first| attempt(b, a).map_err(|second| Miss(first.0.or(second.0))))
}

/// x * relu6(x + 3) / 6, or x * clip(x / 6 + 0.5, 0, 1)
fn recognize_hard_swish(ir: &mut Rewriter, op: Op) -> Match {
    let (x, ()) = gated(ir, op, |number, x, gate| {
        let gate = ir.defining_op(gate).or_skip()?;
        let (line, (least, most)) = match clamp(ir, gate) {
            Ok((input, bounds)) => (Affine::of(ir, input), bounds),
            Err(_) => (Affine::before_activation(ir, gate)?, fused_bounds(ir, gate)?),
        };
        expect(
            least == 0.0
                && most.is_finite()
                && line.is(x, most / 6.0, most / 2.0)
                && is_near(number * most, 1.0),
        )
    })?;
    ir.replace_with(op, &HARD_SWISH, &[x], attrs![])
}

/// x / 2 * (1 + erf(x / √2)), the same by erfc, or x / 2 * (1 + tanh(√(2 / π) * (x + 0.044715 x³)))
fn recognize_gelu(ir: &mut Rewriter, op: Op) -> Match {
    let (x, is_approximate) = gated(ir, op, |number, x, gate| {
        let Affine { base, scale, offset } = Affine::of(ir, gate);
        let function = ir.defining_op(base).or_skip()?;
        let slope = FRAC_2_PI.sqrt();
        // LiteRT has no error function, so it is still in the source's dialect.
        let (wanted_offset, argument) = match ir.op(function).means() {
            _ if ir.is(function, &TANH) => (0.5, [0.0, slope, 0.0, slope * 0.044715]),
            Some(Unary::Erf) => (0.5, [0.0, FRAC_1_SQRT_2, 0.0, 0.0]),
            Some(Unary::Erfc) => (0.0, [0.0, -FRAC_1_SQRT_2, 0.0, 0.0]),
            _ => return Err(Miss::OTHER_PATTERN),
        };
        let [input] = ir.inputs(function)?;
        let found = cubic(ir, input, x)?.into_iter().chain([number * scale, number * offset]);
        let mut pairs = found.zip(argument.into_iter().chain([0.5, wanted_offset]));
        require(pairs.all(|(value, exact)| is_near(value, exact)), "the constants are not those of GELU")?;
        used_once(ir, base).map(|()| ir.is(function, &TANH))
    })?;
    ir.replace_with(op, &GELU, &[x], attrs!["approximate" => is_approximate])
}

/// 1 / (1 + exp(-x))
fn recognize_logistic(ir: &mut Rewriter, op: Op) -> Match {
    let [one, sum] = ir.inputs(op)?;
    expect(is_bare(ir, op) && uniform(ir, one)? == 1.0 && stays_within(ir, one, sum))?;
    let sum = Affine::of(ir, sum);
    let [exponent] = consumed(ir, sum.base, &EXP)?;
    let [x] = operands_of(ir, exponent, &NEG)?;
    expect((sum.scale, sum.offset) == (1.0, 1.0))?;
    ir.replace_with(op, &LOGISTIC, &[x], attrs![])
}

/// For select(x > 0, x, other): `x`, and the other branch.
fn negative_branch(ir: &Rewriter, select: Op) -> Match<(Value, Value)> {
    let [condition, x, other] = ir.inputs(select)?;
    let comparison = ir.producer(condition, &GREATER).or_else(|_| ir.producer(condition, &GREATER_EQUAL))?;
    expect(with_number(ir, comparison)? == (x, 0.0) && is_float(ir, x)).map(|()| (x, other))
}

/// maximum(x, a * x), or select(x >= 0, x, a * x)
fn recognize_leaky_relu(ir: &mut Rewriter, op: Op) -> Match {
    let slope = |x, scaled| {
        let product = ir.producer(scaled, &MUL)?;
        let (base, slope) = with_number(ir, product)?;
        expect(base == x && is_bare(ir, product) && is_float(ir, x)).map(|()| (x, slope))
    };
    let (x, alpha) = match ir.is(op, &MAXIMUM) {
        true => ir.either_order(op, slope)?,
        false => negative_branch(ir, op).and_then(|(x, scaled)| slope(x, scaled))?,
    };
    require(alpha <= 1.0 || !ir.is(op, &MAXIMUM), "with a slope above 1, the maximum picks the other side")?;
    ir.replace_with(op, &LEAKY_RELU, &[x], attrs!["alpha" => alpha as f32])
}

/// select(x > 0, x, exp(x) - 1), where the exponent may be guarded against overflow
fn recognize_elu(ir: &mut Rewriter, op: Op) -> Match {
    let (x, other) = negative_branch(ir, op)?;
    let other = Affine::of(ir, other);
    let [exponent] = consumed(ir, other.base, &EXP)?;
    let is_guarded = |def| {
        operands_of(ir, exponent, def).is_ok_and(|[condition, unused, rest]| {
            (condition, rest) == (ir.operand(op, 0), x)
                && uniform(ir, unused).is_ok_and(|zero| zero == 0.0)
                && stays_within(ir, unused, x)
        })
    };
    expect(
        (other.scale, other.offset) == (1.0, -1.0)
            && (exponent == x || is_guarded(&SELECT) || is_guarded(&SELECT_V2)),
    )?;
    ir.replace_with(op, &ELU, &[x], attrs![])
}

/// relu(x) + c * relu(-x), as Keras writes it
fn recognize_prelu(ir: &mut Rewriter, op: Op) -> Match {
    expect(is_bare(ir, op))?;
    let (x, constant) = ir.either_order(op, |positive, negative| {
        let [x] = operands_of(ir, positive, &RELU)?;
        consumed::<2>(ir, negative, &MUL)?;
        let (mirrored, constant) = with_constant(ir, ir.producer(negative, &MUL)?)?;
        let [negated] = operands_of(ir, mirrored, &RELU)?;
        expect(operands_of(ir, negated, &NEG)? == [x]).map(|()| (x, constant))
    })?;
    require(
        stays_within(ir, constant, x) && !ir.shape(constant)?.is_empty(),
        "the slopes are not per channel or element",
    )?;
    let slopes = fold(ir, &NEG, &[constant], attrs![])?;
    ir.replace_with(op, &PRELU, &[x, slopes], attrs![])
}
