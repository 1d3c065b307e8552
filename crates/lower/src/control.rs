//! Loops and branches with regions, of either dialect.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, expect, require};
use litesmith_ir::{Attrs, Op, Place, Region, Value, attrs};
use litesmith_stablehlo::ops as hlo;
use litesmith_tensor::DType;
use litesmith_tf::ops as tf;
use litesmith_tfl::ops as tfl;

use crate::toolkit::term::Emitter;

/// Gives `region` to `owner`, ending it as tfl does.
fn adopt(ir: &mut Rewriter, owner: Op, region: Region) {
    ir.attach_region(owner, region);
    if let Some(end) = ir.blocks(region).first().and_then(|&block| ir.terminator(block)) {
        ir.set_def(end, &tfl::YIELD);
    }
}

pub(crate) fn lower_while(ir: &mut Rewriter, op: Op) -> Match {
    let regions = ir.regions(op).to_vec();
    ir.set_def(op, &tfl::WHILE);
    *ir.attrs_mut(op) = attrs!["is_stateless" => false];
    regions.into_iter().for_each(|region| adopt(ir, op, region));
    Ok(())
}

/// A `case` becomes a chain of `if`s that ends in its last branch, which also takes indices out of range.
pub(crate) fn lower_branches(ir: &mut Rewriter, op: Op) -> Match {
    let (regions, types) = (ir.regions(op).to_vec(), ir.types(ir.results(op)));
    expect(regions.iter().all(|&region| ir.blocks(region).len() == 1))?;
    let (&last, others) = regions.split_last().or_skip()?;
    let conditions = conditions(&Emitter::new(ir, op), others.len())?;
    let Some(&innermost) = conditions.last() else {
        let block = ir.blocks(last)[0];
        let results = ir.inline_block(block, &[], op);
        return ir.replace_all(op, &results);
    };
    let mut branch = ir.add_op(&tfl::IF, &[innermost], &types, Attrs::new());
    [others[others.len() - 1], last].into_iter().for_each(|region| adopt(ir, branch, region));
    for (&region, &condition) in others.iter().zip(&conditions).rev().skip(1) {
        let outer = ir.add_op(&tfl::IF, &[condition], &types, Attrs::new());
        adopt(ir, outer, region);
        let (otherwise, results) = (ir.add_body(outer, &[]), ir.results(branch).to_vec());
        let end = ir.add_op(&tfl::YIELD, &results, &[], Attrs::new());
        [branch, end].into_iter().for_each(|inner| ir.insert(inner, Place::End(otherwise)));
        branch = outer;
    }
    let results = ir.results(branch).to_vec();
    ir.replace_op(op, &results);
    Ok(())
}

/// Whether each of the first `count` branches is the one to take.
fn conditions<'e>(e: &'e Emitter<'e>, count: usize) -> Match<Vec<Value>> {
    let [choice] = e.operands()?;
    let condition = |index: usize| match e.def() {
        def if def != &hlo::IF && def != &tf::IF_REGION => choice.eq(index as i64),
        _ if choice.dtype == DType::Bool => choice,
        _ => choice.ne(0),
    };
    // TensorFlow takes any other tensor as true unless it is empty.
    require(choice.ty().rank().is_none_or(|rank| rank == 0), "its condition is not a scalar")?;
    let conditions = (0..count).map(|index| condition(index).value).collect();
    e.check().map(|()| conditions)
}
