//! The 16-bit `gelu`, which only the newest LiteRT has a kernel for.

use std::f64::consts::FRAC_2_PI;

use litesmith_tensor::Quantization;

use super::build::*;

pub static REWRITES: &[Rewrite] = rewrites![expand_wide_gelu: [GELU]];

/// From here on, the normal distribution is within a step of 0 or 1.
const SATURATED: f64 = 4.0;
const CUBIC: f64 = 0.044715;

/// Signed 16-bit integers that reach `magnitude`.
fn reaching(like: Type, magnitude: f64) -> Type {
    like.with_element(Type::quantized(Quantization::per_tensor(16, true, magnitude / f64::from(i16::MAX), 0)))
}

fn number(ir: &mut Rewriter, like: Type, number: f64) -> Value {
    make_typed_constant(ir, Tensor::scalar(i16::MAX), reaching(like, number).with_shape(&[]))
}

/// gelu(x)  =>  x * logistic(u * (a + b * u * u)), where `u` is `x` saturated. This is the form with `tanh`, which
/// is within 0.0005 of the other.
fn expand_wide_gelu(ir: &mut Rewriter, op: Op) -> Match {
    let GeluOp { input, .. } = ir.view(op)?;
    let ty = ir.ty(input);
    expect(ty.quantization().is_some_and(|params| params.bits == 16))?;
    let linear = 2.0 * FRAC_2_PI.sqrt();
    let largest_square = SATURATED * SATURATED;
    let largest_slope = linear * (1.0 + CUBIC * largest_square);
    let apply = |ir: &mut Rewriter, def, operands: [Value; 2], magnitude| {
        ir.build_as(def, &operands, attrs![], reaching(ty, magnitude))
    };

    let saturated = quantize(ir, input, reaching(ty, SATURATED))?;
    let square = apply(ir, &MUL, [saturated, saturated], largest_square)?;
    let (cubic, constant) = (number(ir, ty, linear * CUBIC), number(ir, ty, linear));
    let growth = apply(ir, &MUL, [square, cubic], largest_slope)?;
    let slope = apply(ir, &ADD, [growth, constant], largest_slope)?;
    let odds = apply(ir, &MUL, [saturated, slope], SATURATED * largest_slope)?;
    let unit = ty.with_element(Type::quantized(Quantization::per_tensor(16, true, 0.5f64.powi(15), 0)));
    let gate = ir.build_as(&LOGISTIC, &[odds], attrs![], unit)?;
    ir.replace_with(op, &MUL, &[input, gate], attrs![])
}
