//! Quantized models, in both forms. A node on integers is its float twin between conversions, and each conversion
//! there and back is a pair of ops whose scale the quantizer keeps.

use litesmith_ir::Attr;
use litesmith_lower::toolkit::activation::softmax;
use litesmith_lower::toolkit::quantized::{dequantize, quantize, round_trip};
use litesmith_tensor::{Granularity, Quantization};

use super::activation::over_rows;
use super::convolution::convolve;
use super::pooling::{average_pool, global_average_pool};
use super::prelude::*;
use super::products::{gemm, multiply};
use crate::dialect::BITS;
use crate::file::Element;
use crate::lower::table::{Lower, One};

/// Each element of their results is one of their first input's.
const MOVING: [&str; 12] = [
    "DepthToSpace",
    "Expand",
    "Flatten",
    "Gather",
    "GlobalMaxPool",
    "MaxPool",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
];

pub static OPERATORS: &[Operator] = &[
    one("QuantizeLinear", quantize_linear),
    one("com.microsoft.QuantizeLinear", quantize_linear),
    one("DequantizeLinear", dequantize_linear),
    one("com.microsoft.DequantizeLinear", dequantize_linear),
    many("DynamicQuantizeLinear", quantize_dynamically),
    one("MatMulInteger", |n| multiply(less_zero_point(n, 0, 2, -2)?, less_zero_point(n, 1, 3, -1)?)),
    one("ConvInteger", |n| {
        let operands = [less_zero_point(n, 0, 2, 1)?, less_zero_point(n, 1, 3, 0)?];
        n.with_inputs(operands.map(Item::from).into(), convolve)
    }),
    one("QLinearConv", |n| {
        let inputs = [Some(real(n, 0, 1)?), Some(weights(n, 0)?), real_bias(n, 8)?];
        round_to(n, as_float(n, inputs.into_iter().flatten().collect(), convolve)?, 6)
    }),
    one("QLinearMatMul", |n| round_to(n, multiply(real(n, 0, -2)?, weights(n, -1)?)?, 6)),
    one("com.microsoft.QGemm", |n| {
        let (weights, alpha) =
            (real(n, 3, if n.flag("transB", false)? { 0 } else { 1 })?, n.float("alpha", 1.0)?);
        let inputs = [Some(real(n, 0, 0)?), Some(weights), real_bias(n, 6)?.map(|bias| bias * alpha)];
        let sums = as_float(n, inputs.into_iter().flatten().collect(), gemm)?;
        if n.has(7) { round_to(n, sums, 7) } else { Ok(sums) }
    }),
    one("com.microsoft.QLinearAdd", |n| round_to(n, real(n, 0, 0)? + real(n, 3, 0)?, 6)),
    one("com.microsoft.QLinearMul", |n| round_to(n, real(n, 0, 0)? * real(n, 3, 0)?, 6)),
    one("com.microsoft.QLinearSigmoid", |n| on_one_input(n, |n| Ok(n.x()?.unary(&tfl::LOGISTIC)))),
    one("com.microsoft.QLinearLeakyRelu", |n| {
        on_one_input(n, |n| litesmith_lower::toolkit::activation::leaky_relu(n.x()?, n.float("alpha", 0.01)?))
    }),
    one("com.microsoft.QLinearSoftmax", |n| {
        on_one_input(n, |n| over_rows(n, n.int("opset", None)?, softmax))
    }),
    one("com.microsoft.QLinearAveragePool", |n| on_one_input(n, average_pool)),
    one("com.microsoft.QLinearGlobalAveragePool", |n| on_one_input(n, global_average_pool)),
    one("com.microsoft.QLinearConcat", |n| {
        let parts =
            (2..n.items(0).len()).step_by(3).map(|first| real(n, first, 0)).collect::<Match<Vec<_>>>()?;
        let axis = axis_among(n.int("axis", None)?, parts.first().or_skip()?.rank()?)?;
        round_to(n, n.e.concat(&parts, axis)?, 0)
    }),
    // The importer has made float layers of those that it could.
    one("com.microsoft.DynamicQuantizeMatMul", |_| None.or_miss(NOT_PLAIN_WEIGHTS)),
    one("com.microsoft.MatMulNBits", |_| None.or_miss(NOT_PLAIN_WEIGHTS)),
    one("com.microsoft.MatMulIntegerToFloat", |n| {
        let sums = multiply(less_zero_point(n, 0, 4, -2)?, less_zero_point(n, 1, 5, -1)?)?;
        Ok(plus(sums.cast(DType::F32) * n.term(2)? * n.term(3)?, n.optional(6)?))
    }),
];

const NOT_PLAIN_WEIGHTS: &str = "its weights are not a stored matrix in the usual order";

/// A scale and a zero point, which are two inputs in a row.
struct Scaling<'e> {
    scales: Term<'e>,
    zero_points: Option<Term<'e>>,
    storage: Element,
    /// The axis along which there are several, and how many of its elements share one.
    axis: i64,
    block: i64,
}

