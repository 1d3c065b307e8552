//! Special functions that `libm` lacks, to about twelve digits.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use libm::{erfc, exp, lgamma, log, pow, tan, tgamma};

/// The Bernoulli numbers B₂, B₄, … B₁₂.
const BERNOULLI: [f64; 6] = [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0];
/// Where the asymptotic series are accurate; recurrences bring smaller arguments up to it.
const ASYMPTOTIC: f64 = 16.0;
/// Bounds every series, so that no argument can hang it.
const MAX_TERMS: u32 = 100_000;

fn is_pole(x: f64) -> bool {
    x <= 0.0 && x == x.floor()
}

pub(super) fn erf_inv(y: f64) -> f64 {
    let size = y.abs();
    if size >= 1.0 {
        return if size == 1.0 { y * f64::INFINITY } else { f64::NAN };
    }
    // Newton's method, from a guess that is right at both ends.
    let mut x = (-libm::log1p(-size * size) * (PI / 4.0 + 0.1 * size.powi(8))).sqrt();
    for _ in 0..32 {
        let excess = if size < 0.5 { libm::erf(x) - size } else { (1.0 - size) - erfc(x) };
        x -= excess / (FRAC_2_SQRT_PI * exp(-x * x));
    }
    x.copysign(y)
}

pub(super) fn digamma(mut x: f64) -> f64 {
    if is_pole(x) {
        return f64::NAN;
    }
    if x < 0.0 {
        return digamma(1.0 - x) - PI / tan(PI * x.fract());
    }
    let mut sum = 0.0;
    while x < ASYMPTOTIC {
        (sum, x) = (sum - 1.0 / x, x + 1.0);
    }
    let tail: f64 = (1..).zip(BERNOULLI).map(|(k, b)| b / (f64::from(2 * k) * x.powi(2 * k))).sum();
    sum + log(x) - 0.5 / x - tail
}

/// Hurwitz's zeta function, by the Euler-Maclaurin formula.
pub(super) fn zeta(s: f64, mut q: f64) -> f64 {
    if s == 1.0 || s > 1.0 && is_pole(q) && s % 2.0 == 0.0 {
        return f64::INFINITY;
    }
    if s < 1.0 || is_pole(q) || q <= 0.0 && s != s.floor() || q < -f64::from(MAX_TERMS) {
        return f64::NAN;
    }
    let mut sum = 0.0;
    while q < ASYMPTOTIC + s.min(200.0) {
        (sum, q) = (sum + pow(q, -s), q + 1.0);
    }
    let (mut factor, mut tail) = (s / (2.0 * q), q / (s - 1.0) + 0.5);
    for (k, bernoulli) in (1..).map(|k| f64::from(2 * k)).zip(BERNOULLI) {
        tail += bernoulli * factor;
        factor *= (s + k - 1.0) * (s + k) / ((k + 1.0) * (k + 2.0) * q * q);
    }
    sum + tail * pow(q, -s)
}

pub(super) fn polygamma(n: f64, x: f64) -> f64 {
    match n {
        0.0 => digamma(x),
        _ if n < 0.0 || n != n.floor() => f64::NAN,
        _ => (2.0 * (n % 2.0) - 1.0) * tgamma(n + 1.0) * zeta(n + 1.0, x),
    }
}

/// The regularized lower and upper incomplete gamma functions.
pub(super) fn incomplete_gamma(a: f64, x: f64) -> (f64, f64) {
    if !(a > 0.0 && x >= 0.0) {
        return (f64::NAN, f64::NAN);
    }
    if x == f64::INFINITY {
        return (1.0, 0.0);
    }
    let front = exp(a * log(x) - x - lgamma(a));
    if x < a + 1.0 {
        let lower = front / a * series(|k| x / (a + k));
        return (lower, 1.0 - lower);
    }
    let depth = (100.0 + 10.0 * a.sqrt()).min(MAX_TERMS.into()) as u32;
    let fraction =
        (1..=depth).rev().map(f64::from).fold(0.0, |rest, k| k * (a - k) / (x + 2.0 * k + 1.0 - a + rest));
    let upper = front / (x + 1.0 - a + fraction);
    (1.0 - upper, upper)
}

/// `exp(-x)` times the modified Bessel function of order 0 or 1, for `x >= 0`.
pub(super) fn scaled_bessel(order: f64, x: f64) -> f64 {
    if x < 30.0 {
        exp(-x) * pow(x / 2.0, order) * series(|k| x * x / (4.0 * k * (k + order)))
    } else {
        series(|k| ((2.0 * k - 1.0).powi(2) - 4.0 * order) / (8.0 * k * x)) / (2.0 * PI * x).sqrt()
    }
}

/// The sum of a series that starts at 1, in which term `k` is `ratio(k)` times the one before.
fn series(ratio: impl Fn(f64) -> f64) -> f64 {
    let (mut sum, mut term) = (1.0, 1.0);
    for k in 1..MAX_TERMS {
        term *= ratio(k.into());
        sum += term;
        if term.is_nan() || term.abs() <= sum.abs() * f64::EPSILON {
            break;
        }
    }
    sum
}
