//! `--verify`: runs the graph as it was read and the file as it was written, and compares their outputs.

use std::collections::HashMap;
use std::fmt;

use litesmith_ir::eval::State;
use litesmith_ir::{Dataflow, Diagnostic, Error, Module, Op, Result, Signature, Value, ensure, error};
use litesmith_quant::Quality;
use litesmith_tensor::Tensor;
use litesmith_tfl::ops::{MULTINOMIAL, RANDOM_STANDARD_NORMAL, RANDOM_UNIFORM, SHAPE};

use crate::callable::Callable;
use crate::options::ConvertOptions;
use crate::samples::{Samples, seeded};

/// Reordered float32 sums stay above 100 dB; a wrong rewrite seldom reaches 40.
const MIN_FLOAT_DB: f64 = 60.0;
const MAX_SAMPLES: usize = 32;
const SEEDED_CALLS: u64 = 3;

/// How close one output of the written file comes to the source's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutputCheck {
    pub signature: Option<String>,
    pub name: String,
    /// The signal-to-noise ratio: infinite for equal results, and minus infinity if a NaN or an infinity differs.
    pub snr_db: f64,
    /// For integers, booleans and strings: the share of the values that are equal.
    pub agreement: Option<f64>,
}

impl fmt::Display for OutputCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "output `{}`", self.name.escape_debug())?;
        self.signature.iter().try_for_each(|key| write!(f, " of `{}`", key.escape_debug()))?;
        match self.agreement {
            _ if self.snr_db == f64::INFINITY => write!(f, ": exact"),
            Some(share) => write!(f, ": {:.1}% of its values are right", 100.0 * share),
            None => write!(f, ": {:.1} dB", self.snr_db),
        }
    }
}

/// With `is_quantized`, results are meant to change, and only their figures are given.
pub(super) fn compare(
    source: &Module,
    written: &Module,
    options: &ConvertOptions,
    is_quantized: bool,
    remarks: &mut Vec<Diagnostic>,
) -> Result<Vec<OutputCheck>> {
    let pairs = pair_signatures(source, written)?;
    let samples = samples_of(&pairs, options)?;
    if samples.iter().any(Option::is_none) {
        seeded::check_affordable(written)?;
    }
    let flow = Dataflow::new(written);
    let is_data = |value| written.defining_op(value).is_none_or(|op| !written.is(op, &SHAPE));
    let random = flow.downstream(results_where(written, |op| is_random(written, op)), is_data);
    let coarse_values = coarse(written);
    let gains_rounding = coarse_values.len() > coarse(source).len();
    let rounded = flow.downstream(coarse_values.into_iter().filter(|_| gains_rounding), is_data);

    let (mut checks, mut changes) = (Vec::new(), Vec::new());
    let mut states = [State::default(), State::default()];
    for (pair, samples) in pairs.iter().zip(samples) {
        let mut qualities = pair.written.qualities(written, &flow);
        for inputs in pair.calls(samples)? {
            pair.call(&inputs, &mut states, &mut qualities)?;
        }
        let results =
            written.body(pair.written.signature.function).map_or(&[][..], |body| written.yielded(body));
        let signature = &pair.source.signature;
        for ((name, quality), result) in signature.output_names().into_iter().zip(qualities).zip(results) {
            let snr_db = if is_quantized { quality.snr_db() } else { quality.plain_snr_db() };
            let check = OutputCheck {
                signature: signature.key.clone(),
                name,
                snr_db,
                agreement: quality.agreement(),
            };
            let min_db = if quality.is_float() { MIN_FLOAT_DB } else { f64::INFINITY };
            if random.contains(result) {
                let name = check.name.escape_debug();
                remarks.push(Diagnostic::warning(format!(
                    "the output `{name}` depends on random numbers, so it may differ from the source's"
                )));
            } else if !is_quantized && !rounded.contains(result) && snr_db < min_db {
                changes.push(changed(&check));
            }
            checks.push(check);
        }
    }
    Error::collect(changes)?;
    Ok(checks)
}

fn changed(check: &OutputCheck) -> Error {
    error!("the conversion changed a result, so no file was written: {check}")
        .help("`--explain` names each optimization that was applied; convert again with `--disable NAME` to find the one at fault")
}

fn results_where(module: &Module, is_chosen: impl Fn(Op) -> bool) -> Vec<Value> {
    module
        .all_ops()
        .into_iter()
        .filter(|&op| is_chosen(op))
        .flat_map(|op| module.results(op))
        .copied()
        .collect()
}

fn is_random(module: &Module, op: Op) -> bool {
    [&RANDOM_UNIFORM, &RANDOM_STANDARD_NORMAL, &MULTINOMIAL].contains(&module.def(op))
}

