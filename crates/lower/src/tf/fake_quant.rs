//! The ops of quantization-aware training. Each gets a quantize and a dequantize op after it, which hold
//! its scale for the quantizer, and is then lowered to what they leave undone.

use litesmith_ir::rewrite::{Driver, Match, OrMiss, Rewrite, Rewriter, expect, require};
use litesmith_ir::{Module, Op, OpDef, Pass, Place, Result, Session, Type, Value, attrs, rewrites};
use litesmith_tensor::{DType, Granularity, Quantization, Tensor};
use litesmith_tf::ops::{self as tf, *};
use litesmith_tf::passes::PASS_THROUGH;
use litesmith_tfl::ops as tfl;
use litesmith_tfl::quantfork::{DCAST, QCAST};

pub static TO_QUANT: Pass = Pass::new(
    "Put the signed scale and zero point of each fake quantization into quantfork casts",
    |module, _, session| {
        add_params(
            module,
            Style { casts: [&QCAST, &DCAST], constant: &CONST, signed: true, exact: false },
            session,
        )
    },
);

const NUDGED: &[&OpDef] = &[
    &FAKE_QUANT_WITH_MIN_MAX_ARGS,
    &FAKE_QUANT_WITH_MIN_MAX_VARS,
    &FAKE_QUANT_WITH_MIN_MAX_VARS_PER_CHANNEL,
];
const SCALED: &[&OpDef] =
    &[&QUANTIZE_AND_DEQUANTIZE_V2, &QUANTIZE_AND_DEQUANTIZE_V3, &QUANTIZE_AND_DEQUANTIZE_V4];
/// A range that is narrower has one value, which any small step serves.
const MIN_WIDTH: f64 = 1e-6;

pub(super) static SPREAD: &[Rewrite] = rewrites![
    round_after_moving: [TRANSPOSE, RESHAPE],
    round_concatenation: [CONCAT_V2],
    round_mean: [MEAN],
];

pub(super) static LOWER: &[Rewrite] = rewrites![lower_fake_quant: [
    FAKE_QUANT_WITH_MIN_MAX_ARGS, FAKE_QUANT_WITH_MIN_MAX_VARS, FAKE_QUANT_WITH_MIN_MAX_VARS_PER_CHANNEL,
    QUANTIZE_AND_DEQUANTIZE_V2, QUANTIZE_AND_DEQUANTIZE_V3, QUANTIZE_AND_DEQUANTIZE_V4,
]];

