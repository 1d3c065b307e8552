//! Checking that passes leave a function's results as they were.

use litesmith_ir::eval::Evaluator;
use litesmith_ir::{DYNAMIC, Module, Op, Result, Type, ensure, error};
use litesmith_tensor::{DType, Tensor};

use super::case::Case;

const RUNS: u64 = 3;

pub fn compare(case: &Case, before: &Module, after: &Module) -> Result<()> {
    if case.get("eval") == Some("no") {
        return Ok(());
    }
    for function in before.functions().into_iter().filter(|&function| before.is_public(function)) {
        let name = before.symbol_name(function).unwrap();
        let changed = after.function(name).ok_or_else(|| error!("the function `{name}` is gone"))?;
        for run in 0..RUNS {
            let inputs = inputs(case, before, function, run)?;
            let expected = results(before, function, &inputs)
                .map_err(|error| error.context("before the passes").help("see `range:` and `eval: no`"))?;
            let actual =
                results(after, changed, &inputs).map_err(|error| error.context("after the passes"))?;
            check_close(case, &expected, &actual, 0.0).map_err(|error| error.context(format!("`{name}`")))?;
        }
    }
    Ok(())
}

/// The inputs of the call with the number `run`.
pub fn inputs(case: &Case, module: &Module, function: Op, run: u64) -> Result<Vec<Tensor>> {
    let types = module.function_type(function).0.iter().zip(100 * run..);
    types.map(|(&ty, seed)| input(case, ty, seed)).collect()
}

/// Floats may differ by the case's tolerance, and by `slack` on top of that.
pub fn check_close(case: &Case, expected: &[Tensor], actual: &[Tensor], slack: f64) -> Result<()> {
    ensure!(expected.len() == actual.len(), "there are {} results", actual.len());
    let tolerance = case.numbers("tolerance").map_or(1e-4, |numbers| numbers[0]);
    for (index, (expected, actual)) in expected.iter().zip(actual).enumerate() {
        ensure!(
            are_close(expected, actual, tolerance, slack)?,
            "result {index} was {expected:?}, and is {actual:?}"
        );
    }
    Ok(())
}

/// Values from `low` to `high`, both included for integers.
pub fn seeded(dtype: DType, shape: &[usize], (low, high): (f64, f64), seed: u64) -> Result<Tensor> {
    let mut state = seed.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let mut next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let unit = (state >> 40) as f64 / f64::from(1 << 24);
        if dtype.is_float() { low + unit * (high - low) } else { (low + unit * (high + 1.0 - low)).floor() }
    };
    let values: Vec<_> = (0..shape.iter().product()).map(|_| next()).collect();
    Ok(Tensor::from_f64s(dtype, shape, &values)?)
}

fn input(case: &Case, ty: Type, seed: u64) -> Result<Tensor> {
    let (dtype, shape) = ty
        .storage()
        .zip(ty.shape())
        .ok_or_else(|| error!("no input can be made for {ty}").help("see `eval: no`"))?;
    let dynamic = case.numbers("dynamic").map_or(2, |numbers| numbers[0] as usize);
    let shape: Vec<_> =
        shape.iter().map(|&size| if size == DYNAMIC { dynamic } else { size as usize }).collect();
    let range = match (ty.quantization(), case.numbers("range")) {
        (Some(parameters), _) => (parameters.min as f64, parameters.max as f64),
        (None, Some(range)) => (range[0], range[1]),
        (None, None) if dtype.is_float() => (-8.0, 8.0),
        (None, None) => (0.0, 1.0),
    };
    seeded(dtype, &shape, range, seed)
}

/// Quantized results come as the real numbers that they stand for.
pub fn results(module: &Module, function: Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let results = Evaluator::new(module, function)?.run(inputs.to_vec())?;
    let real = |(result, ty): (Tensor, &Type)| match ty.quantization() {
        Some(parameters) => Ok(parameters.dequantize(&result)?),
        None => Ok(result),
    };
    results.into_iter().zip(module.function_type(function).1).map(real).collect()
}

fn are_close(expected: &Tensor, actual: &Tensor, tolerance: f64, slack: f64) -> Result<bool> {
    if !expected.dtype().is_float()
        || (expected.dtype(), expected.shape()) != (actual.dtype(), actual.shape())
    {
        return Ok(expected == actual);
    }
    let (expected, actual) = (expected.to_f64s()?, actual.to_f64s()?);
    let largest = expected
        .iter()
        .filter(|value| value.is_finite())
        .fold(0.0, |largest, value| value.abs().max(largest));
    let is_close = |(a, b): (&f64, f64)| {
        *a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * largest + slack
    };
    Ok(expected.iter().zip(actual).all(is_close))
}
