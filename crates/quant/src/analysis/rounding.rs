//! Making chosen ops of a float twin round as they do in the quantized model.

use litesmith_ir::def::{QuantRule, traits};
use litesmith_ir::{Meaning, Module, Op, Result, Value};
use litesmith_ops::BinaryFn;
use litesmith_tensor::{DType, Quantization, Tensor};
use litesmith_tfl::ops::AVERAGE_POOL_2D;
use rustc_hash::FxHashMap;

use super::Scope;
use super::twin::Twin;
use crate::calibration::Activation;
use crate::constants;
use crate::layer::compute;

/// An op that rounds its result, or has rounded weights.
#[derive(Clone, Copy)]
pub(super) struct Suspect {
    pub op: Op,
    pub result: Value,
    pub params: Option<&'static Quantization>,
    weights: Option<(usize, &'static Quantization)>,
}

/// The error that an op adds to its own result, as sums of squares over `count` elements.
#[derive(Clone, Copy, Default)]
pub(super) struct OwnError {
    from_weights: f64,
    from_result: f64,
    count: usize,
}

/// An observer for the evaluator, which rounds the results of some suspects.
pub(super) struct Rounder<'a> {
    module: &'a Module,
    /// By their results.
    suspects: FxHashMap<Value, Active<'a>>,
    /// The operands of the ops that are computed again with noisy weights.
    operands: FxHashMap<Value, Held>,
}

struct Active<'a> {
    suspect: &'a Suspect,
    noisy: Option<NoisyOp>,
    error: OwnError,
}

/// An op with noise on its weights.
struct NoisyOp {
    meaning: Box<dyn Meaning>,
    /// For each operand that is a constant.
    constants: Vec<Option<Tensor>>,
}

#[derive(Default)]
struct Held {
    latest: Option<Tensor>,
    /// The op that reads it last, if it may be dropped then.
    last_reader: Option<Op>,
}

impl Suspect {
    pub fn new(twin: &Twin, op: Op, scope: Scope) -> Option<Self> {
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

impl OwnError {
    /// The mean square for one element.
    pub fn power(&self) -> f64 {
        (self.from_weights + self.from_result) / self.count.max(1) as f64
    }

    pub fn weight_share(&self) -> f64 {
        self.from_weights / (self.from_weights + self.from_result)
    }
}

impl<'a> Rounder<'a> {
    /// `suspects` are in the order in which they run.
    pub fn new(module: &'a Module, suspects: &'a [Suspect]) -> Result<Self> {
        let mut rounder = Self { module, suspects: FxHashMap::default(), operands: FxHashMap::default() };
        for suspect in suspects {
            let noisy = suspect.weights.map(|weights| rounder.with_noisy_weights(suspect.op, weights));
            let active = Active { suspect, noisy: noisy.transpose()?, error: OwnError::default() };
            rounder.suspects.insert(suspect.result, active);
        }
        Ok(rounder)
    }

    fn with_noisy_weights(&mut self, op: Op, (index, params): (usize, &Quantization)) -> Result<NoisyOp> {
        let (module, mut constants) = (self.module, Vec::new());
        for (position, &operand) in module.operands(op).iter().enumerate() {
            let absent = || module.ty(operand).is_none().then(Tensor::absent);
            let constant = module.constant(operand).cloned().or_else(absent);
            if constant.is_none() {
                // A loop reads what comes from around it in every turn.
                let is_read_once = module.home_of(operand) == module.home_of(module.results(op)[0]);
                self.operands.entry(operand).or_default().last_reader = is_read_once.then_some(op);
            }
            constants.push(match constant {
                Some(weights) if position == index => {
                    Some(compute(BinaryFn::Add, &[&weights, &rounding_noise(weights.shape(), params)?])?)
                }
                other => other,
            });
        }
        Ok(NoisyOp { meaning: module.op(op).meaning()?, constants })
    }

    pub fn observe(&mut self, value: Value, tensor: &mut Tensor) -> Result<()> {
        if let Some(active) = self.suspects.get_mut(&value) {
            let op = self.module.op(active.suspect.op);
            active.round(op.operands(), &self.operands, tensor).map_err(|error| op.blame(error))?;
            for operand in op.operands() {
                let spent = self.operands.get_mut(operand).filter(|held| held.last_reader == Some(op.id));
                spent.into_iter().for_each(|held| held.latest = None);
            }
        }
        if let Some(held) = self.operands.get_mut(&value) {
            held.latest = Some(tensor.clone());
        }
        Ok(())
    }

    /// What the op that gives `value` has added so far.
    pub fn own_error(&self, value: Value) -> OwnError {
        self.suspects.get(&value).map(|active| active.error).unwrap_or_default()
    }
}

impl Active<'_> {
    fn round(
        &mut self,
        operands: &[Value],
        held: &FxHashMap<Value, Held>,
        result: &mut Tensor,
    ) -> Result<()> {
        if let Some(NoisyOp { meaning, constants }) = &self.noisy {
            let tensor_of = |(operand, constant): (&Value, &Option<Tensor>)| {
                constant.clone().or_else(|| held.get(operand)?.latest.clone()).unwrap_or_else(Tensor::absent)
            };
            let inputs: Vec<Tensor> = operands.iter().zip(constants).map(tensor_of).collect();
            let exact = std::mem::replace(result, meaning.eval(&inputs)?.swap_remove(0));
            self.error.from_weights += squared_distance(&exact, result)?;
        }
        if let Some(params) = self.suspect.params {
            let exact = std::mem::replace(result, constants::rounded(result, params)?);
            self.error.from_result += squared_distance(&exact, result)?;
        }
        self.error.count += result.len();
        Ok(())
    }
}

/// Leaves out the places where either is not finite.
pub(super) fn squared_distance(a: &Tensor, b: &Tensor) -> Result<f64> {
    energy(&compute(BinaryFn::Sub, &[a, b])?)
}

/// The sum of the squares of the ordinary values.
pub(super) fn energy(tensor: &Tensor) -> Result<f64> {
    Ok(Activation::of(&tensor.values()?, 1, false).channels.squares[0].into())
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
