//! Reading and writing `quantfork.stats`, the op that carries a value's range through a module.

use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Module, Op, OpRef, Result, Value, attrs, ensure};
use litesmith_tensor::Tensor;
pub(crate) use litesmith_tfl::quantfork::STATS;

use crate::params::Range;

/// What a [`STATS`] op says: one range, or one for each index along an axis.
pub(crate) fn ranges(op: OpRef) -> Result<(Vec<Range>, Option<usize>)> {
    let pairs = |name| {
        let bounds = op.tensor(name)?.to_f64s()?;
        let (pairs, odd) = bounds.as_chunks();
        let sound = odd.is_empty() && !pairs.is_empty() && bounds.iter().all(|bound| bound.is_finite());
        ensure!(
            sound && pairs.iter().all(|[min, max]| min <= max),
            "`{name}` must hold pairs of finite bounds"
        );
        Ok::<Vec<_>, litesmith_ir::Error>(pairs.iter().map(|&[min, max]| Range { min, max }).collect())
    };
    let whole = pairs("layerStats")?;
    ensure!(whole.len() == 1, "`layerStats` must hold one range");
    if op.attr("axisStats").is_some() {
        Ok((pairs("axisStats")?, Some(op.size("axis")?)))
    } else {
        Ok((whole, None))
    }
}

pub(crate) fn add_stats(ir: &mut Rewriter, value: Value, range: Range) -> Op {
    let (ty, bounds) = (ir.ty(value), Tensor::vector(vec![range.min as f32, range.max as f32]));
    ir.add_op(&STATS, &[value], &[ty], attrs!["layerStats" => bounds])
}

/// Drops the ranges that a module came with.
pub fn drop_ranges(module: &mut Module) {
    for op in module.all_ops() {
        if module.is(op, &STATS) {
            module.replace_op(op, &[module.operand(op, 0)]);
        }
    }
}
