//! Putting the ranges that integer layers need into the module.

use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{Attr, Config, Module, Op, Pass, Result, Session, Type, Value, attrs};
use litesmith_stablehlo::builder::add;
use litesmith_stablehlo::passes::ENTRY;
use litesmith_tensor::{DType, Tensor};
use litesmith_tf::ops::CUSTOM_AGGREGATOR;
use rustc_hash::FxHashMap;

use super::call::{Kind, Method, calls, multiplies};
use super::dialect::STATS;
use crate::Context;
use crate::calibration::{Statistics, range_of_bytes};
use crate::pairs::{self, float_operands, float_results};
use crate::params::Range;

pub static INSERT_AGGREGATORS: Pass<InsertAggregators, Context> = Pass::new(
    "Put an aggregator on the activations of each integer layer, with its range if there are statistics",
    insert,
);

#[derive(Clone, Default)]
pub struct InsertAggregators {
    /// Rounds only what layers take, and not what they give.
    pub float_results: bool,
    /// Takes minimum and maximum, even where clipping would lower the error.
    pub keeps_extremes: bool,
}

pub static AGGREGATORS_TO_STATS: Pass =
    Pass::new("Turn each aggregator that has a range into `quantization.stats`", to_stats);

/// The number of the method that takes minimum and maximum.
const MIN_MAX: i32 = 1;

struct Inserter<'s> {
    statistics: Option<&'s Statistics>,
    clips: bool,
    /// The range of each aggregator's result.
    ranges: FxHashMap<Value, Option<Range>>,
}

fn insert(module: &mut Module, config: &Config<InsertAggregators>, context: &mut Context) -> Result<()> {
    let clips = !config.keeps_extremes;
    let rounds_results = !config.float_results;
    let statistics = context.statistics.as_ref();
    let mut inserter = Inserter { statistics, clips, ranges: FxHashMap::default() };
    let mut shared: FxHashMap<(Value, bool), Value> = FxHashMap::default();
    for call in calls(module) {
        if Method::of(module, call)?.is_none_or(|method| method.kind != Kind::Static) {
            continue;
        }
        let name = module.op(call).symbol(ENTRY)?.to_owned();
        for index in float_operands(module, call) {
            let (value, is_weights) = (module.operand(call, index), index == 1 && multiplies(module, call));
            if module.constant(value).is_none() && (is_weights || !inserter.ranges.contains_key(&value)) {
                let id = format!("{name}_arg_{index}");
                let recorded = *shared
                    .entry((value, is_weights))
                    .or_insert_with(|| inserter.record(module, value, &id, is_weights));
                module.set_operand(call, index, recorded);
            }
        }
        for result in float_results(module, call).into_iter().filter(|_| rounds_results) {
            let uses = Vec::from_iter(module.uses(result));
            let recorded = inserter.record(module, result, &name, false);
            uses.into_iter().for_each(|used| module.set_operand(used.op, used.index(), recorded));
        }
    }
    Ok(())
}

impl Inserter<'_> {
    /// Weights that are computed must have no zero point either.
    fn record(&mut self, module: &mut Module, value: Value, id: &str, is_weights: bool) -> Value {
        let observed = || range_of_bytes(module, self.statistics?, value, self.clips);
        let range = self.ranges.get(&value).copied().unwrap_or_else(observed);
        let range = range.map(|range| if is_weights { range.without_zero_point() } else { range });
        let mut attrs = attrs![
            "calibration_method" => MIN_MAX,
            "id" => format!("{id}_calibration_method_{MIN_MAX}").as_str(),
            "max_percentile" => 0f32,
            "min_percentile" => 0f32,
            "num_bins" => 0
        ];
        attrs.extend(
            range
                .map(|range| attrs!["min" => range.min as f32, "max" => range.max as f32])
                .unwrap_or_default(),
        );
        let bound = Type::tensor(DType::F32, &[]);
        let types = [module.ty(value), bound, bound, Type::tensor(DType::I64, &[0])];
        let aggregator = pairs::after(module, value).add_op(&CUSTOM_AGGREGATOR, &[value], &types, attrs);
        self.ranges.insert(module.result(aggregator), range);
        module.result(aggregator)
    }
}

fn to_stats(module: &mut Module, _: &Config, _: &mut Session) -> Result<()> {
    let is_aggregator = |&op: &Op| module.is(op, &CUSTOM_AGGREGATOR);
    for op in Vec::from_iter(module.all_ops().into_iter().filter(is_aggregator)) {
        let bound = |name| module.attrs(op).get(name).and_then(Attr::as_float).map(|bound| bound as f32);
        let (mut value, result) = (module.operand(op, 0), module.result(op));
        if let Some((min, max)) = bound("min").zip(bound("max")) {
            let (attrs, ty) = (attrs!["layerStats" => Tensor::vector(vec![min, max])], module.ty(result));
            value = add(&mut Rewriter::before(module, op), &STATS, &[value], attrs, ty);
        }
        module.replace_uses(result, value);
        if module.is_dead(op) {
            module.erase(op);
        }
    }
    Ok(())
}
