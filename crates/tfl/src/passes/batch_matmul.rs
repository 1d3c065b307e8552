//! Choosing between `batch_matmul` and `fully_connected`: only the second packs and quantizes its weights.

use litesmith_ir::Pass;

use super::canonical::IDENTITIES;
use super::optimize::products::{self, Product};
use super::support::*;

pub static OPTIMIZE_BATCH_MATMUL: Pass = Pass::rewriting(
    "Turn matrix products with weights into fully_connected, and fold transposes into the others",
    &[IDENTITIES, REWRITES, products::TRANSPOSES],
);

static REWRITES: &[Rewrite] = rewrites![
    product_with_ones_as_sum: [BATCH_MATMUL],
    product_with_weights_as_fully_connected: [BATCH_MATMUL],
    transposed_fully_connected_as_product: [FULLY_CONNECTED],
];

/// batch_matmul(ones[1, k], x)  =>  sum(x)
fn product_with_ones_as_sum(ir: &mut Rewriter, op: Op) -> Match {
    let Product { operands: [ones, x], transposed } = Product::of(ir, op)?;
    expect(
        uniform(ir, ones)? == 1.0
            && transposed == [false; 2]
            && ir.ty(x).element() == ir.ty(ir.result(op)).element(),
    )?;
    let (shape, rank) = (ir.shape(ones)?, ir.shape(x)?.len());
    require(shape.len() <= rank && shape.last() == Some(&count(shape)), "the ones are more than a row")?;
    ir.constant_op = &PSEUDO_CONST;
    let axis = make_axes(ir, &[rank - 2])?;
    ir.replace_with(op, &SUM, &[x, axis], attrs!["keep_dims" => true])
}

/// batch_matmul(x, w)  =>  fully_connected(x, wᵀ)
fn product_with_weights_as_fully_connected(ir: &mut Rewriter, op: Op) -> Match {
    let Product { operands: [mut input, weights], transposed } = Product::of(ir, op)?;
    let parameters = ir.ty(weights).quantization();
    require(
        is_weights(ir, weights) || parameters.is_some_and(|own| own.bits <= 8),
        "the right operand is not a constant",
    )?;
    require(
        parameters.is_none_or(|own| own.zero_points.iter().all(|&zero| zero == 0)),
        "the weights are not symmetric",
    )?;
    let (shape, rank) = (ir.shape(weights)?, ir.shape(input)?.len());
    let (batch, matrix) = shape.split_at(shape.len() - 2);
    require(count(batch) == 1 && shape.len() <= rank, "there are several matrices of weights")?;
    if transposed[0] {
        input = transpose(ir, input, &swapping_last_two(rank))?;
    }
    let mut filter = reshape(ir, weights, matrix)?;
    if !transposed[1] {
        filter = transpose_weights(ir, filter)?;
    }
    let none = no_value(ir);
    let mut attrs = attrs!["keep_num_dims" => true];
    if ir.view::<BatchMatMulOp>(op)?.asymmetric_quantize_inputs {
        attrs.set("asymmetric_quantize_inputs", true);
    }
    ir.replace_with(op, &FULLY_CONNECTED, &[input, filter, none], attrs)
}

/// Weights that are yet to be quantized get a real transpose, as a reshape would hide their axes.
fn transpose_weights(ir: &mut Rewriter, weights: Value) -> Match<Value> {
    let is_fake_quantized =
        ir.producer(weights, &DEQUANTIZE).is_ok_and(|op| ir.constant(ir.operand(op, 0)).is_none());
    if !is_fake_quantized {
        return transpose(ir, weights, &[1, 0]);
    }
    let order = make_axes(ir, &[1, 0])?;
    ir.build(&TRANSPOSE, &[weights, order], attrs![])
}

/// fully_connected(x, transpose(y))  =>  batch_matmul(x, y), and likewise for a transposed `x`
fn transposed_fully_connected_as_product(ir: &mut Rewriter, op: Op) -> Match {
    let [input, filter, bias] = ir.inputs(op)?;
    let source = |value| {
        transposed_from(ir, value).ok().filter(|(_, order)| order == &[1, 0]).map(|(source, _)| source)
    };
    let sources = (source(input), source(filter));
    expect(
        sources != (None, None) && ir.ty(bias).is_none() && is_bare(ir, op) && ir.shape(filter)?.len() == 2,
    )?;
    require(
        !is_weights(ir, filter) && !is_dequantized(ir, sources.1.unwrap_or(filter)),
        "the filter holds weights",
    )?;
    expect(ir.shape(input)?.len() == 2 && ir.shape(input)?[1] == ir.shape(filter)?[1])?;
    let mut attrs = attrs!["adj_x" => false, "adj_y" => false];
    attrs.set("asymmetric_quantize_inputs", ir.view::<FullyConnectedOp>(op)?.asymmetric_quantize_inputs);
    let product = match sources {
        (_, Some(right)) => ir.build(&BATCH_MATMUL, &[input, right], attrs)?,
        (left, None) => {
            let swapped = ir.build(&BATCH_MATMUL, &[filter, left.or_skip()?], attrs)?;
            transpose(ir, swapped, &[1, 0])?
        }
    };
    ir.replace(op, product)
}

fn is_dequantized(ir: &Rewriter, value: Value) -> bool {
    ir.producer(ir.producer(value, &RESHAPE).map_or(value, |op| ir.operand(op, 0)), &DEQUANTIZE).is_ok()
}
