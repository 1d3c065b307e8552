//! Convolutions in any layout.

use litesmith_ir::DYNAMIC;
use litesmith_ir::rewrite::{Match, Miss, OrMiss};
use litesmith_ops::{Padding, Slide};
use litesmith_stablehlo::meaning::{self, inverse};

use super::movement::pad_by;
use crate::toolkit::dot::sum_type;
use crate::toolkit::general_conv::Convolution;
use crate::toolkit::layout::around;
use crate::toolkit::term::{Emitter, Size, Term, wide};

pub(super) fn convolution<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let (operands, conv) = (e.all_operands()?, e.read(meaning::convolution)?);
    let Padding::Explicit(mut padding) = conv.window.padding else { return Err(Miss::OTHER_PATTERN) };
    let flipped: Vec<usize> =
        (1..).zip(conv.reversed).filter_map(|(axis, is_flipped)| is_flipped.then_some(axis)).collect();
    let filter = operands[1].transpose(&conv.filter.order)?.reverse(&flipped)?;
    let taps = filter.static_shape().ok().or_miss("the sizes of the filter must be known")?;
    let dtype = sum_type(operands[0], filter, Some(taps[1..].iter().product()), e.result_dtype()?);
    let mut input = operands[0].cast(dtype).transpose(&conv.input.order)?;
    let mut gaps = conv.window.input_dilations;
    match operands.get(2).map(|amounts| (amounts, amounts.data())) {
        Some((_, Some(amounts))) => padding = amounts.to_i64s()?.as_chunks().0.to_vec(),
        Some((&amounts, None)) => {
            input = pad_dynamically(input, amounts, &std::mem::replace(&mut gaps, vec![1; padding.len()]))?
        }
        None => {}
    }
    let slide = |axis: usize| Slide {
        size: taps[axis + 1],
        stride: conv.window.strides[axis],
        dilation: conv.window.dilations[axis],
        input_dilation: gaps[axis],
        padding: padding[axis],
    };
    let whole =
        Convolution { input, filter: filter.cast(dtype), slides: (0..padding.len()).map(slide).collect() };
    let result =
        if conv.batch_groups > 1 { whole.in_groups(0, conv.batch_groups as i64)? } else { whole.emit()? };
    Ok(result.transpose(&inverse(&conv.output.order))?.cast(wide(e.result_dtype()?)))
}

fn pad_dynamically<'e>(input: Term<'e>, amounts: Term<'e>, distances: &[i64]) -> Match<Term<'e>> {
    let (zero, count) = (input.e.number(input.dtype, 0.0), 2 * distances.len());
    let spaced = input.pad(&around(distances.iter().map(|distance| [0, 0, distance - 1]), [0; 3]), zero)?;
    let entries = amounts.entries(&vec![DYNAMIC; count])?;
    pad_by(spaced, &around(entries.as_chunks().0.iter().copied(), [Size::Known(0); 2]), zero)
}
