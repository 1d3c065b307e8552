//! Repairs that spend a few cheap float ops where 8 bits cannot hold a model's values.

use litesmith_ir::def::QuantRule;
use litesmith_ir::{Config, Dataflow, Module, Op, Pass, Result, Session, Value};
use litesmith_tfl::ops::{CONCATENATION, Fused, LOG, PACK};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::standardize::{Standardization, reads_channels};
use crate::calibration::{Statistics, computes_in_float};
use crate::layer::Layer;
use crate::pairs::{float_results, is_float};
use crate::precision::{Precision, Wide, has_kernel, is_layer, wants_integers};

pub static SCALE_WIDE_COLUMNS: Pass = Pass::new(
    "Scale down the input columns that a first layer's weights show to be far wider than the others",
    scale_wide_columns,
);

/// Parts of a concatenation whose ranges differ by this factor leave the narrower one under five bits.
const UNLIKE_RANGES: f64 = 8.0;
/// A spectrogram takes two products for its transform, and one for its filter bank.
const MAX_FRONT_END_LAYERS: usize = 3;
/// Smaller weights stay in float in the modes with float activations.
const MIN_ROUNDED_WEIGHTS: usize = 1024;
const REASON: &str = "integers cannot hold its values";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FloatRepair {
    /// Standardizes the columns that the first layers read, and keeps the ops before that in float.
    InputColumns,
    /// The same for the other layers, in a model whose activations are all float.
    InnerColumns,
    /// Keeps the ops before the first layers in float.
    Head,
    /// Keeps a spectrogram in float, up to its logarithm.
    FrontEnd,
    /// Joins parts of unlike ranges in float, and standardizes them for the layers that read them.
    Concatenations,
    /// Keeps the ops after the last layers in float.
    Tail,
    /// Standardizes the columns that the last layers write, and keeps the ops after that in float.
    OutputColumns,
}

impl FloatRepair {
    pub const ALL: [Self; 7] = [
        Self::InputColumns,
        Self::InnerColumns,
        Self::Head,
        Self::FrontEnd,
        Self::Concatenations,
        Self::Tail,
        Self::OutputColumns,
    ];

    pub fn needs_float_inputs(self) -> bool {
        matches!(self, Self::InputColumns | Self::Head | Self::FrontEnd)
    }

    pub fn needs_float_outputs(self) -> bool {
        matches!(self, Self::Tail | Self::OutputColumns)
    }

    /// Whether 16-bit ops can do it, where there may be no float ones.
    pub fn works_in_integers(self) -> bool {
        matches!(self, Self::Head | Self::Tail)
    }

    /// Makes the repair in a module that has no precisions yet but the user's, and returns the ops that it was
    /// about. The first of `statistics` decides, and all follow the change.
    pub fn apply(
        self,
        module: &mut Module,
        statistics: &mut [&mut Statistics],
        wide: Wide,
    ) -> Result<Vec<Op>> {
        let parts = Parts::new(module);
        match self {
            Self::Head if wide == Wide::Int16 => Ok(give_16_bits(module, parts.head(module))),
            Self::Tail if wide == Wide::Int16 => Ok(give_16_bits(module, parts.tail(module))),
            Self::InputColumns => standardize_inputs(module, statistics, &parts, parts.first_layers(module)),
            Self::InnerColumns => {
                let readers =
                    layers(module).filter(|&op| parts.after_layers.contains(&module.operand(op, 0)));
                standardize_inputs(module, statistics, &parts, readers.collect())
            }
            Self::Head => Ok(keep_in_float(module, parts.head(module))),
            Self::FrontEnd => Ok(keep_in_float(module, parts.front_end(module))),
            Self::Concatenations => {
                let joins = parts.unlike_concatenations(module, statistics[0]);
                let joined = parts.up_to_layers(module, joins.iter().map(|&op| module.result(op)));
                let readers = layers(module).filter(|&op| joined.contains(&module.operand(op, 0))).collect();
                keep_in_float(module, producers(module, &joined));
                standardize_inputs(module, statistics, &parts, readers)?;
                Ok(joins)
            }
            Self::Tail => Ok(keep_in_float(module, parts.tail(module))),
            Self::OutputColumns => standardize_results(module, statistics, &parts),
        }
    }

