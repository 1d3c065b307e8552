//! The ops of PT2E quantization and of fake quantization, as pairs of quantize and dequantize ops.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_ir::{Attr, Module, Op};
use litesmith_lower::toolkit::quantized::{dequantize, quantize, round_trip};
use litesmith_lower::toolkit::term::Term;
use litesmith_tensor::{DType, Granularity, Quantization};
use litesmith_tfl::ops as tfl;

use super::call::Call;
use super::table::{Row, many, one};
use crate::dialect::{Operand, function_of};

const QUANTIZE: &[&str] =
    &["quantized_decomposed.quantize_per_tensor", "quantized_decomposed.quantize_per_channel"];
const DEQUANTIZE: &[&str] =
    &["quantized_decomposed.dequantize_per_tensor", "quantized_decomposed.dequantize_per_channel"];

pub static ROWS: &[Row] = &[
    one(QUANTIZE, |c| match parameters(c, c.e.result_dtype()?)? {
        Some(parameters) => quantize(c.x()?, &parameters),
        None => steps_for_each_call(c),
    }),
    one(DEQUANTIZE, |c| {
        let (x, storage) =
            (c.x()?, c.attr("dtype").and_then(Attr::as_type).and_then(|ty| ty.dtype()).or_skip()?);
        match parameters(c, storage)? {
            // Its quantize op was passed over.
            Some(parameters) if x.dtype.is_float() => round_trip(x, &parameters),
            Some(parameters) => dequantize(x, &parameters),
            None => {
                let steps = if x.dtype.is_float() { steps_for_each_call(c)? } else { x.cast(DType::F32) };
                Ok((steps - c.term_as("zero_point", DType::F32)?) * c.term_as("scale", DType::F32)?)
            }
        }
    }),
    one(&["fake_quantize_per_tensor_affine", "fake_quantize_per_channel_affine"], |c| {
        let (least, most) = (c.int("quant_min", None)?, c.int("quant_max", None)?);
        let holds_bounds = |&dtype: &DType| {
            let range = Quantization::full_range(dtype.size() as u32 * 8, dtype.is_signed_integer());
            range.0 <= least && most <= range.1
        };
        let storage = [DType::I8, DType::U8, DType::I16, DType::U16].into_iter().find(holds_bounds);
        let parameters = parameters(c, storage.or_miss("it has more than 16 bits")?)?;
        round_trip(c.x()?, &parameters.or_miss("its scales are not constants")?)
    }),
    many(&["quantized_decomposed.choose_qparams"], choose_parameters),
];

/// dequantize(quantize(x))  =>  dequantize(x), which the lowering takes for a round trip
pub fn pair_conversions(module: &mut Module) {
    let is_among =
        |module: &Module, op: Op, functions: &[&str]| functions.contains(&function_of(module.def(op).name));
    for op in module.all_ops().into_iter().filter(|&op| is_among(module, op, DEQUANTIZE)).collect::<Vec<_>>()
    {
        let source = module.operands(op).first().and_then(|&stored| module.defining_op(stored));
        if let Some(source) = source
            .filter(|&source| is_among(module, source, QUANTIZE) && have_same_parameters(module, source, op))
            && let Some(&real) = module.operands(source).first()
        {
            module.set_operand(op, 0, real);
        }
    }
}

fn have_same_parameters(module: &Module, first: Op, second: Op) -> bool {
    let is_same = |name: &str| {
        let [a, b] = [first, second].map(|op| module.attrs(op).get(name));
        let operand =
            |op: Op, attr: Option<&Attr>| module.operands(op).get(Operand::of(attr?)?.index()).copied();
        match (operand(first, a), operand(second, b)) {
            (Some(a), Some(b)) => {
                a == b || module.constant(a).is_some_and(|data| module.constant(b) == Some(data))
            }
            _ => a == b,
        }
    };
    ["scale", "zero_point", "scales", "zero_points", "axis", "quant_min", "quant_max", "dtype"]
        .into_iter()
        .all(is_same)
}

/// `None` where the model computes them anew in each call.
fn parameters(c: &Call, storage: DType) -> Match<Option<Quantization>> {
    require(storage.is_integer() && storage.size() <= 4, "it does not quantize to integers")?;
    let (min, max) = (c.float("quant_min", None)? as i64, c.float("quant_max", None)? as i64);
    let numbers = |name| match c.is_tensor(name) {
        true => c.tensor(name).ok()?.data()?.to_f64s().ok(),
        false => c.known(name).map(|value| vec![value]),
    };
    let granularity = if c.has("axis") {
        Granularity::Axis(c.axis("axis", None, c.x()?.rank()?)?)
    } else {
        Granularity::Tensor
    };
    let (Some(scales), zero_point) =
        (numbers(c.either(&["scale", "scales"])), c.either(&["zero_point", "zero_points"]))
    else {
        return require(granularity == Granularity::Tensor, "its scales are not constants").map(|()| None);
    };
    let zero_points = if c.has(zero_point) { numbers(zero_point) } else { Some(vec![0.0; scales.len()]) };
    let zero_points = zero_points.or_miss("its zero points are not constants")?;
    require(zero_points.iter().all(|zero| zero.fract() == 0.0), "a zero point is not an integer")?;
    Ok(Some(Quantization {
        bits: storage.size() as u32 * 8,
        signed: storage.is_signed_integer(),
        min,
        max,
        granularity,
        scales: scales.into_iter().map(|scale| f64::from(scale as f32)).collect(),
        zero_points: zero_points.into_iter().map(|zero| zero as i64).collect(),
    }))
}

/// The integers for the first argument, as float32, with parameters that are not constants.
fn steps_for_each_call<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let steps = (c.x()?.cast(DType::F32) / c.term_as("scale", DType::F32)?).unary(&tfl::ROUND);
    Ok((steps + c.term_as("zero_point", DType::F32)?)
        .max(c.float("quant_min", None)?)
        .min(c.float("quant_max", None)?))
}

/// The scale and the zero point that span the first argument and zero.
fn choose_parameters<'e>(c: &Call<'e>) -> Match<Vec<Term<'e>>> {
    let (x, least, most) =
        (c.x()?.cast(DType::F32).flatten()?, c.float("quant_min", None)?, c.float("quant_max", None)?);
    let low = x.reduce_over(&tfl::REDUCE_MIN, &[0], true)?.min(0.0);
    let high = x.reduce_over(&tfl::REDUCE_MAX, &[0], true)?.max(0.0);
    let scale = ((high - low) / (most - least)).max(c.float("eps", None)?);
    let zero_point = (least - (low / scale).unary(&tfl::ROUND)).max(least).min(most);
    Ok(vec![scale, zero_point.cast(DType::I32)])
}
