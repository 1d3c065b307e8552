//! The convolutions that LiteRT has kernels for: of floats along two or three axes, with the channels last.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_ir::{Attrs, OpDef};
use litesmith_ops::{Padding, Window};
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

use super::term::{Emitter, Size, Term, product};
use super::window::{kernel_attrs, padded};

/// The order of a filter's axes. Where it has fewer inputs than the input has channels, those are in groups.
#[derive(Clone, Copy, PartialEq)]
pub enum FilterLayout {
    /// `[outputs, spatial…, inputs]`
    OutputsFirst,
    /// `[spatial…, inputs, outputs]`
    OutputsLast,
    /// `[height, width, channels, outputs of each channel]`
    Depthwise,
}

pub fn conv<'e>(input: Term<'e>, filter: Term<'e>, layout: FilterLayout, window: &Window) -> Match<Term<'e>> {
    let (e, input, attrs) = (input.e, padded(input, window, 0.0)?, kernel_attrs(window)?);
    let dims = filter.dims()?;
    let depthwise = |filter: Term<'e>, outputs: Size<'e>, multiplier: Option<i64>| {
        let multiplier = multiplier
            .and_then(|size| i32::try_from(size).ok())
            .or_miss("the filter's shape must be known")?;
        e.build(
            &tfl::DEPTHWISE_CONV_2D,
            &[input, filter, zeros(e, outputs)?],
            attrs.clone().with("depth_multiplier", multiplier),
        )
    };
    let (def, filter, outputs) = match (layout, &dims[..]) {
        (FilterLayout::Depthwise, &[height, width, channels, multiplier]) => {
            let outputs = product(&[channels, multiplier]);
            return depthwise(
                filter.reshape(&[Size::Known(1), height, width, outputs])?,
                outputs,
                multiplier.known(),
            );
        }
        (FilterLayout::OutputsFirst, &[outputs, _, _, Size::Known(1)])
            if let &[.., channels @ (2..)] = input.shape()? =>
        {
            return depthwise(
                filter.transpose(&[3, 1, 2, 0])?,
                outputs,
                outputs.known().map(|outputs| outputs / channels),
            );
        }
        (FilterLayout::OutputsFirst, &[outputs, _, _, _]) => (&tfl::CONV_2D, filter, outputs),
        (FilterLayout::OutputsFirst, &[outputs, _, _, _, _]) => {
            (&tfl::CONV_3D, filter.transpose(&[1, 2, 3, 4, 0])?, outputs)
        }
        (FilterLayout::OutputsLast, &[_, _, _, outputs]) => {
            (&tfl::CONV_2D, filter.transpose(&[3, 0, 1, 2])?, outputs)
        }
        (FilterLayout::OutputsLast, [_, _, _, _, _]) => return volume_convolution(input, filter, attrs),
        _ => return None.or_miss("LiteRT convolves along 2 or 3 axes"),
    };
    e.build(def, &[input, filter, zeros(e, outputs)?], attrs)
}

/// The bias of a layer that has none.
pub(crate) fn zeros<'e>(e: &'e Emitter<'e>, count: Size<'e>) -> Match<Term<'e>> {
    match count.known() {
        Some(count) => Ok(e.constant(Tensor::full(DType::F32, &[count as usize], 0.0))),
        None => e.number(DType::F32, 0.0).broadcast(&[count]),
    }
}

/// An op whose last operand, the bias, is left out.
fn without_bias<'e>(def: &'static OpDef, operands: &[Term<'e>], attrs: Attrs) -> Match<Term<'e>> {
    let e = operands[0].e;
    e.check()?;
    e.term(e.with_ir(|ir| {
        let values: Vec<_> =
            operands.iter().map(|operand| operand.value).chain([tfl::no_value(ir)]).collect();
        ir.build(def, &values, attrs)
    })?)
}

/// LiteRT's 3-D kernel has no groups, so each is a convolution of its own.
fn volume_convolution<'e>(input: Term<'e>, filter: Term<'e>, attrs: Attrs) -> Match<Term<'e>> {
    let (channels, shape) = (input.shape().map_or(-1, |shape| shape[4]), filter.shape()?);
    if shape[3] <= 0 || channels <= shape[3] {
        return without_bias(&tfl::CONV_3D, &[input, filter], attrs);
    }
    let (groups, inputs) = (channels / shape[3], shape[3]);
    let outputs = filter.static_shape()?[4] / groups;
    let group = |index: i64| {
        let part = |term: Term<'e>, len: i64| term.slice_axis(4, [index * len, (index + 1) * len, 1]);
        without_bias(&tfl::CONV_3D, &[part(input, inputs)?, part(filter, outputs)?], attrs.clone())
    };
    input.e.concat(&(0..groups).map(group).collect::<Match<Vec<_>>>()?, 4)
}

/// The filter `[spatial…, _, _]` with zeros between its taps, in place of the window's dilations.
pub fn spread_taps<'e>(filter: Term<'e>, window: &mut Window) -> Match<Term<'e>> {
    let gaps: Vec<_> = window.dilations.drain(..).map(|rate| [0, 0, rate - 1]).chain([[0; 3]; 2]).collect();
    filter.pad(&gaps, filter.e.number(DType::F32, 0.0))
}

/// The transpose of a convolution without dilations, by the filter `[spatial…, outputs, inputs]`.
/// The result has the shape `dims`, which `spelled` may hold as a vector already.
pub fn transposed_conv<'e>(
    input: Term<'e>,
    filter: Term<'e>,
    window: &Window,
    dims: &[Size<'e>],
    spelled: Option<Term<'e>>,
) -> Match<Term<'e>> {
    let margins = if let Padding::Explicit(amounts) = &window.padding { &amounts[..] } else { &[] };
    let (mut whole, mut starts) = (dims.to_vec(), vec![Size::Known(0); dims.len()]);
    for (axis, &[low, high]) in (1..).zip(margins) {
        require(low >= 0 && high >= 0, "its padding is negative")?;
        whole[axis] = dims[axis] + Size::Known(low) + Size::Known(high);
        starts[axis] = Size::Known(low);
    }
    let wanted = spelled.filter(|_| margins.is_empty()).map_or_else(|| input.e.vector(&whole), Ok)?;
    let attrs = kernel_attrs(window)?;
    let result = match dims.len() {
        4 => without_bias(&tfl::TRANSPOSE_CONV, &[wanted, filter.transpose(&[2, 0, 1, 3])?, input], attrs)?,
        _ => without_bias(&tfl::CONV_3D_TRANSPOSE, &[wanted, filter, input], attrs)?,
    };
    if margins.is_empty() { Ok(result) } else { result.block(&starts, dims) }
}