/// The values that are quantized or half floats. Where their number grows, what depends on them is meant to change.
fn coarse(module: &Module) -> Vec<Value> {
    let mut values = results_where(module, |_| true);
    values.retain(|&value| {
        let ty = module.ty(value);
        ty.quantization().is_some() || ty.dtype().is_some_and(|dtype| dtype.is_float() && dtype.size() == 2)
    });
    values
}

/// One signature of both models.
struct Pair {
    source: Callable,
    written: Callable,
}

fn pair_signatures(source: &Module, written: &Module) -> Result<Vec<Pair>> {
    let converted = Signature::all(written);
    let by_key: HashMap<&str, &Signature> =
        converted.iter().rev().flat_map(|twin| twin.keys().map(move |key| (key, twin))).collect();
    let mut originals = Signature::all(source);
    // Keras's copy of `serving_default` is not written.
    if converted.len() == 1 && originals.len() > 1 {
        originals.retain(|signature| signature.keys().any(|key| by_key.contains_key(key)));
        ensure!(!originals.is_empty(), "the written file has none of the source's signatures");
    }
    let twin_of = |(position, signature): (usize, &Signature)| {
        let named = signature.keys().find_map(|key| by_key.get(key).copied());
        let twin =
            named.or(converted.get(position)).ok_or_else(|| error!("the written file lacks a signature"))?;
        // Thousands of signatures may share one function, whose keys are not needed here.
        let (inputs, outputs) = (twin.inputs.clone(), twin.outputs.clone());
        Ok(Signature { function: twin.function, key: None, aliases: Vec::new(), inputs, outputs })
    };
    let twins = originals.iter().enumerate().map(twin_of).collect::<Result<_>>()?;
    let callables = |module, signatures| {
        Callable::for_each(module, signatures).map_err(|error| error.context("cannot verify"))
    };
    let pairs = callables(source, originals)?.into_iter().zip(callables(written, twins)?);
    Ok(pairs.map(|(source, written)| Pair { source, written }).collect())
}

/// The samples of each pair. Those that fit only some signatures leave the others to made-up inputs.
fn samples_of(pairs: &[Pair], options: &ConvertOptions) -> Result<Vec<Option<Samples>>> {
    let found: Vec<_> =
        pairs.iter().map(|pair| options.quantize.calibration.samples_for(&pair.signature())).collect();
    if found.iter().any(|samples| matches!(samples, Ok(Some(_)))) {
        return Ok(found.into_iter().map(|samples| samples.ok().flatten()).collect());
    }
    found.into_iter().collect()
}

impl Pair {
    /// With the source's types and the written file's shapes.
    fn signature(&self) -> Signature {
        let mut signature = self.source.signature.clone();
        for (input, fixed) in signature.inputs.iter_mut().zip(&self.written.signature.inputs) {
            input.ty = fixed.ty.with_element(input.ty.element());
        }
        signature
    }

    /// The inputs of each call.
    fn calls(&self, samples: Option<Samples>) -> Result<Vec<Vec<Tensor>>> {
        if let Some(samples) = samples {
            let indices = (0..samples.len()).step_by(samples.len().div_ceil(MAX_SAMPLES));
            return indices.map(|index| samples.get(index)).collect();
        }
        let signature = self.signature();
        // Which sizes a model takes for its dynamic dimensions shows only by trying.
        let trial = |sizes| self.source.call(&seeded::inputs(&signature, sizes, 0)?, &mut State::default());
        let sizes = seeded::SIZES.into_iter().find(|&sizes| trial(sizes).is_ok()).unwrap_or(seeded::SIZES[0]);
        trial(sizes).map_err(|error| {
            error
                .context("cannot verify, as the source fails on made-up inputs")
                .help("give real ones with `--calibration`")
        })?;
        (0..SEEDED_CALLS).map(|seed| seeded::inputs(&signature, sizes, seed)).collect()
    }

    fn call(&self, inputs: &[Tensor], states: &mut [State; 2], qualities: &mut [Quality]) -> Result<()> {
        let expected = self.source.call(inputs, &mut states[0]);
        let expected = expected.map_err(|error| error.context("cannot verify, as the source fails"))?;
        let actual = self.written.call(inputs, &mut states[1]);
        let actual = actual.map_err(|error| error.context("the written file fails"))?;
        ensure!(
            expected.len() == actual.len(),
            "the written file has {} outputs, not {}",
            actual.len(),
            expected.len()
        );
        for (position, quality) in qualities.iter_mut().enumerate() {
            let name = || format!("output `{}`", self.source.signature.outputs[position].name(position));
            quality.add(&expected[position], &actual[position]).map_err(|error| error.context(name()))?;
        }
        Ok(())
    }
}
