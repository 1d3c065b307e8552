//! Running a float twin with some of its ops rounding, and measuring what its outputs lose.

use litesmith_ir::eval::{Evaluator, Observer, State};
use litesmith_ir::{Dataflow, Module, Op, Result, Value};
use litesmith_tensor::Tensor;

use super::rounding::{OwnError, Rounder, Suspect};
use super::twin::Twin;
use crate::quality::{OutputKind, Quality};

pub(super) struct Bench<'a> {
    pub module: &'a Module,
    pub function: Op,
    pub calls: &'a [Vec<Tensor>],
    /// The elements that a call computes, on its way and as results.
    pub elements_in_a_call: usize,
    evaluator: Evaluator,
    kinds: Vec<OutputKind>,
    /// The results of each call with no rounding.
    exact: Vec<Vec<Tensor>>,
}

/// What one op's rounding does.
pub(super) struct Finding {
    /// The ratio of noise to signal at the outputs, in power.
    pub noise: f64,
    pub is_estimate: bool,
    pub own_error: OwnError,
}

impl<'a> Bench<'a> {
    /// `observer` sees the run with no rounding.
    pub fn new(
        quantized: &Module,
        twin: &'a Twin,
        function: Op,
        calls: &'a [Vec<Tensor>],
        observer: &mut Observer,
    ) -> Result<Self> {
        let mut bench = Self {
            module: &twin.module,
            function,
            calls,
            elements_in_a_call: 0,
            evaluator: Evaluator::new(&twin.module, function)?,
            kinds: OutputKind::of_results(quantized, &Dataflow::new(quantized), function),
            exact: Vec::new(),
        };
        let mut elements = 0usize;
        bench.exact = bench.run(&mut |value, tensor| {
            elements = elements.saturating_add(tensor.len());
            observer(value, tensor);
            Ok(())
        })?;
        bench.elements_in_a_call = elements / calls.len().max(1);
        Ok(bench)
    }

    /// One call, with an observer that may fail.
    pub fn call(
        &self,
        inputs: &[Tensor],
        state: &mut State,
        observer: &mut dyn FnMut(Value, &mut Tensor) -> Result<()>,
    ) -> Result<Vec<Tensor>> {
        let mut outcome = Ok(());
        let results = self.evaluator.run_with(inputs.to_vec(), state, &mut |value, tensor| {
            if outcome.is_ok() {
                outcome = observer(value, tensor);
            }
        });
        outcome.and(results)
    }

    fn run(&self, observer: &mut dyn FnMut(Value, &mut Tensor) -> Result<()>) -> Result<Vec<Vec<Tensor>>> {
        let mut state = State::default();
        self.calls.iter().map(|inputs| self.call(inputs, &mut state, observer)).collect()
    }

    /// A run in which only `suspect` rounds.
    pub fn measure(&self, suspect: &Suspect) -> Result<Finding> {
        let mut rounder = Rounder::new(self.module, std::slice::from_ref(suspect))?;
        let noise = self.worst_noise(&mut rounder)?;
        Ok(Finding { noise, is_estimate: false, own_error: rounder.own_error(suspect.result) })
    }

    /// The noise when all of `suspects` round.
    pub fn noise_of(&self, suspects: &[Suspect]) -> Result<f64> {
        self.worst_noise(&mut Rounder::new(self.module, suspects)?)
    }

    fn worst_noise(&self, rounder: &mut Rounder) -> Result<f64> {
        let results = self.run(&mut |value, tensor| rounder.observe(value, tensor))?;
        Ok(self.noise_at_outputs(&results)?.into_iter().fold(0.0, f64::max))
    }

    /// The ratio of noise to signal at each output, given the `results` of all calls.
    pub fn noise_at_outputs(&self, results: &[Vec<Tensor>]) -> Result<Vec<f64>> {
        let mut qualities: Vec<Quality> = self.kinds.iter().copied().map(Quality::new).collect();
        for (exact, results) in self.exact.iter().zip(results) {
            for ((exact, result), quality) in exact.iter().zip(results).zip(&mut qualities) {
                quality.add(exact, result)?;
            }
        }
        Ok(qualities.iter().map(|quality| 10f64.powf(-quality.snr_db() / 10.0)).collect())
    }
}
