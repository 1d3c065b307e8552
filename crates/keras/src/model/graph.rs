//! The calls of layers that make up a functional or a Sequential model.

use std::collections::BTreeMap;
use std::ops::Range;

use litesmith_ir::{Result, error};
use rustc_hash::FxHashMap;
use serde_json::{Value as Json, json};

use super::{Layer, LayerId, Part, Reader, malformed};
use crate::item::{Item, Plain};

/// Keras 2's name for the source of a first argument that is no tensor.
const CONSTANT: &str = "_CONSTANT_VALUE";

pub struct Graph {
    pub nodes: Vec<Node>,
    /// These are results of nodes of `InputLayer`s.
    pub inputs: Item<Source>,
    pub outputs: Item<Source>,
    /// The `dtype` and `shape` that Keras 3 notes for the first result of a node.
    pub declared: FxHashMap<usize, Plain>,
}

/// One call of a layer.
pub struct Node {
    pub layer: LayerId,
    pub positional: Vec<Item<Source>>,
    pub keywords: BTreeMap<String, Item<Source>>,
}

#[derive(Clone, Copy)]
pub struct Source {
    pub node: usize,
    /// `None` for all results.
    pub result: Option<usize>,
}

impl Node {
    fn new(layer: LayerId, positional: Vec<Item<Source>>) -> Self {
        Self { layer, positional, keywords: BTreeMap::new() }
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.positional.iter().chain(self.keywords.values()).flat_map(Item::tensors)
    }
}

fn list<'j>(json: &'j Json, what: &str) -> Result<&'j [Json]> {
    json.as_array().map(Vec::as_slice).ok_or_else(|| malformed(&format!("{what} are not a list")))
}

impl Reader {
    pub(super) fn sequential(&mut self, model: &mut Layer, entry: &Json) -> Result<()> {
        let config = &entry["config"];
        // Before 2.2.3, the config was the list itself.
        let entries = list(config.get("layers").unwrap_or(config), "a model's layers")?;
        let mut layers = entries.iter().map(|entry| self.layer(entry)).collect::<Result<Vec<_>>>()?;
        model.parts =
            layers.iter().map(|&layer| Part { attribute: "layers", is_listed: true, layer }).collect();
        if entries.first().is_none_or(|first| first["class_name"] != "InputLayer") {
            layers.insert(0, self.layer(&implied_input(entry, entries.first().unwrap_or(&Json::Null)))?);
        }
        let all_of = |node| Item::Tensor(Source { node, result: None });
        let node = |(index, &layer): (usize, &LayerId)| {
            Node::new(layer, Vec::from_iter(index.checked_sub(1).map(all_of)))
        };
        let nodes: Vec<Node> = layers.iter().enumerate().map(node).collect();
        let outputs = all_of(nodes.len() - 1);
        model.graph = Some(Graph { nodes, inputs: all_of(0), outputs, declared: FxHashMap::default() });
        Ok(())
    }

    pub(super) fn functional(&mut self, model: &mut Layer, config: &Json) -> Result<()> {
        let entries = list(&config["layers"], "a model's layers")?;
        let mut links = Links { is_keras_2: self.version.is_keras_2(), ..Links::default() };
        let mut calls = Vec::new();
        for entry in entries {
            let layer = self.layer(entry)?;
            model.parts.push(Part { attribute: "layers", is_listed: true, layer });
            let first = calls.len();
            match self.layers[layer.0].class.as_str() {
                "InputLayer" => calls.push((layer, &Json::Null)),
                _ => calls.extend(
                    list(&entry["inbound_nodes"], "a layer's calls")?.iter().map(|call| (layer, call)),
                ),
            }
            let name = entry["name"].as_str().unwrap_or(&self.layers[layer.0].name).to_owned();
            links
                .layers
                .insert(name, Calls { nodes: first..calls.len(), is_offset: self.counts_from_one(entry) });
        }
        let nodes = calls.into_iter().map(|(layer, call)| links.node(layer, call)).collect::<Result<_>>()?;
        let ends = |key: &str| Item::read(&config[key], &mut |json| links.triple(json));
        let (inputs, outputs) = (ends("input_layers")?, ends("output_layers")?);
        model.graph = Some(Graph { nodes, inputs, outputs, declared: links.declared });
        Ok(())
    }

    /// Whether a nested model has a call 0 of its own, on the inputs that it was built with.
    fn counts_from_one(&self, entry: &Json) -> bool {
        match entry["class_name"].as_str() {
            Some("Functional" | "Model") => true,
            Some("Sequential") if self.version.is_keras_2() => {
                let (config, first) =
                    (&entry["config"], &entry["config"].get("layers").unwrap_or(&entry["config"])[0]);
                first["config"].get("batch_input_shape").is_some() || config["build_input_shape"].is_array()
            }
            _ => false,
        }
    }
}

