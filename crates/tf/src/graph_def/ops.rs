//! What op a node of a GraphDef becomes. Unlike a SavedModel, the file does not describe its custom ops.

use litesmith_ir::def::Literal;
use litesmith_ir::{Attr, Attrs, OpDef, Result, Type, ensure, error};
use litesmith_tensor::DType;
use rustc_hash::FxHashMap;

use crate::dialects::executor;
use crate::import::{Edge, Importer, Node, values};
use crate::ops::{self, shape_in};
use crate::proto::{self, AttrKind, NodeDef};
use crate::schema;

/// More outputs than this come from a damaged file.
const MAX_OUTPUTS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// An op in an island.
    Plain,
    /// An op of `tf_executor` itself.
    Routing,
    /// A source and a sink.
    BackEdge,
}

pub fn is_back_edge(node: &NodeDef) -> bool {
    matches!(node.op.as_str(), "NextIteration" | "RefNextIteration")
}

/// Whether the node is one that only a graph can hold.
pub fn routes(node: &NodeDef) -> bool {
    routing_def(node).is_some()
}

fn routing_def(node: &NodeDef) -> Option<&'static OpDef> {
    Some(match node.op.strip_prefix("Ref").unwrap_or(&node.op) {
        "Switch" => &executor::SWITCH,
        "_SwitchN" => &executor::SWITCH_N,
        "Merge" => &executor::MERGE,
        "Enter" => &executor::ENTER,
        "Exit" => &executor::EXIT,
        "LoopCond" => &executor::LOOP_COND,
        "NextIteration" => &executor::NEXT_ITERATION_SINK,
        "ControlTrigger" => &executor::CONTROL_TRIGGER,
        _ => return None,
    })
}

/// For each node that is read: the type that a reader expects of each output, where one says.
pub struct Readers<'a>(FxHashMap<&'a str, Vec<Option<i32>>>);

impl<'a> Readers<'a> {
    pub fn of(nodes: &'a [NodeDef]) -> Self {
        let mut all = FxHashMap::<_, Vec<_>>::default();
        for node in nodes {
            let edges = node.input.iter().map(|input| Edge::parse(input));
            for (position, edge) in
                edges.enumerate().filter(|(_, edge)| !edge.is_control && edge.index < MAX_OUTPUTS)
            {
                let outputs = all.entry(edge.node).or_default();
                outputs.resize(outputs.len().max(edge.index + 1), None);
                outputs[edge.index] = outputs[edge.index].or(type_attr(node, "T").filter(|_| position == 0));
            }
        }
        Self(all)
    }
}

pub fn type_attr(node: &NodeDef, name: &str) -> Option<i32> {
    if let Some(AttrKind::Type(code)) = node.attr.get(name)?.value { Some(code) } else { None }
}

pub fn describe(importer: &Importer, node: &NodeDef, readers: &Readers) -> Result<(Kind, Node)> {
    let (kind, mut described) = match routing_def(node) {
        Some(def) => (
            if is_back_edge(node) { Kind::BackEdge } else { Kind::Routing },
            routing(def, importer.attrs(node)?)?,
        ),
        None if importer.knows(node) => (Kind::Plain, known(importer.node(node)?)),
        None => (Kind::Plain, guessed(node, importer.attrs(node)?, readers)?),
    };
    if described.def != &ops::CONST || !node.device.is_empty() {
        described.attrs.set("device", node.device.as_str());
    }
    Ok((kind, described))
}

fn routing(def: &'static OpDef, mut attrs: Attrs) -> Result<Node> {
    attrs.remove("_output_shapes");
    let data = || {
        attrs
            .get("T")
            .and_then(Attr::as_type)
            .map(Type::unranked)
            .ok_or_else(|| error!("it lacks the type attribute `T`"))
    };
    let outputs = match def.name.trim_start_matches("tf_executor.") {
        "Switch" => vec![("output_false", vec![data()?]), ("output_true", vec![data()?])],
        "_SwitchN" => {
            let count = attrs.get("num_outs").and_then(Attr::as_int).unwrap_or(0) as usize;
            ensure!((1..MAX_OUTPUTS).contains(&count), "its attribute `num_outs` is not a count");
            vec![("outputs", vec![data()?; count])]
        }
        "Merge" => vec![("output", vec![data()?]), ("value_index", vec![Type::unranked(DType::I32)])],
        "LoopCond" => vec![("output", vec![Type::unranked(DType::Bool)])],
        "ControlTrigger" => Vec::new(),
        _ => vec![("output", vec![data()?])],
    };
    let mut node = Node { def, attrs, results: Vec::new(), outputs: Vec::new() };
    for (name, types) in outputs {
        node.outputs.push((name.into(), node.results.len()));
        node.results.extend(types);
    }
    Ok(node)
}

/// In the form that TensorFlow's MLIR tools give it: defaults are spelled out, and what the types say is not.
fn known(mut node: Node) -> Node {
    merge_stateless_forms(&mut node);
    spell_out_defaults(&mut node);
    flatten_functions(&mut node);
    let schema = schema::standard(node.def.name.trim_start_matches("tf."));
    if let Some(op) = schema {
        for (name, ports) in [("operandSegmentSizes", &op.input_arg), ("resultSegmentSizes", &op.output_arg)]
        {
            if let Some(sizes) = schema::segment_sizes(ports, &node.attrs) {
                node.attrs.set(name, sizes);
            }
        }
    }
    drop_implied_types(&mut node, schema);
    type_as_declared(&mut node);
    node
}

