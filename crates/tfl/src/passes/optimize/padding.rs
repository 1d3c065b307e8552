//! Padding that a convolution or a pool can do itself.

use crate::passes::support::*;

pub static REWRITES: &[Rewrite] = rewrites![drop_empty_pad: [PAD, PADV2, MIRROR_PAD], pad_with_zeros: [PADV2], fuse_padding: [CONV_2D, DEPTHWISE_CONV_2D, CONV_3D, MAX_POOL_2D]];

fn drop_empty_pad(ir: &mut Rewriter, op: Op) -> Match {
    let [input, amounts] = ir.inputs(op)?;
    expect(ir.ints(amounts)?.iter().all(|&amount| amount == 0))?;
    ir.replace(op, input)
}

/// More delegates take the plain pad.
fn pad_with_zeros(ir: &mut Rewriter, op: Op) -> Match {
    let [input, amounts, filler] = ir.inputs(op)?;
    expect(uniform(ir, filler)?.to_bits() == 0)?;
    ir.replace_with(op, &PAD, &[input, amounts], attrs![])
}

/// conv(pad(x), VALID)  =>  conv(x, SAME)
fn fuse_padding(ir: &mut Rewriter, op: Op) -> Match {
    let (padded, pool) = (ir.operand(op, 0), ir.view::<PoolOp>(op).ok());
    let pad = ir.producer(padded, if pool.is_some() { &PADV2 } else { &PAD })?;
    let PadOp { input: source, paddings } = ir.view(pad)?;
    let steps = window(ir.op(op))?;
    expect(steps.padding == Padding::Valid && ir.ty(source).element() == ir.ty(padded).element())?;
    let size = match pool {
        Some(pool) => {
            let filler = uniform(ir, ir.view::<PadV2Op>(pad)?.filler)?;
            require(filler <= f64::from(f32::MIN), "the padding could be a maximum")?;
            vec![pool.filter_height, pool.filter_width]
        }
        None => {
            let filter = ir.shape(ir.view::<ConvOp>(op)?.filter)?;
            filter.iter().copied().skip(usize::from(!ir.is(op, &CONV_3D))).collect()
        }
    };
    let (amounts, shape) = (ir.ints(paddings)?, ir.shape(source)?);
    let ([[0, 0], spatial @ .., [0, 0]], []) = amounts.as_chunks::<2>() else {
        return Err(Miss::because("the batch or the channels are padded"));
    };
    expect(
        spatial.len() == steps.strides.len()
            && shape.len() == spatial.len() + 2
            && size.len() >= spatial.len(),
    )?;
    for (axis, &amount) in spatial.iter().enumerate() {
        require(size[axis] != DYNAMIC, "the filter's size is not known")?;
        let reach = (size[axis] - 1).saturating_mul(steps.dilations.get(axis).copied().unwrap_or(1)) + 1;
        require(
            is_same_padding(shape[axis + 1], reach, steps.strides[axis], amount),
            "the padding is not that of SAME",
        )?;
    }
    ir.set_operand(op, 0, source);
    ir.set_attr(op, "padding", "SAME");
    Ok(())
}

/// Padding at the end that no window reaches makes no difference.
fn is_same_padding(size: i64, reach: i64, stride: i64, [before, after]: [i64; 2]) -> bool {
    if size == DYNAMIC {
        return stride == 1 && [before, after] == [(reach - 1) / 2, reach / 2];
    }
    let [size, reach, stride, before, after] = [size, reach, stride, before, after].map(i128::from);
    let windows = (size + stride - 1) / stride;
    let needed = ((windows - 1) * stride + reach - size).max(0);
    before == needed / 2
        && before + after >= needed
        && (size + before + after - reach) / stride + 1 == windows
}
