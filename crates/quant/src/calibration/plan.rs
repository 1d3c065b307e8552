//! Deciding for each op whether it computes in integers, with a reason for each that does not.

use litesmith_ir::def::{QuantRule, traits};
use litesmith_ir::{Config, Module, Op, Pass, Result, Value, ensure};
use litesmith_stablehlo::passes::is_lifted;
use litesmith_tfl::ops::*;
use rustc_hash::FxHashSet;

use super::Statistics;
use super::regions::{Widening, regions};
use crate::Context;
use crate::constants;
use crate::integer::{loops, recurrent, variables};
use crate::pairs::{float_constant, float_operands, float_results, is_float};
use crate::precision::{Precision, Wide, has_kernel, is_layer, wants_integers};
use crate::reformulate::MASKED;

pub static PLAN_PRECISION: Pass<PlanPrecision, Context> =
    Pass::new("Choose integers or float for each op, from the statistics", run);

#[derive(Clone)]
pub struct PlanPrecision {
    /// Of activations: 8 or 16.
    pub bits: u32,
    /// Keeps layer norm, and what is added into it, out of integers. Otherwise they get 16 bits.
    pub float_normalization: bool,
    /// Gives 16 bits only to the ops that microcontrollers have such kernels for.
    pub for_micro: bool,
}

impl Default for PlanPrecision {
    fn default() -> Self {
        Self { bits: 8, float_normalization: true, for_micro: false }
    }
}

/// With 16-bit activations, larger tables are still worth storing in 8 bits.
const LARGE_TABLE: usize = 4096;

fn run(module: &mut Module, config: &Config<PlanPrecision>, context: &mut Context) -> Result<()> {
    let (bits, statistics) = (config.bits, context.statistics()?);
    ensure!(bits == 8 || bits == 16, "activations have 8 or 16 bits");
    loops::plan(module, statistics, bits);
    let ops: Vec<Op> = module.all_ops().into_iter().filter(|&op| computes_in_float(module, op)).collect();
    let extreme = extreme_values(module, statistics)?;
    let chosen: FxHashSet<Op> =
        ops.iter().copied().filter(|&op| Precision::of(module, op).is_some()).collect();
    for &op in &ops {
        let wanted = Precision::of(module, op).unwrap_or(Precision::with_bits(bits));
        match wanted.bits().and_then(|bits| obstacle(module, op, bits, statistics, &extreme)) {
            Some(reason) => Precision::Dynamic.set_because(module, op, reason),
            None => wanted.set(module, op),
        }
    }
    let widening = Widening {
        wide: Wide::new(!config.float_normalization),
        for_micro: config.for_micro,
        chosen: &chosen,
    };
    let between_layers = regions(module, &ops, |_| true);
    let normalizing = widening.widen_normalizations(module, &between_layers);
    if bits == 8 {
        widening.widen_activations(module, statistics, &between_layers, &normalizing);
    }
    // Where even normalization must be integer, so must the ops round a loop, which are next to no layer.
    if config.float_normalization && ops.iter().any(|&op| is_layer(module, op)) {
        let is_integer = |precision: Option<Precision>| precision.and_then(Precision::bits).is_some();
        let mut isolated = regions(module, &ops, is_integer);
        isolated.retain(|region| !region.iter().any(|&op| gains(module, op)));
        // A microcontroller's loop gives integers, which such ops may as well move as they are.
        let moves_loop_results = |region: &[Op]| {
            region.iter().all(|&op| moves(module, op)) && region.iter().any(|&op| follows_loop(module, op))
        };
        isolated.retain(|region| !(config.for_micro && moves_loop_results(region)));
        spare_buffers(module, &mut isolated)?;
        isolated.into_iter().flatten().for_each(|op| {
            Wide::Float.set(
                module,
                op,
                "the ops before and after it are float, so integers would only add conversions",
            )
        });
    }
    Ok(())
}

/// Whether the op works on float values, rather than holding, passing or converting them.
pub fn computes_in_float(module: &Module, op: Op) -> bool {
    let def = module.def(op);
    let is_plumbing = def.has(traits::TERMINATOR | traits::CONSTANT)
        || [&QUANTIZE, &DEQUANTIZE, &WHILE, &IF].contains(&def);
    (def.dialect() == "tfl" || is_lifted(module, op) || crate::tf::takes_weights(module, op))
        && !is_plumbing
        && module.operands(op).iter().chain(module.results(op)).any(|&value| is_float(module, value))
}

fn float_values(module: &Module, op: Op) -> impl Iterator<Item = Value> {
    module.operands(op).iter().chain(module.results(op)).copied().filter(|&value| is_float(module, value))
}

