//! Letting lifted calls, and the ops that move their values, compute in the integers that they are marked with.

use litesmith_ir::dialects::func;
use litesmith_ir::rewrite::Rewriter;
use litesmith_ir::{
    Attr, Config, Error, Module, Op, Pass, Place, Result, Session, Value, ValueMap, attrs, error,
};
use litesmith_stablehlo::spot::moves_values;
use litesmith_tensor::Granularity;
use rustc_hash::FxHashSet;

use super::body::{self, Body};
use super::call::{Functions, Kind, METHOD, Method, calls};
use super::dialect::{DCAST, QCAST};
use crate::pairs::{self, float_operands, float_results};

pub static QUANTIZE: Pass =
    Pass::new("Give lifted functions, and the ops that move their values, quantized types", run);

fn run(module: &mut Module, _: &Config, _: &mut Session) -> Result<()> {
    let (mut functions, mut faults) = (Functions::of(module), Vec::new());
    let (mut fused, mut replaced) = (Vec::new(), Vec::new());
    for call in calls(module) {
        let function = functions.called_by(module, call);
        match quantize_call(module, call, &mut functions) {
            Ok(None) => {}
            Ok(Some(new)) => {
                fused.push(new);
                replaced.extend(function);
            }
            Err(error) => faults.push(error),
        }
    }
    Error::collect(faults)?;
    while let Some(op) = fused.pop() {
        for next in neighbours(module, op) {
            fused.extend(fuse_mover(module, next));
        }
    }
    let used: FxHashSet<String> =
        module.symbols_used_by(module.root()).into_iter().map(str::to_owned).collect();
    for function in replaced {
        if !module.is_erased(function)
            && !module.is_public(function)
            && !used.contains(module.symbol_name(function).unwrap_or_default())
        {
            module.erase(function);
        }
    }
    module.erase_dead_ops(module.root());
    Ok(())
}

/// Returns the call of the quantized function, unless the call stays in float.
fn quantize_call(module: &mut Module, call: Op, functions: &mut Functions) -> Result<Option<Op>> {
    let source = |index: usize| pairs::source(module, *module.operands(call).get(index)?);
    let sink = module.results(call).first().and_then(|&result| pairs::sink(module, result));
    let is_marked = float_operands(module, call).into_iter().take(2).all(|index| source(index).is_some());
    let (method, function) = (Method::of(module, call)?, functions.called_by(module, call));
    let body = function.and_then(|function| Body::of(module, function));
    let (taken, sink) = match (method.map(|method| method.kind), &body, sink) {
        (Some(Kind::WeightsOnly), Some(Body::Layer(_)), _) if source(1).is_some() => (vec![1], None),
        (Some(Kind::WeightsOnly | Kind::Float), ..) => return Ok(None),
        _ if !is_marked => return Ok(None),
        (Some(Kind::Static), Some(Body::Layer(_)), _) | (Some(Kind::Static), Some(_), Some(_)) => {
            (float_operands(module, call), sink)
        }
        (.., None) => return Ok(None),
        (kind, _, Some(sink)) => {
            let cause = match (kind, function) {
                (None, _) => format!("it has no `{METHOD}`"),
                (_, None) => "there is no function of its name and types".into(),
                _ => "its function is neither one layer nor one op".into(),
            };
            let error = error!(
                "this range is for the result of {}, which cannot be quantized: {cause}",
                module.op(call).describe()
            );
            return Err(error
                .at(module.location(sink))
                .help("drop the range, or give the call the method `no_quantization {}`"));
        }
    };
    let mut operands = module.operands(call).to_vec();
    taken.into_iter().for_each(|index| operands[index] = source(index).unwrap_or(operands[index]));
    let result = module.ty(module.result(sink.unwrap_or(call)));
    let Some(function) = function else { return Ok(None) };
    let (copy, name) = copy_function(module, function, functions);
    let types = module.types(&operands);
    body::quantize(module, copy, &types, result).map_err(|error| module.op(call).blame(error))?;
    let mut attrs = attrs!["callee" => Attr::symbol(&name)];
    module.attrs(call).get(METHOD).into_iter().for_each(|method| attrs.set(METHOD, method.clone()));
    let new = Rewriter::before(module, call).add_op(&func::CALL, &operands, &[result], attrs);
    module.replace_op(sink.unwrap_or(call), &[module.result(new)]);
    sink.into_iter().for_each(|_| module.erase(call));
    Ok(Some(new))
}

/// Other calls may need the function as it is, or on other scales.
fn copy_function(module: &mut Module, function: Op, functions: &mut Functions) -> (Op, String) {
    let old = module.symbol_name(function).unwrap_or_default();
    let mut name = format!("quantized_{}", old.strip_prefix("composite_").unwrap_or(old));
    while functions.0.contains_key(&name) {
        name.push('_');
    }
    let copy = module.clone_op(function, Place::After(function), &mut ValueMap::default());
    module.set_attr(copy, "sym_name", name.as_str());
    module.set_private(copy);
    functions.0.insert(name.clone(), copy);
    (copy, name)
}

/// The float ops that one cast parts from the quantized `op`.
fn neighbours(module: &Module, op: Op) -> Vec<Op> {
    let qcasts = module
        .operands(op)
        .iter()
        .filter_map(|&value| module.defining_op(value))
        .filter(|&cast| module.is(cast, &QCAST));
    let dcasts = module
        .results(op)
        .iter()
        .flat_map(|&value| module.users(value))
        .filter(|&cast| module.is(cast, &DCAST));
    let producers = qcasts.filter_map(|cast| module.defining_op(module.operand(cast, 0)));
    producers.chain(dcasts.flat_map(|cast| module.users(module.result(cast)))).collect()
}

/// Lets an op that only moves values do so on the one scale that all its values have.
fn fuse_mover(module: &mut Module, op: Op) -> Option<Op> {
    let result = *float_results(module, op).first().filter(|_| moves_values(module, op))?;
    let sink = pairs::sink(module, result)?;
    let element = module.ty(module.result(sink)).element();
    let source = |index: usize| {
        let source = pairs::source(module, module.operand(op, index))?;
        (module.ty(source).element() == element).then_some((index, source))
    };
    let sources: Vec<(usize, Value)> =
        float_operands(module, op).into_iter().map(source).collect::<Option<_>>()?;
    element.quantization().filter(|params| params.granularity == Granularity::Tensor)?;
    sources.into_iter().for_each(|(index, source)| module.set_operand(op, index, source));
    let mut values = vec![result];
    if let Some(body) = module.entry(op, 0) {
        values.extend(module.arguments(body).iter().chain(module.yielded(body)));
    }
    values.into_iter().for_each(|value| module.set_type(value, module.ty(value).with_element(element)));
    module.replace_op(sink, &[result]);
    Some(op)
}
