//! The layers that cannot be converted whatever their settings, all named in one run.

use litesmith_ir::{Error, Result, error};
use rustc_hash::FxHashSet;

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

/// Fails for the layers that `nodes` call, and for those inside them.
pub(super) fn check(model: &Model, graph: &Graph, nodes: &[usize]) -> Result<()> {
    let mut pending: Vec<LayerId> = nodes.iter().rev().map(|&node| graph.nodes[node].layer).collect();
    let (mut seen, mut faults) = (FxHashSet::default(), Vec::new());
    while let Some(id) = pending.pop() {
        if seen.insert(id) {
            faults.extend(fault(model, &model[id]));
            pending.extend(model[id].parts.iter().rev().map(|part| part.layer));
        }
    }
    Error::collect(faults)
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
    let class = layer.setting("function").as_text().filter(|_| layer.class == "TFOpLambda");
    let class = class.map_or_else(|| layer.class.clone(), |function| format!("tf.{function}"));
    format!("`{}` ({})", name.escape_debug(), class.escape_debug())
}
