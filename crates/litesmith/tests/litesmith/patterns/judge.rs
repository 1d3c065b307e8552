//! Running a case's passes on a changed program, and comparing its results before and after.

use std::collections::{BTreeSet, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};

use libtest_mimic::Failed;
use litesmith::opt::Options;
use litesmith_ir::def::traits;
use litesmith_ir::eval::{Evaluator, State};
use litesmith_ir::{Module, Op, Result, Type, Value, ensure, error};
use litesmith_tensor::{DType, Tensor};

use crate::passes::{self, Case, results};

const RUNS: u64 = 3;
/// Of about the size of float32's rounding.
const NUDGES: [f64; 4] = [-1e-6, 1e-6, -4e-6, 4e-6];
/// For results that are all zero, which leave a relative tolerance nothing.
const MIN_SLACK: f64 = 2e-6;
const MAX_MAGNITUDE: f64 = 1e20;

#[derive(PartialEq)]
pub enum Verdict {
    /// The change broke the program, or led it to infinity or NaN.
    Invalid,
    Right,
    /// The results differ, but do so too if the inputs move by a few last places.
    Rounding,
    /// The case says that its results cannot be compared.
    Unchecked,
    Refused,
    Wrong(String),
}

impl Verdict {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::Right => "right",
            Self::Rounding => "rounding",
            Self::Unchecked => "well formed, but not run",
            Self::Refused => "refused",
            Self::Wrong(_) => "wrong",
        }
    }
}

pub struct Outcome {
    pub verdict: Verdict,
    pub fired: BTreeSet<&'static str>,
}

/// One call of the program as it was before the passes.
struct Call {
    function: Op,
    inputs: Vec<Tensor>,
    expected: Vec<Tensor>,
}

pub fn judge(case: &Case, options: &Options, before: &Module) -> Outcome {
    let mut fired = BTreeSet::new();
    let attempt = || {
        let can_run = case.get("eval") != Some("no");
        let Ok(calls) = (if can_run { calls(case, before) } else { Ok(Vec::new()) }) else {
            return Verdict::Invalid;
        };
        let (mut after, mut session) = (before.clone(), options.session());
        session.explain();
        let outcome = options.transform(&mut after, &mut session, &mut |_, _| {});
        let explanations = session.explanations(&after).into_iter();
        fired.extend(explanations.filter(|own| own.reason.is_none()).map(|own| own.rewrite));
        match outcome {
            // A program that was not run may make no sense, and then no pass can leave it well formed.
            Err(error) if can_run && error.to_string().contains("after this pass") => {
                Verdict::Wrong(error.to_string())
            }
            Err(_) => Verdict::Refused,
            Ok(()) if can_run => compare(case, &calls, before, &after),
            Ok(()) => Verdict::Unchecked,
        }
    };
    let verdict = catch_unwind(AssertUnwindSafe(attempt)).unwrap_or(Verdict::Wrong("it panics".into()));
    Outcome { verdict, fired }
}

/// Fails for a program that is no fair test.
fn calls(case: &Case, module: &Module) -> Result<Vec<Call>> {
    let mut calls = Vec::new();
    for function in module.functions().into_iter().filter(|&function| module.is_public(function)) {
        for run in 0..RUNS {
            let inputs = results::inputs(case, module, function, run)?;
            check_values(module, function, &inputs)?;
            calls.push(Call { function, expected: results::results(module, function, &inputs)?, inputs });
        }
    }
    Ok(calls)
}

/// Every value must be of its declared type, and every result finite.
fn check_values(module: &Module, function: Op, inputs: &[Tensor]) -> Result<()> {
    let (mut is_as_declared, mut shapes) = (true, HashMap::new());
    let results = Evaluator::new(module, function)?.run_with(
        inputs.to_vec(),
        &mut State::default(),
        &mut |value, tensor| {
            let declared = module.ty(value);
            shapes.insert(value, tensor.shape().to_vec());
            is_as_declared &= declared.storage().is_none_or(|dtype| {
                dtype == tensor.dtype()
                    && declared.shape_is_compatible_with(Type::static_tensor(dtype, tensor.shape()))
            });
        },
    )?;
    ensure!(is_as_declared, "a type is stale");
    // The evaluator broadcasts for all dialects, but StableHLO's own ops do not.
    let is_strict =
        |&op: &Op| module.def(op).dialect() == "stablehlo" && module.def(op).has(traits::ELEMENTWISE);
    for op in module.walk(function).into_iter().filter(is_strict) {
        let shape_of = |&value: &Value| {
            module.constant(value).map(Tensor::shape).or(shapes.get(&value).map(Vec::as_slice))
        };
        let may_be_scalar = module.operands(op).len() == 3;
        let own = module
            .operands(op)
            .iter()
            .filter_map(shape_of)
            .filter(|shape| !(may_be_scalar && shape.is_empty()));
        ensure!(BTreeSet::from_iter(own).len() <= 1, "the shapes of an op's operands differ");
    }
    // It also convolves in groups, which LiteRT's kernel for three axes does not.
    for op in module.walk(function).into_iter().filter(|&op| module.def(op).name == "tfl.conv_3d") {
        let channels = shapes.get(&module.operand(op, 0)).and_then(|shape| shape.last());
        let taken = module.ty(module.operand(op, 1)).static_shape().map(|filter| filter[filter.len() - 2]);
        ensure!(channels.zip(taken).is_none_or(|(&channels, taken)| channels == taken), "it has groups");
    }
    // Most of LiteRT's kernels refuse a dynamic size of 0.
    let is_emptied = |(result, ty): (&Tensor, &Type)| result.is_empty() && ty.static_shape().is_none();
    ensure!(!results.iter().zip(module.function_type(function).1).any(is_emptied), "a dynamic size is 0");
    for result in results.iter().filter(|result| result.dtype().is_float()) {
        ensure!(result.to_f64s()?.iter().all(|value| value.abs() < MAX_MAGNITUDE), "a result is not finite");
    }
    Ok(())
}

