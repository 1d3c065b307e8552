//! The gradient of an op that broadcasts is a sum along axes that TensorFlow works out as it runs. Shapes decide most.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, expect};
use litesmith_ir::{Attrs, Dim, Dims, Facts, Module, Op, Origin, Pass, Place, Value, attrs};
use litesmith_tensor::DType;

use crate::ops::{self, *};

pub static SUM_BROADCAST_GRADIENTS: Pass = Pass::new(
    "Give the sums in the gradients of broadcasts the axes that their shapes imply",
    |module, _, _| {
        for function in module.functions() {
            let sums: Vec<Op> =
                module.walk(function).into_iter().filter(|&op| shapes_of(module, op).is_some()).collect();
            if sums.is_empty() {
                continue;
            }
            let facts = Facts::of(module, function);
            for sum in sums {
                let mut ir = ops::builder(module, Place::Before(sum), module.location(sum).clone());
                // A sum that is left is lowered with its axes computed.
                _ = fix_axes(&mut ir, sum, &facts);
            }
            module.erase_dead_ops(function);
            module.sync_function_type(function);
        }
        Ok(())
    },
);

/// For such a sum: the shape of the operand whose gradient it is, and that of the other.
fn shapes_of(module: &Module, sum: Op) -> Option<[Value; 2]> {
    let axes = module.is(sum, &SUM).then(|| module.operand(sum, 1))?;
    let Origin::Result(source, side) = module.origin(axes) else { return None };
    module
        .is(source, &BROADCAST_GRADIENT_ARGS)
        .then(|| [side, 1 - side].map(|index| module.operand(source, index)))
}

fn fix_axes(ir: &mut Rewriter, sum: Op, facts: &Facts) -> Match {
    let shapes = shapes_of(ir, sum).or_skip()?;
    let is_reshaped = ir.users(ir.result(sum)).all(|user| ir.is(user, &RESHAPE));
    expect(is_reshaped || ir.op(sum).bool("keep_dims")?)?;
    let [own, other] = shapes.map(|shape| facts.get(shape).and_then(|fact| fact.elements()));
    let (own, other): (Dims, Dims) = own.zip(other).or_skip()?;
    let rank = own.len().max(other.len());
    let size = |dims: &[Dim], axis: usize| {
        (axis + dims.len()).checked_sub(rank).map_or(Dim::Known(1), |at| dims[at])
    };

    let mut gradient = ir.operand(sum, 0);
    let summed: Vec<i64> = (0..rank).filter(|&axis| size(&own, axis).is(1)).map(|axis| axis as i64).collect();
    if !summed.is_empty() {
        let axes = ir.make_i32s(&summed)?;
        gradient = ir.build(&SUM, &[gradient, axes], attrs!["keep_dims" => true])?;
    }
    for axis in 0..rank {
        let (mine, theirs) = (size(&own, axis), size(&other, axis));
        if mine.known().is_none() && !theirs.is(1) && !mine.is_same(theirs) {
            gradient = sum_if_single(ir, gradient, axis, shapes[0], axis + own.len() - rank)?;
        }
    }
    ir.replace_op(sum, &[gradient]);
    Ok(())
}

/// Sums along `axis` if the `entry` of `shape` turns out to be 1, and else along an added axis of size 1.
fn sum_if_single(
    ir: &mut Rewriter,
    gradient: Value,
    axis: usize,
    shape: Value,
    entry: usize,
) -> Match<Value> {
    let [first, moved, entry] = [0, axis + 1, entry].map(|number| ir.make_scalar(DType::I32, number as f64));
    let (first, one) = (first?, ir.make_scalar(ir.dtype(shape)?, 1.0)?);
    let size = ir.build(&GATHER, &[shape, entry?], Attrs::new())?;
    let is_single = ir.build(&EQUAL, &[size, one], Attrs::new())?;
    let chosen = ir.build(&SELECT_V2, &[is_single, moved?, first], Attrs::new())?;
    let expanded = ir.build(&EXPAND_DIMS, &[gradient, first], Attrs::new())?;
    let summed = ir.build(&SUM, &[expanded, chosen], attrs!["keep_dims" => true])?;
    ir.build(&SQUEEZE, &[summed], attrs!["squeeze_dims" => litesmith_ir::Attr::array([0i64])])
}
