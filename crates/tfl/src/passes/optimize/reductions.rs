//! Reductions, running sums and searches.

use crate::passes::support::*;
use litesmith_ir::rewrite::Naming;

pub static REWRITES: &[Rewrite] = rewrites![
    keep_reduced_dims: [RESHAPE, EXPAND_DIMS],
    drop_reduction_of_unit_axes: [SUM, MEAN, REDUCE_PROD, REDUCE_MAX, REDUCE_MIN, REDUCE_ANY, REDUCE_ALL, CUMSUM],
    drop_softmax_before_search: [ARG_MAX, ARG_MIN],
    shorten_top_k: [TOPK_V2],
];

/// reshape(sum(x))  =>  sum(x) with keep_dims
fn keep_reduced_dims(ir: &mut Rewriter, op: Op) -> Match {
    let reduced = ir.operand(op, 0);
    let reduction =
        ir.defining_op(reduced).filter(|&reduction| REDUCTIONS.contains(&ir.def(reduction))).or_skip()?;
    let [input, axes] = ir.inputs(reduction)?;
    let mut shape = ir.shape(input)?.to_vec();
    let axes_named = named_axes(ir, axes, shape.len())?;
    axes_named.iter().for_each(|&axis| shape[axis] = 1);
    // Two dynamic sizes could trade places in a reshape, but not where an axis is only added.
    expect(ir.shape(ir.result(op))? == shape && (can_be_spelled(&shape) || ir.is(op, &EXPAND_DIMS)))?;
    used_once(ir, reduced)?;
    let def = ir.def(reduction);
    ir.naming = Naming::After(reduction);
    ir.replace_with(op, def, &[input, axes], attrs!["keep_dims" => true])
}

fn drop_reduction_of_unit_axes(ir: &mut Rewriter, op: Op) -> Match {
    let [input, axes] = ir.inputs(op)?;
    let shape = ir.shape(input)?;
    expect(ir.ty(input) == ir.ty(ir.result(op)) && !ir.view::<CumsumOp>(op).is_ok_and(|sum| sum.exclusive))?;
    expect(shape.is_empty() || named_axes(ir, axes, shape.len())?.iter().all(|&axis| shape[axis] == 1))?;
    ir.replace(op, input)
}

/// arg_max(softmax(x))  =>  arg_max(x)
fn drop_softmax_before_search(ir: &mut Rewriter, op: Op) -> Match {
    let [input, axis] = ir.inputs(op)?;
    let softmax = ir.producer(input, &SOFTMAX).or_else(|_| ir.producer(input, &LOG_SOFTMAX))?;
    let (rank, source) = (ir.shape(input)?.len(), ir.operand(softmax, 0));
    require(rank > 0 && named_axes(ir, axis, rank)? == [rank - 1], "the search is along another axis")?;
    require(
        ir.is(softmax, &LOG_SOFTMAX) || ir.view::<SoftmaxOp>(softmax)?.beta > 0.0,
        "the softmax does not keep the order",
    )?;
    expect(is_bare(ir, softmax))?;
    ir.set_operand(op, 0, source);
    Ok(())
}

/// slice(topk(x, k))  =>  topk(x, fewer), which is how a sort and a slice come out
fn shorten_top_k(ir: &mut Rewriter, op: Op) -> Match {
    let (results, shape) = (ir.results(op).to_vec(), ir.shape(ir.result(op))?);
    let slices: Vec<_> = results.iter().flat_map(|&result| ir.users(result)).collect();
    expect(!slices.is_empty() && slices.iter().all(|&slice| ir.is(slice, &SLICE)))?;
    let kept = ir.shape(ir.result(slices[0]))?;
    let (&k, leading) = kept.split_last().filter(|_| is_static(kept)).or_skip()?;
    for &slice in &slices {
        let takes_first = ir.ints(ir.view::<SliceOp>(slice)?.begin)?.iter().all(|&start| start == 0)
            && ir.shape(ir.result(slice))? == kept;
        require(
            takes_first && shape.starts_with(leading),
            "a slice takes other elements than the first of each row",
        )?;
    }
    ir.constant_op = &PSEUDO_CONST;
    let k = ir.make_scalar(DType::I32, k as f64)?;
    ir.set_operand(op, 1, k);
    for result in results {
        let ty = ir.ty(result).with_shape(kept);
        ir.set_type(result, ty);
    }
    for slice in slices {
        let source = ir.operand(slice, 0);
        ir.replace_op(slice, &[source]);
    }
    Ok(())
}
