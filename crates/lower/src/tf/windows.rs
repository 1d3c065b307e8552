//! Pools, image patches, resampling, and blocks traded between space and channels.

use litesmith_ir::attrs;
use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_ops::{Padding, Pool, ReduceFn};
use litesmith_tensor::DType;
use litesmith_tf::ops as tf;
use litesmith_tfl::ops as tfl;

use super::convolution::channels;
use crate::toolkit::pool::{self, Pooling};
use crate::toolkit::resize;
use crate::toolkit::term::{Emitter, Size, Term, product};

pub(super) fn pool<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let pooling =
        if [&tf::MAX_POOL, &tf::MAX_POOL_3D].contains(&e.def()) { Pooling::Max } else { Pooling::Average };
    let [input] = e.operands()?;
    let Pool { size, window, .. } = e.read(|op| tf::pool(op, ReduceFn::Max))?;
    channels(e)?.apply(input.widened(), |input| pool::pool(pooling, input, &size, &window))
}

/// Gathers the rows of all windows, then their columns.
pub(super) fn image_patches<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let ([mut patches], tf::Patches { size, window }) = (e.operands()?, e.read(tf::Patches::of)?);
    let dims = patches.dims()?;
    // The width goes first, so that the height's axis keeps its number.
    for axis in [2, 1] {
        let (len, taps) = (dims[axis].term(e), size[axis - 1]);
        let (stride, rate) = (window.strides[axis - 1], window.dilations[axis - 1]);
        let extent = (taps - 1).saturating_mul(rate).saturating_add(1);
        let is_same = window.padding == Padding::Same;
        let count = ((len + (stride - if is_same { 1 } else { extent })) / stride).max(0);
        if is_same {
            let missing = ((count - 1) * stride + extent - len).max(0);
            let mut amounts = vec![[Size::Known(0); 2]; patches.rank()?];
            amounts[axis] = [missing / 2, missing - missing / 2].map(Size::of);
            patches = patches.surround(&amounts, e.number(patches.dtype, 0.0))?;
        }
        let indices = e.count(Size::of(count), 0, 2)? * stride + e.count(Size::Known(taps), 1, 2)? * rate;
        patches = patches.gather(axis, indices, 0)?;
    }
    let split = patches.dims()?;
    patches.transpose(&[0, 1, 3, 2, 4, 5])?.reshape(&[
        dims[0],
        split[1],
        split[3],
        product(&[split[2], split[4], dims[3]]),
    ])
}

pub(super) fn resampling<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let (operands, resampling) = (e.all_operands()?, e.read(tf::Resampling::of)?);
    let settings: Option<Vec<_>> = operands[1..].iter().map(|setting| setting.data()).collect();
    let settings = settings.or_miss("its new size must be a constant")?;
    resize::resample(operands[0].cast(DType::F32), |axis, len| resampling.matrix(&settings, axis, len))
}

pub(super) fn blocks<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let def = if e.def() == &tf::SPACE_TO_DEPTH { &tfl::SPACE_TO_DEPTH } else { &tfl::DEPTH_TO_SPACE };
    let ([input], block) = (e.operands()?, i32::try_from(e.read(|op| op.int("block_size"))?).ok().or_skip()?);
    let input = if def.operands[0].takes_element(input.ty()) { input } else { input.widened() };
    channels(e)?.apply(input, |input| e.build(def, &[input], attrs!["block_size" => block]))
}
