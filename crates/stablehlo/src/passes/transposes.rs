//! Transposes that the next op can do without.

use litesmith_ir::rewrite::{Match, Miss, Rewriter, expect, require};
use litesmith_ir::{Attr, Op, Pass, Place, Value, attrs, rewrites, verify};
use litesmith_tensor::Tensor;

use super::rewrite;
use crate::attrs::{DOT, ints, sizes};
use crate::meaning::{inverse, other_axes, pick};
use crate::ops::{DOT_GENERAL, PAD, REDUCE_WINDOW, TRANSPOSE};

/// Runs before constants are folded, so that tied weights stay one tensor.
pub static ABSORB_TRANSPOSES: Pass = Pass {
    rewrites: &[rewrites![absorb_transpose_into_dot: [DOT_GENERAL]]],
    ..Pass::new("Let products read their operands as they were before a transpose", rewrite)
};

pub static COMMUTE_TRANSPOSES: Pass = Pass {
    rewrites: &[rewrites![sink_transpose_below_window: [PAD, REDUCE_WINDOW]]],
    ..Pass::new("Move transposes below pads and windowed reductions", rewrite)
};

/// The operand and the permutation of the transpose that gives `value`.
fn transposed(ir: &Rewriter, value: Value) -> Match<(Value, Vec<usize>)> {
    let transpose = ir.producer(value, &TRANSPOSE)?;
    verify::shapes(ir.op(transpose))?;
    Ok((ir.operand(transpose, 0), ir.op(transpose).sizes("permutation")?))
}

fn absorb_transpose_into_dot(ir: &mut Rewriter, dot: Op) -> Match {
    let mut absorb = |side: usize| {
        let (input, order) = transposed(ir, ir.operand(dot, side))?;
        let mut axes: [Vec<usize>; 4] = DOT.axes(ir.op(dot), "dot_dimension_numbers")?;
        let free = other_axes(order.len(), &[&axes[side][..], &axes[side + 2]].concat())?;
        require(pick(&order, &free).is_sorted(), "the result's axes would change their order")?;
        for list in [side, side + 2] {
            axes[list] = pick(&order, &axes[list]);
        }
        ir.set_attr(dot, "dot_dimension_numbers", DOT.of_axes(axes.each_ref().map(Vec::as_slice)));
        ir.set_operand(dot, side, input);
        Ok(())
    };
    absorb(0).or_else(|_: Miss| absorb(1))
}

/// op(transpose(x), value)  =>  transpose(op(x, value))
fn sink_transpose_below_window(ir: &mut Rewriter, op: Op) -> Match {
    expect(ir.operands(op).len() == 2)?;
    let (input, order) = transposed(ir, ir.operand(op, 0))?;
    require(ir.has_one_use(ir.operand(op, 0)), "the transpose is used elsewhere")?;
    verify::shapes(ir.op(op))?;
    let (back, result) = (inverse(&order), ir.result(op));
    let (ty, mut attrs) = (ir.ty(result), ir.attrs(op).clone());
    for spec in ir.def(op).attrs {
        let Some(list) = attrs.get(spec.name).and_then(Attr::as_ints).filter(|list| !list.is_empty()) else {
            continue;
        };
        attrs.set(
            spec.name,
            match spec.name {
                "padding" => {
                    Tensor::new(&[back.len(), 2], pick(list.as_chunks::<2>().0, &back).concat())?.into()
                }
                _ => ints(pick(&list, &back)),
            },
        );
    }
    let shape = pick(ir.shape(result)?, &back);
    ir.place = Place::After(op);
    let transpose = ir.add_op(&TRANSPOSE, &[result], &[ty], attrs!["permutation" => sizes(&order)]);
    let moved = ir.result(transpose);
    ir.replace_uses_if(result, moved, |_, used| used.op != transpose);
    ir.set_type(result, ty.with_shape(&shape));
    ir.set_operand(op, 0, input);
    *ir.attrs_mut(op) = attrs;
    Ok(())
}