impl<'e> Scaling<'e> {
    /// `storage` holds unless there is a zero point, whose type tells.
    fn of(n: &Node<'e>, first: usize, storage: Element, axis: i64) -> Match<Self> {
        let zero_points = n.optional(first + 1)?;
        let packed_bits = n.attr(BITS).and_then(Attr::as_int).map(|bits| bits as u32).or(storage.packed_bits);
        let storage = Element { dtype: zero_points.map_or(storage.dtype, |own| own.dtype), packed_bits };
        require(storage.dtype.is_integer() && storage.dtype.size() <= 4, "it does not quantize to integers")?;
        Ok(Self { scales: n.term(first)?, zero_points, storage, axis, block: n.int("block_size", 0)? })
    }

    fn range(&self) -> (i64, i64) {
        let bits = self.storage.packed_bits.unwrap_or(8 * self.storage.dtype.size() as u32);
        Quantization::full_range(bits, self.storage.dtype.is_signed_integer())
    }

    /// As LiteRT's kernels would take them for `x`: stored, and one for all of an activation.
    fn parameters(&self, x: Term) -> Option<Quantization> {
        let scales = self.scales.data().filter(|data| data.rank() <= 1 && self.block == 0)?.to_f64s().ok()?;
        let zero_points =
            self.zero_points.map_or(Some(vec![0; scales.len()]), |own| own.data()?.to_i64s().ok())?;
        let granularity = match scales.len() {
            1 => Granularity::Tensor,
            _ => Granularity::Axis(axis_among(self.axis, x.data()?.rank()).ok()?),
        };
        let is_sound = zero_points.len() == scales.len()
            && scales.iter().all(|&scale| (scale as f32).is_normal() && scale > 0.0);
        let (dtype, (min, max)) = (self.storage.dtype, self.range());
        let (bits, signed) = (8 * dtype.size() as u32, dtype.is_signed_integer());
        let has_kernels = bits <= 16 || x.data().is_some();
        (is_sound && has_kernels).then_some(Quantization {
            bits,
            signed,
            min,
            max,
            granularity,
            scales,
            zero_points,
        })
    }

    /// Both as floats that broadcast to `x`.
    fn spread_over(&self, x: Term<'e>) -> Match<[Term<'e>; 2]> {
        let spread = |numbers: Term<'e>| {
            if self.block <= 0 || numbers.ty().element_count() == Some(1) {
                return along_axis(numbers, x, self.axis);
            }
            let axis = axis_among(self.axis, x.rank()?)?;
            numbers.gather(axis, x.e.count(x.dim(axis)?, 0, 1)? / self.block.min(i32::MAX.into()), 0)
        };
        let zero_points =
            self.zero_points.map_or(Ok(x.e.number(DType::F32, 0.0)), |own| spread(own.cast(DType::F32)))?;
        Ok([spread(self.scales)?, zero_points])
    }

    fn quantize(&self, n: &Node<'e>, x: Term<'e>) -> Match<Term<'e>> {
        if let Some(parameters) = self.parameters(x) {
            return rounded(n, x, parameters);
        }
        let ([scales, zero_points], (least, most)) = (self.spread_over(x)?, self.range());
        let steps = (x.cast(DType::F32) / scales).unary(&tfl::ROUND) + zero_points;
        Ok(steps.max(least).min(most).cast(self.storage.dtype))
    }

    fn dequantize(&self, n: &Node<'e>, stored: Term<'e>) -> Match<Term<'e>> {
        let source = n.walk.rounded.borrow().get(&stored.value).cloned();
        if let Some((real, parameters)) = source {
            let real = n.e.term(real)?;
            if self.parameters(real).as_ref() == Some(&parameters) {
                return round_trip(real, &parameters);
            }
        }
        if let Some(parameters) = self.parameters(stored) {
            return dequantize(stored, &parameters);
        }
        self.by_formula(stored)
    }

    fn by_formula(&self, stored: Term<'e>) -> Match<Term<'e>> {
        let [scales, zero_points] = self.spread_over(stored)?;
        Ok((stored.cast(DType::F32) - zero_points) * scales)
    }
}

/// A scalar, or a vector for `axis` of `x`, shaped to broadcast to that. Any other tensor does already.
fn along_axis<'e>(numbers: Term<'e>, x: Term<'e>, axis: i64) -> Match<Term<'e>> {
    match numbers.shape()? {
        [1] => numbers.reshape(&[]),
        [_] => numbers.spread(&[axis_among(axis, x.rank()?)?], x.rank()?),
        _ => Ok(numbers),
    }
}

