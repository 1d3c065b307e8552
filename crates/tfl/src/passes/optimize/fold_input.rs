//! Folding what comes before a layer into its weights and bias.

use crate::passes::support::*;

pub static SCALING: &[Rewrite] = rewrites![fold_input_scale: [FULLY_CONNECTED, CONV_2D, DEPTHWISE_CONV_2D]];
pub static OTHERS: &[Rewrite] = rewrites![
    fold_input_shift: [FULLY_CONNECTED, CONV_2D, DEPTHWISE_CONV_2D],
    fold_flattened_transpose: [FULLY_CONNECTED],
];

/// The op of one of these kinds that gives the layer's input, its other operand and its constant.
fn constant_op_before(ir: &Rewriter, layer: Op, kinds: &[&OpDef]) -> Match<(Op, Value, Tensor)> {
    let input = ir.operand(layer, 0);
    let op = ir.defining_op(input).filter(|&op| kinds.contains(&ir.def(op))).or_skip()?;
    let (source, constant) = with_constant(ir, op)?;
    require(is_bare(ir, op), "an activation comes between")?;
    used_once(ir, input)?;
    require(stays_within(ir, constant, source), "the constant widens the input")?;
    let (vector, filter) = (per_channel(ir, constant)?, ir.shape(ir.operand(layer, FILTER))?);
    require(
        vector.len() == 1 || filter.last() == Some(&(vector.len() as i64)),
        "the constant is not per input of the weights",
    )?;
    require(vector.to_f64s()?.iter().all(|value| value.is_finite()), "the constant is not finite")?;
    Ok((op, source, vector))
}

/// fully_connected(x * c, w)  =>  fully_connected(x, w * c)
fn fold_input_scale(ir: &mut Rewriter, layer: Op) -> Match {
    let (_, source, scale) = constant_op_before(ir, layer, &[&MUL])?;
    // A convolution's few inputs would make its weights uneven, which costs accuracy once they are quantized.
    require(scale.len() == 1 || ir.is(layer, &FULLY_CONNECTED), "the factor differs between channels")?;
    let weights = Linear::of(ir, layer)?.own_filter(ir)?;
    let scaled = compute(ir, &MUL, &weights, &scale)?;
    let scaled = ir.make_constant(scaled);
    ir.set_operand(layer, 0, source);
    ir.set_operand(layer, FILTER, scaled);
    Ok(())
}

/// conv(x + c, w, b)  =>  conv(x, w, conv(c, w, b))
fn fold_input_shift(ir: &mut Rewriter, layer: Op) -> Match {
    let (shift, source, addend) = constant_op_before(ir, layer, &[&ADD, &SUB])?;
    require(
        addend.to_f64s()?.iter().all(|value| value.abs() <= super::arithmetic::LARGEST_MOVED_ADDEND),
        "moving a large addend would change the rounding",
    )?;
    let [_, filter, bias] = ir.inputs(layer)?;
    let linear = Linear::of(ir, layer)?;
    require(linear.constant_bias(ir)?.is_some(), "the layer has no bias")?;
    require(ir.constant(filter).is_some(), "the weights are not a float constant")?;
    let (def, mut window) = (ir.def(layer), sizes(ir.shape(filter)?)?);
    *window.first_mut().or_skip()? = 1;
    if *def != FULLY_CONNECTED {
        require(ir.view::<ConvOp>(layer)?.padding == Padding::Valid, "the padding would not be shifted")?;
        *window.last_mut().or_skip()? = *sizes(ir.shape(source)?.get(3..).or_skip()?)?.first().or_skip()?;
    }
    let zeros = Tensor::full(addend.dtype(), &window, 0.0)?;
    let patch = compute(ir, ir.def(shift), &zeros, &addend)?;
    let patch = ir.make_constant(patch);
    let attrs = if *def == FULLY_CONNECTED { attrs![] } else { attrs!["padding" => "VALID"] };
    let response = fold(ir, def, &[patch, filter, bias], attrs)?;
    let bias = reshape(ir, response, &[linear.channels(ir)? as i64])?;
    ir.set_operands(layer, &[source, filter, bias]);
    Ok(())
}

/// fully_connected(flatten(transpose(x)), w)  =>  fully_connected(flatten(x), w with its columns reordered)
fn fold_flattened_transpose(ir: &mut Rewriter, layer: Op) -> Match {
    let input = ir.operand(layer, 0);
    let [moved, flat_shape] = consumed(ir, input, &RESHAPE)?;
    let (source, order) = transposed_from(ir, moved)?;
    let weights = Linear::of(ir, layer)?.own_filter(ir)?;
    let (mut shape, flat) = (permuted(ir.shape(source)?, &order), ir.shape(input)?);
    let &[outputs, inputs] = weights.shape() else { return Err(Miss::OTHER_PATTERN) };
    require(
        order.first() == Some(&0) && count(&shape[1..]) == inputs as i64,
        "the transpose does not stay within a row",
    )?;
    shape[0] = outputs as i64;
    let unflattened = ir.make_constant(weights.reshaped(&sizes(&shape)?)?);
    let reordered = transpose(ir, unflattened, &inverse(&order))?;
    let filter = reshape(ir, reordered, &[outputs as i64, inputs as i64])?;
    let input = rebuild(ir, ir.producer(input, &RESHAPE)?, &[source, flat_shape], flat)?;
    ir.set_operand(layer, 0, input);
    ir.set_operand(layer, FILTER, filter);
    Ok(())
}