/// The values that hold masks, infinities or NaN, next to which no ordinary value could be told from zero.
fn extreme_values(module: &Module, statistics: &Statistics) -> Result<FxHashSet<Value>> {
    let mut extreme: FxHashSet<Value> =
        statistics.activations.iter().filter(|(_, own)| own.has_extremes).map(|(&value, _)| value).collect();
    // Padding for a maximum may saturate.
    extreme.retain(|&value| {
        !module.users(value).all(|user| module.is(user, &MAX_POOL_2D)) || !module.is_used(value)
    });
    for op in module
        .all_ops()
        .into_iter()
        .rev()
        .filter(|&op| computes_in_float(module, op) && !is_layer(module, op))
    {
        let is_masked =
            module.is(op, &SOFTMAX) || module.results(op).iter().any(|result| extreme.contains(result));
        let saturates = [&MAXIMUM, &MINIMUM, &PADV2].contains(&module.def(op));
        for value in float_operands(module, op).into_iter().map(|index| module.operand(op, index)) {
            let constant = float_constant(module, value)
                .filter(|_| !saturates)
                .map(|data| constants::range(&data))
                .transpose()?;
            let range = statistics.range(value).filter(|_| is_masked);
            if constant.is_some_and(|(_, has_extremes)| has_extremes)
                || range.is_some_and(|range| range.min < MASKED && range.min < -10.0 * range.max)
            {
                extreme.insert(value);
            }
        }
    }
    Ok(extreme)
}

fn obstacle(
    module: &Module,
    op: Op,
    bits: u32,
    statistics: &Statistics,
    extreme: &FxHashSet<Value>,
) -> Option<&'static str> {
    let is_variable =
        |index: usize| module.op(op).has_operand(index) && module.op(op).constant_operand(index).is_none();
    let states = recurrent::states(module, op);
    let is_state = |value: Value| states.iter().any(|&index| module.operand(op, index) == value);
    let is_large =
        |index: usize| module.op(op).constant_operand(index).is_some_and(|data| data.len() >= LARGE_TABLE);
    let is_trained = |index: usize| crate::pairs::source(module, module.operand(op, index)).is_some();
    Some(match module.def(op).quant {
        _ if !wants_integers(module, op) || float_operands(module, op).is_empty() => {
            "LiteRT has no integer kernel for it"
        }
        _ if !has_kernel(module, op, bits) => {
            if bits > 8 {
                "LiteRT has no 16-bit kernel for it"
            } else {
                "LiteRT has no 8-bit kernel for it"
            }
        }

        _ if float_values(module, op).any(|value| extreme.contains(&value)) => {
            "it sees masks, infinities or NaN"
        }
        _ if float_values(module, op).any(|value| {
            module.constant(value).is_none() && !is_state(value) && statistics.range(value).is_none()
        }) =>
        {
            "no sample reached it"
        }
        QuantRule::Affine { bias: Some(bias), .. } if is_variable(bias) && !is_trained(bias) => {
            "its bias is not a constant"
        }
        QuantRule::Lookup { table } if bits > 8 && is_large(table) => "its table is stored in 8 bits",
        QuantRule::Float
            if bits > 8
                || !recurrent::is_lstm(module, op)
                || module.op(op).has_operand(recurrent::FORGET_NORM) =>
        {
            "its inner values cannot be calibrated"
        }
        QuantRule::Float
            if (1..module.operands(op).len()).filter(|index| !states.contains(index)).any(is_variable) =>
        {
            "its weights are not constants"
        }
        QuantRule::Float if Fused::of(module.op(op)) != Fused::Tanh => {
            "LiteRT's integer LSTM knows only tanh"
        }
        _ => return None,
    })
}

/// Takes out of `isolated` the ops that shift a streaming model's buffer, if only integer ops read that otherwise.
fn spare_buffers(module: &Module, isolated: &mut Vec<Vec<Op>>) -> Result<()> {
    let all: FxHashSet<Op> = isolated.iter().flatten().copied().collect();
    for variable in variables(module)?.into_iter().filter(|variable| !variable.escapes) {
        let readers: Vec<Op> =
            variable.reads.iter().flat_map(|&read| module.users(module.result(read))).collect();
        let writers =
            variable.writes.iter().filter_map(|&write| module.defining_op(module.operand(write, 1)));
        let writers: Vec<Op> = writers.collect();
        isolated.retain(|region| {
            let only_moves = region.iter().all(|&op| moves(module, op));
            let mut others = readers.iter().filter(|reader| !region.contains(reader)).peekable();
            let feeds_integers =
                others.peek().is_some() && others.all(|&op| wants_integers(module, op) && !all.contains(&op));
            !(only_moves && feeds_integers && writers.iter().any(|writer| region.contains(writer)))
        });
    }
    Ok(())
}

fn moves(module: &Module, op: Op) -> bool {
    module.def(op).quant == QuantRule::SameScale
}

/// Whether the op reads the result of a loop that has integer layers.
fn follows_loop(module: &Module, op: Op) -> bool {
    let loops = module
        .operands(op)
        .iter()
        .filter_map(|&value| module.defining_op(value))
        .filter(|&own| module.is(own, &WHILE));
    loops
        .flat_map(|own| module.walk(own))
        .any(|inner| is_layer(module, inner) && wants_integers(module, inner))
}

/// Whether integers at this op save a conversion next to a layer, or make a table smaller.
fn gains(module: &Module, op: Op) -> bool {
    let is_integer_layer = |other: Op| is_layer(module, other) && wants_integers(module, other);
    let is_table = matches!(module.def(op).quant, QuantRule::Lookup { table } if module.op(op).constant_operand(table).is_some());
    is_table
        || module.operands(op).iter().filter_map(|&value| module.defining_op(value)).any(is_integer_layer)
        || float_results(module, op).into_iter().flat_map(|result| module.users(result)).any(is_integer_layer)
}
