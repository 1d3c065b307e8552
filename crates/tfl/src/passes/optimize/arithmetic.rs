//! Element-wise arithmetic with constants.

use crate::passes::support::*;

pub static IDLE: &[Rewrite] = rewrites![
    drop_neutral_operand: [ADD, SUB, MUL, DIV, POW],
    drop_added_zeros: [ADD, SUB],
    drop_identity_cast: [CAST],
];
pub static REWRITES: &[Rewrite] = rewrites![
    simplify_power: [POW],
    merge_constant_sums: [ADD, SUB],
    merge_constant_products: [MUL],
    merge_shift_scale_shift: [ADD, SUB],
    multiply_by_reciprocal: [DIV],
    multiply_by_reciprocal_root: [DIV],
    recognize_squared_difference: [SQUARE],
];

/// Adding more than this may be meant to round, as in `(x + 2²³) - 2²³`, or would cancel badly.
pub const LARGEST_MOVED_ADDEND: f64 = 1024.0;
/// Constants are read to check them, which is not worth it for larger ones.
const MAX_CHECKED_ELEMENTS: usize = 1 << 16;

/// Replaces a binary op by `value` and the op's activation.
fn replace_activated(ir: &mut Rewriter, op: Op, value: Value) -> Match {
    let bounds = fused_bounds(ir, op)?;
    match CLAMPS.iter().find(|clamp| clamp.0 == bounds) {
        Some((_, def, _)) => ir.replace_with(op, def, &[value], attrs![]),
        None => ir.replace(op, value),
    }
}

fn all_elements(tensor: &Tensor, holds: impl Fn(f64) -> bool) -> bool {
    let shortest = tensor.stored_splat().unwrap_or_else(|| tensor.clone());
    shortest.len() <= MAX_CHECKED_ELEMENTS
        && shortest.to_f64s().is_ok_and(|values| values.into_iter().all(holds))
}

/// x + 0, x * 1  =>  x
fn drop_neutral_operand(ir: &mut Rewriter, op: Op) -> Match {
    let neutral = if ir.is(op, &ADD) || ir.is(op, &SUB) { 0.0 } else { 1.0 };
    expect(uniform(ir, with_constant(ir, op)?.1)? == neutral && !ir.op(op).is_quantized())?;
    let (x, _) = with_number(ir, op)?;
    replace_activated(ir, op, x)
}

/// x + zeros_like(y)  =>  x
fn drop_added_zeros(ir: &mut Rewriter, op: Op) -> Match {
    let (x, zeros) =
        ir.either_order(op, |x, zeros| operands_of::<1>(ir, zeros, &ZEROS_LIKE).map(|_| (x, zeros)))?;
    require(
        stays_within(ir, zeros, x) || operands_of(ir, zeros, &ZEROS_LIKE)? == [x],
        "the zeros may widen the result",
    )?;
    let x = if ir.is(op, &SUB) && ir.operand(op, 0) == zeros { ir.build(&NEG, &[x], attrs![])? } else { x };
    replace_activated(ir, op, x)
}

/// The kernel of `pow` is slow, and has no quantized form.
fn simplify_power(ir: &mut Rewriter, op: Op) -> Match {
    match with_number(ir, op)? {
        (x, 2.0) => ir.replace_with(op, &MUL, &[x, x], attrs![]),
        (x, 3.0) => {
            let square = ir.build(&MUL, &[x, x], attrs![])?;
            ir.replace_with(op, &MUL, &[square, x], attrs![])
        }
        (x, 0.5) => ir.replace_with(op, &SQRT, &[x], attrs![]),
        (x, -0.5) => ir.replace_with(op, &RSQRT, &[x], attrs![]),
        _ => Err(Miss::OTHER_PATTERN),
    }
}

/// For `value` = x ± c, used once: `x`, and what is added to it.
fn moved_addend(ir: &mut Rewriter, value: Value) -> Match<(Value, Tensor)> {
    let op = ir.producer(value, &ADD).or_else(|_| ir.producer(value, &SUB))?;
    let (x, constant) = with_constant(ir, op)?;
    consumed::<2>(ir, value, ir.def(op))?;
    let is_small = !is_float(ir, value)
        || all_elements(&ir.tensor(constant)?, |addend| addend.abs() <= LARGEST_MOVED_ADDEND);
    require(is_small, "moving a large addend would change the rounding")?;
    let addend = if ir.is(op, &SUB) { fold(ir, &NEG, &[constant], attrs![])? } else { constant };
    Ok((x, ir.tensor(addend)?))
}

/// `first`, combined with the constant of `op` as `op` does it, if that takes no more room than they do.
fn combined(ir: &mut Rewriter, op: Op, first: &Tensor) -> Match<Tensor> {
    let second = ir.tensor(with_constant(ir, op)?.1)?;
    let both = compute(ir, ir.def(op), first, &second)?;
    require(both.len() <= first.len().max(second.len()), "the constants would grow").map(|()| both)
}

