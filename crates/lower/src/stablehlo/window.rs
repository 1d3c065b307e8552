//! Reductions over sliding windows: pools, running totals, and one slice for each tap for the rest.

use litesmith_ir::DYNAMIC;
use litesmith_ir::rewrite::{Match, OrMiss, expect};
use litesmith_ops::{BinaryFn, Slide};
use litesmith_stablehlo::meaning::{self, DynamicWindow};
use litesmith_tensor::DType;

use super::movement::clamped;
use super::reduce::{inputs_and_initial, is_identity};
use super::region::Region;
use crate::toolkit::pool::reduce_windows;
use crate::toolkit::running::running_total;
use crate::toolkit::term::{Emitter, Size, Term};
use crate::toolkit::window::{taps, under_tap};

pub(super) fn reduce_window<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let ((inputs, initial), region, slides) =
        (inputs_and_initial(e)?, Region::of(e, 0)?, e.read(meaning::slides)?);
    let moving: Vec<usize> = (0..slides.len()).filter(|&axis| slides[axis] != Slide::STILL).collect();
    if let Some(function) = region.function().filter(|&function| is_identity(function, initial[0])) {
        let (input, shape) = (inputs[0], inputs[0].shape()?);
        if let [axis] = moving[..]
            && let Some(is_reversed) = running_direction(slides[axis], shape[axis])
        {
            return Ok(vec![running_total(function, input, initial[0], axis, is_reversed)?]);
        }
        let is_dense = slides.iter().all(|slide| slide.dilation == 1);
        if matches!(function, BinaryFn::Add | BinaryFn::Max)
            && input.widened().dtype == DType::F32
            && is_dense
        {
            let pool = |term: Term<'e>, axes: &[usize]| reduce_windows(function, term, &slides, axes);
            return Ok(vec![moving.chunks(2).try_fold(input.widened(), pool)?]);
        }
    }
    let padded = inputs.iter().zip(&initial).map(|(input, &filler)| input.pad(&amounts(&slides), filler));
    let padded = padded.collect::<Match<Vec<_>>>()?;
    let mut totals: Option<Vec<Term>> = None;
    for tap in taps(&slides)? {
        let values =
            padded.iter().map(|&input| under_tap(input, &slides, &tap)).collect::<Match<Vec<_>>>()?;
        let start = || initial.iter().map(|value| value.broadcast(&values[0].dims()?)).collect();
        totals = Some(region.apply(&[totals.map_or_else(start, Ok)?, values].concat())?);
    }
    totals.or_skip()
}

fn amounts(slides: &[Slide]) -> Vec<[i64; 3]> {
    slides.iter().map(|slide| [slide.padding[0], slide.padding[1], slide.input_dilation - 1]).collect()
}

/// For a window that covers all elements up to each one: whether it does so from the end.
fn running_direction(slide: Slide, len: i64) -> Option<bool> {
    let running = |padding| Slide { size: len, padding, ..Slide::STILL };
    [false, true]
        .into_iter()
        .find(|&is_reversed| slide == running(if is_reversed { [0, len - 1] } else { [len - 1, 0] }))
}

/// A sum over a window of symbolic size along one axis, as the difference of two running sums.
/// For `cumsum`, which is what JAX writes this way, the second of them is zero.
pub(super) fn dynamic_window<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    expect(e.read(|op| op.str("call_target_name").ok() == Some(DynamicWindow::TARGET)))?;
    let ([input, initial, window, stride, gap, dilation, padding], body) =
        (e.operands()?, e.read(DynamicWindow::body)?);
    let (dims, function) = (input.dims()?, Region::from_block(e, body).function());
    let (window, padding) =
        (window.entries(&vec![DYNAMIC; dims.len()])?, padding.entries(&vec![DYNAMIC; 2 * dims.len()])?);
    let moves =
        |&axis: &usize| !(window[axis].is(1) && padding[2 * axis].is(0) && padding[2 * axis + 1].is(0));
    let is_sum = function == Some(BinaryFn::Add) && initial.uniform() == Some(0.0);
    let is_dense = [stride, gap, dilation].iter().all(|list| list.uniform() == Some(1.0));
    let (&[axis], true) = (&(0..dims.len()).filter(moves).collect::<Vec<_>>()[..], is_sum && is_dense) else {
        return None.or_miss("of windows of symbolic size, only a sum along one axis is supported");
    };
    let (low, high, is_reversed) = (padding[2 * axis], padding[2 * axis + 1], padding[2 * axis].is(0));
    let mut extra = vec![[0; 3]; dims.len()];
    extra[axis][usize::from(is_reversed)] = 1;
    let sums = running_total(BinaryFn::Add, input, initial, axis, is_reversed)?.pad(&extra, initial)?;
    let starts = e.count(dims[axis] + low + high - window[axis] + Size::Known(1), 0, 1)? - low.term(e);
    let at = |places: Term<'e>| sums.gather(axis, clamped(places, dims[axis]), 0);
    let (first, last) = (at(starts)?, at(starts + window[axis].term(e))?);
    Ok(if is_reversed { first - last } else { last - first })
}

pub(super) fn select_and_scatter<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let ([input, source, initial], slides) = (e.operands()?, e.read(meaning::slides)?);
    let (select, scatter, dims) = (Region::of(e, 0)?, Region::of(e, 1)?, input.dims()?);
    if source.shape()?.contains(&0) {
        return initial.broadcast(&dims);
    }
    let (no, taps) = (e.integer(DType::Bool, 0), taps(&slides)?);
    let padded = input.pad(&amounts(&slides), e.number(input.dtype, 0.0))?;
    let is_inside = e.integer(DType::Bool, 1).broadcast(&dims)?.pad(&amounts(&slides), no)?;
    let (mut best, mut chosen) = (under_tap(padded, &slides, &taps[0])?, e.integer(DType::I32, -1));
    for (tap, number) in taps.iter().zip(0..) {
        let value = under_tap(padded, &slides, tap)?;
        let takes = under_tap(is_inside, &slides, tap)? & (chosen.lt(0) | !select.apply(&[best, value])?[0]);
        (best, chosen) = (value.when(takes, best), chosen.unless(takes, number));
    }
    let (mut result, lengths, windows) =
        (initial.broadcast(&dims)?, input.static_shape()?, source.static_shape()?);
    for (tap, number) in taps.iter().zip(0..) {
        let back = |axis: usize| {
            let (low, stride) = (tap[axis] - slides[axis].padding[0], slides[axis].stride);
            [low, lengths[axis] - low - (windows[axis] - 1) * stride - 1, stride - 1]
        };
        let amounts: Vec<_> = (0..slides.len()).map(back).collect();
        let combined = scatter.apply(&[result, source.pad(&amounts, initial)?])?[0];
        result = combined.when(chosen.eq(number).pad(&amounts, no)?, result.cast(combined.dtype));
    }
    Ok(result)
}
