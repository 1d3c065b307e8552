//! Updates at indices. TensorFlow fails on an index out of range, or skips it.

use litesmith_ir::Attrs;
use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_tensor::DType;
use litesmith_tf::ops as tf;
use litesmith_tfl::is_as_in_version_1;
use litesmith_tfl::ops as tfl;

use super::counted_writes::IN_RANGE;
use crate::toolkit::scatter::{Scatter, Update};
use crate::toolkit::term::{Emitter, Size, Term, product};

fn needs_no_check(e: &Emitter) -> bool {
    e.read(|op| op.attr(IN_RANGE).is_some() || is_as_in_version_1(op.module))
}

pub(super) fn tensor_scatter<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [base, indices, updates] = e.operands()?;
    let base = base.widened();
    let update = match e.def() {
        def if def == &tf::TENSOR_SCATTER_ADD => Update::Add,
        def if def == &tf::TENSOR_SCATTER_SUB => Update::Subtract,
        def if def == &tf::TENSOR_SCATTER_MAX => Update::Max,
        def if def == &tf::TENSOR_SCATTER_MIN => Update::Min,
        _ => Update::Replace,
    };
    Scatter::new(base.dims()?, indices, updates.widened(), needs_no_check(e))?.apply(base, update)
}

pub(super) fn scatter_into_zeros<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [indices, updates, shape] = e.operands()?;
    let has_kernel = tfl::SCATTER_ND.operands[1].takes_element(updates.ty());
    let updates = if has_kernel { updates } else { updates.widened() };
    let &[rank] = shape.static_shape()? else { return None.or_miss("its shape is not a vector") };
    let unknown = vec![litesmith_ir::DYNAMIC; rank as usize];
    let dims = shape.entries(e.result_shape().unwrap_or(&unknown))?;
    Scatter::new(dims, indices, updates, needs_no_check(e))?.sum()
}

/// For more axes than the kernel takes, it fills a vector.
pub(super) fn sparse_to_dense<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [indices, shape, values, default] = e.operands()?;
    let dims = shape.entries(e.result_shape()?)?;
    let strides: Vec<Size> = (1..=dims.len()).map(|axis| product(&dims[axis..])).collect();
    let places = (indices.cast(DType::I32) * e.vector(&strides)?).reduce(&tfl::SUM, &[1])?;
    let operands = [places, e.vector(&[product(&dims)])?, values.widened(), default.widened()];
    e.build(&tfl::SPARSE_TO_DENSE, &operands, Attrs::new())?.reshape(&dims)
}
