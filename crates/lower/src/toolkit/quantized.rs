//! Rounding that the source has chosen, as pairs of quantize and dequantize ops. The quantizer keeps their scales.

use litesmith_ir::rewrite::{Match, require};
use litesmith_ir::{Type, attrs};
use litesmith_tensor::{DType, Granularity, Quantization, Tensor};
use litesmith_tfl::ops as tfl;

use super::term::Term;

/// The widest activations that LiteRT has kernels for. Wider integers are biases, whose scales follow from their layer's.
const MAX_BITS: u32 = 16;

/// `x`, rounded to the nearest number that `parameters` can hold.
pub fn round_trip<'e>(x: Term<'e>, parameters: &Quantization) -> Match<Term<'e>> {
    check(x, parameters)?;
    let mut x = x.cast(DType::F32);
    if let Some(real) = x.data() {
        return dequantize(x.e.constant(parameters.quantize(&real)), parameters);
    }
    // The kernel clamps only to the bounds of the type.
    let (least, most) = Quantization::full_range(parameters.bits, parameters.signed);
    if parameters.min > least {
        x = x.max(real_number(x, parameters, parameters.min)?);
    }
    if parameters.max < most {
        x = x.min(real_number(x, parameters, parameters.max)?);
    }
    pair(x, parameters)
}

/// The real numbers that the integers `stored` stand for.
pub fn dequantize<'e>(stored: Term<'e>, parameters: &Quantization) -> Match<Term<'e>> {
    check(stored, parameters)?;
    let real = match stored.data().filter(|data| data.dtype() == parameters.storage()) {
        Some(data) => {
            let (own, shape) = (parameters.clone(), data.shape().to_vec());
            stored.e.constant(Tensor::deferred(DType::F32, &shape, vec![data], move |data| {
                own.dequantize(&data[0])
            }))
        }
        None => {
            let [scales, zero_points] = scales_and_zero_points(stored, parameters)?;
            (stored.cast(DType::F32) - zero_points) * scales
        }
    };
    pair(real, parameters)
}

/// The integers that stand for `x`, as float32.
pub fn quantize<'e>(x: Term<'e>, parameters: &Quantization) -> Match<Term<'e>> {
    check(x, parameters)?;
    let [scales, zero_points] = scales_and_zero_points(x, parameters)?;
    let steps = (x.cast(DType::F32) / scales).unary(&tfl::ROUND);
    Ok((steps + zero_points).max(parameters.min).min(parameters.max))
}

fn check(x: Term, parameters: &Quantization) -> Match {
    let Quantization { scales, zero_points, min, max, .. } = parameters;
    let count = match parameters.granularity {
        Granularity::Axis(axis) => x.len(axis)? as usize,
        _ => 1,
    };
    require(scales.len() == count && zero_points.len() == count, "it lacks a scale or a zero point")?;
    require(
        scales.iter().all(|&scale| (scale as f32).is_normal() && scale > 0.0),
        "a scale is not positive",
    )?;
    let (least, most) = Quantization::full_range(parameters.bits, parameters.signed);
    require(least <= *min && min < max && *max <= most, "its bounds do not fit its type")?;
    require(zero_points.iter().all(|zero| (min..=max).contains(&zero)), "a zero point is out of bounds")
}

fn pair<'e>(real: Term<'e>, parameters: &Quantization) -> Match<Term<'e>> {
    if parameters.bits > MAX_BITS {
        require(real.data().is_some(), "LiteRT has no activations of more than 16 bits")?;
        return Ok(real);
    }
    // A term is always real, so the result of this op gets its dequantize op unasked.
    let ty = real.ty().with_element(Type::quantized(parameters.clone()));
    real.e.build_as(&tfl::QUANTIZE, &[real], attrs!["qtype" => ty], ty)
}

/// Both as float32, shaped to broadcast to `x`.
fn scales_and_zero_points<'e>(x: Term<'e>, parameters: &Quantization) -> Match<[Term<'e>; 2]> {
    let mut shape = Vec::new();
    if let Granularity::Axis(axis) = parameters.granularity {
        shape = vec![1; x.rank()? - axis];
        shape[0] = parameters.scales.len();
    }
    let scales = Tensor::from_f64s(DType::F32, &shape, &parameters.scales);
    let zero_points = Tensor::from_i64s(DType::F32, &shape, &parameters.zero_points);
    Ok([x.e.constant(scales), x.e.constant(zero_points)])
}

fn real_number<'e>(x: Term<'e>, parameters: &Quantization, level: i64) -> Match<Term<'e>> {
    let [scales, zero_points] = scales_and_zero_points(x, parameters)?;
    Ok((level as f64 - zero_points) * scales)
}
