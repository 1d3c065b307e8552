//! Dropping the run-time shape arithmetic that following sizes as symbols shows to be needless.
//!
//! Following them takes a pass over the function, so each rewrite here does all its work from the return.

use litesmith_ir::dialects::func::RETURN;
use litesmith_ir::rewrite::Naming;
use litesmith_ir::{Dim, Fact, Facts, Pass};
use rustc_hash::FxHashMap;

use super::broadcasts::{broadcasting_form, on_some_operand, repeated};
use super::support::*;

pub static SIMPLIFY_DYNAMIC_SHAPES: Pass = Pass::rewriting(
    "Drop reshapes, broadcasts and shape arithmetic that dynamic sizes do not need",
    &[rewrites![simplify_dynamic_shapes: [RETURN], take_shape_from_earliest: [RETURN]]],
);

fn simplify_dynamic_shapes(ir: &mut Rewriter, end: Op) -> Match {
    let function = ir.function_of(end).or_skip()?;
    let ops = ir.walk(function);
    let has_computed_shape = |&op: &Op| {
        [&RESHAPE, &BROADCAST_TO, &FILL].contains(&ir.def(op))
            && ir.ty(ir.result(op)).static_shape().is_none()
    };
    expect(ops.iter().any(has_computed_shape))?;
    let facts = Facts::of(ir, function);
    let rules = [drop_needless_reshape, keep_dims_of_fully_connected, spell_shape, drop_matched_broadcast];
    let mut fired = false;
    for op in ops {
        (ir.place, ir.naming) = (Place::Before(op), Naming::After(op));
        fired |= rules.iter().any(|rule| rule(ir, op, &facts).is_ok());
    }
    expect(fired)
}

/// shape(f(x))  =>  shape(x), so that nothing is computed for its shape alone, as Keras's recurrent layers do
fn take_shape_from_earliest(ir: &mut Rewriter, end: Op) -> Match {
    let (function, block) = ir.function_of(end).zip(ir.block_of(end)).or_skip()?;
    let reads_only_shape = |ir: &Rewriter, op| ir.is(op, &SHAPE) || ir.is(op, &ZEROS_LIKE);
    let ops: Vec<_> = ir.ops_in(block).collect();
    expect(ops.iter().any(|&op| reads_only_shape(ir, op) && ir.has_one_use(ir.operand(op, 0))))?;
    let facts = Facts::of(ir, function);
    let key = |ir: &Rewriter, value| {
        let exactly = |dim: &Dim| match *dim {
            Dim::Known(size) => Some((None, size)),
            Dim::Multiple { symbol, factor } => Some((Some(symbol), factor)),
            Dim::Unknown => None,
        };
        Some((ir.ty(value), dims(&facts, value).ok()?.iter().map(exactly).collect::<Option<Vec<_>>>()?))
    };
    let mut earliest = FxHashMap::default();
    for &value in ir.arguments(block).iter().chain(ops.iter().flat_map(|&op| ir.results(op))) {
        key(ir, value).into_iter().for_each(|key| _ = earliest.entry(key).or_insert(value));
    }
    let mut fired = false;
    for op in ops {
        let input = ir
            .operands(op)
            .first()
            .copied()
            .filter(|&input| reads_only_shape(ir, op) && ir.has_one_use(input));
        if let Some(&first) =
            input.and_then(|input| earliest.get(&key(ir, input)?).filter(|&&first| first != input))
        {
            ir.set_operand(op, 0, first);
            fired = true;
        }
    }
    expect(fired)
}

fn dims(facts: &Facts, value: Value) -> Match<&[Dim]> {
    facts.get(value).and_then(Fact::dims).or_skip()
}

fn are_same(a: &[Dim], b: &[Dim]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, &b)| a.is_same(b))
}

fn drop_needless_reshape(ir: &mut Rewriter, op: Op, facts: &Facts) -> Match {
    expect(ir.is(op, &RESHAPE) || ir.is(op, &BROADCAST_TO))?;
    let input = ir.operand(op, 0);
    let source = operands_of(ir, input, &RESHAPE).ok().filter(|_| ir.is(op, &RESHAPE)).map(|[source]| source);
    let target = dims(facts, ir.result(op))?;
    let same = source
        .into_iter()
        .chain([input])
        .find(|&value| dims(facts, value).is_ok_and(|own| are_same(own, target)));
    ir.replace(op, same.or_skip()?)
}

/// reshape(fully_connected(reshape(x)))  =>  fully_connected(x), where the rows get their axes back
fn keep_dims_of_fully_connected(ir: &mut Rewriter, op: Op, facts: &Facts) -> Match {
    expect(ir.is(op, &RESHAPE))?;
    let product = ir.operand(op, 0);
    let dense = ir.producer(product, &FULLY_CONNECTED)?;
    let mut operands = ir.operands(dense).to_vec();
    operands[0] = operands_of(ir, operands[0], &RESHAPE).map_or(operands[0], |[source]| source);
    let split = |value| dims(facts, value)?.split_last().or_skip();
    let ((width, rows), (_, target_rows)) = (split(operands[0])?, split(ir.result(op))?);
    expect(
        ir.has_one_use(product)
            && rows.len() < super::kernel_faults::MAX_DELEGATED_AXES
            && are_same(rows, target_rows)
            && width.is_same(*split(operands[FILTER])?.0),
    )?;
    let (attrs, location) = (ir.attrs(dense).clone().with("keep_num_dims", true), ir.location(dense).clone());
    change_operands(ir, op, &FULLY_CONNECTED, &operands)?;
    *ir.attrs_mut(op) = attrs;
    ir.set_location(op, location);
    Ok(())
}

/// A computed shape with one size that is not known becomes a constant with a -1.
fn spell_shape(ir: &mut Rewriter, op: Op, facts: &Facts) -> Match {
    expect(ir.is(op, &RESHAPE) && ir.constant(ir.view::<ShapedOp>(op)?.shape).is_none())?;
    let shape: Vec<_> = dims(facts, ir.result(op))?.iter().map(|dim| dim.to_size()).collect();
    expect(can_be_spelled(&shape))?;
    let spelled = ir.make_i32s(&shape)?;
    ir.set_operand(op, 1, spelled);
    Ok(())
}

/// add(broadcast_to(x, shape(y)), y)  =>  add(x, y)
fn drop_matched_broadcast(ir: &mut Rewriter, op: Op, facts: &Facts) -> Match {
    let def = broadcasting_form(ir, op)?;
    on_some_operand(ir, op, |ir, index| {
        let mut operands = ir.operands(op).to_vec();
        let wide = dims(facts, operands[index])?;
        operands[index] = repeated(ir, operands[index])?;
        let shapes = operands.iter().map(|&operand| dims(facts, operand)).collect::<Match<Vec<_>>>()?;
        let is_supplied = |(back, &size): (usize, &Dim)| {
            shapes
                .iter()
                .filter_map(|shape| shape.iter().rev().nth(back))
                .any(|own| own.is_same(size) || size.is(1))
        };
        expect(wide.iter().rev().enumerate().all(is_supplied))?;
        change_operands(ir, op, def, &operands)
    })
}
