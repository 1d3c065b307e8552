//! The error at a model's outputs when one op rounds and all others compute in float.
//!
//! To measure that takes a run of the whole model for each op. So that the time grows only with the model, one sweep
//! estimates it for all ops, a few runs correct the estimates group by group, and only the worst ops are measured.

use litesmith_ir::def::QuantRule;
use litesmith_ir::{Module, Op, Result, Value};
use litesmith_tensor::Tensor;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::bench::{Bench, Finding};
use super::groups::Groups;
use super::rounding::Suspect;
use super::twin::Twin;
use super::{Cause, Distribution, sweep};
use crate::calibration::Activation;
use crate::layer::channel_count;

/// So many of the worst ops are measured after the sweep, and as many again a few times as its estimates improve.
const MEASURED_AT_A_TIME: usize = 4;
const LATER_MEASUREMENTS: usize = 3;
/// To measure up to this many ops one by one takes no longer than to estimate them.
const MAX_ALL_MEASURED: usize = 36;

/// Which rounding counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Activations,
    /// The weights' errors are not in the model, so noise of their size stands in for them.
    All,
}

pub struct Harm {
    pub op: Op,
    /// The ratio of noise to signal, in power, at the output where it is largest.
    pub noise: f64,
    /// Whether `noise` comes from the sweep, and not from a run in which only this op rounds.
    pub is_estimate: bool,
    pub cause: Cause,
    /// The values that the op's result took.
    pub distribution: Option<Distribution>,
}

/// For each op of `function` that rounds, the worst first. The `calls` hold real numbers.
pub fn harms(quantized: &Module, function: Op, calls: &[Vec<Tensor>], scope: Scope) -> Result<Vec<Harm>> {
    let twin = Twin::new(quantized)?;
    let suspects: Vec<Suspect> =
        quantized.walk(function).into_iter().filter_map(|op| Suspect::new(&twin, op, scope)).collect();
    let mut seen: FxHashMap<Value, Activation> =
        suspects.iter().map(|suspect| (suspect.result, Activation::default())).collect();
    let bench = Bench::new(quantized, &twin, function, calls, &mut |value, tensor| {
        if let Some((totals, Ok(values))) = seen.get_mut(&value).map(|totals| (totals, tensor.values())) {
            totals.add(&Activation::of(&values, channel_count(&twin.module, value).unwrap_or(1), true));
        }
    })?;
    let findings = if suspects.len() <= MAX_ALL_MEASURED {
        suspects.par_iter().map(|suspect| bench.measure(suspect)).collect::<Result<_>>()?
    } else {
        estimate(&bench, &suspects)?
    };
    let harm = |(suspect, finding): (&Suspect, Finding)| {
        let activation = seen.get(&suspect.result).filter(|own| own.len() > 0);
        let input = twin.module.operands(suspect.op).first().and_then(|input| seen.get(input));
        Harm {
            op: suspect.op,
            noise: finding.noise,
            is_estimate: finding.is_estimate,
            cause: Cause::find(activation.zip(suspect.params), finding.own_error.weight_share(), input),
            distribution: activation.map(|own| Distribution::new(own, suspect.params)),
        }
    };
    let mut harms: Vec<Harm> = suspects.iter().zip(findings).map(harm).collect();
    harms.sort_by(|a, b| b.noise.total_cmp(&a.noise));
    Ok(harms)
}

/// One finding for each suspect, from a number of runs that does not depend on how many they are.
fn estimate(bench: &Bench, suspects: &[Suspect]) -> Result<Vec<Finding>> {
    let mut findings = sweep::estimate(bench, suspects)?;
    let swept: Vec<f64> = findings.iter().map(|finding| finding.noise).collect();
    // A very harmful op would drown the others of its groups, so the worst are measured first and left out of them.
    measure_worst(bench, suspects, &mut findings)?;
    let groups = Groups::measure(bench, suspects, &still_estimated(&findings))?;
    groups.fit(&swept, &mut findings);
    for _ in 0..LATER_MEASUREMENTS {
        measure_worst(bench, suspects, &mut findings)?;
        groups.fit(&swept, &mut findings);
    }
    Ok(findings)
}

fn still_estimated(findings: &[Finding]) -> Vec<usize> {
    (0..findings.len()).filter(|&index| findings[index].is_estimate).collect()
}

/// Replaces the worst estimates by measurements.
fn measure_worst(bench: &Bench, suspects: &[Suspect], findings: &mut [Finding]) -> Result<()> {
    let mut worst = still_estimated(findings);
    worst.sort_by(|&a, &b| findings[b].noise.total_cmp(&findings[a].noise));
    worst.truncate(MEASURED_AT_A_TIME);
    let measured =
        worst.par_iter().map(|&index| bench.measure(&suspects[index])).collect::<Result<Vec<_>>>()?;
    for (index, finding) in worst.into_iter().zip(measured) {
        findings[index] = finding;
    }
    Ok(())
}

/// The ops that must all have more bits for the result of `op` to have more: itself, and the users of
/// that result, also behind ops that only move it.
pub fn sharing_params(quantized: &Module, op: Op) -> Vec<Op> {
    let (mut ops, mut seen, mut next) = (vec![op], FxHashSet::default(), 0);
    while let Some(&current) = ops.get(next) {
        if next == 0 || quantized.def(current).quant == QuantRule::SameScale {
            ops.extend(
                quantized
                    .results(current)
                    .iter()
                    .flat_map(|&result| quantized.users(result))
                    .filter(|&user| seen.insert(user)),
            );
        }
        next += 1;
    }
    ops
}
