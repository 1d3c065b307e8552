//! Folding a scale for each channel into a convolution's kernel.

use litesmith_ir::def::traits;
use litesmith_ir::rewrite::{Match, OrMiss, Rewrite, Rewriter, expect, require};
use litesmith_ir::{Attrs, Op, Pass, Place, Value, attrs, rewrites};

use super::rewrite;
use crate::attrs::sizes;
use crate::meaning::convolution;
use crate::ops::{
    BROADCAST_IN_DIM, CONVOLUTION, DYNAMIC_BROADCAST_IN_DIM, GET_DIMENSION_SIZE, MULTIPLY, shape,
};

const FUSION: &[Rewrite] = rewrites![scale_convolution_kernel: [MULTIPLY]];

pub static FUSE_CONVOLUTION: Pass = Pass {
    rewrites: &[FUSION],
    ..Pass::new("Fold a constant scale after a convolution into its kernel", rewrite)
};

/// MHLO also keeps the constant operand of a commutative op last.
pub static FUSE_MHLO_CONVOLUTION: Pass =
    Pass { rewrites: &[FUSION, rewrites![put_constant_last: []]], ..FUSE_CONVOLUTION };

fn put_constant_last(ir: &mut Rewriter, op: Op) -> Match {
    let [left, right] = ir.inputs(op)?;
    expect(
        ir.def(op).has(traits::COMMUTATIVE) && ir.constant(left).is_some() && ir.constant(right).is_none(),
    )?;
    ir.set_operands(op, &[right, left]);
    Ok(())
}

/// convolution(x, kernel) * broadcast(scale)  =>  convolution(x, kernel * broadcast(scale))
fn scale_convolution_kernel(ir: &mut Rewriter, multiply: Op) -> Match {
    let (conv, broadcast) = ir.either_order(multiply, |product, scale| {
        let broadcast =
            ir.producer(scale, &BROADCAST_IN_DIM).or_else(|_| ir.producer(scale, &DYNAMIC_BROADCAST_IN_DIM));
        Ok((ir.producer(product, &CONVOLUTION)?, broadcast?))
    })?;
    let (kernel, mut scale, product) = (ir.operand(conv, 1), ir.operand(broadcast, 0), ir.result(conv));
    let (layouts, axes) = (convolution(ir.op(conv))?, ir.op(broadcast).sizes("broadcast_dimensions")?);
    require(
        ir.tensor(kernel).is_ok() && ir.tensor(scale).is_ok(),
        "the kernel or the scale is not a constant",
    )?;
    require(
        ir.dtype(kernel)?.is_float() && ir.dtype(kernel)? == ir.dtype(scale)?,
        "the types are not one float type",
    )?;
    let channels = *layouts.output.order.last().or_skip()?;
    require(axes.is_empty() || axes == [channels], "the scale is not one for each channel")?;
    require(is_only_use_of_data(ir, product, multiply), "the convolution is used elsewhere")?;

    ir.place = Place::Before(conv);
    let (ty, constant) = (ir.ty(kernel), ir.defining_op(scale).or_skip()?);
    if ir.block_of(constant) != ir.block_of(conv) || !ir.is_before(constant, conv) {
        let data = ir.tensor(scale)?;
        scale = ir.make_constant(data);
    }
    let kernel_axes = attrs!["broadcast_dimensions" => sizes(&layouts.filter.order[..axes.len()])];
    let spread = ir.build_as(&BROADCAST_IN_DIM, &[scale], kernel_axes, ty)?;
    let scaled = ir.build_as(&MULTIPLY, &[kernel, spread], Attrs::new(), ty)?;
    ir.replace(multiply, product)?;
    ir.set_operand(conv, 1, scaled);
    Ok(())
}

/// Asking for the shape of `value` does not count as a use.
fn is_only_use_of_data(ir: &Rewriter, value: Value, user: Op) -> bool {
    let asks_shape = |op| ir.is(op, &shape::SHAPE_OF) || ir.is(op, &GET_DIMENSION_SIZE);
    ir.users(value).all(|op| op == user || asks_shape(op))
}