/// The integers for `x`. The floats are noted, so that nodes which read the integers can take those.
fn rounded<'e>(n: &Node<'e>, x: Term<'e>, parameters: Quantization) -> Match<Term<'e>> {
    let integers = n.walk.shapes.settled(quantize(x, &parameters)?.cast(parameters.storage()));
    n.walk.rounded.borrow_mut().insert(integers.value, (x.value, parameters));
    Ok(integers)
}

/// What a node gives that only moves integers which were rounded from floats: it moves those.
pub fn through_movement(n: &Node, lower: Lower) -> Option<Match<Vec<Item>>> {
    let is_moving = MOVING.contains(&n.operator) && !(n.operator == "MaxPool" && n.wants(1));
    let stored = is_moving.then(|| n.x().ok())??;
    let (real, parameters) = n.walk.rounded.borrow().get(&stored.value).cloned()?;
    (parameters.granularity == Granularity::Tensor).then(|| {
        let inputs = [vec![round_trip(n.e.term(real)?, &parameters)?.into()], n.items(1)].concat();
        let results = n.with_inputs(inputs, |n| lower.run(n))?;
        results.iter().map(|moved| Ok(rounded(n, moved.term(n.e)?, parameters.clone())?.into())).collect()
    })
}

fn byte(dtype: DType) -> Element {
    Element { dtype, packed_bits: None }
}

fn quantize_linear<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let storage = n.element("output_dtype")?.unwrap_or(byte(DType::U8));
    Scaling::of(n, 1, storage, n.int("axis", 1)?)?.quantize(n, n.x()?)
}

fn dequantize_linear<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    require(n.dtype("output_dtype", DType::F32)?.is_float(), "it does not give floats")?;
    real(n, 0, n.int("axis", 1)?)
}

/// The real numbers for the input `first`, whose scale and zero point follow it.
fn real<'e>(n: &Node<'e>, first: usize, axis: i64) -> Match<Term<'e>> {
    let stored = n.term(first)?;
    Scaling::of(n, first + 1, byte(stored.dtype), axis)?.dequantize(n, stored)
}

/// A layer whose integers leave the model as they are computes in float, and then rounds. Its weights need not be
/// fitted to an integer kernel, which has no zero point for them and would round them again.
fn weights<'e>(n: &Node<'e>, axis: i64) -> Match<Term<'e>> {
    let stored = n.term(3)?;
    if !n.is_last() {
        return real(n, 3, axis);
    }
    Scaling::of(n, 4, byte(stored.dtype), axis)?.by_formula(stored)
}

/// A bias has the product of the scales of the layer's input and weights.
fn real_bias<'e>(n: &Node<'e>, index: usize) -> Match<Option<Term<'e>>> {
    let scale = n.term(1)?.flatten()? * n.term(4)?.flatten()?;
    Ok(n.optional(index)?.map(|stored| n.walk.shapes.settled(stored.cast(DType::F32) * scale)))
}

/// Rounds a result by the scale in the input `first`, and the zero point after it.
fn round_to<'e>(n: &Node<'e>, x: Term<'e>, first: usize) -> Match<Term<'e>> {
    let like_input = if n.x()?.dtype.is_integer() { n.x()?.dtype } else { DType::U8 };
    Scaling::of(n, first, byte(like_input), 1)?.quantize(n, x)
}

fn as_float<'e>(n: &Node<'e>, inputs: Vec<Term<'e>>, lower: One) -> Match<Term<'e>> {
    n.with_inputs(inputs.into_iter().map(Item::from).collect(), lower)
}

fn on_one_input<'e>(n: &Node<'e>, lower: One) -> Match<Term<'e>> {
    require(!n.flag("channels_last", false)?, "it has its channels last")?;
    round_to(n, as_float(n, vec![real(n, 0, 1)?], lower)?, 3)
}

/// The input `index` as int32, less the zero point in the input `zero_point`.
fn less_zero_point<'e>(n: &Node<'e>, index: usize, zero_point: usize, axis: i64) -> Match<Term<'e>> {
    let x = n.term(index)?.cast(DType::I32);
    n.optional(zero_point)?.map_or(Ok(x), |own| Ok(x - along_axis(own.cast(DType::I32), x, axis)?))
}

fn quantize_dynamically<'e>(n: &Node<'e>) -> Match<Vec<Term<'e>>> {
    const STEPS: f64 = u8::MAX as f64;
    let (x, axes) = (n.x()?, Vec::from_iter(0..n.x()?.rank()?));
    let low = x.reduce_over(&tfl::REDUCE_MIN, &axes, false)?.min(0.0);
    let high = x.reduce_over(&tfl::REDUCE_MAX, &axes, false)?.max(0.0);
    let scale = ((high - low) / STEPS).unless(high.eq(low), 1.0);
    let zero_point = (-low / scale).min(STEPS).unary(&tfl::ROUND);
    let steps = ((x / scale).unary(&tfl::ROUND) + zero_point).max(0.0).min(STEPS);
    Ok(vec![steps.cast(DType::U8), scale, zero_point.cast(DType::U8)])
}
