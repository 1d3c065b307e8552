//! Adding an op for each node of a graph, and of the graphs and functions inside it.

use litesmith_ir::rewrite::{Naming, Rewriter};
use litesmith_ir::{Attrs, Block, Error, Location, Module, Op, Place, Result, Value, ensure, error};
use litesmith_tensor::Tensor;
use litesmith_tfl::ops as tfl;
use rustc_hash::FxHashMap;

use super::attributes;
use super::order::in_order;
use crate::dialect::{self, BITS, NEWEST_OPSET, OPSET, YIELD, unknown_type};
use crate::file::proto::{self, Attribute, Function, Graph, Model, Node, Opset};
use crate::file::{Weights, element_type};

/// Functions that each call the next twice would otherwise fill any memory.
const MAX_NODES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;
/// The attributes that hold graphs, in the order of their regions.
const GRAPHS: [&str; 3] = ["then_branch", "else_branch", "body"];

/// The names that the nodes of one graph can see, and what holds where that graph is.
pub struct Scope<'s, 'p> {
    values: FxHashMap<&'p str, Value>,
    outer: Option<&'s Scope<'s, 'p>>,
    /// Inside a function: the attributes of its call.
    attributes: FxHashMap<&'p str, &'p Attribute>,
    /// Inside a function: the name of its call, and a slash.
    prefix: String,
    opset: i64,
    depth: usize,
}

impl<'s, 'p> Scope<'s, 'p> {
    pub fn of_model(model: &Model) -> Result<Self> {
        let opset = standard_opset(&model.opsets)?.unwrap_or(NEWEST_OPSET);
        let (values, attributes) = Default::default();
        Ok(Self { values, outer: None, attributes, prefix: String::new(), opset, depth: 0 })
    }

    fn inner(&'s self) -> Result<Self> {
        ensure!(self.depth < MAX_DEPTH, "its graphs and functions nest more than {MAX_DEPTH} deep");
        Ok(Self {
            values: FxHashMap::default(),
            outer: Some(self),
            attributes: self.attributes.clone(),
            prefix: self.prefix.clone(),
            opset: self.opset,
            depth: self.depth + 1,
        })
    }

    pub fn bind(&mut self, name: &'p str, value: Value) -> Result<()> {
        let is_new = name.is_empty() || self.values.insert(name, value).is_none();
        ensure!(is_new, "two tensors have the name `{}`", name.escape_debug());
        Ok(())
    }

    pub fn find(&self, name: &str) -> Option<Value> {
        self.values.get(name).copied().or_else(|| self.outer?.find(name))
    }

    pub fn get(&self, name: &str) -> Result<Value> {
        self.find(name).ok_or_else(|| error!("nothing gives the tensor `{}`", name.escape_debug()))
    }

    /// The attributes of `node` by name, with those that refer to a call's resolved or left out.
    fn attributes_of(&self, node: &'p Node) -> Vec<(&'p str, &'p Attribute)> {
        let resolve = |own: &'p Attribute| match own.reference.as_str() {
            "" => Some((own.name.as_str(), own)),
            reference => Some((own.name.as_str(), *self.attributes.get(reference)?)),
        };
        node.attributes.iter().filter_map(resolve).collect()
    }
}

fn is_standard(domain: &str) -> bool {
    domain.is_empty() || domain == "ai.onnx"
}

fn standard_opset(opsets: &[Opset]) -> Result<Option<i64>> {
    let version = opsets.iter().find(|opset| is_standard(&opset.domain)).map(|opset| opset.version);
    match version {
        Some(version) if version > NEWEST_OPSET => Err(error!(
            "it has opset {version}, and litesmith reads up to {NEWEST_OPSET}"
        )
        .help("export it for one of those, or change it with `onnx.version_converter.convert_version`")),
        _ => Ok(version),
    }
}

pub struct Importer<'a, 'p, 'w> {
    ir: Rewriter<'a>,
    weights: &'a mut Weights<'w>,
    /// By domain, name and overload.
    functions: FxHashMap<[&'p str; 3], &'p Function>,
    /// The constants whose integers are narrower than the byte that each takes.
    bits: FxHashMap<Value, u32>,
    nodes: usize,
}

