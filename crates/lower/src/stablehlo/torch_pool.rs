//! PyTorch's average pool, which its exporters mark as a composite.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, expect, require};
use litesmith_ir::{Attr, Attrs, Op, Value};
use litesmith_ops::{Padding, Slide};
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

use super::composite::name_and_attrs;
use crate::toolkit::pool::plane_attrs;
use crate::toolkit::window::pads_as_same;

/// More windows than this along an axis would make the factors too large to store.
const MAX_WINDOWS: i64 = 4096;

/// How the window moves along one axis.
struct Axis {
    len: i64,
    windows: i64,
    size: i64,
    stride: i64,
    padding: i64,
}

impl Axis {
    /// How far the last window reaches past the input. With `ceil_mode`, that may be past the padding too.
    fn overhang(&self) -> i64 {
        ((self.windows - 1) * self.stride + self.size - self.padding - self.len).max(0)
    }

    fn slide(&self) -> Slide {
        Slide {
            size: self.size,
            stride: self.stride,
            padding: [self.padding, self.overhang()],
            ..Slide::STILL
        }
    }

    /// For each window, its size over the number of elements that count.
    fn factors(&self, counts_padding: bool) -> Vec<f64> {
        let reach = if counts_padding { self.padding } else { 0 };
        let counted = |start: i64| (start + self.size).min(self.len + reach) - start.max(-reach);
        (0..self.windows)
            .map(|index| self.size as f64 / counted(index * self.stride - self.padding) as f64)
            .collect()
    }
}

pub(super) fn lower_average_pool_composite(ir: &mut Rewriter, op: Op) -> Match {
    let ((name, given), [input]) = (name_and_attrs(ir, op)?, ir.inputs(op)?);
    expect(name == "aten.avg_pool2d.default" && ir.results(op).len() == 1 && ir.dtype(input)? == DType::F32)?;
    require(given.get("divisor_override").and_then(Attr::as_int).is_none(), "it has a divisor of its own")?;
    let axes =
        axes(ir, input, ir.result(op), &given).or_miss("its window or its sizes are not plain numbers")?;
    let counts_padding = given.get("count_include_pad").and_then(Attr::as_bool).unwrap_or(true);
    let (slides, image) = (axes.each_ref().map(Axis::slide), transposed(ir, input, [0, 2, 3, 1])?);
    let pooled = if slides.iter().all(|slide| slide.padding == [0, 0]) {
        pool(ir, image, &axes, Padding::Valid)?
    } else if !counts_padding && pads_as_same(&slides, &axes.each_ref().map(|axis| axis.len)) {
        pool(ir, image, &axes, Padding::Same)?
    } else {
        pool_with_zeros(ir, image, &axes, counts_padding)?
    };
    let result = transposed(ir, pooled, [0, 3, 1, 2])?;
    ir.replace(op, result)
}

fn transposed(ir: &mut Rewriter, image: Value, order: [i64; 4]) -> Match<Value> {
    let order = ir.make_i32s(&order)?;
    ir.build(&tfl::TRANSPOSE, &[image, order], Attrs::new())
}

fn axes(ir: &Rewriter, input: Value, result: Value, given: &Attrs) -> Option<[Axis; 2]> {
    let (&[_, _, height, width], &[_, _, rows, columns]) = (ir.ty(input).shape()?, ir.ty(result).shape()?)
    else {
        return None;
    };
    let axis = |index: usize, len: i64, windows: i64| {
        let number =
            |name| given.get(name)?.as_ints()?.get(index).copied().filter(|&own| i32::try_from(own).is_ok());
        let (size, stride, padding) = (number("kernel_size")?, number("stride")?, number("padding")?);
        let is_sound = stride > 0
            && size > 0
            && (0..=size / 2).contains(&padding)
            && (1..=i32::MAX.into()).contains(&len);
        let starts_inside = (1..=MAX_WINDOWS).contains(&windows) && (windows - 1) * stride < len + padding;
        (is_sound && starts_inside).then_some(Axis { len, windows, size, stride, padding })
    };
    Some([axis(0, height, rows)?, axis(1, width, columns)?])
}

fn pool(ir: &mut Rewriter, image: Value, [down, across]: &[Axis; 2], padding: Padding) -> Match<Value> {
    let attrs = plane_attrs(&[down.size, across.size], &[down.stride, across.stride], &padding)?;
    ir.build(&tfl::AVERAGE_POOL_2D, &[image], attrs)
}

/// Averages whole windows, and then makes up for the zeros that should not have counted.
fn pool_with_zeros(ir: &mut Rewriter, image: Value, axes: &[Axis; 2], counts_padding: bool) -> Match<Value> {
    let [down, across] = axes.each_ref().map(|axis| [axis.padding, axis.overhang().max(axis.padding)]);
    let amounts =
        ir.make_constant(Tensor::from_i64s(DType::I32, &[4, 2], &[[0; 2], down, across, [0; 2]].concat())?);
    let padded = ir.build(&tfl::PAD, &[image, amounts], Attrs::new())?;
    let means = pool(ir, padded, axes, Padding::Valid)?;
    let [down, across] = axes.each_ref().map(|axis| axis.factors(counts_padding));
    let factors: Vec<f64> =
        down.iter().flat_map(|row| across.iter().map(move |column| row * column)).collect();
    if factors.iter().all(|&factor| factor == 1.0) {
        return Ok(means);
    }
    let factors =
        ir.make_constant(Tensor::from_f64s(DType::F32, &[1, down.len(), across.len(), 1], &factors)?);
    ir.build(&tfl::MUL, &[means, factors], Attrs::new())
}
