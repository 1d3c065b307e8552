//! Giving every input a fixed shape, as devices ask.

use std::collections::{BTreeMap, BTreeSet};

use litesmith_ir::{
    Attr, Config, DYNAMIC, Diagnostic, Error, Facts, Module, Op, Pass, Result, Session, Severity, Signature,
    Type, Value, error,
};
use litesmith_stablehlo::ShapeAssertions;
use litesmith_tfl::INITIAL_SHAPE;

use crate::Device;

pub static FIX_BATCH: Pass = Pass::new(
    "Give inputs with a dynamic batch the least that the model allows, and fail for other dynamic sizes",
    run,
);

/// The bounds of the search for batches that satisfy the assertions of a JAX export.
const MAX_BATCH: i64 = 1024;
const MAX_TRIALS: usize = 8 * MAX_BATCH as usize;

fn arguments(module: &Module, function: Op) -> Vec<Value> {
    module.body(function).map_or(Vec::new(), |body| module.arguments(body).to_vec())
}

fn run(module: &mut Module, _: &Config, session: &mut Session) -> Result<()> {
    let mut assertions = ShapeAssertions::of(module, session.registry)?;
    let (mut names_by_batch, mut faults) = (BTreeMap::<i64, BTreeSet<String>>::new(), Vec::new());
    for signature in Signature::all(module) {
        let inputs = arguments(module, signature.function);
        let declared = module.types(&inputs);
        let allowed = assertions.as_mut().and_then(|assertions| {
            let mut search =
                BatchSearch { assertions, function: signature.function, trials_left: MAX_TRIALS };
            search.complete(&declared)
        });
        for (position, name) in signature.input_names().iter().enumerate() {
            let (name, ty) = (name.escape_debug().to_string(), declared[position]);
            if has_only_dynamic_batch(ty) {
                // If no batch is allowed, inference names the assertion that fails.
                let fixed = allowed.as_ref().map_or_else(|| with_batch(ty, 1), |types| types[position]);
                module.set_type(inputs[position], fixed);
                let batch = fixed.shape().expect("it has a batch")[0];
                names_by_batch.entry(batch).or_default().insert(format!("`{name}`"));
            } else if ty.is_tensor() && ty.static_shape().is_none() {
                faults.push((name, ty));
            }
        }
        module.sync_function_type(signature.function);
    }
    faults.dedup();
    Error::collect(faults.into_iter().map(|(name, ty)| lacks_sizes(&name, ty)))?;
    for (batch, names) in names_by_batch {
        let names = Vec::from_iter(names).join(", ");
        let message =
            format!("the dynamic batch of {names} becomes {batch}, as the target needs fixed shapes");
        let help = Some("`--input-shape` gives it another size".into());
        session.remarks.push(Diagnostic { help, ..Diagnostic::new(Severity::Note, message) });
    }
    Ok(())
}

fn has_only_dynamic_batch(ty: Type) -> bool {
    ty.is_tensor() && matches!(ty.shape(), Some([DYNAMIC, rest @ ..]) if !rest.contains(&DYNAMIC))
}

fn with_batch(ty: Type, batch: i64) -> Type {
    let mut shape = ty.shape().unwrap_or_default().to_vec();
    shape[0] = batch;
    ty.with_shape(&shape)
}

struct BatchSearch<'a> {
    assertions: &'a mut ShapeAssertions,
    function: Op,
    trials_left: usize,
}

impl BatchSearch<'_> {
    /// `types` with the least batches that the assertions allow, in the order of the inputs.
    fn complete(&mut self, types: &[Type]) -> Option<Vec<Type>> {
        self.trials_left = self.trials_left.checked_sub(1)?;
        if !self.assertions.allow(self.function, types) {
            return None;
        }
        let mut types = types.to_vec();
        let Some(open) = types.iter().position(|&ty| has_only_dynamic_batch(ty)) else { return Some(types) };
        (1..=MAX_BATCH).find_map(|batch| {
            types[open] = with_batch(types[open], batch);
            self.complete(&types)
        })
    }
}

fn lacks_sizes(name: &str, ty: Type) -> Error {
    let word = |(axis, &size): (usize, &i64)| match (axis, size) {
        (0, DYNAMIC) => "1".into(),
        (_, DYNAMIC) => "SIZE".into(),
        _ => size.to_string(),
    };
    let shape = ty
        .shape()
        .map_or("SHAPE".into(), |shape| shape.iter().enumerate().map(word).collect::<Vec<_>>().join(","));
    error!("the input `{name}` is {}, but the target needs fixed shapes", ty.describe())
        .help(format!("give its sizes with `--input-shape {name}={shape}`"))
}

/// Gives the values of a file that was read the shapes that they have until someone resizes an input.
/// Nothing is folded, as the runtime still has to run every op.
pub fn assume_stored_sizes(module: &mut Module, device: Device) {
    let as_stored =
        |ty: Type| -> Option<Vec<i64>> { Some(ty.shape()?.iter().map(|&size| size.abs()).collect()) };
    for function in module.functions() {
        let given = module.attrs(function).get("arg_attrs").and_then(Attr::as_array).unwrap_or(&[]).to_vec();
        for (position, input) in arguments(module, function).into_iter().enumerate() {
            let initial =
                given.get(position).and_then(|attrs| attrs.as_dict()?.get(INITIAL_SHAPE)?.as_ints());
            if let Some(shape) = initial.or(as_stored(module.ty(input))) {
                module.set_type(input, module.ty(input).with_shape(&shape));
            }
        }
        let facts = Facts::of(module, function);
        for op in module.walk(function) {
            for value in module.results(op).to_vec() {
                let declared = module.ty(value);
                let Some(fact) = facts.get(value).filter(|_| declared.is_tensor()) else { continue };
                let inferred = fact.to_type(declared.element());
                // A file holds 1 for a dynamic size, and a microcontroller computes no other.
                let is_trusted = device == Device::Gpu || inferred.shape() == as_stored(declared).as_deref();
                if declared.static_shape().is_none() && is_trusted {
                    module.set_type(value, inferred);
                }
            }
        }
    }
}
