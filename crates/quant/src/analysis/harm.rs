//! The error at a model's outputs when one op rounds and all others compute in float.

use litesmith_ir::def::{QuantRule, traits};
use litesmith_ir::eval::{Evaluator, State};
use litesmith_ir::{Dataflow, Module, Op, Result, Value};
use litesmith_ops::BinaryFn;
use litesmith_tensor::{DType, Quantization, Tensor};
use litesmith_tfl::ops::AVERAGE_POOL_2D;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::twin::Twin;
use super::{Cause, Distribution};
use crate::calibration::Activation;
use crate::constants;
use crate::layer::{channel_count, compute};
use crate::quality::{OutputKind, Quality};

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
    pub cause: Cause,
    /// The values that the op's result took.
    pub distribution: Option<Distribution>,
}

/// An op that rounds its result, or has rounded weights.
struct Suspect {
    op: Op,
    result: Value,
    params: Option<&'static Quantization>,
    weights: Option<(usize, &'static Quantization)>,
}

struct Bench<'a> {
    twin: &'a Twin,
    evaluator: Evaluator,
    kinds: Vec<OutputKind>,
    calls: &'a [Vec<Tensor>],
    /// The results of each call with no rounding.
    exact: Vec<Vec<Tensor>>,
}

/// For each op of `function` that rounds, the worst first. The `calls` hold real numbers.
pub fn harms(quantized: &Module, function: Op, calls: &[Vec<Tensor>], scope: Scope) -> Result<Vec<Harm>> {
    let twin = Twin::new(quantized)?;
    let suspects: Vec<Suspect> =
        quantized.walk(function).into_iter().filter_map(|op| Suspect::new(&twin, op, scope)).collect();
    let mut seen: FxHashMap<Value, Activation> =
        suspects.iter().map(|suspect| (suspect.result, Activation::default())).collect();
    let mut bench = Bench {
        evaluator: Evaluator::new(&twin.module, function)?,
        kinds: OutputKind::of_results(quantized, &Dataflow::new(quantized), function),
        twin: &twin,
        calls,
        exact: Vec::new(),
    };
    bench.exact = bench.run(&mut |value, tensor| {
        if let Some((totals, Ok(values))) = seen.get_mut(&value).map(|totals| (totals, tensor.values())) {
            totals.add(&Activation::of(&values, channel_count(&twin.module, value).unwrap_or(1), true));
        }
    })?;
    let judge = |suspect: &Suspect| {
        let (noise, weight_share) = bench.trial(suspect)?;
        let activation = seen.get(&suspect.result).filter(|own| own.len() > 0);
        let input = twin.module.operands(suspect.op).first().and_then(|input| seen.get(input));
        let distribution = activation.map(|own| Distribution::new(own, suspect.params));
        Ok(Harm {
            op: suspect.op,
            noise,
            cause: Cause::find(activation.zip(suspect.params), weight_share, input),
            distribution,
        })
    };
    let mut harms = suspects.par_iter().map(judge).collect::<Result<Vec<_>>>()?;
    harms.sort_by(|a, b| b.noise.total_cmp(&a.noise));
    Ok(harms)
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

impl Suspect {
    fn new(twin: &Twin, op: Op, scope: Scope) -> Option<Self> {
        let module = &twin.module;
        let (def, &result) = (module.def(op), module.results(op).first().filter(|_| !module.is_erased(op))?);
        let only_moves =
            matches!(def.quant, QuantRule::SameScale | QuantRule::Lookup { .. }) && def != &AVERAGE_POOL_2D;
        let params = twin.params.get(&result).copied().filter(|_| !only_moves && !def.has(traits::CONSTANT));
        let weights = match def.quant {
            QuantRule::Affine { weights: index, .. } | QuantRule::Lookup { table: index }
                if scope == Scope::All =>
            {
                let value = module.operand(op, index);
                module.constant(value).and(twin.params.get(&value)).map(|&params| (index, params))
            }
            _ => None,
        };
        (params.is_some() || weights.is_some()).then_some(Self { op, result, params, weights })
    }
}

impl Bench<'_> {
    fn run(&self, observer: &mut dyn FnMut(Value, &mut Tensor)) -> Result<Vec<Vec<Tensor>>> {
        let mut state = State::default();
        self.calls
            .iter()
            .map(|inputs| self.evaluator.run_with(inputs.clone(), &mut state, observer))
            .collect()
    }

    /// The noise at the outputs, and the share of the noise at the op itself that comes from its weights.
    fn trial(&self, suspect: &Suspect) -> Result<(f64, f64)> {
        let op = self.twin.module.op(suspect.op);
        let mut operands: Vec<Tensor> = (0..op.operands().len())
            .map(|index| op.constant_operand(index).cloned().unwrap_or_else(Tensor::absent))
            .collect();
        if let Some((index, params)) = suspect.weights {
            operands[index] = compute(
                BinaryFn::Add,
                &[&operands[index], &rounding_noise(operands[index].shape(), params)?],
            )?;
        }
        let (meaning, mut local, mut fault) = (op.meaning()?, [0.0; 2], Ok(()));
        let mut disturb = |value: Value, tensor: &mut Tensor| {
            op.operands()
                .iter()
                .zip(&mut operands)
                .filter(|(own, _)| **own == value)
                .for_each(|(_, operand)| *operand = tensor.clone());
            if value == suspect.result && suspect.weights.is_some() {
                let exact = std::mem::replace(tensor, meaning.eval(&operands)?.swap_remove(0));
                local[0] += squared_distance(&exact, tensor)?;
            }
            if let Some(params) = suspect.params.filter(|_| value == suspect.result) {
                let exact = std::mem::replace(tensor, constants::rounded(tensor, params)?);
                local[1] += squared_distance(&exact, tensor)?;
            }
            Ok(())
        };
        let results = self.run(&mut |value, tensor| {
            fault = std::mem::replace(&mut fault, Ok(())).and_then(|()| disturb(value, tensor))
        })?;
        fault.map_err(|error: litesmith_ir::Error| op.blame(error))?;
        Ok((self.noise(&results)?, local[0] / (local[0] + local[1])))
    }

    fn noise(&self, results: &[Vec<Tensor>]) -> Result<f64> {
        let mut qualities: Vec<Quality> = self.kinds.iter().copied().map(Quality::new).collect();
        for (exact, results) in self.exact.iter().zip(results) {
            for ((exact, result), quality) in exact.iter().zip(results).zip(&mut qualities) {
                quality.add(exact, result)?;
            }
        }
        let worst_db = qualities.iter().map(Quality::snr_db).fold(f64::INFINITY, f64::min);
        Ok(10f64.powf(-worst_db / 10.0))
    }
}

/// Leaves out the places where either is not finite.
fn squared_distance(a: &Tensor, b: &Tensor) -> Result<f64> {
    let totals = Activation::of(&compute(BinaryFn::Sub, &[a, b])?.values()?, 1, false).channels;
    Ok(totals.squares[0].into())
}

/// Repeatable noise of up to half a step of `params`.
fn rounding_noise(shape: &[usize], params: &Quantization) -> Result<Tensor> {
    let mut state = 0u64;
    let bytes = Tensor::build_bytes(DType::I8, shape, |bytes| {
        for chunk in bytes.chunks_mut(4) {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            chunk.copy_from_slice(&state.to_be_bytes()[..chunk.len()]);
        }
    })?;
    let (scales, zero_points) =
        (params.scales.iter().map(|scale| scale / 256.0).collect(), vec![0; params.scales.len()]);
    Ok(Quantization {
        granularity: params.granularity,
        scales,
        zero_points,
        ..Quantization::per_tensor(8, true, 1.0, 0)
    }
    .dequantize(&bytes)?)
}
