//! Ops that make, move or regroup data.

use litesmith_ir::rewrite::{Match, Miss, OrMiss, Rewriter, expect, require};
use litesmith_ir::{Attr, Attrs, DYNAMIC, Facts, Module, Op, Type, attrs};
use litesmith_stablehlo::meaning::{inverse, other_axes, pad_amounts, pick, slice_bounds};
use litesmith_stablehlo::{attrs as hlo_attrs, ops as hlo};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use crate::toolkit::term::{Emitter, Size, Term, sizes};

pub(super) fn lower_constant(ir: &mut Rewriter, op: Op) -> Match {
    let data = ir.op(op).attr("value").and_then(Attr::as_tensor).cloned();
    let (data, ty) = (data.or_miss("its data was left out of the file")?, ir.ty(ir.result(op)));
    if ty.quantization().is_some() {
        return ir.replace_with(op, &tfl::PSEUDO_QCONST, &[], attrs!["qtype" => ty, "value" => data]);
    }
    let ty = Type::static_tensor(ty.element(), data.shape());
    let constant = ir.build_as(ir.constant_op, &[], attrs!["value" => Attr::elements(ty, data)], ty)?;
    ir.replace(op, constant)
}

/// The result has the type `index`, which LiteRT lacks, so each user is lowered with an int32 vector.
pub(super) fn lower_shape_of(ir: &mut Rewriter, op: Op) -> Match {
    let shape = ir.build(&tfl::SHAPE, &ir.inputs::<1>(op)?, Attrs::new())?;
    ir.replace_op(op, &[shape]);
    Ok(())
}

pub(super) fn pass_through(ir: &mut Rewriter, op: Op) -> Match {
    let operands = ir.operands(op).to_vec();
    ir.replace_all(op, &operands)
}

/// The result's sizes: those of its type, and for the others the entries of operand `index`.
fn result_dims<'e>(e: &'e Emitter<'e>, index: usize) -> Match<Vec<Size<'e>>> {
    let shape = e.result_shape()?;
    e.all_operands()?.get(index).map_or(Ok(sizes(shape)), |wanted| wanted.entries(shape))
}

pub(super) fn iota<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let (axis, dims) = (e.read(|op| op.size("iota_dimension"))?, result_dims(e, 0)?);
    let counts = e.count(dims[axis], axis, dims.len())?.cast(e.result_dtype()?);
    if dims.len() == 1 { Ok(counts) } else { counts.broadcast(&dims) }
}

pub(super) fn dimension_size<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    Ok(e.operands::<1>()?[0].dims()?[e.read(|op| op.size("dimension"))?].term(e))
}

pub(super) fn reshape<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    e.operands::<1>()?[0].reshape(&result_dims(e, 1)?)
}

pub(super) fn transpose<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    e.operands::<1>()?[0].transpose(&e.read(|op| op.sizes("permutation"))?)
}

pub(super) fn reverse<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let ([input], axes) = (e.operands()?, e.read(|op| op.sizes("dimensions"))?);
    other_axes(input.rank()?, &axes)?;
    input.reverse(&axes)
}

pub(super) fn concatenate<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    e.concat(&e.all_operands()?, e.read(|op| op.size("dimension"))?)
}

/// Marks the dynamic broadcasts that repeat nothing, which only the whole function's facts can tell.
pub(super) fn mark_plain_broadcasts(module: &mut Module, function: Op) {
    let mut broadcasts = module.walk(function);
    broadcasts.retain(|&op| module.is(op, &hlo::DYNAMIC_BROADCAST_IN_DIM));
    let facts = (!broadcasts.is_empty()).then(|| Facts::of(module, function));
    for (op, facts) in broadcasts.into_iter().zip(facts.iter().cycle()) {
        let both = facts.get(module.operand(op, 0)).zip(facts.get(module.result(op)));
        if let (Some((input, result)), Ok(axes)) = (both, module.op(op).sizes("broadcast_dimensions")) {
            let same: Vec<usize> =
                (0..axes.len()).filter(|&own| input.dim(own).is_same(result.dim(axes[own]))).collect();
            module.set_attr(op, "known_nonexpanding_dimensions", hlo_attrs::sizes(&same));
        }
    }
}

pub(super) fn broadcast<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let (operands, shape) = (e.all_operands()?, e.result_shape()?);
    let trailing: Vec<usize> = (shape.len().saturating_sub(operands[0].rank()?)..shape.len()).collect();
    let axes = e.read(|op| op.sizes("broadcast_dimensions")).unwrap_or(trailing.clone());
    let (order, kept) =
        (inverse(&axes), e.read(|op| op.sizes("known_nonexpanding_dimensions")).unwrap_or_default());
    let repeats = (0..shape.len())
        .any(|axis| shape[axis] != 1 && !kept.iter().any(|&own| axes.get(own) == Some(&axis)));
    let mut input = operands[0].transpose(&order)?;
    if axes != trailing || !repeats {
        input = input.spread(&pick(&axes, &order), shape.len())?;
    }
    match operands.get(1) {
        _ if !repeats => Ok(input),
        Some(wanted) => input.broadcast_to(*wanted, shape),
        None => input.broadcast(&sizes(shape)),
    }
}

