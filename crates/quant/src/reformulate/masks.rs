//! Attention masks of -1e9 or minus infinity become finite values just below the scores, where they do the same.

use litesmith_ir::def::QuantRule;
use litesmith_ir::{Module, Op, Result, Value};
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::calibration::Statistics;
use crate::constants;
use crate::pairs::{self, float_constant, float_operands, is_float};
use crate::params::Range;
use crate::precision::{Precision, Wide};

/// A softmax input below this is a mask. Masks as mild as -10000 are common.
pub(crate) const MASKED: f64 = -5000.0;
/// A logit this far below the largest has a probability of less than a step of 16 bits.
const MARGIN: f64 = 12.0;
/// Allows for scores that reach further than the samples' did.
const SPREAD: f64 = 1.5;

/// The values between the masks of a model and its softmaxes.
#[derive(Default)]
struct Masks {
    inputs: Vec<Value>,
    /// The ops that make or carry a mask, in order.
    ops: Vec<Op>,
    values: FxHashSet<Value>,
}

/// Changes nothing if a masked value has any other use than to reach a softmax.
pub(super) fn soften(module: &mut Module, statistics: &mut Statistics) -> Result<()> {
    let masks = Masks::find(module, statistics)?;
    let users = || masks.values.iter().flat_map(|&value| module.users(value));
    let is_harmless = |user: Op| {
        module.is(user, &SOFTMAX)
            || module.is(user, &SHAPE)
            || module.results(user).first().is_some_and(|result| masks.values.contains(result))
    };
    let Some(depth) = masks.depth(module, statistics)?.filter(|_| users().all(is_harmless)) else {
        return Ok(());
    };
    let softmaxes: Vec<Op> = users().filter(|&user| module.is(user, &SOFTMAX)).collect();

    let mut ranges = FxHashMap::default();
    for &input in &masks.inputs {
        let max = statistics.range(input).map_or(0.0, |range| range.max);
        ranges.insert(input, Range { min: -depth, max });
    }
    for &op in &masks.ops {
        let mut operands = Vec::new();
        for index in float_operands(module, op) {
            let value = module.operand(op, index);
            operands.push(match float_constant(module, value) {
                Some(data) => clamp_constant(module, op, index, &data, depth)?,
                None if module.is(op, &MUL) => {
                    // The samples may not have held a masked position.
                    statistics.set_bounds(value, Range::around_zero(1.0));
                    Range::around_zero(1.0)
                }
                None => ranges.get(&value).copied().or(statistics.range(value)).unwrap_or(Range::ZERO),
            });
        }
        ranges.insert(module.result(op), result_range(module, op, &operands));
    }
    ranges.into_iter().for_each(|(value, range)| statistics.set_range(value, range));
    for op in masks.ops.into_iter().chain(softmaxes) {
        if Precision::of(module, op).is_none() && crate::precision::has_kernel(module, op, 16) {
            Wide::Int16.set(module, op, "it holds a mask beside the scores");
        }
    }
    Ok(())
}

impl Masks {
    fn find(module: &Module, statistics: &Statistics) -> Result<Self> {
        let ops = module.all_ops();
        let mut reaches_softmax = FxHashSet::default();
        for &op in ops.iter().rev() {
            let passes = carries(module, op) && reaches_softmax.contains(&module.result(op));
            if passes || module.is(op, &SOFTMAX) {
                reaches_softmax.extend(module.operands(op).iter().filter(|&&value| is_float(module, value)));
            }
        }
        let mut masks = Self::default();
        // An input may saturate only downwards: there, LiteRT's conversion overflows to the right end.
        let mut from_inputs = FxHashSet::default();
        for &value in reaches_softmax.iter().filter(|&&value| module.defining_op(value).is_none()) {
            let seen = statistics.activations.get(&value);
            if seen.is_some_and(|own| own.has_extremes || own.range().min < MASKED) {
                masks.inputs.push(value);
            }
        }
        masks.values.extend(&masks.inputs);
        from_inputs.extend(masks.inputs.iter().copied());
        for op in
            ops.into_iter().filter(|&op| carries(module, op) && reaches_softmax.contains(&module.result(op)))
        {
            let operands = module.operands(op);
            let is_masked = if module.is(op, &MUL) {
                scales_indicator(module, statistics, op)?
            } else if module.is(op, &SUB) && from_inputs.contains(&operands[1]) {
                false
            } else {
                let constants: Result<Vec<bool>> =
                    operands.iter().map(|&value| is_mask(module, value)).collect();
                constants?.contains(&true) || operands.iter().any(|value| masks.values.contains(value))
            };
            if is_masked {
                masks.ops.push(op);
                masks.values.insert(module.result(op));
                if operands.iter().any(|value| from_inputs.contains(value)) {
                    from_inputs.insert(module.result(op));
                }
            }
        }
        Ok(masks)
    }

