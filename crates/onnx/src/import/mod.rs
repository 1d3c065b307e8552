//! From a model to a module with one function, in which calls of the model's own functions are written out.

mod attributes;
mod cut;
mod dynamic_layers;
mod graph;
mod order;

use litesmith_ir::{Attr, Attrs, DYNAMIC, Location, Module, Result, Type, Value, ensure, error};
use litesmith_lower::frontend::{Part, write_signature};
use litesmith_tensor::check_rank;
use rustc_hash::FxHashSet;

use self::graph::{Importer, Scope};
use crate::dialect::{SIZE_NAMES, unknown_type};
use crate::file::proto::{Graph, Model, TensorType, ValueInfo};
use crate::file::{Weights, element_type};

/// What exporters write for a size that they know nothing of.
const NAMELESS_SIZES: [&str; 5] = ["", "?", "-1", "None", "dynamic"];

/// An input or an output of the function.
type End = (String, Value);

pub fn import(model: &Model, weights: &mut Weights, part: &mut Part) -> Result<Module> {
    let graph = model.graph.as_ref().ok_or_else(|| error!("the ONNX file holds no graph"))?;
    let fed = fed_inputs(graph);
    let types = fed.iter().map(|input| end_type(input, "input")).collect::<Result<Vec<_>>>()?;
    let mut module = Module::new();
    let (function, body) = module.add_function("main", &types);
    let mut inputs: Vec<End> =
        fed.iter().map(|input| input.name.clone()).zip(module.arguments(body).to_vec()).collect();
    module.set_attr(function, SIZE_NAMES, size_names(&fed));

    let mut scope = Scope::of_model(model)?;
    for (name, argument) in &inputs {
        module.set_value_location(*argument, Location::name(name));
        scope.bind(name, *argument)?;
    }
    Importer::new(&mut module, body, model, weights).graph(graph, &mut scope)?;
    let mut outputs = Vec::new();
    if part.outputs.is_empty() {
        for output in &graph.outputs {
            let value = scope.get(&output.name)?;
            declare_output(&mut module, value, output)?;
            outputs.push((output.name.clone(), value));
        }
    }
    for name in std::mem::take(&mut part.outputs) {
        outputs.push((name.clone(), cut::find(graph, &scope, &name)?));
    }
    ensure!(!outputs.is_empty(), "the model has no outputs");
    module.finish_function(function, &Vec::from_iter(outputs.iter().map(|&(_, value)| value)));
    if !part.inputs.is_empty() {
        let find = |name: String| cut::find(graph, &scope, &name).map(|value| (name, value));
        let new = std::mem::take(&mut part.inputs).into_iter().map(find).collect::<Result<Vec<_>>>()?;
        inputs = cut::at_inputs(&mut module, function, inputs, new)?;
    }
    module.erase_dead_ops(function);
    dynamic_layers::restore_weights(&mut module);
    module.sync_function_type(function);

    let names = |ends: Vec<End>| ends.into_iter().map(|(name, _)| name).collect();
    write_signature(&mut module, function, names(inputs), names(outputs));
    Ok(module)
}

/// Older files list their weights among the inputs.
fn fed_inputs(graph: &Graph) -> Vec<&ValueInfo> {
    let sparse = graph.sparse_initializers.iter().map(|tensor| &tensor.values);
    let stored: FxHashSet<&str> =
        graph.initializers.iter().chain(sparse).map(|tensor| tensor.name.as_str()).collect();
    graph.inputs.iter().filter(|input| !stored.contains(input.name.as_str())).collect()
}

/// An optional tensor is one that is always given.
fn tensor_type(end: &ValueInfo) -> Option<&TensorType> {
    let ty = end.ty.as_ref()?;
    ty.optional.as_ref().and_then(|optional| optional.content.as_ref()).unwrap_or(ty).tensor.as_ref()
}

fn end_type(end: &ValueInfo, noun: &str) -> Result<Type> {
    let read = || {
        let ty = tensor_type(end).ok_or_else(|| {
            error!("it is not a tensor, and a .tflite model takes and gives only those")
                .help("export the model with tensors there, or cut it with `--inputs` or `--outputs`")
        })?;
        let element = element_type(ty.element.into())?;
        ensure!(element.packed_bits.is_none(), "its elements are narrower than a byte");
        let dims = ty.shape.as_ref().map(|shape| &shape.dims);
        check_rank(dims.map_or(0, Vec::len))?;
        let size =
            |size: Option<i64>| size.filter(|size| (0..=i32::MAX.into()).contains(size)).unwrap_or(DYNAMIC);
        Ok(Type::shaped(element.dtype, dims.map(|dims| dims.iter().map(|dim| size(dim.size)).collect())))
    };
    read().map_err(|error: litesmith_ir::Error| {
        error.context(format!("the {noun} `{}`", end.name.escape_debug()))
    })
}

fn declare_output(module: &mut Module, value: Value, output: &ValueInfo) -> Result<()> {
    let has_no_element = tensor_type(output).is_some_and(|ty| ty.element == 0);
    if output.ty.is_some() && !has_no_element {
        let ty = end_type(output, "output")?;
        if module.ty(value) == unknown_type() {
            module.set_type(value, ty);
        }
    }
    Ok(())
}

fn size_names(inputs: &[&ValueInfo]) -> Attrs {
    let name_of = |name: &str| if NAMELESS_SIZES.contains(&name) { Attr::Unit } else { name.into() };
    let names = |input: &&ValueInfo| {
        let dims = &tensor_type(input)?.shape.as_ref()?.dims;
        Some((input.name.clone(), Attr::array(dims.iter().map(|dim| name_of(&dim.name)))))
    };
    inputs.iter().filter_map(names).collect()
}
