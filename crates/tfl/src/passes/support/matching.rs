//! Looking at the ops that give a value.

use litesmith_ops::movement::data::checked_permutation;

use super::*;

pub fn activation_of(ir: &Rewriter, op: Op) -> Fused {
    Fused::of(ir.op(op))
}

/// Whether the op does its arithmetic and nothing else: no activation, and no rounding to a scale.
pub fn is_bare(ir: &Rewriter, op: Op) -> bool {
    activation_of(ir, op) == Fused::None && !ir.op(op).is_quantized()
}

pub fn is_float(ir: &Rewriter, value: Value) -> bool {
    ir.ty(value).dtype().is_some_and(DType::is_float)
}

/// The operands of the bare `def` op that gives `value`.
pub fn operands_of<const N: usize>(ir: &Rewriter, value: Value, def: &OpDef) -> Match<[Value; N]> {
    let op = ir.producer(value, def)?;
    expect(is_bare(ir, op))?;
    ir.inputs(op)
}

/// As [`operands_of`], for an op that will be dead once its one user is rewritten.
pub fn consumed<const N: usize>(ir: &Rewriter, value: Value, def: &OpDef) -> Match<[Value; N]> {
    let operands = operands_of(ir, value, def)?;
    used_once(ir, value).map(|()| operands)
}

pub fn used_once(ir: &Rewriter, value: Value) -> Match {
    require(ir.has_one_use(value), "a value in between is used elsewhere")
}

/// Whether `other` cannot widen `value` when the two are broadcast.
pub fn stays_within(ir: &Rewriter, other: Value, value: Value) -> bool {
    ir.ty(other).shape().is_some_and(|shape| fits_into(shape, ir.ty(value).shape().unwrap_or_default()))
}

/// The one number in a constant.
pub fn uniform(ir: &Rewriter, value: Value) -> Match<f64> {
    /// A larger constant would have to be read to find that it holds weights.
    const MAX_SCANNED_BYTES: usize = 1 << 20;
    let tensor = ir.tensor(value)?;
    expect(tensor.byte_len() <= MAX_SCANNED_BYTES || tensor.stored_splat().is_some())?;
    tensor.uniform_value().or_skip()
}

/// For a binary op with a constant on its right, or on either side if it commutes: the other operand,
/// and the constant.
pub fn with_constant(ir: &Rewriter, op: Op) -> Match<(Value, Value)> {
    let [left, right] = ir.inputs(op)?;
    let is_swapped = ir.def(op).has(traits::COMMUTATIVE) && ir.constant(right).is_none();
    let (other, constant) = if is_swapped { (right, left) } else { (left, right) };
    ir.tensor(constant).map(|_| (other, constant))
}

/// As [`with_constant`], for a constant that holds one number and leaves the shape alone.
pub fn with_number(ir: &Rewriter, op: Op) -> Match<(Value, f64)> {
    let (other, constant) = with_constant(ir, op)?;
    let number = uniform(ir, constant)?;
    require(stays_within(ir, constant, other), "the constant widens the result")?;
    Ok((other, number))
}

/// A constant that varies only along its last axis, as a scalar or a vector.
pub fn per_channel(ir: &Rewriter, constant: Value) -> Match<Tensor> {
    let tensor = ir.tensor(constant)?;
    require(
        tensor.shape().last().is_none_or(|&size| size == tensor.len()),
        "the constant is not per channel",
    )?;
    Ok(tensor.reshaped(&[tensor.len()][..usize::from(tensor.len() != 1)])?)
}

/// The input and the permutation of a transpose.
pub fn transposition(ir: &Rewriter, op: Op) -> Match<(Value, Vec<usize>)> {
    let [input, order] = ir.inputs(op)?;
    let rank = ir.shape(input)?.len();
    Ok((input, checked_permutation(&ir.ints(order)?, rank)?))
}

pub fn transposed_from(ir: &Rewriter, value: Value) -> Match<(Value, Vec<usize>)> {
    transposition(ir, ir.producer(value, &TRANSPOSE)?)
}

/// The axes that a constant names in a tensor of `rank`, sorted and each once.
pub fn named_axes(ir: &Rewriter, axes: Value, rank: usize) -> Match<Vec<usize>> {
    let axes: Option<Vec<_>> = ir.ints(axes)?.into_iter().map(|axis| axis_index(axis, rank)).collect();
    let mut axes = axes.or_skip()?;
    axes.sort_unstable();
    axes.dedup();
    Ok(axes)
}

/// Whether `value` holds weights: it is a constant, perhaps quantized and then moved about.
pub fn is_weights(ir: &Rewriter, value: Value) -> bool {
    const LONGEST_CHAIN: usize = 8;
    let source = |&value: &Value| {
        let op = ir.defining_op(value)?;
        let passes = [&QUANTIZE, &DEQUANTIZE, &FAKE_QUANT, &DENSIFY, &RESHAPE, &TRANSPOSE, &SPLIT]
            .contains(&ir.def(op));
        passes.then(|| ir.operand(op, usize::from(ir.is(op, &SPLIT))))
    };
    let is_source = |value| {
        ir.defining_op(value).is_some_and(|op| ir.operands(op).is_empty() && ir.regions(op).is_empty())
    };
    std::iter::successors(Some(value), source).take(LONGEST_CHAIN).any(is_source)
}

/// Whether the scales of a quantized type belong to places in its shape.
pub fn has_many_scales(ty: Type) -> bool {
    ty.quantization()
        .is_some_and(|parameters| parameters.granularity != litesmith_tensor::Granularity::Tensor)
}