    /// How far below zero a mask has to lie. `None` if there is none, or the scores are not known.
    fn depth(&self, module: &Module, statistics: &Statistics) -> Result<Option<f64>> {
        let mut widest = 0.0f64;
        for &op in self.ops.iter().filter(|&&op| !module.is(op, &MUL)) {
            for value in float_operands(module, op).into_iter().map(|index| module.operand(op, index)) {
                if self.values.contains(&value) {
                    continue;
                }
                let range = match float_constant(module, value) {
                    Some(data) => Some(ordinary_range(&data)?),
                    None => statistics.range(value),
                };
                let Some(range) = range else { return Ok(None) };
                widest = widest.max(range.width());
            }
        }
        let softmaxes = self.values.iter().flat_map(|&value| module.users(value));
        let betas = softmaxes.filter_map(|user| Some(module.op(user).view::<SoftmaxOp>()?.beta));
        let beta = betas.reduce(f64::min).filter(|&beta| beta > 0.0);
        Ok(beta.map(|beta| SPREAD * widest + MARGIN / beta))
    }
}

/// Whether a mask can pass through the op, or be made by it.
fn carries(module: &Module, op: Op) -> bool {
    let def = module.def(op);
    let is_arithmetic = [&ADD, &SUB, &MUL].contains(&def) && Fused::of(module.op(op)) == Fused::None;
    let only_moves =
        def.quant == QuantRule::SameScale && ![&AVERAGE_POOL_2D, &RESIZE_BILINEAR].contains(&def);
    (is_arithmetic || only_moves) && matches!(*module.results(op), [result] if is_float(module, result))
}

fn is_mask(module: &Module, value: Value) -> Result<bool> {
    let Some(data) = float_constant(module, value) else { return Ok(false) };
    let (range, has_extremes) = constants::range(&data)?;
    Ok((has_extremes || range.magnitude() > -MASKED)
        && !distinct(&data)?.iter().any(|number| number.is_nan()))
}

/// Whether `op` multiplies a mask's value by flags of 0 and 1.
fn scales_indicator(module: &Module, statistics: &Statistics, op: Op) -> Result<bool> {
    let is_indicator = |value: Value| {
        !statistics.has_extremes(value)
            && statistics.range(value).is_some_and(|range| range.magnitude() <= 1.0)
    };
    let [left, right] = [0, 1].map(|index| module.operand(op, index));
    Ok(is_indicator(left) && is_mask(module, right)? || is_indicator(right) && is_mask(module, left)?)
}

fn distinct(data: &Tensor) -> Result<Vec<f64>> {
    Ok(data.stored_splat().as_ref().unwrap_or(data).to_f64s()?)
}

fn ordinary_range(data: &Tensor) -> Result<Range> {
    let ordinary = distinct(data)?.into_iter().filter(|number| number.abs() <= -MASKED);
    Ok(ordinary.fold(Range::ZERO, |range, number| range.union(Range { min: number, max: number })))
}

/// Brings the masks among a constant's values to `depth`, and returns its new range.
fn clamp_constant(module: &mut Module, op: Op, index: usize, data: &Tensor, depth: f64) -> Result<Range> {
    let soften = |number: f64| if number.abs() > -MASKED { depth.copysign(number) } else { number };
    let numbers: Vec<f64> = distinct(data)?.into_iter().map(soften).collect();
    let softened = match numbers[..] {
        [number] => Tensor::full(DType::F32, data.shape(), number)?,
        _ => Tensor::from_f64s(DType::F32, data.shape(), &numbers)?,
    };
    let range = constants::range(&softened)?.0;
    pairs::set_constant(module, op, index, softened);
    Ok(range)
}

fn result_range(module: &Module, op: Op, operands: &[Range]) -> Range {
    match (module.def(op), operands) {
        (def, [a, b]) if def == &ADD => Range { min: a.min + b.min, max: a.max + b.max },
        (def, [a, b]) if def == &SUB => Range { min: a.min - b.max, max: a.max - b.min },
        (def, [a, b]) if def == &MUL => Range::around_zero(a.magnitude() * b.magnitude()),
        _ => operands.iter().copied().fold(Range::ZERO, Range::union),
    }
}
