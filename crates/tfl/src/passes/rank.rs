//! Keeping tensors to the four axes that GPU delegates take, where the others have size 1.

use litesmith_ir::Pass;
use litesmith_ir::rewrite::Driver;

use super::canonical::{IDENTITIES, merge_reshapes};
use super::support::*;

const MAX_AXES: usize = 4;

/// Fitting a model to a device uses these too.
pub const SQUEEZING: &[Rewrite] = rewrites![squeeze_operands: [], squeeze_broadcast: [BROADCAST_TO]];

pub static RANK_REDUCTION: Pass = Pass {
    rewrites: &[IDENTITIES, rewrites![merge_reshapes: [RESHAPE]], SQUEEZING],
    ..Pass::new("Drop axes of size 1 from ops on more than four axes", |module, config, session| {
        Driver::new(config.rewrites).with_constants(&PSEUDO_CONST).run(module, session)
    })
};

/// All axes but the first few that are spare, up to [`MAX_AXES`].
fn kept_axes(rank: usize, is_spare: impl Fn(usize) -> bool) -> Match<Vec<usize>> {
    expect(rank > MAX_AXES)?;
    let dropped: Vec<_> = (0..rank).filter(|&axis| is_spare(axis)).take(rank - MAX_AXES).collect();
    require(!dropped.is_empty(), "no axis of size 1 is spare")?;
    Ok((0..rank).filter(|axis| !dropped.contains(axis)).collect())
}

fn squeezed(ir: &mut Rewriter, value: Value, rank: usize, kept: &[usize]) -> Match<Value> {
    let shape = ir.shape(value)?;
    let own: Vec<_> = kept.iter().filter_map(|axis| (axis + shape.len()).checked_sub(rank)).collect();
    reshape_source(ir, value, &permuted(shape, &own))
}

fn squeeze_operands(ir: &mut Rewriter, op: Op) -> Match {
    let usage = AxisUse::of(ir, op)?;
    let &[result] = ir.results(op) else { return Err(Miss::OTHER_PATTERN) };
    expect(matches!(usage.results, ResultAxes::Same | ResultAxes::WithoutNamed))?;
    let mut values = ir.operands(op)[usage.data.clone()].to_vec();
    values.extend((usage.results == ResultAxes::Same).then_some(result));
    let shapes =
        values.iter().map(|&value| Ok(with_rank(ir.shape(value)?, usage.rank))).collect::<Match<Vec<_>>>()?;
    let kept = kept_axes(usage.rank, |axis| {
        !usage.named.contains(&axis) && shapes.iter().all(|shape| shape[axis] == 1)
    })?;
    let result_order = usage.result_orders(ir, &kept).swap_remove(0);
    let (mut operands, mut attrs) = usage.renumbered(ir, &kept, &result_order)?;
    for operand in &mut operands[usage.data.clone()] {
        *operand = squeezed(ir, *operand, usage.rank, &kept)?;
    }
    let (def, ty) = (ir.def(op), ir.ty(result).with_shape(&permuted(ir.shape(result)?, &result_order)));
    if attrs.get("qtype").is_some() {
        attrs.set("qtype", ty);
    }
    let narrow = ir.build_as(def, &operands, attrs, ty)?;
    replace_reshaped(ir, op, narrow)
}

fn squeeze_broadcast(ir: &mut Rewriter, op: Op) -> Match {
    let target = ir.shape(ir.result(op))?;
    expect(is_static(target))?;
    let kept = kept_axes(target.len(), |axis| target[axis] == 1)?;
    let (input, shape) = (squeezed(ir, ir.operand(op, 0), target.len(), &kept)?, permuted(target, &kept));
    let spelled = ir.make_constant(Tensor::from_i64s(
        ir.dtype(ir.view::<ShapedOp>(op)?.shape)?,
        &[shape.len()],
        &shape,
    )?);
    let narrow = rebuild(ir, op, &[input, spelled], &shape)?;
    replace_reshaped(ir, op, narrow)
}
