//! Turning ranges into scales, and giving one to each value whose scale follows from them.

use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Config, Module, Op, Pass, Result, Session, Value, attrs, ensure};
use litesmith_stablehlo::meaning::dot;
use litesmith_stablehlo::ops::{CONSTANT, CONVOLUTION, REDUCE_WINDOW};
use litesmith_stablehlo::spot::{Spot, is_layer, moves_values, sums_params};
use litesmith_tensor::{Granularity, Quantization};

use super::call::{Functions, Kind, Method, Scaling, calls, is_lifted, multiplies};
use super::dialect::{Pair, QCAST, STATS, round};
use super::weights::Marker;
use crate::integer::LARGEST_BIAS;
use crate::pairs::{self, float_constant, float_operands, params_after, params_before};
use crate::params::{Format, Range};
use crate::{constants, stats_op};

pub static PREPARE_QUANTIZE: Pass<PrepareFunctions> =
    Pass::new("Turn ranges into pairs of casts, and mark weights and biases", run);

#[derive(Clone)]
pub struct PrepareFunctions {
    pub per_tensor: bool,
    pub bits: u32,
}

impl Default for PrepareFunctions {
    fn default() -> Self {
        Self { per_tensor: false, bits: 8 }
    }
}

fn run(module: &mut Module, config: &Config<PrepareFunctions>, _: &mut Session) -> Result<()> {
    let (bits, per_channel) = (config.bits, !config.per_tensor);
    ensure!((2..=8).contains(&bits), "activations have from 2 to 8 bits");
    calls(module).into_iter().for_each(|call| adopt_constants(module, call));
    for op in module.all_ops() {
        if module.is(op, &STATS) {
            range_to_pair(module, op, bits).map_err(|error| module.op(op).blame(error))?;
        }
    }
    let (functions, mut marker) = (Functions::of(module), Marker::new(Pair::Volatile));
    for op in module.all_ops() {
        if moves_values(module, op) {
            _ = share_params(module, op);
        } else if has_marked_operand(module, op) && is_layer(module, op) {
            mark_other_constants(module, op, 0..2, &mut marker)?;
        } else if has_marked_operand(module, op) && is_lifted(module, op) {
            mark_call(module, op, per_channel, &functions, &mut marker)?;
        }
    }
    module.erase_dead_ops(module.root());
    Ok(())
}

/// Makes the call's constants StableHLO's, whichever dialect they are of.
fn adopt_constants(module: &mut Module, call: Op) {
    for value in module.operands(call).to_vec() {
        if let Some((op, data)) = module.defining_op(value).zip(module.constant(value).cloned())
            && !module.is(op, &CONSTANT)
        {
            module.set_def(op, &CONSTANT);
            *module.attrs_mut(op) = attrs!["value" => data];
        }
    }
}

fn range_to_pair(module: &mut Module, stats: Op, bits: u32) -> Result<()> {
    let (mut value, (ranges, axis)) = (module.operand(stats, 0), stats_op::ranges(module.op(stats))?);
    // A scale that the model asks for overrules a range.
    if pairs::is_float(module, value) && pairs::sink(module, module.result(stats)).is_none() {
        let ranges: Vec<Range> = ranges.into_iter().map(Range::padded).collect();
        let params = Format::activations(bits, true)
            .per_group(&ranges, axis.map_or(Granularity::Tensor, Granularity::Axis));
        value = round(&mut Rewriter::before(module, stats), value, params, Pair::Volatile);
    }
    module.replace_op(stats, &[value]);
    Ok(())
}

fn has_marked_operand(module: &Module, op: Op) -> bool {
    let is_activation =
        |value| params_before(module, value).is_some() && pairs::rounded_constant(module, value).is_none();
    module.operands(op).iter().copied().any(is_activation)
}

/// Gives the operands and the result of an op that only moves values one scale: that of its one input, or of its result.
fn share_params(module: &mut Module, op: Op) -> Option<()> {
    let (result, operands) = (module.result(op), float_operands(module, op));
    let (fixed, computed): (Vec<usize>, _) =
        operands.iter().partition(|&&index| module.constant(module.operand(op, index)).is_some());
    let operand_params: Vec<_> = computed
        .iter()
        .map(|&index| params_before(module, module.operand(op, index)))
        .collect::<Option<_>>()?;
    let params = match operand_params[..] {
        [] => return None,
        [only] => only,
        _ => params_after(module, result)?,
    };
    let saturates = module.is(op, &REDUCE_WINDOW);
    let is_covered = |&index: &usize| saturates || covers(params, module, module.operand(op, index));
    if params.granularity != Granularity::Tensor || !fixed.iter().all(is_covered) {
        return None;
    }
    for index in operands {
        let value = module.operand(op, index);
        if params_before(module, value) != Some(params) {
            let exact = volatile_source(module, value).unwrap_or(value);
            let rounded = round(&mut pairs::after(module, exact), exact, params.clone(), Pair::Volatile);
            module.set_operand(op, index, rounded);
        }
    }
    match pairs::sink(module, result).filter(|&sink| may_rescale(module, sink)) {
        Some(sink) => {
            module.set_type(module.result(sink), pairs::quantized_type(module, result, params.clone()))
        }
        None => {
            let uses = Vec::from_iter(module.uses(result));
            let rounded = round(&mut pairs::after(module, result), result, params.clone(), Pair::Volatile);
            uses.into_iter().for_each(|used| module.set_operand(used.op, used.index(), rounded));
        }
    }
    Some(())
}

