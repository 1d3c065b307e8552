//! The sums, logistic and tanh in the gates of LiteRT's integer LSTM, bit for bit.
//!
//! A number with `n` integer bits has `15 - n` bits of fraction. Results have no integer bits.

use std::sync::LazyLock;

const FRACTION_BITS: u32 = 15;
/// The most that a number without integer bits holds.
pub const ONE: i16 = i16::MAX;
/// The reciprocal is worked out with two integer bits.
const RECIPROCAL_BITS: u32 = 2;
const NEWTON_STEPS: usize = 3;

/// `exp(-1/4)`, `exp(-1/2)`, `exp(-1)` and so on.
static EXP_FACTORS: LazyLock<[i16; FRACTION_BITS as usize]> =
    LazyLock::new(|| std::array::from_fn(|bit| constant((-f64::from(1 << bit) / 4.0).exp(), 0)));

/// The sum of `weights * (input - zero_point)`, which wraps at 32 bits as the kernel's does.
pub fn dot(weights: &[i8], input: &[i8], zero_point: i32) -> i32 {
    let term = |(&weight, &value): (&i8, &i8)| {
        i32::from(weight).wrapping_mul(i32::from(value).wrapping_sub(zero_point))
    };
    weights.iter().zip(input).map(term).fold(0, i32::wrapping_add)
}

fn constant(real: f64, integer_bits: u32) -> i16 {
    (real * f64::from(1 << (FRACTION_BITS - integer_bits))).round() as i16
}

/// Divides by a power of two, with halves away from zero.
pub fn shift_right(value: i32, bits: u32) -> i32 {
    let half = (1i64 << bits) >> 1;
    value.signum() * ((i64::from(value).abs() + half) >> bits) as i32
}

fn shift_left(value: i16, bits: u32) -> i16 {
    saturate(i64::from(value) << bits)
}

pub fn saturate(value: i64) -> i16 {
    value.clamp(i16::MIN.into(), i16::MAX.into()) as i16
}

/// The product has the integer bits of both factors. Halves round up.
fn multiply(a: i16, b: i16) -> i16 {
    saturate((i64::from(a) * i64::from(b) + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS)
}

/// `exp(x)` from -1/4 to 0, by four terms of its series round -1/8.
fn exp_near_zero(x: i16) -> i16 {
    let x = x + constant(0.125, 0);
    let square = multiply(x, x);
    let fourth_over_4 = shift_right(multiply(square, square).into(), 2) as i16;
    let higher = multiply(fourth_over_4 + multiply(square, x), constant(1.0 / 3.0, 0));
    let series = x + shift_right((higher + square).into(), 1) as i16;
    let centre = constant((-0.125f64).exp(), 0);
    centre.saturating_add(multiply(centre, series))
}

/// `exp(x)` for `x <= 0`: of its part within a quarter, times a factor for each higher bit.
fn exp_of_negative(x: i16, integer_bits: u32) -> i16 {
    if x == 0 {
        return ONE;
    }
    let quarter_bit = FRACTION_BITS - integer_bits - 2;
    let quarter = 1 << quarter_bit;
    let small = (x & (quarter - 1)) - quarter;
    let rest = small.wrapping_sub(x);
    let mut result = exp_near_zero(shift_left(small, integer_bits));
    for bit in (quarter_bit..FRACTION_BITS).filter(|bit| rest >> bit & 1 == 1) {
        result = multiply(result, EXP_FACTORS[(bit - quarter_bit) as usize]);
    }
    result
}

/// `2 / (1 + x)` for `x` from 0 to 1, by Newton's method.
fn twice_reciprocal(x: i16) -> i16 {
    let half_denominator = shift_right(i32::from(x) + i32::from(ONE), 1) as i16;
    let slope = constant(-32.0 / 17.0, RECIPROCAL_BITS);
    let mut estimate = constant(48.0 / 17.0, RECIPROCAL_BITS) + multiply(half_denominator, slope);
    for _ in 0..NEWTON_STEPS {
        let error = constant(1.0, RECIPROCAL_BITS) - multiply(half_denominator, estimate);
        estimate += shift_left(multiply(estimate, error), RECIPROCAL_BITS);
    }
    estimate
}

fn negative_magnitude(x: i16) -> i16 {
    if x > 0 { -x } else { x }
}

pub fn logistic(x: i16, integer_bits: u32) -> i16 {
    let twice = twice_reciprocal(exp_of_negative(negative_magnitude(x), integer_bits));
    let of_magnitude = shift_left(twice, RECIPROCAL_BITS - 1);
    match x {
        0 => constant(0.5, 0),
        1.. => of_magnitude,
        _ => ONE - of_magnitude,
    }
}

/// Takes at most 12 integer bits.
pub fn tanh(x: i16, integer_bits: u32) -> i16 {
    // Read with one more integer bit, the number is twice as large.
    let twice = twice_reciprocal(exp_of_negative(negative_magnitude(x), integer_bits + 1));
    x.signum() * shift_left(twice - constant(1.0, RECIPROCAL_BITS), RECIPROCAL_BITS)
}
