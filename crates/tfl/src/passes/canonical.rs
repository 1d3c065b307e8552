//! What `-canonicalize` does to tfl ops: changes that are always for the better.

use litesmith_ir::dialects::{arith, func};

use super::optimize::{arithmetic, clamps, slices};
use super::support::*;

pub static ALL: &[&[Rewrite]] = &[IDENTITIES, REWRITES, arithmetic::IDLE, clamps::IDLE, slices::IDLE];

pub static REWRITES: &[Rewrite] = rewrites![
    use_plain_constant: [PSEUDO_CONST],
    merge_reshapes: [RESHAPE],
    drop_unpack_and_pack: [PACK],
    pack_one_as_reshape: [PACK],
    broadcast_as_reshape: [BROADCAST_TO],
    drop_unit_axes_of_transpose: [TRANSPOSE],
    narrow_indices: [SLICE, PAD, PADV2],
    drop_zero_bias: [FULLY_CONNECTED],
    drop_whole_update: [DYNAMIC_UPDATE_SLICE],
    drop_unchanged_loop_values: [WHILE],
];

/// Those that every pass applies.
pub static IDENTITIES: &[Rewrite] = rewrites![
    drop_identity_reshape: [RESHAPE, SQUEEZE],
    drop_identity_transpose: [TRANSPOSE],
    move_constant_right: [ADD, MUL, MAXIMUM, MINIMUM, EQUAL, NOT_EQUAL, LOGICAL_AND, LOGICAL_OR],
];

/// Those that clean up after a rewrite that works between reshapes.
pub static RESHAPES: &[Rewrite] = rewrites![drop_identity_reshape: [RESHAPE], merge_reshapes: [RESHAPE]];

fn use_plain_constant(ir: &mut Rewriter, constant: Op) -> Match {
    let attrs = ir.attrs(constant).clone();
    require(attrs.get(crate::IS_VARIABLE).is_none(), "it is a variable's first value")?;
    ir.replace_with(constant, &arith::CONSTANT, &[], attrs)
}

fn drop_identity_reshape(ir: &mut Rewriter, op: Op) -> Match {
    let (input, result) = (ir.operand(op, 0), ir.result(op));
    expect(ir.ty(input) == ir.ty(result))?;
    require(can_be_spelled(ir.shape(input)?) || ir.is(op, &SQUEEZE), "sizes that are not known may differ")?;
    let leaves_subgraph = |user| {
        ir.is(user, &func::RETURN) && ir.function_of(user).is_some_and(|function| !ir.is_public(function))
    };
    require(!ir.users(result).any(leaves_subgraph), "a loop or a branch may need its result to be a copy")?;
    ir.replace(op, input)
}

pub(super) fn drop_identity_transpose(ir: &mut Rewriter, op: Op) -> Match {
    let (input, order) = transposition(ir, op)?;
    expect(order.is_sorted())?;
    ir.replace(op, input)
}

fn move_constant_right(ir: &mut Rewriter, op: Op) -> Match {
    let [left, right] = ir.inputs(op)?;
    expect(ir.tensor(left).is_ok() && ir.constant(right).is_none())?;
    ir.set_operands(op, &[right, left]);
    Ok(())
}

/// reshape(reshape(x))  =>  reshape(x)
pub(super) fn merge_reshapes(ir: &mut Rewriter, outer: Op) -> Match {
    let inner = ir.defining_op(ir.operand(outer, 0)).or_skip()?;
    expect([&RESHAPE, &SQUEEZE, &EXPAND_DIMS].contains(&ir.def(inner)))?;
    let source = ir.operand(inner, 0);
    expect(ir.ty(source).element() == ir.ty(ir.result(inner)).element())?;
    let is_empty = ir.ty(ir.result(outer)).shape().is_some_and(|shape| shape.contains(&0));
    require(!is_empty, "without elements, a size of -1 depends on the shape before it")?;
    ir.set_operand(outer, 0, source);
    Ok(())
}

/// The unpack whose results, all and in order, are the op's operands.
pub(super) fn whole_unpack(ir: &Rewriter, op: Op) -> Match<(Value, usize)> {
    let unpack = ir.producer(*ir.operands(op).first().or_skip()?, &UNPACK)?;
    require(ir.results(unpack) == ir.operands(op), "the parts are not all there in their order")?;
    let source = ir.operand(unpack, 0);
    Ok((source, axis_index(ir.view::<UnpackOp>(unpack)?.axis, ir.shape(source)?.len()).or_skip()?))
}

/// pack(unpack(x))  =>  x, transposed if the axes differ
fn drop_unpack_and_pack(ir: &mut Rewriter, pack: Op) -> Match {
    let (source, from) = whole_unpack(ir, pack)?;
    let rank = ir.shape(source)?.len();
    let mut order: Vec<_> = (0..rank).filter(|&axis| axis != from).collect();
    order.insert(axis_index(ir.view::<JoinOp>(pack)?.axis, rank).or_skip()?, from);
    let moved = transpose(ir, source, &order)?;
    ir.replace(pack, moved)
}

