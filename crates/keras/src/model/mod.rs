//! A model's layers, with their settings, their weights and the calls between them.

mod graph;
mod order;
mod variables;
mod weights;

use std::collections::BTreeMap;

use litesmith_ir::{Error, Result, error};
use litesmith_tensor::Tensor;
use rustc_hash::FxHashMap;
use serde_json::{Value as Json, json};

pub use self::graph::{Graph, Source};
use self::variables::Variable;
use crate::file::Saved;
use crate::item::{Item, Plain};
use crate::version::Version;

pub struct Model {
    pub version: Version,
    layers: Vec<Layer>,
    pub root: LayerId,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LayerId(usize);

pub struct Layer {
    pub class: String,
    pub name: String,
    pub origin: Origin,
    pub is_trainable: bool,
    /// Without the layers inside it.
    pub config: BTreeMap<String, Plain>,
    /// The layers inside it, each under the attribute that holds it.
    pub parts: Vec<Part>,
    /// For a model, or a pipeline.
    pub graph: Option<Graph>,
    /// A fault counts only if the layer is needed.
    pub weights: Result<Vec<(Variable, Tensor)>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Builtin,
    /// One of Keras 3's operations on tensors.
    Operation,
    /// A layer that one of `keras.applications` defines for itself.
    Application,
    Custom,
}

#[derive(Clone, Copy)]
pub struct Part {
    pub attribute: &'static str,
    /// Whether the attribute holds a list of layers.
    pub is_listed: bool,
    pub layer: LayerId,
}

impl Model {
    pub fn new(saved: &Saved) -> Result<Self> {
        let mut reader = Reader { version: saved.version, layers: Vec::new(), shared: FxHashMap::default() };
        let root = reader.layer(&saved.config)?;
        let mut model = Self { version: saved.version, layers: reader.layers, root };
        weights::bind(&mut model, saved);
        Ok(model)
    }
}

impl std::ops::Index<LayerId> for Model {
    type Output = Layer;

    fn index(&self, id: LayerId) -> &Layer {
        &self.layers[id.0]
    }
}

impl Layer {
    pub fn setting(&self, key: &str) -> &Plain {
        self.config.get(key).unwrap_or(&Item::None)
    }

    pub fn parts_in(&self, attribute: &str) -> Vec<LayerId> {
        self.parts.iter().filter(|part| part.attribute == attribute).map(|part| part.layer).collect()
    }

    /// The class without its `1D`, `2D` or `3D`, and that number.
    pub fn family(&self) -> (String, Option<usize>) {
        let split = |rank| Some((self.class.split_once(&format!("{rank}D"))?, rank));
        match (1..=3).find_map(split) {
            Some(((before, after), rank)) => (format!("{before}{after}"), Some(rank)),
            None => (self.class.clone(), None),
        }
    }
}

fn malformed(what: &str) -> Error {
    error!("its config is damaged: {what}")
}

struct Reader {
    version: Version,
    layers: Vec<Layer>,
    /// A layer that several models use is written out in each, with the same number.
    shared: FxHashMap<u64, LayerId>,
}

impl Reader {
    fn layer(&mut self, entry: &Json) -> Result<LayerId> {
        let shared_id = entry["shared_object_id"].as_u64();
        if let Some(&known) = shared_id.and_then(|id| self.shared.get(&id)) {
            return Ok(known);
        }
        let class = entry["class_name"].as_str().ok_or_else(|| malformed("a layer has no class"))?;
        let config = &entry["config"];
        let mut layer = Layer {
            class: class.to_owned(),
            name: config["name"].as_str().or(entry["name"].as_str()).unwrap_or(class).to_owned(),
            origin: self.origin(class, entry),
            is_trainable: config["trainable"].as_bool().unwrap_or(true),
            config: BTreeMap::new(),
            parts: Vec::new(),
            graph: None,
            weights: Ok(Vec::new()),
        };
        let is_structure = match (layer.origin, class) {
            (Origin::Builtin, "Functional" | "Model") => {
                self.functional(&mut layer, config).map(|()| true)?
            }
            (Origin::Builtin, "Sequential" | "Pipeline") => {
                self.sequential(&mut layer, entry).map(|()| true)?
            }
            _ => false,
        };
        if !is_structure && layer.origin != Origin::Custom {
            self.settings(&mut layer, config)?;
        }
        self.layers.push(layer);
        let id = LayerId(self.layers.len() - 1);
        self.shared.extend(shared_id.map(|shared_id| (shared_id, id)));
        Ok(id)
    }

