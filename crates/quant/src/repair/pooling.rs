//! An average has a much narrower range than its input, but the pooling kernel keeps its input's scale.

use litesmith_ir::rewrite::{Driver, Match, OrMiss, Rewrite, Rewriter, require};
use litesmith_ir::{Op, Pass, rewrites};
use litesmith_tfl::ops::{AVERAGE_POOL_2D, MEAN};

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
    let ([input], pool) = (ir.inputs(op)?, ir.op(op));
    let window = [pool.int("filter_height")?, pool.int("filter_width")?];
    require(
        ir.shape(input)?.get(1..3).or_skip()? == window && pool.str("padding")? == "VALID",
        "the window is not the whole image",
    )?;
    require(pool.str("fused_activation_function")? == "NONE", "it has an activation")?;
    let axes = ir.make_i32s(&[1, 2])?;
    ir.attrs_mut(op).retain(|name, _| AVERAGE_POOL_2D.attr(name).is_none());
    ir.set_attr(op, "keep_dims", true);
    ir.set_def(op, &MEAN);
    ir.set_operands(op, &[input, axes]);
    Ok(())
}
