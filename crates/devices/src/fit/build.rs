//! Building ops that move elements. Each keeps the element type of its data, so it serves quantized models too.

use std::ops::Range;

use litesmith_ir::Fact;
pub(super) use litesmith_tfl::passes::support::*;

/// Along one axis: the first index, the step and the count.
pub(super) type Span = [i64; 3];

/// The axis of [`around`] that holds the axes in question.
pub(super) const MIDDLE: usize = 2;

/// The shape of a value that has elements.
pub(super) fn fixed_shape(ir: &Rewriter, value: Value) -> Match<&'static [i64]> {
    let shape = ir.shape(value)?;
    require(shape.iter().all(|&size| size > 0), "a size is not known, or is 0").map(|()| shape)
}

/// `shape` as one image, whose width is `axes`. Every runtime can work along that.
pub(super) fn around(shape: &[i64], axes: Range<usize>) -> [i64; 4] {
    [1, count(&shape[..axes.start]), count(&shape[axes.clone()]), count(&shape[axes.end..])]
}

pub(super) fn with_size(shape: &[i64], axis: usize, size: i64) -> Vec<i64> {
    [&shape[..axis], &[size], &shape[axis + 1..]].concat()
}

/// `value` as [`around`] one axis.
pub(super) fn view(ir: &mut Rewriter, value: Value, axis: usize) -> Match<Value> {
    let shape = around(fixed_shape(ir, value)?, axis..axis + 1);
    reshape(ir, value, &shape)
}

pub(super) fn axis_attr(ir: &Rewriter, op: Op, rank: usize) -> Match<usize> {
    axis_index(ir.op(op).int("axis")?, rank).or_skip()
}

/// An op whose result is like its first operand, in `shape`.
fn moved(
    ir: &mut Rewriter,
    def: &'static OpDef,
    operands: &[Value],
    attrs: Attrs,
    shape: &[i64],
) -> Match<Value> {
    let ty = ir.ty(operands[0]);
    require(!has_many_scales(ty), "the scales belong to an axis")?;
    if ty.shape() == Some(shape) && def != &GATHER {
        return Ok(operands[0]);
    }
    let folds = def == &SLICE && ir.tensor(operands[0]).is_ok();
    if folds {
        ir.build(def, operands, attrs)
    } else {
        ir.build_as(def, operands, attrs, ty.with_shape(shape))
    }
}

pub(super) fn whole(shape: &[i64]) -> Vec<Span> {
    shape.iter().map(|&size| [0, 1, size]).collect()
}

/// The spans of a slice or a strided slice, one for each axis of its input.
pub(super) fn spans_of(ir: &Rewriter, op: Op) -> Match<Vec<Span>> {
    let result = fixed_shape(ir, ir.result(op))?;
    if ir.is(op, &SLICE) {
        let starts = ir.ints(ir.view::<SliceOp>(op)?.begin)?;
        expect(starts.len() == result.len())?;
        return Ok(starts.into_iter().zip(result).map(|(start, &len)| [start, 1, len]).collect());
    }
    let slice = litesmith_ops::movement::StridedSlice::of(ir.op(op))?;
    slice.known_spans(&Fact::of_operands(ir.op(op)))?.or_miss("its bounds are not constants")
}

/// The steps must be positive.
pub(super) fn slice(ir: &mut Rewriter, value: Value, spans: &[Span]) -> Match<Value> {
    let [starts, steps, lens] = [0, 1, 2].map(|part| spans.iter().map(|span| span[part]).collect::<Vec<_>>());
    if spans.iter().all(|&[_, step, len]| step == 1 || len == 1) {
        let operands = [value, ir.make_i32s(&starts)?, ir.make_i32s(&lens)?];
        return moved(ir, &SLICE, &operands, attrs![], &lens);
    }
    require(steps.iter().all(|&step| step > 0), "it steps backwards")?;
    let ends: Vec<_> = spans.iter().map(|&[start, step, len]| start + step * (len - 1) + 1).collect();
    let operands = [value, ir.make_i32s(&starts)?, ir.make_i32s(&ends)?, ir.make_i32s(&steps)?];
    moved(ir, &STRIDED_SLICE, &operands, attrs![], &lens)
}