    /// An `.h5` file names no modules.
    fn origin(&self, class: &str, entry: &Json) -> Origin {
        let Some(module) = entry["module"].as_str() else {
            let is_layer = self.version.is_keras_2()
                || entry["config"].get("trainable").is_some()
                || matches!(class, "InputLayer" | "Sequential" | "Functional" | "Pipeline");
            return match () {
                () if entry.get("module").is_some() && entry["registered_name"].is_string() => Origin::Custom,
                () if is_layer => Origin::Builtin,
                () => Origin::Operation,
            };
        };
        let path: Vec<&str> = module.split('.').filter(|&part| part != "src").collect();
        match path[..] {
            ["keras", "ops", ..] => Origin::Operation,
            ["keras" | "tf_keras", "applications", ..] => Origin::Application,
            ["keras" | "tf_keras", ..] => Origin::Builtin,
            _ => Origin::Custom,
        }
    }

    fn settings(&mut self, layer: &mut Layer, config: &Json) -> Result<()> {
        let mut config = config.as_object().cloned().unwrap_or_default();
        if layer.class == "TFOpLambda" {
            // The layer's policy must not be taken for the function's argument of that name.
            config.remove("dtype");
        }
        if layer.class == "Bidirectional"
            && let Some(forward) = config.remove("layer")
        {
            let backward = config.remove("backward_layer").filter(Json::is_object);
            config.insert("backward_layer".into(), backward.map_or_else(|| reversed(&forward), Ok)?);
            config.insert("forward_layer".into(), forward);
        }
        // In the order of their weights in an `.h5` file.
        const ATTRIBUTES: [&str; 7] = [
            "layer",
            "forward_layer",
            "backward_layer",
            "cell",
            "cells",
            "activation",
            "recurrent_activation",
        ];
        for attribute in ATTRIBUTES {
            let entries = match config.get(attribute) {
                Some(Json::Array(entries)) => &entries[..],
                Some(entry) if entry["config"].is_object() && entry["class_name"] != "__lambda__" => {
                    std::slice::from_ref(entry)
                }
                _ => continue,
            };
            for entry in entries {
                layer.parts.push(Part {
                    attribute,
                    is_listed: attribute == "cells",
                    layer: self.layer(entry)?,
                });
            }
            config.remove(attribute);
        }
        layer.config = config.iter().map(|(key, value)| (key.clone(), Plain::plain(value))).collect();
        Ok(())
    }
}

/// Keras 2 leaves out a backward layer that mirrors the forward one.
fn reversed(forward: &Json) -> Result<Json> {
    let config = forward["config"].as_object().ok_or_else(|| malformed("a layer has no settings"))?;
    let mut config = config.clone();
    config.insert("go_backwards".into(), (forward["config"]["go_backwards"] != true).into());
    let mut backward = json!({"class_name": forward["class_name"], "config": config});
    if let Some(module) = forward.get("module") {
        backward["module"] = module.clone();
    }
    forget_sharing(&mut backward);
    Ok(backward)
}

/// A copy of a layer has cells of its own.
fn forget_sharing(json: &mut Json) {
    match json {
        Json::Object(entries) => {
            entries.remove("shared_object_id");
            entries.values_mut().for_each(forget_sharing);
        }
        Json::Array(items) => items.iter_mut().for_each(forget_sharing),
        _ => {}
    }
}
