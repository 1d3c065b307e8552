//! Evaluating a layer whose meaning gives its new states after its outputs.

use litesmith_ir::eval::control;
use litesmith_ir::{Fact, Meaning, OpRef, Result, Value};
use litesmith_ops::control::Planned;
use litesmith_tensor::{Quantization, Tensor};

use crate::builtin::Builtin;

/// The layer as its op's `meaning`: without the states.
pub struct Outputs<M> {
    layer: M,
    states: usize,
}

impl<M> Outputs<M> {
    pub fn of(op: OpRef, layer: M) -> Self {
        Self { layer, states: Builtin::states_of(op.def()).len() }
    }

    fn cut<T>(&self, mut results: Vec<T>) -> Vec<T> {
        results.truncate(results.len() - self.states);
        results
    }
}

impl<M: Meaning> Meaning for Outputs<M> {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        Ok(self.cut(self.layer.infer(inputs)?))
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(self.cut(self.layer.eval(inputs)?))
    }
}

/// A layer that is computed in float, between its stored operands and results.
struct InFloat<M> {
    layer: M,
    operands: Vec<Option<&'static Quantization>>,
    results: Vec<Option<&'static Quantization>>,
}

impl<M: Meaning> Meaning for InFloat<M> {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        self.layer.infer(inputs)
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let convert = |tensors: &[Tensor],
                       all: &[Option<&Quantization>],
                       by: fn(&Quantization, &Tensor) -> _| {
            let one =
                |(tensor, own): (&Tensor, &Option<_>)| own.map_or(Ok(tensor.clone()), |own| by(own, tensor));
            tensors.iter().zip(all).map(one).collect::<Result<Vec<_>, litesmith_tensor::Error>>()
        };
        let real = self.layer.eval(&convert(inputs, &self.operands, Quantization::dequantize)?)?;
        Ok(convert(&real, &self.results, Quantization::quantize)?)
    }
}

/// As [`keeping_stored_state`], for a layer that works on real numbers.
pub fn keeping_state(op: OpRef, layer: impl Meaning + 'static) -> Planned {
    let parameters = |values: &[Value]| -> Vec<Option<&'static Quantization>> {
        values.iter().map(|&value| op.module.ty(value).quantization()).collect()
    };
    let (operands, mut results) = (parameters(op.operands()), parameters(op.results()));
    results.extend(Builtin::states_of(op.def()).iter().map(|&state| operands[state]));
    keeping_stored_state(op, InFloat { layer, operands, results })
}

/// The layer as its op's `control`. A state that starts as a constant lasts from call to call; one that
/// an op computes starts afresh.
pub fn keeping_stored_state(op: OpRef, layer: impl Meaning + 'static) -> Planned {
    let states = Builtin::states_of(op.def());
    let key = |&state: &usize| {
        let start = crate::quantfork::without_statistics(op.module, op.operands()[state]);
        op.module
            .defining_op(start)
            .filter(|&producer| super::is_stored(op.module.def(producer)))
            .map(|_| format!("state {state} of op {}", op.id.index()))
    };
    let keys: Vec<_> = states.iter().map(key).collect();
    control(move |mut inputs, run| {
        for (&state, key) in states.iter().zip(&keys) {
            if let Some(kept) = key.as_ref().and_then(|key| run.state.get(key)) {
                inputs[state] = kept.clone();
            }
        }
        let mut outputs = layer.eval(&inputs)?;
        let new_states = outputs.split_off(outputs.len() - states.len());
        run.state.extend(keys.iter().zip(new_states).filter_map(|(key, state)| Some((key.clone()?, state))));
        Ok(outputs)
    })
}
