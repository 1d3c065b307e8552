//! Updates of parts of a variable, as the gradient of a lookup makes them.

use litesmith_ir::{Attrs, Type};

use crate::ops::prelude::*;
use crate::ops::{
    MASKS, TENSOR_SCATTER_ADD, TENSOR_SCATTER_MAX, TENSOR_SCATTER_MIN, TENSOR_SCATTER_SUB,
    TENSOR_SCATTER_UPDATE, TENSOR_STRIDED_SLICE_UPDATE, UNSORTED_SEGMENT_PROD,
};

macro_rules! update {
    ($name:ident, $formula:expr) => {
        tf!($name(resource, indices, updates)).effect(Effect::Writes).formula(|f| expand(f, $formula))
    };
}

rows! {
    SCATTER_UPDATE = update!(ResourceScatterUpdate, |g| scatter_rows(g, &TENSOR_SCATTER_UPDATE));
    SCATTER_ADD = update!(ResourceScatterAdd, |g| scatter_rows(g, &TENSOR_SCATTER_ADD));
    SCATTER_SUB = update!(ResourceScatterSub, |g| scatter_rows(g, &TENSOR_SCATTER_SUB));
    SCATTER_MIN = update!(ResourceScatterMin, |g| scatter_rows(g, &TENSOR_SCATTER_MIN));
    SCATTER_MAX = update!(ResourceScatterMax, |g| scatter_rows(g, &TENSOR_SCATTER_MAX));
    SCATTER_MUL = update!(ResourceScatterMul, |g| scale_rows(g, |old, factors| old * factors));
    SCATTER_DIV = update!(ResourceScatterDiv, |g| scale_rows(g, |old, factors| old / factors));
    SCATTER_ND_SUB = update!(ResourceScatterNdSub, |g| scatter(g, &TENSOR_SCATTER_SUB));
    SCATTER_ND_MIN = update!(ResourceScatterNdMin, |g| scatter(g, &TENSOR_SCATTER_MIN));
    SCATTER_ND_MAX = update!(ResourceScatterNdMax, |g| scatter(g, &TENSOR_SCATTER_MAX));
    STRIDED_SLICE_ASSIGN = tf!(ResourceStridedSliceAssign(resource, begin, end, strides, value)).attrs(MASKS)
        .effect(Effect::Writes).formula(|f| expand(f, assign_slice));
}

fn scatter<'g>(g: &'g Graph<'g>, def: &'static OpDef) -> Results<'g> {
    let [variable, indices, updates] = g.operands()?;
    variable.assign(g.op(def, &[variable.read(updates.dtype()), indices, updates]));
    Ok(Vec::new())
}

/// The indices as a vector, and a row of updates for each. A scalar stands for all the updates.
fn listed<'g>(old: Expr<'g>, indices: Expr<'g>, updates: Expr<'g>) -> [Expr<'g>; 2] {
    let (g, row_shape) = (old.g, old.shape().after(1));
    let updates = updates.broadcast(g.concat(&[indices.shape(), row_shape], 0));
    [indices.flatten(), updates.reshape(g.concat(&[indices.size().with_axis(0), row_shape], 0))]
}

fn scatter_rows<'g>(g: &'g Graph<'g>, def: &'static OpDef) -> Results<'g> {
    let [variable, indices, updates] = g.operands()?;
    let old = variable.read(updates.dtype());
    let [indices, rows] = listed(old, indices, updates);
    variable.assign(g.op(def, &[old, indices.with_axis(1), rows]));
    Ok(Vec::new())
}

fn scale_rows<'g>(g: &'g Graph<'g>, scale: fn(Expr<'g>, Expr<'g>) -> Expr<'g>) -> Results<'g> {
    let [variable, indices, updates] = g.operands()?;
    let old = variable.read(updates.dtype());
    let [indices, rows] = listed(old, indices, updates);
    variable.assign(scale(old, rows.by_segment(&UNSORTED_SEGMENT_PROD, indices, old.dim(0))));
    Ok(Vec::new())
}

fn assign_slice<'g>(g: &'g Graph<'g>) -> Results<'g> {
    let [variable, begin, end, strides, values] = g.operands()?;
    let masks: Attrs = g.read(|op| op.module.attrs(op.id).clone());
    let operands = [variable.read(values.dtype()), begin, end, strides, values];
    variable.assign(g.op_as(&TENSOR_STRIDED_SLICE_UPDATE, &operands, masks, Type::unranked(values.dtype())));
    Ok(Vec::new())
}
