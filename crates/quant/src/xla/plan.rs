//! Choosing the method of each lifted call, with a reason for each layer that gets less than the mode asks for.

use litesmith_ir::{Config, Diagnostic, Module, Op, Pass, Result, Value, error};
use litesmith_stablehlo::meaning::{Gather, dot};
use litesmith_stablehlo::ops::{CONVOLUTION, GATHER};
use litesmith_stablehlo::spot::{Channels, MIN_WEIGHTS};

use super::call::{Functions, Kind, METHOD, Method, Scaling, calls, is_lifted, multiplies};
use crate::Context;
use crate::calibration::Statistics;
use crate::pairs::float_constant;
use crate::precision::{Precision, Scales};

pub static PLAN_PRECISION: Pass<PlanLayers, Context> =
    Pass::new("Give each lifted call its method of quantization", run);

#[derive(Clone, Default)]
pub struct PlanLayers {
    pub weights_only: bool,
    /// Leaves the products of two activations in float.
    pub only_constant_weights: bool,
}

/// More products of two bytes could overflow a sum of 32 bits.
const MAX_TERMS: usize = 1 << 15;

struct Planner<'s> {
    functions: Functions,
    statistics: Option<&'s Statistics>,
    usual: Precision,
    takes_computed_weights: bool,
}

fn run(module: &mut Module, config: &Config<PlanLayers>, context: &mut Context) -> Result<()> {
    let planner = Planner {
        functions: Functions::of(module),
        usual: if config.weights_only { Precision::WeightsOnly } else { Precision::Int8 },
        takes_computed_weights: !config.only_constant_weights,
        statistics: context.statistics.as_ref(),
    };
    let mut has_work = false;
    for call in calls(module) {
        let method = planner.plan(module, call).map_err(|error| module.op(call).blame(error))?;
        module.set_attr(call, METHOD, method.to_string().as_str());
        has_work |= method.kind != Kind::Float;
    }
    if !has_work {
        let help = "weights must be constants of the program, not its arguments: export a function that closes over them";
        context.session.remarks.push(Diagnostic {
            help: Some(help.into()),
            ..Diagnostic::warning("no layer of the program was quantized")
        });
    }
    Ok(())
}

impl Planner<'_> {
    fn plan(&self, module: &mut Module, call: Op) -> Result<Method> {
        let chosen = Precision::of(module, call);
        if let Some(Precision::Int16 | Precision::Dynamic) = chosen {
            return Err(error!("the recipe gives it a mode that StableHLO lacks")
                .help("use int8, weight-int8 or float"));
        }
        // A lookup has nothing to compute in integers, and its table comes first.
        let (weights, wanted) = match (multiplies(module, call), chosen.unwrap_or(self.usual)) {
            (true, wanted) => (1, wanted),
            (false, wanted) => (0, wanted.max(Precision::WeightsOnly)),
        };
        let constant = module
            .operands(call)
            .get(weights)
            .copied()
            .filter(|&value| float_constant(module, value).is_some());
        let mut precision = wanted;
        if precision == Precision::Int8 {
            precision = self.integers_unless_hindered(module, call, constant.is_some() || chosen.is_some());
        }
        if precision == Precision::WeightsOnly {
            precision = constant.map_or(Precision::Float, |value| {
                weights_unless_useless(module, call, value, chosen.is_some())
            });
        }
        precision.set(module, call);
        let kind = match precision {
            Precision::Int8 => Kind::Static,
            Precision::WeightsOnly => Kind::WeightsOnly,
            _ => return Ok(Method { kind: Kind::Float, weights, scaling: None }),
        };
        let axis = self.axis(module, call).filter(|_| Scales::of(module, call) != Some(Scales::Tensor));
        Ok(Method {
            kind,
            weights,
            scaling: constant.map(|_| axis.map_or(Scaling::Tensor, |axis| Scaling::Channels(Some(axis)))),
        })
    }

    fn integers_unless_hindered(&self, module: &mut Module, call: Op, has_weights: bool) -> Precision {
        let terms = self.functions.spot(module, call).map(|spot| terms(module, spot.core));
        let obstacle = match terms {
            None => Some("its function is not one layer"),
            // JAX writes some elementwise products so.
            Some(Some(..=1)) => return Precision::Float,
            Some(Some(MAX_TERMS..)) => Some("its sums could overflow 32 bits"),
            _ if !has_weights && !self.takes_computed_weights => Some("its weights are not constants"),
            _ => self.lack_of_ranges(module, call),
        };
        obstacle.into_iter().for_each(|reason| Precision::WeightsOnly.set_because(module, call, reason));
        if obstacle.is_some() { Precision::WeightsOnly } else { Precision::Int8 }
    }

    fn lack_of_ranges(&self, module: &Module, call: Op) -> Option<&'static str> {
        let computed = || {
            module
                .operands(call)
                .iter()
                .chain(module.results(call))
                .copied()
                .filter(|&value| module.constant(value).is_none())
        };
        let is_unseen = |value: Value| self.statistics.is_some_and(|all| all.range(value).is_none());
        let is_extreme = |value: Value| {
            self.statistics.and_then(|all| all.activations.get(&value)).is_some_and(|own| own.has_extremes)
        };
        match computed().any(is_unseen) {
            true => Some("no sample reached it"),
            false => computed().any(is_extreme).then_some("it sees masks, infinities or NaN"),
        }
    }

    /// The axis along which the weights of a layer, or a table, have their scales.
    fn axis(&self, module: &Module, call: Op) -> Option<usize> {
        if let Some(core) = self.functions.spot(module, call).map(|spot| spot.core) {
            let has_batches =
                !module.is(core, &CONVOLUTION) && !dot(module.op(core)).ok()?.batch[1].is_empty();
            return Channels::of(module, core).filter(|_| !has_batches).map(|channels| channels.of_weights);
        }
        let lookup = module.ops_in(module.body(self.functions.called_by(module, call)?)?).next()?;
        let rank = module
            .op(lookup)
            .operands()
            .first()
            .and_then(|&table| module.ty(table).rank())
            .filter(|&rank| rank > 1)?;
        match module.is(lookup, &GATHER) {
            true => Gather::of(module.op(lookup)).ok()?.0.indexed.first().copied(),
            // Slices of a table are the weights of stacked layers, whose output channels come last.
            false => Some(rank - 1),
        }
    }
}

fn weights_unless_useless(module: &mut Module, call: Op, weights: Value, is_chosen: bool) -> Precision {
    let least = if is_chosen { 1 } else { MIN_WEIGHTS };
    if module.constant(weights).is_none_or(|data| data.len() < least) {
        return Precision::Float;
    }
    if module.users(weights).all(|user| is_lifted(module, user)) {
        return Precision::WeightsOnly;
    }
    Precision::Float.set_because(module, call, "another op needs its weights in float");
    Precision::Float
}

/// How many products each of the layer's sums has, where that is known.
fn terms(module: &Module, core: Op) -> Option<usize> {
    let weights = module.op(core).operand_type(1);
    if module.is(core, &CONVOLUTION) {
        return weights
            .element_count()?
            .checked_div(Channels::of(module, core)?.count)
            .map(|terms| terms.max(2));
    }
    let shape = weights.shape()?;
    dot(module.op(core)).ok()?.contracted[1]
        .iter()
        .map(|&axis| usize::try_from(shape[axis as usize]).ok())
        .product()
}
