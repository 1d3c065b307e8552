//! Ops of more axes than older kernels take. The newest take them, so other converters write them.

use litesmith_ir::rewrite::Driver;
use litesmith_ir::{Pass, verify};

use super::support::*;
use crate::builtin::{Builtin, Demand};

pub static FIT_HIGH_RANKS: Pass = Pass {
    rewrites: &[
        rewrites![spread_operands: [], slice_by_strides: [SLICE], normalize_rows: [L2_NORMALIZATION]],
    ],
    ..Pass::new(
        "Rewrite the ops that have more axes than LiteRT's older kernels take",
        |module, config, session| Driver::new(config.rewrites).without_folding().run(module, session),
    )
};

fn has_too_many_axes(ir: &Rewriter, op: Op) -> bool {
    ir.op(op).operand_type(0).rank() > Some(*ir.def(op).operands[0].ranks.end())
}

/// op(x, y)  =>  op(broadcast_to(x), broadcast_to(y)), as a kernel takes any rank where the shapes are equal
fn spread_operands(ir: &mut Rewriter, op: Op) -> Match {
    let limit =
        |demand: &Demand| if let &Demand::Broadcasts(most_axes) = demand { Some(most_axes) } else { None };
    let most_axes = Builtin::of(ir.def(op)).or_skip()?.demands.iter().find_map(limit).or_skip()?;
    let (operands, &result) = (ir.operands(op).to_vec(), ir.results(op).first().or_skip()?);
    let shape = ir.ty(result).shape().or_skip()?;
    expect(shape.len() > most_axes && verify::row(ir.op(op)).is_err())?;
    let is_fixed = !shape.contains(&DYNAMIC);
    let sizes = if is_fixed { ir.make_i32s(shape)? } else { common_shape(ir, &operands)? };
    let mut spread = Vec::new();
    for operand in operands {
        let ty = ir.ty(operand).with_shape(shape);
        let is_spread = is_fixed && ty == ir.ty(operand);
        spread.push(if is_spread {
            operand
        } else {
            ir.build_as(&BROADCAST_TO, &[operand, sizes], attrs![], ty)?
        });
    }
    let (def, attrs) = (ir.def(op), ir.attrs(op).clone());
    ir.replace_with(op, def, &spread, attrs)
}

fn common_shape(ir: &mut Rewriter, operands: &[Value]) -> Match<Value> {
    let (&first, rest) = operands.split_first().or_skip()?;
    let mut common = ir.build(&SHAPE, &[first], attrs![])?;
    for &operand in rest {
        let own = ir.build(&SHAPE, &[operand], attrs![])?;
        common = ir.build(&BROADCAST_ARGS, &[common, own], attrs![])?;
    }
    Ok(common)
}

/// slice(x, begin, size)  =>  strided_slice(x, begin, begin + size, 1), whose kernel takes one more axis
fn slice_by_strides(ir: &mut Rewriter, op: Op) -> Match {
    expect(has_too_many_axes(ir, op))?;
    let [input, begin, size] = ir.inputs(op)?;
    let (begin, size) = (ir.ints(begin)?, ir.ints(size)?);
    // A size of -1 takes the rest of its axis, and a strided slice clamps its end.
    let end =
        |(&begin, &size): (&i64, &i64)| if size == -1 { i32::MAX.into() } else { begin.saturating_add(size) };
    let end: Vec<i64> = begin.iter().zip(&size).map(end).collect();
    let operands = [input, ir.make_i32s(&begin)?, ir.make_i32s(&end)?, ir.make_i32s(&vec![1; begin.len()])?];
    ir.replace_with(op, &STRIDED_SLICE, &operands, attrs![])
}

/// l2_normalization(x)  =>  reshape(l2_normalization(rows of x))
fn normalize_rows(ir: &mut Rewriter, op: Op) -> Match {
    expect(has_too_many_axes(ir, op))?;
    let (input, ty) = (ir.operand(op, 0), ir.ty(ir.result(op)));
    let width =
        ir.shape(input)?.last().copied().filter(|&width| width > 0).or_miss("its rows have no fixed size")?;
    let (flat, shape) = (ir.make_i32s(&[-1, width])?, ir.build(&SHAPE, &[input], attrs![])?);
    let rows = ir.build(&RESHAPE, &[input, flat], attrs![])?;
    let (attrs, rows_type) = (ir.attrs(op).clone(), ir.ty(rows).with_element(ty.element()));
    let normalized = ir.build_as(&L2_NORMALIZATION, &[rows], attrs, rows_type)?;
    ir.replace_with(op, &RESHAPE, &[normalized, shape], attrs![])
}
