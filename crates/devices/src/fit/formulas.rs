//! Functions in terms of simpler arithmetic.

use std::f64::consts::FRAC_2_PI;

use litesmith_ops::{Activation, Unary};

use super::build::*;

/// Those whose ops lose nothing by being quantized one by one.
pub static QUANTIZABLE: &[Rewrite] = rewrites![
    add_in_pairs: [ADD_N],
    multiply_out: [SQUARE, NEG, POW],
    scale_beforehand: [SOFTMAX],
];

pub static REWRITES: &[Rewrite] = rewrites![
    activate_afterwards: [ADD, SUB, MUL, DIV, TRANSPOSE_CONV],
    clamp_by_extremes: [RELU, RELU6, RELU_N1_TO_1, RELU_0_TO_1],
    expand_gelu: [GELU],
    expand_hard_swish: [HARD_SWISH],
    expand_power: [POW],
    expand_log_softmax: [LOG_SOFTMAX],
    expand_l2_normalization: [L2_NORMALIZATION],
    expand_ceil: [CEIL],
    expand_sign: [SIGN],
    expand_one_hot: [ONE_HOT],
    expand_integer_abs: [ABS],
    select_by_arithmetic: [SELECT_V2],
    multiply_slices: [REDUCE_PROD],
];

/// Higher powers, and longer products, take too many multiplications.
const MAX_FACTORS: i64 = 8;

/// The first operand of an op on plain numbers.
fn plain_input(ir: &Rewriter, op: Op) -> Match<Value> {
    expect(!ir.op(op).is_quantized()).map(|()| ir.operand(op, 0))
}

fn apply(ir: &mut Rewriter, def: &'static OpDef, operands: &[Value]) -> Match<Value> {
    ir.build(def, operands, attrs![])
}

/// `value` and a number of its type, which may be quantized.
fn by_number(ir: &mut Rewriter, def: &'static OpDef, value: Value, number: f64) -> Match<Value> {
    let (ty, scalar) = (ir.ty(value), filled(ir, value, &[], number)?);
    let result = if def.results[0].takes_element(ty) { ty } else { ty.with_element(DType::Bool) };
    ir.build_as(def, &[value, scalar], attrs![], result)
}

/// Replaces `op` by all of `values`, combined from the left.
fn replace_by_chain(ir: &mut Rewriter, op: Op, def: &'static OpDef, values: &[Value]) -> Match {
    let all = values[1..].iter().try_fold(values[0], |all, &next| apply(ir, def, &[all, next]))?;
    replace_reshaped(ir, op, all)
}

fn reduce_last_axis(ir: &mut Rewriter, def: &'static OpDef, value: Value) -> Match<Value> {
    let last = ir.shape(value)?.len().checked_sub(1).or_skip()?;
    let operands = [value, make_axes(ir, &[last])?];
    ir.build(def, &operands, attrs!["keep_dims" => true])
}

fn add_in_pairs(ir: &mut Rewriter, op: Op) -> Match {
    let addends = ir.operands(op).to_vec();
    replace_by_chain(ir, op, &ADD, &addends)
}

/// -x  =>  x * -1, and x ^ 3  =>  x * x * x
fn multiply_out(ir: &mut Rewriter, op: Op) -> Match {
    let x = plain_input(ir, op)?;
    if ir.is(op, &NEG) {
        let negated = by_number(ir, &MUL, x, -1.0)?;
        return ir.replace(op, negated);
    }
    let exponent = if ir.is(op, &POW) { with_number(ir, op)?.1 } else { 2.0 };
    expect(exponent.fract() == 0.0 && (1.0..=MAX_FACTORS as f64).contains(&exponent))?;
    replace_by_chain(ir, op, &MUL, &vec![x; exponent as usize])
}

/// softmax(x) {beta}  =>  softmax(x * beta)
fn scale_beforehand(ir: &mut Rewriter, op: Op) -> Match {
    let (x, beta) = (plain_input(ir, op)?, ir.view::<SoftmaxOp>(op)?.beta);
    expect(beta != 1.0)?;
    let scaled = by_number(ir, &MUL, x, beta)?;
    ir.replace_with(op, &SOFTMAX, &[scaled], attrs![])
}

fn clamp(ir: &mut Rewriter, mut value: Value, function: Unary) -> Match<Value> {
    let bounds = function.clamp().or_skip()?;
    for (def, bound) in [(&MAXIMUM, bounds.min), (&MINIMUM, bounds.max)] {
        // A range that ends at the bound clamps by itself.
        let is_saturated = ir.ty(value).quantization().is_some_and(|params| {
            let level = (f64::from(bound) / params.scales[0]).round() + params.zero_points[0] as f64;
            if def == &MAXIMUM { level <= params.min as f64 } else { level >= params.max as f64 }
        });
        if bound.is_finite() && !is_saturated {
            value = by_number(ir, def, value, bound.into())?;
        }
    }
    Ok(value)
}

