//! Marking weights with their scales.

use litesmith_ir::{Config, Module, Op, Pass, Result, Session, Value, ensure, error};
use litesmith_stablehlo::spot::Channels;
use litesmith_tensor::{Granularity, Quantization, Tensor};
use rustc_hash::FxHashMap;

use super::call::{Functions, Kind, Method, Scaling, calls, is_lifted};
use super::dialect::{Pair, QCAST, round};
use crate::constants;
use crate::pairs::{self, float_constant};
use crate::params::Format;

pub static INSERT_WEIGHT_PARAM: Pass =
    Pass::new("Mark the weights of the calls whose method is `weight_only_ptq` with their scales", run);

fn run(module: &mut Module, _: &Config, _: &mut Session) -> Result<()> {
    let (functions, mut marker) = (Functions::of(module), Marker::new(Pair::Lasting));
    let mut is_only_weights = FxHashMap::default();
    for call in calls(module) {
        let Some(method) = Method::of(module, call)?.filter(|method| method.kind == Kind::WeightsOnly) else {
            continue;
        };
        let Some(&value) = module.operands(call).get(method.weights) else { continue };
        // Where another op keeps the float constant, integers would only add to the size.
        let is_layer = |user: Op| is_lifted(module, user) || module.is(user, &QCAST);
        if *is_only_weights.entry(value).or_insert_with(|| module.users(value).all(is_layer)) {
            let scaling = method.scaling.unwrap_or(Scaling::Tensor);
            marker.mark_weights(module, call, method.weights, scaling, &functions)?;
        }
    }
    Ok(())
}

/// Gives all that want one constant on one scale the same pair.
pub(super) struct Marker {
    pair: Pair,
    marked: FxHashMap<(Value, Format, Granularity), Value>,
}

impl Marker {
    pub fn new(pair: Pair) -> Self {
        Self { pair, marked: FxHashMap::default() }
    }

    /// Marks an operand that is a constant, with a scale that has no zero point.
    pub fn mark_weights(
        &mut self,
        module: &mut Module,
        call: Op,
        index: usize,
        scaling: Scaling,
        functions: &Functions,
    ) -> Result<()> {
        let granularity = || match scaling {
            Scaling::Tensor => Ok(Granularity::Tensor),
            Scaling::Channels(Some(axis)) => {
                ensure!(
                    module.op(call).operand_type(index).rank().is_some_and(|rank| axis < rank),
                    "its weights have no axis {axis}"
                );
                Ok(Granularity::Axis(axis))
            }
            Scaling::Channels(None) => {
                let spot = functions.spot(module, call).ok_or_else(|| {
                    error!("its function is not one layer, so its method must name an axis")
                })?;
                Ok(Channels::of(module, spot.core)
                    .map_or(Granularity::Tensor, |channels| Granularity::Axis(channels.of_weights)))
            }
        };
        let granularity = granularity().map_err(|error| module.op(call).blame(error))?;
        self.mark(module, call, index, Format::weights(8, true), granularity)
    }

    /// Marks an operand that is a constant.
    pub fn mark(
        &mut self,
        module: &mut Module,
        op: Op,
        index: usize,
        format: Format,
        granularity: Granularity,
    ) -> Result<()> {
        let value = module.operand(op, index);
        let Some(data) = float_constant(module, value).filter(|data| !data.is_empty()) else { return Ok(()) };
        let rounded = match self.marked.get(&(value, format, granularity)) {
            Some(&rounded) => rounded,
            None => {
                let params = fit(&data, format, granularity).map_err(|error| module.op(op).blame(error))?;
                round(&mut pairs::after(module, value), value, params, self.pair)
            }
        };
        self.marked.insert((value, format, granularity), rounded);
        module.set_operand(op, index, rounded);
        Ok(())
    }
}

fn fit(data: &Tensor, format: Format, granularity: Granularity) -> Result<Quantization> {
    if format.narrow {
        return constants::fit(data, format, granularity);
    }
    let (range, has_extremes) = constants::range(data)?;
    ensure!(!has_extremes, "a constant of it holds masks, infinities or NaN");
    Ok(format.params(range.or_least(range.magnitude())))
}