/// The `InputLayer` of a Sequential model that lists none.
fn implied_input(model: &Json, first: &Json) -> Json {
    let shapes = [
        &first["config"]["batch_input_shape"],
        &model["config"]["build_input_shape"],
        &model["build_config"]["input_shape"],
    ];
    let shape = shapes.into_iter().find(|shape| !shape.is_null());
    json!({"class_name": "InputLayer", "config": {"name": "input", "batch_shape": shape}})
}

struct Calls {
    nodes: Range<usize>,
    is_offset: bool,
}

/// Resolves references to tensors, which name a layer, one of its calls, and one of that call's results.
#[derive(Default)]
struct Links {
    is_keras_2: bool,
    layers: FxHashMap<String, Calls>,
    declared: FxHashMap<usize, Plain>,
}

impl Links {
    fn node(&mut self, layer: LayerId, call: &Json) -> Result<Node> {
        let (positional, keywords) = match call {
            Json::Null => return Ok(Node::new(layer, Vec::new())),
            Json::Object(_) if call.get("args").is_some() => {
                let mut read = |json| Item::read(json, &mut |json| self.keras_tensor(json));
                (read(&call["args"])?, read(&call["kwargs"])?)
            }
            _ => self.keras_2_arguments(call)?,
        };
        match (positional, keywords) {
            (Item::List(positional), Item::Dict(keywords)) => Ok(Node { layer, positional, keywords }),
            (Item::List(positional), Item::None) => Ok(Node::new(layer, positional)),
            _ => Err(malformed("the arguments of a call are not a list and a dict")),
        }
    }

    /// Keras 2 writes only the first argument by position, and repeats all others after each of its tensors.
    fn keras_2_arguments(&self, call: &Json) -> Result<(Item<Source>, Item<Source>)> {
        let mut keywords = Item::None;
        let first = self.keras_2_first_argument(call, &mut keywords)?;
        let first = match first {
            Item::List(mut tensors) if tensors.len() == 1 && !is_reference(call) => tensors.remove(0),
            other => other,
        };
        Ok((Item::List(vec![first]), keywords))
    }

    fn keras_2_first_argument(&self, json: &Json, keywords: &mut Item<Source>) -> Result<Item<Source>> {
        let read = |json| Item::read(json, &mut |json| self.triple(json));
        if is_reference(json) {
            if keywords.is_none() {
                *keywords = read(&json[3])?;
            }
            return if json[0] == CONSTANT {
                read(&json[2])
            } else {
                self.source(json, true).map(Item::Tensor)
            };
        }
        let mut inner = |json| self.keras_2_first_argument(json, keywords);
        match json {
            Json::Array(items) => items.iter().map(inner).collect::<Result<_>>().map(Item::List),
            Json::Object(_) if json["class_name"] == "__tuple__" => {
                inner(json.get("items").unwrap_or(&json["config"]["value"]))
            }
            Json::Object(entries) => {
                let entries = entries.iter().map(|(key, item)| Ok((key.clone(), inner(item)?)));
                entries.collect::<Result<_>>().map(Item::Dict)
            }
            _ => Err(malformed("a call has no tensor")),
        }
    }

    /// A reference among the arguments of a Keras 3 call. Unlike all others, these count a model's calls from 0.
    fn keras_tensor(&mut self, json: &Json) -> Result<Option<Source>> {
        if json["class_name"] != "__keras_tensor__" {
            return Ok(None);
        }
        let source = self.source(&json["config"]["keras_history"], self.is_keras_2)?;
        if source.result == Some(0) {
            self.declared.entry(source.node).or_insert_with(|| Plain::plain(&json["config"]));
        }
        Ok(Some(source))
    }

    fn triple(&self, json: &Json) -> Result<Option<Source>> {
        (is_reference(json) && json[2].is_u64()).then(|| self.source(json, true)).transpose()
    }

    fn source(&self, reference: &Json, is_offset: bool) -> Result<Source> {
        let find = || {
            let calls = self.layers.get(reference[0].as_str()?)?;
            let call = usize::try_from(reference[1].as_u64()?).ok()?;
            let node =
                calls.nodes.clone().nth(call.saturating_sub(usize::from(is_offset && calls.is_offset)))?;
            Some(Source { node, result: Some(usize::try_from(reference[2].as_u64()?).ok()?) })
        };
        find().ok_or_else(|| {
            error!("its config is damaged: call {} of the layer {} is missing", reference[1], reference[0])
        })
    }
}

fn is_reference(json: &Json) -> bool {
    json.as_array().is_some_and(|parts| matches!(parts.len(), 3 | 4))
        && json[0].is_string()
        && json[1].is_i64()
}
