//! Constant folding: computing an op's results at conversion time, when that is worth it.

use std::sync::Arc;

use litesmith_tensor::{DType, Shape, Tensor, check_rank, element_count};

use super::{Fact, Meaning};
use crate::def::{Effect, traits};
use crate::dialects::arith;
use crate::{Module, Op, OpRef, Place, Result, Value, attrs, ensure};

/// A result up to this size is computed at once.
const SMALL_BYTES: usize = 16 << 10;
/// A result up to this size may be stored whatever it came from. A mel filter bank is one.
const MAX_FREELY_STORED_BYTES: usize = 256 << 10;
/// How much larger than its sources a result may get before we do not even follow it.
const MAX_GROWTH_BYTES: usize = 256 << 20;

/// What is known of the results of an op that has a meaning, with their data where it follows.
pub(crate) fn infer(op: OpRef, inputs: &[Fact]) -> Result<Vec<Fact>> {
    let meaning = op.meaning()?;
    let mut results = meaning.infer(inputs)?;
    results.iter().filter_map(Fact::rank).try_for_each(check_rank)?;
    let declared = op.results().len();
    ensure!(
        declared == 0 || declared == results.len(),
        "it has {declared} results, but gives {}",
        results.len()
    );
    if op.module.effect(op.id) != Effect::Pure || op.def().has(traits::NEVER_FOLDS) {
        results.iter_mut().for_each(|fact| *fact = fact.like(fact.dtype));
    } else if results.iter().any(|fact| fact.constant.is_none())
        && !op.is_quantized()
        && let Some(operands) = inputs.iter().map(|fact| fact.constant.clone()).collect::<Option<Vec<_>>>()
        // An op that fails here fails at run time too, but only if it is ever reached.
        && let Some(tensors) = compute(op, meaning.into(), operands, &results)
    {
        results = tensors.into_iter().map(Fact::from).collect();
    }
    Ok(results)
}

fn compute(
    op: OpRef,
    meaning: Arc<dyn Meaning>,
    operands: Vec<Tensor>,
    results: &[Fact],
) -> Option<Vec<Tensor>> {
    let source_bytes = operands.iter().map(Tensor::byte_len).fold(0, usize::saturating_add);
    let shapes: Option<Vec<Shape>> = results.iter().map(Fact::static_shape).collect();
    let Some(shapes) = shapes.filter(|_| !meaning.is_free(&operands)) else {
        return meaning.eval(&operands).ok();
    };
    // An empty tensor may have other axes of any length, which an evaluation would walk.
    let empty = |(fact, shape): (&Fact, &Shape)| Tensor::from_f64s(fact.dtype, shape, &[]).ok();
    if let Some(tensors) = results.iter().zip(&shapes).map(empty).collect() {
        return Some(tensors);
    }
    if let [shape] = &shapes[..]
        && op.def().has(traits::ELEMENTWISE)
        && let Some(scalars) = operands.iter().map(single_element).collect::<Option<Vec<_>>>()
    {
        return Some(vec![meaning.eval(&scalars).ok()?.first()?.splat_to(shape).ok()?]);
    }
    let bytes = results.iter().zip(&shapes).try_fold(0usize, |sum, (fact, shape)| {
        sum.checked_add(element_count(shape).ok()? * fact.dtype.size().max(1))
    })?;
    if bytes > source_bytes.saturating_add(MAX_GROWTH_BYTES) {
        return None;
    }
    if bytes <= SMALL_BYTES || results.iter().any(|fact| matches!(fact.dtype, DType::Str | DType::Object)) {
        return meaning.eval(&operands).ok();
    }
    let defer = |(index, (fact, shape)): (usize, (&Fact, &Shape))| {
        let meaning = meaning.clone();
        let compute = move |sources: &[Tensor]| match meaning.eval(sources) {
            Ok(mut results) => Ok(results.swap_remove(index)),
            Err(error) => Err(litesmith_tensor::Error(error.message().into())),
        };
        Tensor::deferred(fact.dtype, shape, operands.clone(), compute).ok()
    };
    results.iter().zip(&shapes).enumerate().map(defer).collect()
}

fn single_element(tensor: &Tensor) -> Option<Tensor> {
    tensor.stored_splat().or_else(|| tensor.reshaped(&[]).ok())
}

/// The memory that a fact's constant takes.
pub(crate) fn stored_bytes(fact: &Fact) -> usize {
    fact.constant.as_ref().map_or(0, |tensor| tensor.stored_splat().as_ref().unwrap_or(tensor).byte_len())
}

/// Whether constants may stand for `op`: they must not be much larger than the data they come from.
pub(crate) fn is_worth_storing(op: OpRef, results: &[Fact], source_bytes: usize) -> bool {
    let storable = |fact: &Fact| fact.constant.is_some() && fact.dtype != DType::Object;
    let bytes: usize = results.iter().map(stored_bytes).sum();
    let limit = if op.def().has(traits::BROADCAST) {
        source_bytes
    } else {
        MAX_FREELY_STORED_BYTES.max(2 * source_bytes)
    };
    let mut types = op.results().iter().map(|&result| op.module.ty(result)).zip(results);
    !results.is_empty()
        && results.iter().all(storable)
        && bytes <= limit
        && types.all(|(ty, fact)| ty.is_tensor() && ty.dtype() == Some(fact.dtype))
}

/// Puts a constant for each of `results` in front of `op`, in its dialect.
pub(crate) fn materialize(module: &mut Module, op: Op, results: Vec<Fact>) -> Vec<Value> {
    let def = module.def(op).constant.unwrap_or(&arith::CONSTANT);
    let constant = |fact: Fact| {
        let (ty, tensor) = (fact.to_type(fact.dtype), fact.constant?);
        let constant = module.create(def, &[], &[ty], attrs!["value" => tensor], module.location(op).clone());
        module.insert(constant, Place::Before(op));
        Some(module.result(constant))
    };
    results.into_iter().filter_map(constant).collect()
}

/// Replaces `op` by constants, if its operands alone decide its results and those are worth storing.
pub(crate) fn try_fold(module: &mut Module, op: Op) -> bool {
    let view = module.op(op);
    // Only shapes, which are small integers, can be known while an operand is not.
    let may_be_known = || {
        let is_constant = |&operand| module.constant(operand).is_some() || module.ty(operand).is_none();
        view.operands().iter().all(is_constant)
            || view
                .results()
                .iter()
                .all(|&result| module.ty(result).dtype().is_some_and(|dtype| dtype.is_integer()))
    };
    if view.def().meaning.is_none() || !may_be_known() {
        return false;
    }
    let inputs = Fact::of_operands(view);
    let Ok(results) = infer(view, &inputs) else { return false };
    let agrees =
        |(fact, &result): (&Fact, _)| fact.to_type(fact.dtype).shape_is_compatible_with(module.ty(result));
    if !is_worth_storing(view, &results, inputs.iter().map(stored_bytes).sum())
        || !results.iter().zip(view.results()).all(agrees)
    {
        return false;
    }
    let constants = materialize(module, op, results);
    module.replace_op(op, &constants);
    true
}