fn covers(params: &Quantization, module: &Module, constant: Value) -> bool {
    let range = module.constant(constant).and_then(|data| constants::range(data).ok());
    range.is_some_and(|(range, has_extremes)| {
        !has_extremes && Range::of(params).union(range) == Range::of(params)
    })
}

/// The value that a volatile pair rounds to give `value`.
fn volatile_source(module: &Module, value: Value) -> Option<Value> {
    let qcast =
        module.defining_op(pairs::source(module, value)?).filter(|&op| pairs::is_volatile(module, op))?;
    Some(module.operand(qcast, 0))
}

/// Computed weights keep their scale, which has no zero point.
fn may_rescale(module: &Module, qcast: Op) -> bool {
    let mut uses = module
        .users(module.result(qcast))
        .flat_map(|dcast| module.results(dcast))
        .flat_map(|&real| module.uses(real));
    module.is(qcast, &QCAST)
        && pairs::is_volatile(module, qcast)
        && !uses.any(|used| used.index() == 1 && multiplies(module, used.op))
}

fn mark_other_constants(
    module: &mut Module,
    op: Op,
    operands: std::ops::Range<usize>,
    marker: &mut Marker,
) -> Result<()> {
    operands.into_iter().try_for_each(|index| {
        marker.mark(module, op, index, Format::activations(8, true), Granularity::Tensor)
    })
}

fn mark_call(
    module: &mut Module,
    call: Op,
    per_channel: bool,
    functions: &Functions,
    marker: &mut Marker,
) -> Result<()> {
    let (method, spot) = (Method::of(module, call)?, functions.spot(module, call));
    let method = method.unwrap_or(Method { kind: Kind::Static, weights: 1, scaling: None });
    if method.kind != Kind::Static {
        return Ok(());
    }
    let scaling = method.scaling.or_else(|| usual_scaling(module, spot.as_ref()?.core));
    if let Some(scaling) = scaling.filter(|_| method.weights < module.operands(call).len()) {
        marker.mark_weights(
            module,
            call,
            method.weights,
            if per_channel { scaling } else { Scaling::Tensor },
            functions,
        )?;
    }
    mark_other_constants(module, call, 0..module.operands(call).len().min(2), marker)?;
    spot.map_or(Ok(()), |spot| mark_bias(module, call, &spot))
}

/// For a method that does not say. The kernel of a convolution is then a constant like any other.
fn usual_scaling(module: &Module, core: Op) -> Option<Scaling> {
    let product = dot(module.op(core)).ok().filter(|_| !module.is(core, &CONVOLUTION))?;
    Some(if product.batch[1].is_empty() { Scaling::Channels(None) } else { Scaling::Tensor })
}

/// Puts the bias on the scale of the sums. One that does not fit there stays in float.
fn mark_bias(module: &mut Module, call: Op, spot: &Spot) -> Result<()> {
    let operand_params = [0, 1].map(|index| params_before(module, module.operand(call, index)));
    let (Some(bias), [Some(input), Some(weights)]) = (spot.bias, operand_params) else { return Ok(()) };
    let value = module.operand(call, 2);
    let Some((data, mut params)) =
        float_constant(module, value).zip(sums_params(module, spot.core, [input, weights]))
    else {
        return Ok(());
    };
    if params.granularity != Granularity::Tensor {
        params.granularity = Granularity::Axis(bias.axis);
    }
    let (values, run) = (data.to_f64s()?, params.run_length(data.shape())?);
    let fits =
        |(values, scale): (&[f64], &f64)| values.iter().all(|value| value.abs() <= LARGEST_BIAS * scale);
    if values.chunks(run).zip(params.scales.iter().cycle()).all(fits) {
        let rounded = round(&mut Rewriter::before(module, call), value, params, Pair::Volatile);
        module.set_operand(call, 2, rounded);
    }
    Ok(())
}
