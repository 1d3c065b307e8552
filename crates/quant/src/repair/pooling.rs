//! An average has a much narrower range than its input, but the pooling kernel keeps its input's scale.

use litesmith_ir::rewrite::{Driver, Match, OrMiss, Rewrite, Rewriter, require};
use litesmith_ir::{Op, Pass, rewrites};
use litesmith_ops::Padding;
use litesmith_tfl::ops::{AVERAGE_POOL_2D, Fused, MEAN, PoolOp, window};

const REWRITES: &[Rewrite] = rewrites![average_by_mean: [AVERAGE_POOL_2D]];

pub static USE_MEAN: Pass = Pass {
    rewrites: &[REWRITES],
    ..Pass::new(
        "Average whole images with the kernel whose result has its own scale",
        |module, config, session| Driver::new(config.rewrites).without_folding().run(module, session),
    )
};

/// average_pool_2d(x) over all of an image  =>  mean(x), in place, as statistics refer to its result
fn average_by_mean(ir: &mut Rewriter, op: Op) -> Match {
    let PoolOp { input, filter_height, filter_width } = ir.view(op)?;
    let is_whole = ir.shape(input)?.get(1..3).or_skip()? == [filter_height, filter_width];
    require(is_whole && window(ir.op(op))?.padding == Padding::Valid, "the window is not the whole image")?;
    require(Fused::of(ir.op(op)) == Fused::None, "it has an activation")?;
    let axes = ir.make_i32s(&[1, 2])?;
    ir.attrs_mut(op).retain(|name, _| AVERAGE_POOL_2D.attr(name).is_none());
    ir.set_attr(op, "keep_dims", true);
    ir.set_def(op, &MEAN);
    ir.set_operands(op, &[input, axes]);
    Ok(())
}
