//! Cutting a model at the tensors, or the nodes, that the user names.

use litesmith_ir::{Location, Module, Op, Result, Value, ensure, error};

use super::End;
use super::graph::Scope;
use crate::file::proto::Graph;
use crate::lower;

/// The tensor of this name, or else the first output of the node that has it.
pub fn find(graph: &Graph, scope: &Scope, name: &str) -> Result<Value> {
    let of_node = || graph.nodes.iter().find(|node| node.name == name)?.outputs.first();
    scope.find(name).or_else(|| scope.find(of_node()?)).ok_or_else(|| {
        let names = graph.nodes.iter().flat_map(|node| node.outputs.iter().chain([&node.name]));
        error!("the model has no tensor or node `{name}`").suggest(name, names.map(String::as_str))
    })
}

/// Makes inputs of the tensors in `new`, and gives all inputs that are then needed.
pub fn at_inputs(module: &mut Module, function: Op, mut inputs: Vec<End>, new: Vec<End>) -> Result<Vec<End>> {
    let body = module.body(function).expect("the function was just made");
    let types = lower::types_of(module, function, &Vec::from_iter(new.iter().map(|&(_, value)| value)));
    let first_new = inputs.len();
    for ((name, value), ty) in new.into_iter().zip(types) {
        let ty = ty.ok_or_else(|| {
            error!("the type of `{name}` is not known, as a node before it cannot be converted")
                .help("cut the model with `onnx.utils.extract_model`, which takes the types from the file")
        })?;
        let argument = module.add_argument(body, ty, Location::name(&name));
        module.replace_uses(value, argument);
        inputs.push((name, argument));
    }
    module.erase_dead_ops(function);
    for (name, argument) in &inputs[first_new..] {
        ensure!(module.is_used(*argument), "the outputs do not depend on the input `{name}`");
    }
    let is_used: Vec<bool> = inputs.iter().map(|&(_, argument)| module.is_used(argument)).collect();
    inputs.retain(|&(_, argument)| module.is_used(argument));
    module.retain_arguments(body, |index| is_used[index]);
    Ok(inputs)
}