/// How scales are written.
#[derive(Clone, Copy)]
pub(super) struct Style {
    casts: [&'static OpDef; 2],
    constant: &'static OpDef,
    signed: bool,
    /// Whether the scale has the trained number of levels, or spreads all of its type's over the range.
    exact: bool,
}

impl Style {
    pub fn tfl(exact: bool) -> Self {
        Self { casts: [&tfl::QUANTIZE, &tfl::DEQUANTIZE], constant: &tfl::PSEUDO_CONST, signed: false, exact }
    }
}

fn is_fake(module: &Module, op: Op) -> bool {
    NUDGED.contains(&module.def(op)) || SCALED.contains(&module.def(op))
}

pub(super) fn add_params(module: &mut Module, style: Style, session: &mut Session) -> Result<()> {
    let fakes =
        |module: &Module| module.all_ops().into_iter().filter(|&op| is_fake(module, op)).collect::<Vec<_>>();
    if fakes(module).is_empty() {
        return Ok(());
    }
    fakes(module).into_iter().for_each(|op| unwrap(module, op));
    Driver::new(&[PASS_THROUGH, SPREAD]).run(module, session)?;
    for op in fakes(module) {
        // One whose range is not known is refused when it is lowered.
        if module.users(module.result(op)).all(|user| !module.is(user, style.casts[0])) {
            let _ = mark_range(&mut Rewriter::before(module, op), op, style);
        }
    }
    module.erase_dead_ops(module.root());
    Ok(())
}

/// Takes the op out of a `tfl.custom_tf` that hid it from constant folding.
fn unwrap(module: &mut Module, op: Op) {
    if let Some((wrapper, block)) =
        module.parent(op).filter(|&parent| module.is(parent, &tfl::CUSTOM_TF)).zip(module.block_of(op))
        && module.arguments(block).len() == module.operands(wrapper).len()
        && module.yielded(block).len() == module.results(wrapper).len()
    {
        let operands = module.operands(wrapper).to_vec();
        let results = module.inline_block(block, &operands, wrapper);
        module.replace_op(wrapper, &results);
    }
}

fn mark_range(ir: &mut Rewriter, op: Op, style: Style) -> Match {
    let (params, result) = (stored_params(ir, op, style)?, ir.result(op));
    let uses: Vec<_> = ir.uses(result).collect();
    (ir.place, ir.constant_op) = (Place::After(op), style.constant);
    let operands: Match<Vec<Tensor>> = ir.operands(op).iter().map(|&value| ir.tensor(value)).collect();
    let real = match operands {
        Ok(operands) => {
            let rounded = ir.op(op).meaning()?.eval(&operands)?.swap_remove(0);
            ir.make_constant(rounded)
        }
        Err(_) => result,
    };
    let (float, [down, up]) = (ir.ty(real), style.casts);
    let ty = float.with_element(Type::quantized(params));
    let quantize =
        ir.add_op(down, &[real], &[ty], if down == &QCAST { attrs![] } else { attrs!["qtype" => ty] });
    let stored = ir.result(quantize);
    let dequantize = ir.add_op(up, &[stored], &[float], attrs![]);
    let rounded = ir.result(dequantize);
    uses.into_iter().for_each(|used| ir.set_operand(used.op, used.index(), rounded));
    Ok(())
}

/// The parameters that training rounded to.
fn trained_params(ir: &Rewriter, op: Op) -> Match<Quantization> {
    require(ir.dtype(ir.result(op))? == DType::F32, "only float32 can be quantized")?;
    let settings: Match<Vec<Tensor>> = ir.operands(op)[1..].iter().map(|&value| ir.tensor(value)).collect();
    let (settings, rank) =
        (settings.ok().or_miss("its range is not a constant")?, ir.ty(ir.result(op)).rank().unwrap_or(0));
    if NUDGED.contains(&ir.def(op)) {
        return Ok(tf::fake_quant(ir.op(op))?.params(&settings, rank)?);
    }
    let (meaning, input) = (tf::quantize_and_dequantize(ir.op(op))?, ir.tensor(ir.operand(op, 0)).ok());
    require(
        meaning.range_given || input.is_some(),
        "it finds its range anew in each call; train with `range_given=True`",
    )?;
    let params = meaning.params(input.as_ref(), &settings, rank)?;
    require(params.bits <= 16, "no kernel takes more than 16 bits")?;
    Ok(params)
}

/// The trained scale in a type of 4, 8 or 16 bits.
fn stored_params(ir: &Rewriter, op: Op, style: Style) -> Match<Quantization> {
    let mut params = trained_params(ir, op)?;
    params.bits = params.bits.next_power_of_two().max(4);
    if !style.exact && NUDGED.contains(&ir.def(op)) {
        let bounds = tf::fake_quant(ir.op(op))?.bounds(
            &ir.operands(op)[1..].iter().map(|&value| ir.tensor(value)).collect::<Match<Vec<_>>>()?,
        )?;
        let (least, max) = Quantization::full_range(params.bits, style.signed);
        (params.signed, params.min, params.max) = (style.signed, least + params.min, max);
        let spread = |(low, high): (f64, f64)| {
            let (low, high) =
                if high - low < MIN_WIDTH { (-MIN_WIDTH / 2.0, MIN_WIDTH / 2.0) } else { (low, high) };
            let scale = (high - low) / (max - params.min) as f64;
            (scale, ((params.min as f64 - low / scale).round() as i64).clamp(params.min, max))
        };
        (params.scales, params.zero_points) = bounds.into_iter().map(spread).unzip();
    }
    let least = MIN_WIDTH / (params.max - params.min).max(1) as f64;
    params.scales.iter_mut().filter(|scale| **scale == 0.0).for_each(|scale| *scale = least);
    if params.scales.len() == 1 {
        params.granularity = Granularity::Tensor;
    }
    Ok(params)
}

/// The quantize op after it rounds, and clamps to the bounds of 8 or 16 bits. Narrower ones need ops.
fn lower_fake_quant(ir: &mut Rewriter, op: Op) -> Match {
    let params = trained_params(ir, op)?;
    if ir.users(ir.result(op)).any(|user| !ir.is(user, &tfl::QUANTIZE)) {
        mark_range(ir, op, Style::tfl(true))?;
        ir.place = Place::Before(op);
    }
    let mut value = ir.operand(op, 0);
    if params.bits != 8 && params.bits != 16 {
        let mut shape = Vec::new();
        if let Granularity::Axis(axis) = params.granularity {
            shape = vec![1; ir.shape(value)?.len() - axis];
            shape[0] = params.scales.len();
        }
        for (def, level) in [(&tfl::MAXIMUM, params.min), (&tfl::MINIMUM, params.max)] {
            let bounds = params
                .scales
                .iter()
                .zip(&params.zero_points)
                .map(|(scale, zero)| (scale * (level - zero) as f64) as f32);
            let bounds = ir.make_constant(Tensor::new(&shape, bounds.collect())?);
            value = ir.build(def, &[value, bounds], attrs![])?;
        }
    }
    ir.replace(op, value)
}

/// The op with one range that rounded `value`, perhaps before its scale was added.
fn rounded_by(ir: &Rewriter, value: Value) -> Match<Op> {
    let before_params =
        ir.producer(value, &tfl::DEQUANTIZE).and_then(|up| ir.producer(ir.operand(up, 0), &tfl::QUANTIZE));
    ir.producer(before_params.map_or(value, |down| ir.operand(down, 0)), &FAKE_QUANT_WITH_MIN_MAX_VARS)
}

/// Rounds the result of `op` as `like` does, but between `bounds`.
fn round_result(ir: &mut Rewriter, op: Op, like: Op, [low, high]: [Value; 2]) -> Match {
    let result = ir.result(op);
    expect(ir.users(result).all(|user| !is_fake(ir, user) && !ir.is(user, &tfl::QUANTIZE)))?;
    let (ty, attrs) = (ir.ty(result), ir.attrs(like).clone());
    ir.place = Place::After(op);
    let fake = ir.add_op(&FAKE_QUANT_WITH_MIN_MAX_VARS, &[result, low, high], &[ty], attrs);
    let rounded = ir.result(fake);
    ir.replace_uses_if(result, rounded, |_, used| used.op != fake);
    Ok(())
}

/// transpose(fake_quant(x))  =>  fake_quant(transpose(x)), and likewise a reshape, so that weights fold first
fn round_after_moving(ir: &mut Rewriter, op: Op) -> Match {
    let fake = ir.producer(ir.operand(op, 0), &FAKE_QUANT_WITH_MIN_MAX_VARS)?;
    let [input, low, high] = ir.inputs(fake)?;
    require(ir.has_one_use(ir.result(fake)), "the rounded value is used elsewhere")?;
    require(
        ir.constant(input).is_some() || ir.constant(low).is_none(),
        "the layer before it needs the range",
    )?;
    round_result(ir, op, fake, [low, high])?;
    ir.set_operand(op, 0, input);
    Ok(())
}

/// Training leaves a concatenation without a range, but its kernel needs one: the union of its operands'.
fn round_concatenation(ir: &mut Rewriter, op: Op) -> Match {
    let (_, parts) = ir.operands(op).split_last().or_skip()?;
    let fakes = parts.iter().map(|&part| rounded_by(ir, part)).collect::<Match<Vec<Op>>>()?;
    let first = *fakes.first().or_skip()?;
    let bits = |fake: Op| ir.op(fake).int("num_bits").ok();
    require(
        fakes.iter().all(|&fake| bits(fake) == bits(first)),
        "its operands differ in their numbers of bits",
    )?;
    let widest = |side: usize, sign: f64| {
        let bounds = fakes
            .iter()
            .map(|&fake| ir.operand(fake, side))
            .map(|bound| Ok((sign * ir.tensor(bound)?.to_f64()?, bound)));
        Ok::<_, litesmith_ir::rewrite::Miss>(
            bounds.collect::<Match<Vec<_>>>()?.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).or_skip()?.1,
        )
    };
    let bounds = [widest(1, -1.0)?, widest(2, 1.0)?];
    require(bits(first) >= Some(8), "rounding to so few bits again would show")?;
    round_result(ir, op, first, bounds)
}

/// Nor does it give a mean a range, which stays within that of its input.
fn round_mean(ir: &mut Rewriter, op: Op) -> Match {
    let fake = rounded_by(ir, ir.operand(op, 0))?;
    require(ir.op(fake).int("num_bits")? >= 8, "rounding to so few bits again would show")?;
    let [_, low, high] = ir.inputs(fake)?;
    round_result(ir, op, fake, [low, high])
}