fn activate_afterwards(ir: &mut Rewriter, op: Op) -> Match {
    let function = Activation::from_name(activation_of(ir, op).name())?.0.or_skip()?;
    let (operands, shape) = (ir.operands(op).to_vec(), ir.shape(ir.result(op))?);
    ir.set_attr(op, ACTIVATION, Fused::None);
    let bare = rebuild(ir, op, &operands, shape)?;
    let clamped = clamp(ir, bare, function)?;
    ir.replace(op, clamped)
}

/// relu6(x)  =>  minimum(maximum(x, 0), 6), on the result's scale
fn clamp_by_extremes(ir: &mut Rewriter, op: Op) -> Match {
    let functions =
        [(&RELU6, Unary::Relu6), (&RELU_N1_TO_1, Unary::ReluN1To1), (&RELU_0_TO_1, Unary::Relu0To1)];
    let function = functions.into_iter().find(|(def, _)| ir.is(op, def)).map_or(Unary::Relu, |found| found.1);
    let (x, ty) = (ir.operand(op, 0), ir.ty(ir.result(op)));
    let rescaled = quantize(ir, x, ty)?;
    let clamped = clamp(ir, rescaled, function)?;
    ir.replace(op, clamped)
}

/// gelu(x)  =>  x * logistic(x * p(x * x)), for a polynomial p
fn expand_gelu(ir: &mut Rewriter, op: Op) -> Match {
    /// A fit to the log-odds of the normal distribution, which leaves an error below 1e-7.
    const EXACT: &[f64] = &[
        3.61123691e-9,
        -2.66893001e-7,
        7.93822188e-6,
        -1.10480339e-4,
        -6.62599158e-5,
        0.0726685669,
        1.59576843,
    ];
    /// Past this square the logistic is saturated, and the fit no longer holds.
    const LARGEST_SQUARE: f64 = 36.0;
    let (x, slope) = (plain_input(ir, op)?, 2.0 * FRAC_2_PI.sqrt());
    let coefficients = if ir.view::<GeluOp>(op)?.approximate { &[slope * 0.044715, slope] } else { EXACT };
    let square = apply(ir, &MUL, &[x, x])?;
    let square = by_number(ir, &MINIMUM, square, LARGEST_SQUARE)?;
    let mut odds = by_number(ir, &MUL, square, coefficients[0])?;
    for (position, &coefficient) in coefficients.iter().enumerate().skip(1) {
        let sum = by_number(ir, &ADD, odds, coefficient)?;
        odds = apply(ir, &MUL, &[sum, if position + 1 < coefficients.len() { square } else { x }])?;
    }
    let gate = apply(ir, &LOGISTIC, &[odds])?;
    ir.replace_with(op, &MUL, &[x, gate], attrs![])
}

/// hard_swish(x)  =>  x * relu6(x + 3) / 6
fn expand_hard_swish(ir: &mut Rewriter, op: Op) -> Match {
    let x = plain_input(ir, op)?;
    let three = filled(ir, x, &[], 3.0)?;
    let ramp = ir.build(&ADD, &[x, three], attrs![ACTIVATION => Fused::Relu6])?;
    let gate = by_number(ir, &MUL, ramp, 1.0 / 6.0)?;
    ir.replace_with(op, &MUL, &[x, gate], attrs![])
}

/// x ^ y  =>  exp(y * log(x)), where a negative x would give NaN anyway; or a reciprocal
fn expand_power(ir: &mut Rewriter, op: Op) -> Match {
    let [base, exponent] = ir.inputs(op)?;
    expect(is_float(ir, base))?;
    let all = |value, holds: fn(&f64) -> bool| Ok::<_, Miss>(ir.tensor(value)?.to_f64s()?.iter().all(holds));
    let is_positive = all(base, |&base| base > 0.0 && base != 1.0).unwrap_or(false);
    if !is_positive && !all(exponent, |exponent| exponent.fract().abs() > 0.0).unwrap_or(false) {
        let whole = with_number(ir, op)?.1;
        require((-MAX_FACTORS as f64..0.0).contains(&whole), "the base may be negative")?;
        let (power, dtype) = (by_number(ir, &POW, base, -whole)?, ir.dtype(base)?);
        let one = ir.make_scalar(dtype, 1.0)?;
        return ir.replace_with(op, &DIV, &[one, power], attrs![]);
    }
    let logarithm = apply(ir, &LOG, &[base])?;
    let product = apply(ir, &MUL, &[exponent, logarithm])?;
    ir.replace_with(op, &EXP, &[product], attrs![])
}

fn expand_log_softmax(ir: &mut Rewriter, op: Op) -> Match {
    let x = plain_input(ir, op)?;
    let largest = reduce_last_axis(ir, &REDUCE_MAX, x)?;
    let shifted = apply(ir, &SUB, &[x, largest])?;
    let powers = apply(ir, &EXP, &[shifted])?;
    let sum = reduce_last_axis(ir, &SUM, powers)?;
    let logarithm = apply(ir, &LOG, &[sum])?;
    ir.replace_with(op, &SUB, &[shifted, logarithm], attrs![])
}