fn pack_one_as_reshape(ir: &mut Rewriter, pack: Op) -> Match {
    let &[only] = ir.operands(pack) else { return Err(Miss::OTHER_PATTERN) };
    replace_reshaped(ir, pack, only)
}

fn broadcast_as_reshape(ir: &mut Rewriter, op: Op) -> Match {
    let input = ir.operand(op, 0);
    let (from, to) = (ir.shape(input)?, ir.shape(ir.result(op))?);
    expect(is_static(to) && with_rank(from, to.len()) == to)?;
    replace_reshaped(ir, op, input)
}

/// Older runtimes transpose at most six axes.
fn drop_unit_axes_of_transpose(ir: &mut Rewriter, op: Op) -> Match {
    const MAX_AXES: usize = 6;
    let (input, order) = transposition(ir, op)?;
    let shape = ir.shape(input)?;
    let kept: Vec<_> = (0..shape.len()).filter(|&axis| shape[axis] != 1).collect();
    expect(shape.len() > MAX_AXES && kept.len() < shape.len())?;
    let squeezed = reshape(ir, input, &permuted(shape, &kept))?;
    let moved = transpose(
        ir,
        squeezed,
        &Vec::from_iter(order.iter().filter_map(|axis| kept.binary_search(axis).ok())),
    )?;
    replace_reshaped(ir, op, moved)
}

/// Delegates take only 32-bit positions.
fn narrow_indices(ir: &mut Rewriter, op: Op) -> Match {
    let mut operands = ir.operands(op).to_vec();
    for indices in &mut operands[1..if ir.is(op, &SLICE) { 3 } else { 2 }] {
        let wide = ir.tensor(*indices)?;
        expect(wide.dtype() == DType::I64)?;
        let values = wide.to_i64s()?;
        require(
            values.iter().all(|&value| i32::try_from(value).is_ok()),
            "a position does not fit in 32 bits",
        )?;
        *indices = ir.make_constant(Tensor::from_i64s(DType::I32, wide.shape(), &values)?);
    }
    ir.set_operands(op, &operands);
    Ok(())
}

fn drop_zero_bias(ir: &mut Rewriter, op: Op) -> Match {
    let linear = Linear::of(ir, op)?;
    expect(uniform(ir, ir.operand(op, linear.bias))? == 0.0)?;
    let none = no_value(ir);
    ir.set_operand(op, linear.bias, none);
    Ok(())
}

/// An update as large as its target replaces it, wherever it starts.
fn drop_whole_update(ir: &mut Rewriter, op: Op) -> Match {
    let [target, update] = ir.inputs(op)?;
    expect(ir.ty(target) == ir.ty(update) && is_static(ir.shape(target)?))?;
    let is_returned = ir.users(ir.result(op)).any(|user| ir.def(user).has(traits::TERMINATOR));
    require(ir.defining_op(target).is_some() || !is_returned, "the caller may update an input in place")?;
    ir.replace(op, update)
}

/// A value that the body hands on unchanged is used from outside the loop instead.
fn drop_unchanged_loop_values(ir: &mut Rewriter, op: Op) -> Match {
    let blocks = [ir.entry(op, 0).or_skip()?, ir.entry(op, 1).or_skip()?];
    let (initial, results, carried) =
        (ir.operands(op).to_vec(), ir.results(op).to_vec(), ir.yielded(blocks[1]).to_vec());
    let counts = [results.len(), carried.len(), ir.arguments(blocks[0]).len(), ir.arguments(blocks[1]).len()];
    expect(counts == [initial.len(); 4])?;
    let stand_ins = |ir: &Rewriter, index: usize| {
        [ir.arguments(blocks[0])[index], ir.arguments(blocks[1])[index], results[index]]
    };
    let is_unchanged = |&index: &usize| {
        let ty = ir.ty(initial[index]);
        carried[index] == ir.arguments(blocks[1])[index]
            && !ty.is_dialect("tf_type.resource")
            && stand_ins(ir, index).iter().all(|&value| ir.ty(value) == ty)
    };
    let (unchanged, kept): (Vec<_>, Vec<_>) = (0..initial.len()).partition(is_unchanged);
    expect(!unchanged.is_empty() && !kept.is_empty())?;
    let end = ir.terminator(blocks[1]).or_skip()?;
    ir.set_operands(end, &permuted(&carried, &kept));
    for index in unchanged {
        stand_ins(ir, index).into_iter().for_each(|value| ir.replace_uses(value, initial[index]));
    }
    blocks
        .into_iter()
        .for_each(|block| ir.retain_arguments(block, |index| kept.binary_search(&index).is_ok()));
    let (types, attrs) = (ir.types(&permuted(&results, &kept)), ir.attrs(op).clone());
    let shorter = ir.add_op(&WHILE, &permuted(&initial, &kept), &types, attrs);
    ir.regions(op).to_vec().into_iter().for_each(|region| ir.attach_region(shorter, region));
    for (index, new) in kept.into_iter().zip(ir.results(shorter).to_vec()) {
        ir.replace_uses(results[index], new);
    }
    ir.erase(op);
    Ok(())
}