pub(super) fn slice_axis(ir: &mut Rewriter, value: Value, axis: usize, span: Span) -> Match<Value> {
    let mut spans = whole(fixed_shape(ir, value)?);
    spans[axis] = span;
    slice(ir, value, &spans)
}

pub(super) fn concatenate(ir: &mut Rewriter, parts: &[Value], axis: usize) -> Match<Value> {
    let size = parts.iter().map(|&part| Ok(fixed_shape(ir, part)?[axis])).sum::<Match<i64>>()?;
    let shape = with_size(ir.shape(parts[0])?, axis, size);
    moved(ir, &CONCATENATION, parts, attrs!["axis" => axis as i32], &shape)
}

/// `indices` is a vector.
pub(super) fn gather(ir: &mut Rewriter, value: Value, axis: usize, indices: Value) -> Match<Value> {
    let shape = with_size(fixed_shape(ir, value)?, axis, count(fixed_shape(ir, indices)?));
    moved(ir, &GATHER, &[value, indices], attrs!["axis" => axis as i32], &shape)
}

pub(super) fn broadcast_to(ir: &mut Rewriter, value: Value, shape: &[i64]) -> Match<Value> {
    let operands = [value, ir.make_i32s(shape)?];
    moved(ir, &BROADCAST_TO, &operands, attrs![], shape)
}

pub(super) fn tile(ir: &mut Rewriter, value: Value, multiples: &[i64]) -> Match<Value> {
    let shape: Vec<_> =
        fixed_shape(ir, value)?.iter().zip(multiples).map(|(size, times)| size * times).collect();
    let operands = [value, ir.make_i32s(multiples)?];
    moved(ir, &TILE, &operands, attrs![], &shape)
}

pub(super) fn paddings(ir: &mut Rewriter, amounts: &[[i64; 2]]) -> Match<Value> {
    Ok(ir.make_constant(Tensor::from_i64s(DType::I32, &[amounts.len(), 2], amounts.as_flattened())?))
}

/// With real zeros.
pub(super) fn pad(ir: &mut Rewriter, value: Value, amounts: &[[i64; 2]]) -> Match<Value> {
    let grown = |(size, [before, after]): (&i64, &[i64; 2])| size + before + after;
    let shape: Vec<_> = fixed_shape(ir, value)?.iter().zip(amounts).map(grown).collect();
    let operands = [value, paddings(ir, amounts)?];
    moved(ir, &PAD, &operands, attrs![], &shape)
}

/// Reads `value` as `shape`, and puts those axes in `order`.
pub(super) fn shuffle(ir: &mut Rewriter, value: Value, shape: &[i64], order: &[usize]) -> Match<Value> {
    let split = reshape(ir, value, shape)?;
    transpose(ir, split, order)
}

/// A constant of `shape` that holds `number`, in the element type of `like`.
pub(super) fn filled(ir: &mut Rewriter, like: Value, shape: &[i64], number: f64) -> Match<Value> {
    let ty = ir.ty(like).with_shape(shape);
    let element = match ty.quantization() {
        Some(params) => params.quantize(&Tensor::scalar(number as f32))?,
        None => Tensor::from_f64s(ty.dtype().or_skip()?, &[], &[number])?,
    };
    Ok(make_typed_constant(ir, element.splat_to(&sizes(shape)?)?, ty))
}

pub(super) fn cast(ir: &mut Rewriter, value: Value, to: DType) -> Match<Value> {
    match ir.tensor(value) {
        _ if ir.dtype(value)? == to => Ok(value),
        Ok(data) => Ok(ir.make_constant(Tensor::from_f64s(to, data.shape(), &data.to_f64s()?)?)),
        Err(_) => {
            let ty = ir.ty(value).with_element(to);
            ir.build_as(&CAST, &[value], attrs![], ty)
        }
    }
}

/// Rounds floats, or quantized values, to the scale of `like`.
pub(super) fn quantize(ir: &mut Rewriter, value: Value, like: Type) -> Match<Value> {
    let ty = ir.ty(value).with_element(like.element());
    if ty == ir.ty(value) { Ok(value) } else { ir.build_as(&QUANTIZE, &[value], attrs!["qtype" => ty], ty) }
}