    /// What was done, to go before the names of the ops.
    pub fn describe(self, wide: Wide) -> &'static str {
        match self {
            Self::Head if wide == Wide::Int16 => "the ops before the first layer get 16 bits:",
            Self::Tail if wide == Wide::Int16 => "the ops after the last layer get 16 bits:",
            Self::InputColumns => "uneven input columns are scaled in float before they are rounded, for",
            Self::InnerColumns => "uneven channels are scaled to one range for",
            Self::Head => "the ops before the first layer stay in float:",
            Self::FrontEnd => "the front end stays in float up to its logarithm:",
            Self::Concatenations => "parts of unlike ranges are joined in float, by",
            Self::Tail => "the ops after the last layer stay in float:",
            Self::OutputColumns => {
                "results that are uneven or far from zero get their scale back in float, after"
            }
        }
    }
}

fn scale_wide_columns(module: &mut Module, _: &Config, _: &mut Session) -> Result<()> {
    for op in Parts::new(module).first_layers(module) {
        let size = Layer::all_of(module, op).first().map_or(0, |layer| layer.outputs * layer.columns());
        let is_rounded = size >= MIN_ROUNDED_WEIGHTS && Precision::of(module, op) != Some(Precision::Float);
        if is_rounded
            && reads_channels(module, op)
            && let Some(change) = Standardization::for_faint_weights(module, op)?
        {
            change.apply_to_input(module, &mut [], op)?;
        }
    }
    module.erase_dead_ops(module.root());
    Ok(())
}

fn standardize_inputs(
    module: &mut Module,
    statistics: &mut [&mut Statistics],
    parts: &Parts,
    readers: Vec<Op>,
) -> Result<Vec<Op>> {
    let mut changes = Vec::new();
    for op in readers.into_iter().filter(|&op| reads_channels(module, op)) {
        changes.extend(Standardization::for_input(module, statistics[0], op)?.map(|change| (op, change)));
    }
    let inputs = changes.iter().map(|&(op, _)| module.operand(op, 0));
    let before = parts
        .flow
        .upstream(inputs, |value| is_between_layers(module, value) && !parts.after_layers.contains(&value));
    keep_in_float(module, producers(module, &before));
    changes.iter().try_for_each(|(op, change)| change.apply_to_input(module, statistics, *op))?;
    Ok(changes.into_iter().map(|(op, _)| op).collect())
}

fn standardize_results(
    module: &mut Module,
    statistics: &mut [&mut Statistics],
    parts: &Parts,
) -> Result<Vec<Op>> {
    let last_layers = layers(module).filter(|&op| !parts.before_layers.contains(&module.result(op)));
    let changes: Vec<_> = last_layers
        .filter_map(|op| Some((op, Standardization::for_result(module, statistics[0], op)?)))
        .collect();
    let users = changes.iter().flat_map(|&(op, _)| module.users(module.result(op)));
    let after = parts.up_to_layers(module, users.flat_map(|user| float_results(module, user)));
    let deciding = after.iter().copied().chain(changes.iter().map(|&(op, _)| module.result(op)));
    let ops: FxHashSet<Op> = deciding.flat_map(|value| module.users(value)).collect();
    keep_in_float(module, module.all_ops().into_iter().filter(|op| ops.contains(op)).collect());
    changes.iter().try_for_each(|(op, change)| change.apply_to_result(module, statistics, *op))?;
    Ok(changes.into_iter().map(|(op, _)| op).collect())
}

/// Returns those of `ops` that it changed. What a recipe chose stays.
fn keep_in_float(module: &mut Module, mut ops: Vec<Op>) -> Vec<Op> {
    ops.retain(|&op| computes_in_float(module, op) && Precision::of(module, op).is_none());
    for &op in &ops {
        let precision = if is_layer(module, op) { Precision::Float } else { Precision::Dynamic };
        precision.set_because(module, op, REASON);
    }
    ops
}

