//! The error, gamma and Bessel functions, to float32's accuracy.

use std::f64::consts::PI;

use super::float::log1p;
use crate::toolkit::term::Term;

/// By Horner's rule, from the highest power down.
fn polynomial<'e>(x: Term<'e>, coefficients: &[f64]) -> Term<'e> {
    coefficients[2..].iter().fold(x * coefficients[0] + coefficients[1], |sum, &next| sum * x + next)
}

/// The coefficients are Cephes's. JAX expands `erfc` into these same steps, by which we recognize it.
fn erf_below_one(x: Term) -> Term {
    const SERIES: &[f64] =
        &[7.85386146e-5, -8.0101937e-4, 5.18832775e-3, -2.68538129e-2, 0.112835854, -0.37612626, 1.12837911];
    x * polynomial(x * x, SERIES)
}

fn erfc_from_one(x: Term) -> Term {
    const BELOW_TWO: &[f64] = &[
        2.32682e-2,
        -0.138703942,
        0.368742466,
        -0.582473278,
        0.621000468,
        -0.494451523,
        0.340488,
        -0.274112701,
        0.563825965,
    ];
    const FROM_TWO: &[f64] =
        &[-10.477664, 12.9772, -7.49551868, 2.92101908, -1.01526523, 0.42184633, -0.282076746, 0.564189494];
    const MIN_EXPONENT: f64 = -88.7228394;
    let (square, magnitude) = (x * x, x.abs());
    let (exponent, inverse_square) = (-square, 1.0 / square);
    let factor =
        polynomial(inverse_square, BELOW_TWO).when(magnitude.lt(2.0), polynomial(inverse_square, FROM_TWO));
    let tail = (exponent.exp() * (1.0 / magnitude) * factor).unless(exponent.lt(MIN_EXPONENT), 0.0);
    tail.unless(x.lt(0.0), 2.0 - tail)
}

pub(super) fn erf(x: Term) -> Term {
    erf_below_one(x).when(x.abs().lt(1.0), 1.0 - erfc_from_one(x))
}

pub fn erfc(x: Term) -> Term {
    (1.0 - erf_below_one(x)).when(x.abs().lt(1.0), erfc_from_one(x))
}

/// Giles, "Approximating the erfinv function".
pub(super) fn erf_inv(x: Term) -> Term {
    const CENTRAL: &[f64] = &[
        2.81022636e-8,
        3.43273939e-7,
        -3.5233877e-6,
        -4.39150654e-6,
        2.1858087e-4,
        -1.25372503e-3,
        -4.17768164e-3,
        0.246640727,
        1.50140941,
    ];
    const TAIL: &[f64] = &[
        -2.00214257e-4,
        1.00950558e-4,
        1.34934322e-3,
        -3.67342844e-3,
        5.73950773e-3,
        -7.6224613e-3,
        9.43887047e-3,
        1.00167406,
        2.83297682,
    ];
    let w = -log1p(-(x * x));
    let slope = polynomial(w - 2.5, CENTRAL).when(w.lt(5.0), polynomial(w.sqrt() - 3.0, TAIL));
    x * slope.unless(x.abs().eq(1.0), f64::INFINITY)
}

/// Lanczos's approximation for g = 7: Γ(z + 1) = √(2π) · t^(z + ½) · e^(−t) · sum, with t = z + g + ½.
struct Lanczos<'e> {
    /// Whether the argument is below ½, where Γ(1 − x) is computed instead.
    is_reflected: Term<'e>,
    z: Term<'e>,
    t: Term<'e>,
    log_t: Term<'e>,
    sum: Term<'e>,
    derivative: Term<'e>,
}

impl<'e> Lanczos<'e> {
    fn at(x: Term<'e>) -> Self {
        const OFFSET: f64 = 7.5;
        const WEIGHTS: [f64; 8] = [
            676.520368,
            -1259.139217,
            771.323429,
            -176.615029,
            12.5073433,
            -0.138571095,
            9.98436958e-6,
            1.50563274e-7,
        ];
        let is_reflected = x.lt(0.5);
        let z = (-x).when(is_reflected, x - 1.0);
        let (mut sum, mut derivative) = (x.e.number(x.dtype, 1.0), x.e.number(x.dtype, 0.0));
        for (weight, shift) in WEIGHTS.into_iter().zip(1..) {
            let term = weight / (z + f64::from(shift));
            (sum, derivative) = (sum + term, derivative - term / (z + f64::from(shift)));
        }
        Self { is_reflected, z, t: z + OFFSET, log_t: log1p(z / OFFSET) + OFFSET.ln(), sum, derivative }
    }
}

/// π times the signed distance to the nearest integer, which keeps the sine's argument small.
fn reduced_angle(x: Term) -> Term {
    (x - (x + 0.5).floor()) * PI
}

pub(super) fn lgamma(x: Term) -> Term {
    let Lanczos { is_reflected, z, t, log_t, sum, .. } = Lanczos::at(x);
    let direct = (z + 0.5 - t / log_t) * log_t + sum.log() + (2.0 * PI).sqrt().ln();
    let reflected = PI.ln() - reduced_angle(x).abs().sin().log() - direct;
    reflected.when(is_reflected, direct).unless(x.abs().eq(f64::INFINITY), f64::INFINITY)
}

pub(super) fn digamma(x: Term) -> Term {
    let Lanczos { is_reflected, t, log_t, sum, derivative, .. } = Lanczos::at(x);
    let (direct, angle) = (log_t + derivative / sum - 7.0 / t, reduced_angle(x));
    (direct - angle.cos() * PI / angle.sin())
        .when(is_reflected, direct)
        .unless(x.le(0.0) & x.eq(x.floor()), f64::NAN)
}

/// Abramowitz and Stegun, 9.8.3 and 9.8.4.
pub(super) fn bessel_i1e(x: Term) -> Term {
    const EDGE: f64 = 3.75;
    const NEAR: &[f64] = &[0.00032411, 0.00301532, 0.02658733, 0.15084934, 0.51498869, 0.87890594, 0.5];
    const FAR: &[f64] = &[
        -0.00420059,
        0.01787654,
        -0.02895312,
        0.02282967,
        -0.01031555,
        0.00163801,
        -0.00362018,
        -0.03988024,
        0.39894228,
    ];
    let (magnitude, scaled) = (x.abs(), x / EDGE);
    let near = x * polynomial(scaled * scaled, NEAR) * (-magnitude).exp();
    let far = polynomial(EDGE / magnitude, FAR) / magnitude.sqrt();
    near.when(magnitude.lt(EDGE), far.unless(x.lt(0.0), -far))
}