fn compare(case: &Case, calls: &[Call], before: &Module, after: &Module) -> Verdict {
    // A case with a tolerance of its own has an approximation, which errs as much where a change leaves small results.
    let slack =
        coarsest_step(before).max(MIN_SLACK) + case.numbers("tolerance").map_or(0.0, |numbers| numbers[0]);
    for call in calls {
        let name = before.symbol_name(call.function).unwrap_or_default();
        let function = after.function(name).ok_or_else(|| error!("the function `{name}` is gone"));
        let actual = match function.and_then(|function| results::results(after, function, &call.inputs)) {
            Ok(actual) => actual,
            Err(error) => return Verdict::Wrong(format!("after the passes: {error}")),
        };
        // A pass may turn a quantized result into its stored integers.
        let real = |(result, ty): (Tensor, &Type)| match ty.quantization() {
            Some(params) if !result.dtype().is_float() => params.dequantize(&result).unwrap_or(result),
            _ => result,
        };
        let actual = Vec::from_iter(actual.into_iter().zip(before.function_type(call.function).1).map(real));
        if let Err(difference) = results::check_close(case, &call.expected, &actual, slack) {
            let is_unsteady =
                NUDGES.into_iter().any(|nudge| moves(case, call, before, nudge).unwrap_or(true));
            return if is_unsteady { Verdict::Rounding } else { Verdict::Wrong(difference.to_string()) };
        }
    }
    Verdict::Right
}

/// Two right implementations of a quantized op may round a tie to different sides.
fn coarsest_step(module: &Module) -> f64 {
    let results = module.all_ops().into_iter().flat_map(|op| module.results(op));
    let computed = results.filter(|&&value| module.constant(value).is_none());
    let steps =
        computed.filter_map(|&value| module.ty(value).quantization()).flat_map(|params| params.scales.iter());
    steps.copied().fold(0.0, f64::max)
}

/// Whether the results leave the tolerance when the float inputs grow by the share `nudge`.
fn moves(case: &Case, call: &Call, module: &Module, nudge: f64) -> Result<bool> {
    let nudged = |input: &Tensor| -> Result<Tensor> {
        if input.dtype() != DType::F32 {
            return Ok(input.clone());
        }
        let values: Vec<f64> = input.to_f64s()?.iter().map(|value| value * (1.0 + nudge)).collect();
        Ok(Tensor::from_f64s(input.dtype(), input.shape(), &values)?)
    };
    let inputs = call.inputs.iter().map(nudged).collect::<Result<Vec<_>>>()?;
    Ok(results::check_close(case, &call.expected, &results::results(module, call.function, &inputs)?, 0.0)
        .is_err())
}

/// A pass that is meant to change results stands in for a faulty one.
pub fn catches_a_wrong_result() -> Result<(), Failed> {
    let verdict_of = |pass: &str| -> Result<Verdict> {
        let text = format!(
            "// opt: {pass}\n\n// A layer.\n%x: f32[2, 32]\nreturn fully_connected(%x, f32[64, 32], none)\n"
        );
        let case = Case::all(&text).remove(0);
        let options = Options::parse(&case.arguments())?;
        Ok(judge(&case, &options, &passes::parse(&case, &options)?).verdict)
    };
    assert!(verdict_of("-tfl-optimize")? == Verdict::Right);
    assert!(matches!(verdict_of("-tfl-prepare-quantize-dynamic-range -tfl-quantize")?, Verdict::Wrong(_)));
    Ok(())
}