fn merge_stateless_forms(node: &mut Node) {
    let pairs = [
        (&ops::WHILE, &ops::STATELESS_WHILE),
        (&ops::IF, &ops::STATELESS_IF),
        (&ops::CASE, &ops::STATELESS_CASE),
    ];
    if let Some((general, stateless)) =
        pairs.into_iter().find(|&(general, stateless)| [general, stateless].contains(&node.def))
    {
        node.attrs.set("is_stateless", node.def == stateless);
        node.def = general;
    }
}

fn spell_out_defaults(node: &mut Node) {
    if node.def == &ops::LEGACY_CALL && node.attrs.get("_disable_call_shape_inference").is_none() {
        node.attrs.set("_disable_call_shape_inference", false);
    }
    for spec in node
        .def
        .attrs
        .iter()
        .filter(|spec| matches!(spec.default, Some(Literal::Str(text)) if !text.is_empty()))
    {
        if let (None, Some(default)) = (node.attrs.get(spec.name), spec.default_attr()) {
            node.attrs.set(spec.name, default);
        }
    }
}

/// A function with attributes of its own becomes a plain symbol, with those beside it.
fn flatten_functions(node: &mut Node) {
    for spec in node.def.attrs.iter().filter(|spec| spec.kind == litesmith_ir::def::AttrKind::Symbol) {
        let Some(function) = node.attrs.get(spec.name).and_then(Attr::as_dict).cloned() else { continue };
        let own = function.get("attrs").and_then(Attr::as_dict).into_iter().flat_map(Attrs::iter);
        own.for_each(|(name, value)| node.attrs.set(format!("{}.{name}", spec.name), value.clone()));
        function.get("name").into_iter().for_each(|name| node.attrs.set(spec.name, name.clone()));
    }
}

fn drop_implied_types(node: &mut Node, schema: Option<&proto::OpDef>) {
    let is_types = |attr: &Attr| {
        attr.as_array().unwrap_or(std::slice::from_ref(attr)).iter().all(|item| item.as_type().is_some())
    };
    let ports = schema.into_iter().flat_map(|op| op.input_arg.iter().chain(&op.output_arg));
    // A type that only an empty list has, or no port at all, cannot be told from the op's values.
    let is_implied = |name: &str| {
        let is_empty = |count: &str| node.attrs.get(count).and_then(Attr::as_int) == Some(0);
        ports
            .clone()
            .any(|port| port.type_list_attr == name || port.type_attr == name && !is_empty(&port.number_attr))
    };
    let kept = node.attrs.iter().filter(|&(name, attr)| {
        !(name.starts_with('T') && is_types(attr))
            || node.def.attr(name).is_some()
            || schema.is_some() && !is_implied(name)
    });
    node.attrs = kept.map(|(name, attr)| (name.to_owned(), attr.clone())).collect();
}

/// Moves what a loop declares of its values' shapes, and a new list of its items, into the types.
fn type_as_declared(node: &mut Node) {
    let shapes = node.attrs.get("output_shapes").and_then(Attr::as_array).unwrap_or_default().to_vec();
    if node.def == &ops::WHILE && !shapes.is_empty() {
        for (result, shape) in node.results.iter_mut().zip(&shapes) {
            *result = Type::shaped(result.element(), shape_in(shape));
        }
        node.attrs.remove("output_shapes");
        node.attrs.set("shape_invariant", Attr::Unit);
    }
    let element = node.attrs.get("element_dtype").and_then(Attr::as_type);
    if let Some(element) =
        element.filter(|_| [&ops::TENSOR_LIST_RESERVE, &ops::EMPTY_TENSOR_LIST].contains(&node.def))
    {
        node.results = vec![ops::list_type(element)];
    }
}

/// A custom op gets the outputs that its attributes name, or else that its readers expect.
/// It can only be listed as a blocker or kept as a custom op, so a wrong guess never changes a result.
fn guessed(node: &NodeDef, mut attrs: Attrs, readers: &Readers) -> Result<Node> {
    let list = |names: &[&str]| names.iter().find_map(|name| attrs.get(name)?.as_array()).unwrap_or_default();
    let (listed, read) =
        (list(&["_output_types", "output_types", "dtypes", "Tout"]), readers.0.get(node.name.as_str()));
    let mut shapes = list(&["_output_shapes", "output_shapes", "shapes"]).to_vec();
    shapes.extend(attrs.get("shape").filter(|_| shapes.is_empty()).cloned());
    let own = ["out_type", "dtype", "T"].into_iter().find_map(|name| type_attr(node, name));
    let count = [listed.len(), shapes.len(), read.map_or(0, Vec::len), own.is_some().into()]
        .into_iter()
        .max()
        .unwrap_or(0);
    let result = |index: usize| {
        let code = read.and_then(|read| *read.get(index)?).or(own);
        let otherwise = || code.map_or(Ok(DType::F32.into()), values::element_type);
        let element = listed.get(index).and_then(Attr::as_type).map_or_else(otherwise, Ok)?;
        Ok(Type::shaped(element, shapes.get(index).and_then(shape_in)))
    };
    let results = (0..count).map(result).collect::<Result<_>>()?;
    attrs.remove("_output_shapes");
    Ok(Node { def: OpDef::unregistered(&format!("tf.{}", node.op)), attrs, results, outputs: Vec::new() })
}
