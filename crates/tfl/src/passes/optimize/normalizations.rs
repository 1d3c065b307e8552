//! Softmax, and L2, layer and group normalization, where they come as formulas.

use crate::passes::support::*;

pub static REWRITES: &[Rewrite] = rewrites![
    recognize_softmax: [DIV],
    recognize_log_softmax: [SUB],
    drop_shift_before_softmax: [SOFTMAX, LOG_SOFTMAX],
    recognize_l2_normalization: [MUL, DIV],
    drop_mean_of_deviations: [SUB],
    center_before_scaling: [ADD],
];

/// The `x` of which `value` holds one reduced number for each row, ready to be broadcast along it.
fn rows_reduced_by(ir: &Rewriter, value: Value, def: &OpDef) -> Match<Value> {
    let [x, axes] = operands_of(ir, value, def)?;
    let rank = ir.shape(x)?.len();
    require(
        rank > 0 && named_axes(ir, axes, rank)? == [rank - 1],
        "the reduction is not along the last axis alone",
    )?;
    expect(rank == 1 || ir.view_of_producer::<ReduceOp>(value)?.keep_dims).map(|()| x)
}

/// exp(x) / sum(exp(x))
fn recognize_softmax(ir: &mut Rewriter, op: Op) -> Match {
    let [powers, total] = operands_of(ir, ir.result(op), &DIV)?;
    let [x] = operands_of(ir, powers, &EXP)?;
    expect(rows_reduced_by(ir, total, &SUM)? == powers)?;
    ir.replace_with(op, &SOFTMAX, &[x], attrs![])
}

/// x - log(sum(exp(x)))
fn recognize_log_softmax(ir: &mut Rewriter, op: Op) -> Match {
    let [x, logarithm] = operands_of(ir, ir.result(op), &SUB)?;
    let [total] = operands_of(ir, logarithm, &LOG)?;
    expect(operands_of(ir, rows_reduced_by(ir, total, &SUM)?, &EXP)? == [x])?;
    ir.replace_with(op, &LOG_SOFTMAX, &[x], attrs![])
}

/// softmax(x - max(x))  =>  softmax(x), as the kernel does that itself. Nor does a small number added to all matter.
fn drop_shift_before_softmax(ir: &mut Rewriter, op: Op) -> Match {
    let shifted = ir.operand(op, 0);
    let x = match Affine::of(ir, shifted) {
        Affine { base, scale: 1.0, offset } if base != shifted && offset.abs() <= 1.0 => base,
        _ => {
            let [x, peak] = operands_of(ir, shifted, &SUB)?;
            expect(rows_reduced_by(ir, peak, &REDUCE_MAX)? == x).map(|()| x)?
        }
    };
    ir.set_operand(op, 0, x);
    Ok(())
}

fn base_of_square(ir: &Rewriter, value: Value) -> Match<Value> {
    match operands_of(ir, value, &MUL) {
        Ok([left, right]) => expect(left == right).map(|()| left),
        Err(_) => operands_of(ir, value, &SQUARE).map(|[base]| base),
    }
}

/// The input of maximum(input, floor).
fn floored(ir: &Rewriter, value: Value, floor: f64) -> Match<Value> {
    let (input, least) = with_number(ir, ir.producer(value, &MAXIMUM)?)?;
    require(is_near(least, floor), "the least norm is not the kernel's 1e-6").map(|()| input)
}

/// x * rsqrt(maximum(sum(x²), 1e-12)), or x / maximum(sqrt(sum(x²)), 1e-6)
fn recognize_l2_normalization(ir: &mut Rewriter, op: Op) -> Match {
    let least = litesmith_ops::L2Normalize::MIN_NORM;
    expect(is_bare(ir, op))?;
    let under_root = |value, def| operands_of(ir, value, def).map(|[input]| input);
    let (x, total) = if ir.is(op, &MUL) {
        ir.either_order(op, |x, factor| Ok((x, floored(ir, under_root(factor, &RSQRT)?, least * least)?)))?
    } else {
        let [x, norm] = ir.inputs(op)?;
        match under_root(norm, &SQRT) {
            Ok(total) => (x, floored(ir, total, least * least)?),
            Err(_) => (x, under_root(floored(ir, norm, least)?, &SQRT)?),
        }
    };
    expect(base_of_square(ir, rows_reduced_by(ir, total, &SUM)?)? == x)?;
    ir.replace_with(op, &L2_NORMALIZATION, &[x], attrs![])
}

/// v - mean(x - mean(x))²  =>  v. Keras takes this from a variance, and it is zero but for rounding.
fn drop_mean_of_deviations(ir: &mut Rewriter, op: Op) -> Match {
    let [variance, correction] = ir.inputs(op)?;
    let [deviations, axes] = operands_of(ir, base_of_square(ir, correction)?, &MEAN)?;
    let [x, mean] = operands_of(ir, deviations, &SUB)?;
    let ([same_x, same_axes], rank) = (operands_of(ir, mean, &MEAN)?, ir.shape(x)?.len());
    expect(same_x == x && ir.shape(mean)?.len() == rank && is_float(ir, x))?;
    require(
        named_axes(ir, axes, rank)? == named_axes(ir, same_axes, rank)?,
        "the means are over different axes",
    )?;
    let [squares, variance_axes] = operands_of(ir, variance, &MEAN)?;
    expect(base_of_square(ir, squares)? == deviations && ir.ty(variance) == ir.ty(correction))?;
    expect(
        named_axes(ir, axes, rank)? == named_axes(ir, variance_axes, rank)?
            && matches!(activation_of(ir, op), Fused::None | Fused::Relu),
    )?;
    ir.replace(op, variance)
}

/// x * s + (b - m * s)  =>  (x - m) * s + b, which is less work where `s` is as large as `x`, as in a layer norm
fn center_before_scaling(ir: &mut Rewriter, op: Op) -> Match {
    let (x, mean, scale, bias) = ir.either_order(op, |scaled, shift| {
        let [bias, moved] = operands_of(ir, shift, &SUB)?;
        let (product, moved_product) = (ir.producer(scaled, &MUL)?, ir.producer(moved, &MUL)?);
        let found = ir.either_order(product, |x, scale| {
            ir.either_order(moved_product, |mean, same| {
                expect(same == scale).map(|()| (x, mean, scale, bias))
            })
        })?;
        expect(is_bare(ir, product) && is_bare(ir, moved_product))?;
        [scaled, shift, moved].into_iter().try_for_each(|value| used_once(ir, value)).map(|()| found)
    })?;
    require(is_float(ir, x) && ir.shape(scale)? == ir.shape(x)?, "the shift is small as it is")?;
    let centered = ir.build(&SUB, &[x, mean], attrs![])?;
    let (scaled, attrs) = (ir.build(&MUL, &[centered, scale], attrs![])?, same_activation(ir, op));
    ir.replace_with(op, &ADD, &[scaled, bias], attrs)
}