pub(super) fn pad<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let operands = e.all_operands()?;
    let (input, filler, rank) = (operands[0], operands[1], operands[0].rank()?);
    let lists = match operands[2..] {
        [low, high, gaps] => [low, high, gaps].map(|list| list.entries(&vec![DYNAMIC; rank])),
        _ => e.read(pad_amounts)?.map(|list| Ok(sizes(&list))),
    };
    let [low, high, gaps] = lists;
    let (low, high, gaps) = (low?, high?, gaps?);
    let known = |axis: usize| Some([low[axis].known()?, high[axis].known()?, gaps[axis].known()?]);
    if let Some(amounts) = (0..rank).map(known).collect::<Option<Vec<_>>>() {
        return input.pad(&amounts, filler);
    }
    let gaps: Option<Vec<_>> = gaps.iter().map(|gap| Some([0, 0, gap.known()?])).collect();
    let spaced = input.pad(&gaps.or_miss("its interior padding must be constant")?, filler)?;
    pad_by(spaced, &low.into_iter().zip(high).map(Into::into).collect::<Vec<_>>(), filler)
}

/// Pads by amounts that may turn out to be negative.
pub(super) fn pad_by<'e>(input: Term<'e>, amounts: &[[Size<'e>; 2]], filler: Term<'e>) -> Match<Term<'e>> {
    let outward = |amount: Size<'e>| Size::of(amount.term(input.e).max(0));
    let padded = input.surround(&amounts.iter().map(|pair| pair.map(outward)).collect::<Vec<_>>(), filler)?;
    let starts: Vec<Size> = amounts.iter().map(|&[low, _]| outward(low) - low).collect();
    let dims: Vec<Size> =
        input.dims()?.into_iter().zip(amounts).map(|(size, &[low, high])| size + low + high).collect();
    padded.block(&starts, &dims)
}

pub(super) fn slice<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [starts, limits, strides] = e.read(slice_bounds)?;
    let ranges: Vec<_> =
        (0..starts.len()).map(|axis| Some([starts[axis], limits[axis], strides[axis]])).collect();
    e.operands::<1>()?[0].slice(&ranges)
}

pub(super) fn slice_by_operands<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [input, starts, limits, strides] = e.operands()?;
    let bounds = [starts, limits, strides].map(|list| list.cast(DType::I32));
    let (input, shape) =
        (if input.dtype == DType::Bool { input } else { input.widened() }, e.result_shape()?);
    e.build_as(
        &tfl::STRIDED_SLICE,
        &[&[input], &bounds[..]].concat(),
        Attrs::new(),
        Type::tensor(input.dtype, shape),
    )
}

/// `start`, as int32, moved so that it is from 0 to `last`.
pub(super) fn clamped<'e>(start: Term<'e>, last: Size<'e>) -> Term<'e> {
    let (e, start) = (start.e, start.widened());
    last.term(e).cast(start.dtype).min(e.integer(start.dtype, 0).max(start)).cast(DType::I32)
}

pub(super) fn dynamic_slice<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let (operands, window) = (e.all_operands()?, sizes(&e.read(|op| op.ints("slice_sizes"))?));
    let (input, dims) = (operands[0], operands[0].dims()?);
    let moving: Vec<usize> =
        (0..dims.len()).filter(|&axis| dims[axis].known() != window[axis].known()).collect();
    let mut starts = sizes(&vec![0; dims.len()]);
    for &axis in &moving {
        starts[axis] = Size::of(clamped(operands[axis + 1], dims[axis] - window[axis]));
    }
    match moving[..] {
        [] => Ok(input),
        // The size of a gather's result does not depend on data, so what follows it can be delegated.
        [axis] if window[axis].is(1) => input.gather(axis, e.vector(&[starts[axis]])?, 0),
        _ => input.block(&starts, &window),
    }
}

pub(super) fn dynamic_update_slice<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let operands = e.all_operands()?;
    let (input, update) = (operands[0], operands[1]);
    if input.rank()? == 0 || update.shape()?.contains(&0) {
        return Ok(if input.rank()? == 0 { update } else { input });
    }
    require(operands.len() == input.rank()? + 2, "each axis needs a start")?;
    // The kernel clamps the starts, once they fit its int32.
    let narrow = |start: &Term<'e>| {
        if start.widened().dtype == DType::I32 {
            start.widened()
        } else {
            clamped(*start, Size::Known(i32::MAX.into()))
        }
    };
    let starts = e.pack(&operands[2..].iter().map(narrow).collect::<Vec<_>>())?;
    let data = [input, update]
        .map(|term| if matches!(term.dtype, DType::Bool | DType::I8) { term } else { term.widened() });
    e.build(&tfl::DYNAMIC_UPDATE_SLICE, &[data[0], data[1], starts], Attrs::new())
}

pub(super) fn index_select<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let ([input, indices], axis, batch) =
        (e.operands()?, e.read(|op| op.size("dim"))?, e.read(|op| op.size("batch_dims"))?);
    expect(axis < input.rank()?).map_err(|_| Miss::because("the operand has no such axis"))?;
    input.gather(axis, indices, batch)
}
