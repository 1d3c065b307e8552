//! Quotients and squares, which have no integer kernels, from products and `rsqrt`.

use litesmith_tfl::passes::support::*;

use super::builder::Builder;
use crate::params::Range;
use crate::precision::{Precision, Wide};

/// The width of an interval of the 16-bit table, for an input from -1 to 1.
const TABLE_INTERVAL: f64 = 1.0 / 256.0;
/// The second lookup is exact down to this input, and takes no smaller one.
const MIN_REFINED: f64 = 1.0 / 64.0;
/// The greatest result of [`inverse_root`]. The input that gives it is two steps of 16 bits.
pub(super) const MAX_INVERSE_ROOT: f64 = 128.0;
/// A divisor may span this factor, and its reciprocal still has eight bits.
const MAX_DIVISOR_SPAN: f64 = 128.0;

/// `rsqrt(x)` for `x` from 0 to 1.
///
/// The kernel's table is far off in its first intervals. So a first lookup, clear of those, gives a rough root,
/// and a second one, near 1, gives the factor that it lacks.
pub(super) fn inverse_root(builder: &mut Builder, x: Value) -> Match<Value> {
    let padded = builder.with_number(&ADD, x, TABLE_INTERVAL, TABLE_INTERVAL..1.0 + TABLE_INTERVAL)?;
    let rough = builder.bounded(&RSQRT, &[padded], attrs![], 0.0..TABLE_INTERVAL.sqrt().recip())?;
    let root = builder.product([x, rough], 0.0..1.0)?;
    let rest = builder.product([root, rough], 0.0..1.0)?;
    let rest = builder.with_number(&MAXIMUM, rest, MIN_REFINED, MIN_REFINED..1.0)?;
    let correction = builder.bounded(&RSQRT, &[rest], attrs![], 1.0..MIN_REFINED.sqrt().recip())?;
    builder.product([rough, correction], 0.0..MAX_INVERSE_ROOT)
}

/// x / sqrt(y)  =>  x * rsqrt(y)
pub(super) fn multiply_by_inverse_root(builder: &mut Builder, op: Op) -> Match {
    let [dividend, root] = builder.ir.inputs(op)?;
    let [radicand] = operands_of(&builder.ir, root, &SQRT)?;
    let Range { min, max } = builder.observed(root)?;
    require(min > 0.0, "the root may be zero")?;
    let inverse = builder.ir.build(&RSQRT, &[radicand], attrs![])?;
    builder.statistics.set_range(inverse, Range { min: max.recip(), max: min.recip() });
    builder.ir.set_def(op, &MUL);
    builder.ir.set_operands(op, &[dividend, inverse]);
    Ok(())
}

/// x / y  =>  x * rsqrt(y)², where `y` is positive in all samples
pub(super) fn multiply_by_reciprocal(builder: &mut Builder, op: Op) -> Match {
    let [dividend, divisor] = builder.ir.inputs(op)?;
    expect(builder.ir.dtype(divisor)? == DType::F32 && builder.ir.constant(divisor).is_none())?;
    let Range { min, max } = builder.observed(divisor)?;
    require(min > 0.0 && max <= min * MAX_DIVISOR_SPAN, "the divisor comes close to zero")?;
    let (min, max) = (min / crate::calibration::HEADROOM, max * crate::calibration::HEADROOM);

    let first_new = builder.ir.op_capacity();
    let share = builder.with_number(&MUL, divisor, max.recip(), 0.0..1.0)?;
    let root = inverse_root(builder, share)?;
    builder.statistics.set_bounds(root, (0.0..(max / min).sqrt()).into());
    let scaled = builder.with_number(&MUL, root, max.recip(), 0.0..(max * min).sqrt().recip())?;
    let reciprocal = builder.product([scaled, root], 0.0..min.recip())?;
    builder.ir.set_def(op, &MUL);
    builder.ir.set_operands(op, &[dividend, reciprocal]);
    for new in builder.ir.ops_created_since(first_new).chain([op]) {
        if Precision::of(&builder.ir, new).is_none() && !builder.ir.operands(new).is_empty() {
            Wide::Int16.set(&mut builder.ir, new, "it divides");
        }
    }
    Ok(())
}

/// square(x)  =>  x * x
pub(super) fn multiply_by_itself(builder: &mut Builder, op: Op) -> Match {
    let [x] = builder.ir.inputs(op)?;
    builder.ir.set_def(op, &MUL);
    builder.ir.set_operands(op, &[x, x]);
    builder.ir.set_attr(op, ACTIVATION, Fused::None);
    Ok(())
}