/// As [`keep_in_float`], for the ops that have a 16-bit kernel.
fn give_16_bits(module: &mut Module, mut ops: Vec<Op>) -> Vec<Op> {
    ops.retain(|&op| {
        let reads_table = matches!(module.def(op).quant, QuantRule::Lookup { .. });
        let is_open = computes_in_float(module, op) && Precision::of(module, op).is_none();
        is_open && !reads_table && wants_integers(module, op) && has_kernel(module, op, 16)
    });
    ops.iter().for_each(|&op| Wide::Int16.set(module, op, REASON));
    ops
}

fn layers(module: &Module) -> impl Iterator<Item = Op> {
    module.all_ops().into_iter().filter(|&op| is_layer(module, op))
}

fn is_between_layers(module: &Module, value: Value) -> bool {
    is_float(module, value) && module.defining_op(value).is_none_or(|op| !is_layer(module, op))
}

/// The ops that compute `values`, in the module's order.
fn producers(module: &Module, values: &FxHashSet<Value>) -> Vec<Op> {
    let computes = |&op: &Op| module.results(op).iter().any(|result| values.contains(result));
    module.all_ops().into_iter().filter(computes).collect()
}

/// Where the float values of a module lie, seen from its layers.
struct Parts {
    flow: Dataflow,
    /// What some layer's result is part of.
    after_layers: FxHashSet<Value>,
    /// What is part of some layer's operand.
    before_layers: FxHashSet<Value>,
}

impl Parts {
    fn new(module: &Module) -> Self {
        let flow = Dataflow::new(module);
        let is_float = |value| is_float(module, value);
        let results = layers(module).flat_map(|op| module.results(op)).copied();
        let operands = layers(module).flat_map(|op| module.operands(op)).copied();
        Self {
            after_layers: flow.downstream(results, is_float),
            before_layers: flow.upstream(operands, is_float),
            flow,
        }
    }

    fn first_layers(&self, module: &Module) -> Vec<Op> {
        layers(module).filter(|&op| !self.after_layers.contains(&module.operand(op, 0))).collect()
    }

    fn head(&self, module: &Module) -> Vec<Op> {
        producers(module, &self.before_layers.difference(&self.after_layers).copied().collect())
    }

    fn tail(&self, module: &Module) -> Vec<Op> {
        let feeds_layer =
            |op: Op| module.results(op).iter().any(|result| self.before_layers.contains(result));
        module.all_ops().into_iter().filter(|&op| !is_layer(module, op) && !feeds_layer(op)).collect()
    }

    /// `start`, and what is computed from it before the next layers.
    fn up_to_layers(&self, module: &Module, start: impl IntoIterator<Item = Value>) -> FxHashSet<Value> {
        self.flow.downstream(start, |value| is_between_layers(module, value))
    }

    /// The ops that lead to a logarithm, if their only layers are a few linear filters.
    fn front_end(&self, module: &Module) -> Vec<Op> {
        let is_filter = |op: Op| Fused::of(module.op(op)) == Fused::None;
        let mut front_end = FxHashSet::default();
        for op in module.all_ops().into_iter().filter(|&op| module.is(op, &LOG)) {
            let values = self.flow.upstream([module.result(op)], |value| is_float(module, value));
            let own = values.iter().filter_map(|&value| module.defining_op(value));
            let layers: Vec<Op> = own.filter(|&op| is_layer(module, op)).collect();
            if layers.len() > MAX_FRONT_END_LAYERS || !layers.into_iter().all(is_filter) {
                // Later logarithms have most of the model before them too.
                break;
            }
            front_end.extend(values);
        }
        producers(module, &front_end)
    }

    /// Those between layers. The head and the tail have repairs of their own.
    fn unlike_concatenations(&self, module: &Module, statistics: &Statistics) -> Vec<Op> {
        let is_unlike = |op: Op| {
            let width = |value: Value| statistics.range(value).map(|range| range.width());
            let whole = width(module.result(op)).unwrap_or(0.0);
            module
                .operands(op)
                .iter()
                .filter_map(|&part| width(part))
                .any(|part| part > 0.0 && part * UNLIKE_RANGES < whole)
        };
        let is_inner =
            |value: Value| self.after_layers.contains(&value) && self.before_layers.contains(&value);
        let joins =
            module.all_ops().into_iter().filter(|&op| module.is(op, &CONCATENATION) || module.is(op, &PACK));
        joins.filter(|&op| is_inner(module.result(op)) && is_unlike(op)).collect()
    }
}
