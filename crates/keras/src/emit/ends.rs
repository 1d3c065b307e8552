//! The inputs and the outputs of the converted model.
//!
//! Most cuts are left to the code that cuts any module. Only those that leave out a layer which could not be built
//! have to be made here.

use litesmith_ir::{DYNAMIC, Result, Type, ensure, error};
use litesmith_lower::frontend::Part;
use litesmith_tensor::{DType, element_count};

use super::blockers;
use crate::call::dtype_named;
use crate::item::{Item, Plain};
use crate::model::{Graph, Layer, Model, Source};

pub(super) struct Ends {
    pub inputs: Vec<Input>,
    pub outputs: Vec<(String, Source)>,
}

pub(super) struct Input {
    pub name: String,
    pub node: usize,
    /// A fault counts only if the input is kept.
    pub ty: Result<Type>,
}

impl Ends {
    pub fn new(model: &Model, graph: &Graph, part: &mut Part) -> Result<Self> {
        let layer_of = |node: usize| &model[graph.nodes[node].layer];
        let name_of = |source: Source| layer_of(source.node).name.clone();
        let input = |(name, Source { node, .. })| Input { ty: input_type(layer_of(node)), name, node };
        let mut ends = Self {
            inputs: named(&graph.inputs, name_of).into_iter().map(input).collect(),
            outputs: named(&graph.outputs, name_of),
        };
        ensure!(!ends.inputs.is_empty() && !ends.outputs.is_empty(), "the model has no inputs or no outputs");
        if (part.inputs.is_empty() && part.outputs.is_empty()) || !ends.is_blocked(model, graph)? {
            return Ok(ends);
        }

        let only_call = |name: &String| {
            let mut calls = (0..graph.nodes.len()).filter(|&node| layer_of(node).name == *name);
            calls.next().filter(|_| calls.next().is_none())
        };
        let output = |name: &String| Some((name.clone(), Source { node: only_call(name)?, result: Some(0) }));
        if let Some(outputs) = part.outputs.iter().map(output).collect::<Option<Vec<_>>>()
            && !outputs.is_empty()
        {
            ends.outputs = outputs;
            part.outputs.clear();
        }
        if let Some(nodes) = part.inputs.iter().map(only_call).collect::<Option<Vec<_>>>()
            && ends.is_blocked(model, graph)?
        {
            let input =
                |(name, node): (String, usize)| Input { ty: declared_type(graph, node, &name), name, node };
            ends.inputs.retain(|own| !nodes.contains(&own.node));
            ends.inputs.extend(part.inputs.drain(..).zip(nodes).map(input));
        }
        let needed = graph.schedule(&ends.input_nodes(), &ends.output_nodes())?;
        ends.inputs.retain(|input| needed.contains(&input.node));
        Ok(ends)
    }

    pub fn input_nodes(&self) -> Vec<usize> {
        self.inputs.iter().map(|input| input.node).collect()
    }

    pub fn output_nodes(&self) -> Vec<usize> {
        self.outputs.iter().map(|(_, source)| source.node).collect()
    }

    /// The nodes that have to be built.
    pub fn calls(&self, graph: &Graph) -> Result<Vec<usize>> {
        let inputs = self.input_nodes();
        let mut nodes = graph.schedule(&inputs, &self.output_nodes())?;
        nodes.retain(|node| !inputs.contains(node));
        Ok(nodes)
    }

    fn is_blocked(&self, model: &Model, graph: &Graph) -> Result<bool> {
        Ok(blockers::check(model, graph, &self.calls(graph)?).is_err())
    }
}

/// Each tensor under its key in a dict, or else under its layer's name.
fn named(tensors: &Item<Source>, layer_name: impl Fn(Source) -> String) -> Vec<(String, Source)> {
    let Item::Dict(entries) = tensors else {
        return tensors.tensors().into_iter().map(|&source| (layer_name(source), source)).collect();
    };
    let under = |(key, item): (&String, &Item<Source>)| {
        Vec::from_iter(item.tensors().into_iter().map(|&source| (key.clone(), source)))
    };
    entries.iter().flat_map(under).collect()
}

fn input_type(layer: &Layer) -> Result<Type> {
    let name = layer.name.escape_debug();
    let is_dense = ["sparse", "ragged"].iter().all(|key| *layer.setting(key) != Item::Bool(true));
    ensure!(is_dense, "the input `{name}` is sparse or ragged, and LiteRT has only dense tensors");
    let shape = ["batch_shape", "batch_input_shape"]
        .map(|key| layer.setting(key))
        .into_iter()
        .find(|shape| !shape.is_none());
    let shape = shape.ok_or_else(|| {
        error!("the model does not say what shape its input has")
            .help("begin it with `keras.Input(shape)`, and save it again")
    })?;
    tensor_type(layer.setting("dtype"), shape).map_err(|error| error.context(format!("the input `{name}`")))
}

fn declared_type(graph: &Graph, node: usize, name: &str) -> Result<Type> {
    let declared = graph.declared.get(&node).and_then(|spec| spec.get("dtype").zip(spec.get("shape")));
    let (dtype, shape) = declared.ok_or_else(|| {
        error!("the file does not say what `{}` gives, so the model cannot start there", name.escape_debug())
            .help(blockers::EXPORT)
    })?;
    tensor_type(dtype, shape)
}

fn tensor_type(dtype: &Plain, shape: &Plain) -> Result<Type> {
    let dtype = match dtype.as_text() {
        None => DType::F32,
        Some(name) => dtype_named(name).ok_or_else(|| {
            error!("LiteRT's ops do not compute with `{}`", name.escape_debug()).help(blockers::EXPORT)
        })?,
    };
    let size = |size: &Plain| match *size {
        Item::None => Some(DYNAMIC),
        Item::Int(size @ 1..) if i32::try_from(size).is_ok() => Some(size),
        _ => None,
    };
    let sizes: Option<Vec<i64>> =
        if let Item::List(sizes) = shape { sizes.iter().map(size).collect() } else { None };
    let sizes = sizes.ok_or_else(|| error!("its shape is not a list of sizes"))?;
    element_count(&Vec::from_iter(sizes.iter().map(|size| size.unsigned_abs() as usize)))?;
    Ok(Type::tensor(dtype, &sizes))
}