/// (x + a) + b  =>  x + (a + b)
fn merge_constant_sums(ir: &mut Rewriter, op: Op) -> Match {
    let (x, first) = moved_addend(ir, with_constant(ir, op)?.0)?;
    let sum = combined(ir, op, &first)?;
    let (sum, attrs) = (ir.make_constant(sum), same_activation(ir, op));
    ir.replace_with(op, &ADD, &[x, sum], attrs)
}

/// (x * a) * b  =>  x * (a * b)
fn merge_constant_products(ir: &mut Rewriter, op: Op) -> Match {
    let (inner, _) = with_constant(ir, op)?;
    let (x, first) = with_constant(ir, ir.producer(inner, &MUL)?)?;
    consumed::<2>(ir, inner, &MUL)?;
    let product = combined(ir, op, &ir.tensor(first)?)?;
    require(
        all_elements(&product, |factor| (factor as f32).is_normal()),
        "the product of the factors is out of range",
    )?;
    let (product, attrs) = (ir.make_constant(product), same_activation(ir, op));
    ir.replace_with(op, &MUL, &[x, product], attrs)
}

/// (x + a) * b + c  =>  x * b + (a * b + c), which is a batch norm that follows no layer
fn merge_shift_scale_shift(ir: &mut Rewriter, op: Op) -> Match {
    let (scaled, _) = with_constant(ir, op)?;
    let product = ir.producer(scaled, &MUL)?;
    let (shifted, factor) = with_constant(ir, product)?;
    let (x, first) = moved_addend(ir, shifted)?;
    consumed::<2>(ir, scaled, &MUL)?;
    let moved = combined(ir, product, &first)?;
    require(
        all_elements(&moved, |addend| addend.abs() <= LARGEST_MOVED_ADDEND),
        "moving a large addend would change the rounding",
    )?;
    let addend = combined(ir, op, &moved)?;
    let (scaled, addend, attrs) =
        (ir.build(&MUL, &[x, factor], attrs![])?, ir.make_constant(addend), same_activation(ir, op));
    ir.replace_with(op, &ADD, &[scaled, addend], attrs)
}

/// Whether an op soon after turns a last bit of `value` into a whole step.
fn feeds_a_step(ir: &Rewriter, value: Value) -> bool {
    const MAX_VISITED_OPS: usize = 32;
    let mut pending: std::collections::VecDeque<_> = ir.users(value).take(MAX_VISITED_OPS).collect();
    for _ in 0..MAX_VISITED_OPS {
        let Some(op) = pending.pop_front() else { break };
        let passes_on = ir.def(op).has(traits::ELEMENTWISE)
            || ir.def(op).quant == litesmith_ir::def::QuantRule::SameScale;
        for &result in ir.results(op).iter().filter(|_| passes_on) {
            if !is_float(ir, result)
                || [&FLOOR, &CEIL, &ROUND, &FLOOR_DIV, &FLOOR_MOD, &SIGN].contains(&ir.def(op))
            {
                return true;
            }
            pending.extend(ir.users(result).take(MAX_VISITED_OPS));
        }
    }
    false
}

/// x / c  =>  x * (1 / c), which is faster, and quantizes well
fn multiply_by_reciprocal(ir: &mut Rewriter, op: Op) -> Match {
    let (x, divisor) = with_constant(ir, op)?;
    expect(is_float(ir, x))?;
    let divisor = ir.tensor(divisor)?;
    let is_exact = all_elements(&divisor, |divisor| divisor.abs().log2().fract() == 0.0);
    require(is_exact || !feeds_a_step(ir, ir.result(op)), "the quotient is rounded or compared")?;
    let reciprocal = compute(ir, &DIV, &Tensor::full(divisor.dtype(), &[], 1.0)?, &divisor)?;
    require(
        all_elements(&reciprocal, |factor| (factor as f32).is_normal()),
        "the reciprocal is out of range",
    )?;
    let (reciprocal, attrs) = (ir.make_constant(reciprocal), same_activation(ir, op));
    ir.replace_with(op, &MUL, &[x, reciprocal], attrs)
}

/// x / sqrt(y)  =>  x * rsqrt(y)
fn multiply_by_reciprocal_root(ir: &mut Rewriter, op: Op) -> Match {
    let [x, root] = ir.inputs(op)?;
    let [y] = consumed(ir, root, &SQRT)?;
    expect(!ir.op(op).is_quantized())?;
    require(!feeds_a_step(ir, ir.result(op)), "the quotient is rounded or compared")?;
    let (reciprocal, attrs) = (ir.build(&RSQRT, &[y], attrs![])?, same_activation(ir, op));
    ir.replace_with(op, &MUL, &[x, reciprocal], attrs)
}

fn recognize_squared_difference(ir: &mut Rewriter, op: Op) -> Match {
    let operands: [Value; 2] = consumed(ir, ir.operand(op, 0), &SUB)?;
    ir.replace_with(op, &SQUARED_DIFFERENCE, &operands, attrs![])
}

fn drop_identity_cast(ir: &mut Rewriter, op: Op) -> Match {
    let [input] = ir.inputs(op)?;
    expect(ir.ty(input) == ir.ty(ir.result(op)))?;
    ir.replace(op, input)
}
