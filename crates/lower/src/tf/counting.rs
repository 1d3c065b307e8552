//! Counts, searches, running products and segment reductions.

use litesmith_ir::Attrs;
use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_ops::{BinaryFn, axis_index};
use litesmith_tensor::DType;
use litesmith_tf::ops as tf;
use litesmith_tfl::ops as tfl;

use crate::toolkit::running::{running_total, shifted};
use crate::toolkit::term::{Emitter, Size, Term, product};

/// LiteRT's own `segment_sum` fails when an id is skipped, which TensorFlow allows.
pub(super) fn sorted_segments<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [data, ids] = e.operands()?;
    let (data, ids) = (data.widened(), ids.cast(DType::I32));
    let count = e.vector(&[Size::of(ids.reduce(&tfl::REDUCE_MAX, &[0])?.max(-1) + 1)])?;
    let by_segment = |def, values: Term<'e>| e.build(def, &[values, ids, count], Attrs::new());
    if e.def() == &tf::SEGMENT_SUM {
        return by_segment(&tfl::UNSORTED_SEGMENT_SUM, data);
    }
    let sizes = by_segment(&tfl::UNSORTED_SEGMENT_SUM, e.number(data.dtype, 1.0).broadcast(&ids.dims()?)?)?
        .spread(&[0], data.rank()?)?;
    let reduced = match e.def() {
        def if def == &tf::SEGMENT_MAX => by_segment(&tfl::UNSORTED_SEGMENT_MAX, data)?,
        def if def == &tf::SEGMENT_MIN => by_segment(&tfl::UNSORTED_SEGMENT_MIN, data)?,
        _ => by_segment(&tfl::UNSORTED_SEGMENT_SUM, data)? / sizes.max(1.0),
    };
    Ok(reduced.when(sizes.gt(0.0), 0.0))
}

/// Each row has bins of its own in one list of segments. Numbers past the last bin get a negative id, and are dropped.
pub(super) fn bincount<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [numbers, bins, weights] = e.operands()?;
    let (dims, bins, is_binary) = (numbers.dims()?, Size::of(bins), e.read(|op| op.bool("binary_output"))?);
    let (&width, rows) = dims.split_last().or_skip()?;
    let (numbers, all) = (numbers.reshape(&[product(rows), width])?, [product(&dims)]);
    let is_counted = numbers.ge(0) & numbers.lt(bins.term(e).cast(numbers.dtype));
    let ids = (numbers.cast(DType::I32) + e.count(product(rows), 0, 2)? * bins.term(e)).when(is_counted, -1);
    let dtype = if weights.dtype.is_float() { weights.widened().dtype } else { DType::I32 };
    let weights = match is_binary || weights.shape()?.contains(&0) {
        true => e.number(dtype, 1.0).broadcast(&all)?,
        false => weights.widened().reshape(&all)?,
    };
    let sums = e.build(
        &tfl::UNSORTED_SEGMENT_SUM,
        &[weights, ids.reshape(&all)?, e.vector(&[product(rows) * bins])?],
        Attrs::new(),
    )?;
    if is_binary { sums.min(1.0) } else { sums }.reshape(&[rows, &[bins]].concat())
}

pub(super) fn bound<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [sorted, values] = e.operands()?;
    let (sorted, values) = (sorted.with_axis(1)?, values.with_axis(2)?);
    if e.def() == &tf::LOWER_BOUND { sorted.lt(values) } else { sorted.le(values) }
        .cast(DType::I32)
        .reduce(&tfl::SUM, &[2])
}

/// The kernels lack 64 bits, so this looks for the first element that equals the extreme one.
pub(super) fn search<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [values, axis] = e.operands()?;
    let index = axis_index(axis.data().or_miss("its axis must be a constant")?.to_i64()?, values.rank()?)?;
    let extreme = if e.def() == &tf::ARG_MAX { &tfl::REDUCE_MAX } else { &tfl::REDUCE_MIN };
    let is_best = values.eq(values.reduce(extreme, &[index])?.with_axis(index)?);
    e.build(&tfl::ARG_MAX, &[is_best.cast(DType::I32), axis], Attrs::new())
}

pub(super) fn invert_permutation<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [order] = e.operands()?;
    let dims = order.dims()?;
    let positions = e.count(*dims.first().or_skip()?, 0, 1)?;
    e.build(
        &tfl::SCATTER_ND,
        &[order.cast(DType::I32).with_axis(1)?, positions, e.vector(&dims)?],
        Attrs::new(),
    )
}

pub(super) fn running_product<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [mut input, axis] = e.operands()?;
    let axis = axis_index(axis.data().or_miss("its axis must be a constant")?.to_i64()?, input.rank()?)?;
    let (one, is_reversed) = (e.number(input.dtype, 1.0), e.read(|op| op.bool("reverse"))?);
    if e.read(|op| op.bool("exclusive"))? {
        input = shifted(input, one, axis, if is_reversed { -1 } else { 1 })?;
    }
    running_total(BinaryFn::Mul, input, one, axis, is_reversed)
}