fn expand_l2_normalization(ir: &mut Rewriter, op: Op) -> Match {
    /// The kernel divides by no norm below 1e-6.
    const MIN_SQUARE: f64 = 1e-12;
    let (x, activation) = (plain_input(ir, op)?, same_activation(ir, op));
    let squares = apply(ir, &MUL, &[x, x])?;
    let sum = reduce_last_axis(ir, &SUM, squares)?;
    let bounded = by_number(ir, &MAXIMUM, sum, MIN_SQUARE)?;
    let factor = apply(ir, &RSQRT, &[bounded])?;
    ir.replace_with(op, &MUL, &[x, factor], activation)
}

/// ceil(x)  =>  -floor(-x)
fn expand_ceil(ir: &mut Rewriter, op: Op) -> Match {
    let x = plain_input(ir, op)?;
    let ceiling = [&NEG, &FLOOR, &NEG].into_iter().try_fold(x, |value, def| apply(ir, def, &[value]))?;
    ir.replace(op, ceiling)
}

/// sign(x)  =>  (x > 0) - (x < 0)
fn expand_sign(ir: &mut Rewriter, op: Op) -> Match {
    let x = plain_input(ir, op)?;
    let dtype = ir.dtype(x)?;
    let [above, below] = [&GREATER, &LESS].map(|def| {
        let holds = by_number(ir, def, x, 0.0)?;
        cast(ir, holds, dtype)
    });
    ir.replace_with(op, &SUB, &[above?, below?], attrs![])
}

/// one_hot(i, n, on, off)  =>  select(i == [0, 1, … n - 1], on, off)
fn expand_one_hot(ir: &mut Rewriter, op: Op) -> Match {
    /// Up to here, floats tell all indices apart. They are what a GPU compares.
    const DEEPEST: i64 = 1 << 24;
    let ([indices, _, on, off], shape) = (ir.inputs(op)?, fixed_shape(ir, ir.result(op))?);
    let axis = axis_attr(ir, op, shape.len())?;
    require(shape[axis] < DEEPEST, "it is too deep")?;
    let line = sizes(&with_size(&vec![1; shape.len()], axis, shape[axis]))?;
    let positions = ir.make_constant(Tensor::from_i64s(DType::F32, &line, &Vec::from_iter(0..shape[axis]))?);
    let real = cast(ir, indices, DType::F32)?;
    let spread = reshape(ir, real, &with_size(shape, axis, 1))?;
    let is_hot = apply(ir, &EQUAL, &[spread, positions])?;
    // The kernel takes one number in any shape, whose axes must not be added to the result.
    let mut scalar = |value| if ir.shape(value)?.is_empty() { Ok(value) } else { reshape(ir, value, &[]) };
    let operands = [is_hot, scalar(on)?, scalar(off)?];
    ir.replace_with(op, &SELECT_V2, &operands, attrs![])
}

/// abs(x)  =>  maximum(x, -x)
fn expand_integer_abs(ir: &mut Rewriter, op: Op) -> Match {
    let x = plain_input(ir, op)?;
    expect(!is_float(ir, x))?;
    let negated = by_number(ir, &MUL, x, -1.0)?;
    ir.replace_with(op, &MAXIMUM, &[x, negated], attrs![])
}

/// select(c, x, y)  =>  c * x + (1 - c) * y, for integers, which have no NaN to spread
fn select_by_arithmetic(ir: &mut Rewriter, op: Op) -> Match {
    let [condition, chosen, other] = ir.inputs(op)?;
    expect(ir.ty(chosen).dtype() == Some(DType::I32))?;
    let (holds, one) = (cast(ir, condition, DType::I32)?, ir.make_scalar(DType::I32, 1.0)?);
    let fails = apply(ir, &SUB, &[one, holds])?;
    let parts = [apply(ir, &MUL, &[holds, chosen])?, apply(ir, &MUL, &[fails, other])?];
    ir.replace_with(op, &ADD, &parts, attrs![])
}

/// A short product along one axis.
fn multiply_slices(ir: &mut Rewriter, op: Op) -> Match {
    let x = plain_input(ir, op)?;
    let shape = fixed_shape(ir, x)?;
    let &[axis] = &named_axes(ir, ir.operand(op, 1), shape.len())?[..] else {
        return Err(Miss::OTHER_PATTERN);
    };
    require(shape[axis] <= MAX_FACTORS, "there are too many factors")?;
    let factors =
        (0..shape[axis]).map(|at| slice_axis(ir, x, axis, [at, 1, 1])).collect::<Match<Vec<_>>>()?;
    replace_by_chain(ir, op, &MUL, &factors)
}
