//! The layers that cannot be converted whatever their settings, all named in one run.

use std::collections::{BTreeMap, BTreeSet};

use litesmith_ir::{Error, Result, error};

use crate::layers;
use crate::model::{Graph, Layer, LayerId, Model, Origin};

pub const EXPORT: &str = "export the model, and convert the folder `saved_model`:\n    \
                          model = keras.models.load_model(PATH)\n    \
                          model.export(\"saved_model\")";

const EXPORT_WITH_CODE: &str = "export the model from the program that defines it, and convert the folder \
                                `saved_model`:\n    \
                                model = keras.models.load_model(PATH, custom_objects={...}, safe_mode=False)\n    \
                                model.export(\"saved_model\")";

pub(super) fn root_graph(model: &Model) -> Result<&Graph> {
    let root = &model[model.root];
    root.graph.as_ref().ok_or_else(|| {
        error!("the model is of the class `{}`, whose code is not in the file", root.class.escape_debug())
            .help(EXPORT_WITH_CODE)
    })
}

/// Fails for the layers that `nodes` call, and for those inside them: once for each class, in the order of the file.
pub(super) fn check(model: &Model, graph: &Graph, nodes: &[usize]) -> Result<()> {
    let mut pending: Vec<LayerId> = nodes.iter().map(|&node| graph.nodes[node].layer).collect();
    let mut used = BTreeSet::new();
    while let Some(id) = pending.pop() {
        if used.insert(id) {
            pending.extend(model[id].parts.iter().map(|part| part.layer));
        }
    }
    let mut by_class: BTreeMap<String, (LayerId, Error, usize)> = BTreeMap::new();
    for id in used {
        if let Some(error) = fault(model, &model[id]) {
            by_class.entry(class_of(&model[id])).or_insert((id, error, 0)).2 += 1;
        }
    }
    let mut faults = Vec::from_iter(by_class.into_values());
    faults.sort_by_key(|&(first, ..)| first);
    Error::collect(faults.into_iter().map(|(_, error, count)| match count {
        1 => error,
        _ => error.note(format!("the model has {count} layers of this class")),
    }))
}

fn fault(model: &Model, layer: &Layer) -> Option<Error> {
    let subject = describe(&layer.name, layer);
    let holds_code = || error!("{subject} is Python code, which litesmith never runs").help(EXPORT_WITH_CODE);
    if layer.origin == Origin::Custom || layer.class == "Lambda" {
        return Some(holds_code());
    }
    if layer.graph.is_some() || layers::is_known(layer, model.version) {
        return None;
    }
    let error = error!("{subject} is not among the layers that litesmith reads from a Keras file");
    Some(error.note("`--inputs` or `--outputs` can cut the model after it or before it").help(EXPORT))
}

/// As in "`dense_1` (Dense)".
pub(super) fn describe(name: &str, layer: &Layer) -> String {
    format!("`{}` ({})", name.escape_debug(), class_of(layer).escape_debug())
}

fn class_of(layer: &Layer) -> String {
    let function = layer.setting("function").as_text().filter(|_| layer.class == "TFOpLambda");
    function.map_or_else(|| layer.class.clone(), |function| format!("tf.{function}"))
}