impl<'a, 'p, 'w> Importer<'a, 'p, 'w> {
    pub fn new(module: &'a mut Module, body: Block, model: &'p Model, weights: &'a mut Weights<'w>) -> Self {
        let keyed = |function: &'p Function| {
            ([function.domain.as_str(), function.name.as_str(), function.overload.as_str()], function)
        };
        Self {
            ir: Rewriter::new(module, Place::End(body), Location::UNKNOWN),
            weights,
            functions: model.functions.iter().map(keyed).collect(),
            bits: FxHashMap::default(),
            nodes: 0,
        }
    }

    /// `scope` has the graph's inputs, and gets all its other tensors.
    pub fn graph(&mut self, graph: &'p Graph, scope: &mut Scope<'_, 'p>) -> Result<()> {
        for stored in &graph.initializers {
            self.ir.naming = Naming::At(Location::name(&stored.name));
            let data = self.weights.dense(stored)?;
            scope.bind(&stored.name, self.constant(data, Some(stored))?)?;
        }
        for stored in &graph.sparse_initializers {
            self.ir.naming = Naming::At(Location::name(&stored.values.name));
            let data = self.weights.sparse(stored)?;
            scope.bind(&stored.values.name, self.constant(data, Some(&stored.values))?)?;
        }
        self.nodes(&graph.nodes, scope)
    }

    fn constant(&mut self, data: Tensor, stored: Option<&proto::Tensor>) -> Result<Value> {
        let value = self.ir.make_constant(data);
        let element = stored.map(|stored| element_type(stored.data_type.into())).transpose()?;
        self.bits.extend(element.and_then(|element| Some((value, element.packed_bits?))));
        Ok(value)
    }

    fn nodes(&mut self, nodes: &'p [Node], scope: &mut Scope<'_, 'p>) -> Result<()> {
        for node in in_order(nodes)? {
            self.nodes += 1;
            ensure!(
                self.nodes <= MAX_NODES,
                "it has more than {MAX_NODES} nodes, with its functions written out"
            );
            let own_name = [&node.name].into_iter().chain(&node.outputs).find(|name| !name.is_empty());
            let name = format!("{}{}", scope.prefix, own_name.unwrap_or(&node.op_type));
            // The name of a node inside a function has that of its call.
            let blame = |error: Error| match scope.depth {
                0 => error.context(format!("the node `{}`", name.escape_debug())),
                _ => error,
            };
            let results = self.node(node, &name, scope).map_err(blame)?;
            node.outputs.iter().zip(results).try_for_each(|(name, value)| scope.bind(name, value))?;
        }
        Ok(())
    }

    fn node(&mut self, node: &'p Node, name: &str, scope: &Scope<'_, 'p>) -> Result<Vec<Value>> {
        self.ir.naming = Naming::At(Location::name(name));
        let mut operands = Vec::new();
        for input in &node.inputs {
            operands.push(if input.is_empty() { tfl::no_value(&mut self.ir) } else { scope.get(input)? });
        }
        let given = scope.attributes_of(node);
        if let Some(function) = self.functions.get(&[&*node.domain, &*node.op_type, &*node.overload]) {
            let mut inside = Scope { outer: None, prefix: format!("{name}/"), ..scope.inner()? };
            let defaults = function.defaults.iter().map(|own| (own.name.as_str(), own));
            inside.attributes = defaults.chain(given).collect();
            return self.call(function, &operands, inside);
        }
        let operator = match is_standard(&node.domain) {
            true => node.op_type.clone(),
            false => format!("{}.{}", node.domain, node.op_type),
        };
        if operator == "Constant" {
            let &[(_, value)] = &given[..] else { return Err(error!("it does not have one value")) };
            let data = attributes::constant(value, self.weights)?;
            return Ok(vec![self.constant(data, value.tensor.as_ref())?]);
        }

        let mut attrs = Attrs::new().with(OPSET, scope.opset);
        for &(key, attribute) in given.iter().filter(|(key, _)| !GRAPHS.contains(key)) {
            attrs.set(key.to_owned(), attributes::convert(attribute, self.weights)?);
        }
        if let Some(&bits) = operands.iter().find_map(|operand| self.bits.get(operand)) {
            attrs.set(BITS, i64::from(bits));
        }
        let op = self.ir.add_op(
            dialect::op_def(&operator),
            &operands,
            &vec![unknown_type(); node.outputs.len()],
            attrs,
        );
        for key in GRAPHS {
            if let Some(graph) =
                given.iter().find(|&&(own, _)| own == key).and_then(|(_, own)| own.graph.as_ref())
            {
                self.region(op, graph, scope.inner()?)?;
            }
        }
        Ok(self.ir.results(op).to_vec())
    }

    fn call(
        &mut self,
        function: &'p Function,
        operands: &[Value],
        mut scope: Scope<'_, 'p>,
    ) -> Result<Vec<Value>> {
        scope.opset = standard_opset(&function.opsets)?.unwrap_or(scope.opset);
        for (index, name) in function.inputs.iter().enumerate() {
            scope.bind(name, operands.get(index).copied().unwrap_or_else(|| tfl::no_value(&mut self.ir)))?;
        }
        self.nodes(&function.nodes, &mut scope)?;
        function.outputs.iter().map(|name| scope.get(name)).collect()
    }

    fn region(&mut self, owner: Op, graph: &'p Graph, mut scope: Scope<'_, 'p>) -> Result<()> {
        let inputs = super::fed_inputs(graph);
        let block = self.ir.add_body(owner, &vec![unknown_type(); inputs.len()]);
        for (input, &argument) in inputs.iter().zip(self.ir.arguments(block)) {
            scope.bind(&input.name, argument)?;
        }
        let outside = std::mem::replace(&mut self.ir.place, Place::End(block));
        self.graph(graph, &mut scope)?;
        let results =
            graph.outputs.iter().map(|output| scope.get(&output.name)).collect::<Result<Vec<_>>>()?;
        self.ir.add_op(&YIELD, &results, &[], Attrs::new());
        self.ir.place = outside;
        Ok(())
    }
}
