//! Giving each layer its weights. Both layouts go by order, so every count and name that can be checked is.

use litesmith_ir::{Result, ensure, error};
use litesmith_tensor::Tensor;
use rustc_hash::{FxHashMap, FxHashSet};

use super::variables::{self, Variable};
use super::{Layer, LayerId, Model};
use crate::file::{Layout, Saved, Weights, join};

type Bound = Result<Vec<(Variable, Tensor)>>;

pub(super) fn bind(model: &mut Model, saved: &Saved) {
    let mut bound = FxHashMap::default();
    match saved.layout {
        Layout::ByClass => bind_by_class(model, model.root, "", saved, &mut bound),
        Layout::ByName => {
            for part in &model[model.root].parts {
                bind_by_name(model, part.layer, &saved.weights, &mut bound);
            }
        }
    }
    for (id, weights) in bound {
        model.layers[id.0].weights = weights;
    }
}

/// A shared layer is stored only where this walk first meets it.
fn bind_by_class(
    model: &Model,
    id: LayerId,
    path: &str,
    file: &Saved,
    bound: &mut FxHashMap<LayerId, Bound>,
) {
    let is_adapted = model[id].class == "IntegerLookup" && model[id].setting("vocabulary").is_none();
    bound.insert(
        id,
        if is_adapted { vocabulary(path, file) } else { stored_at(&model[id], path, &file.weights) },
    );
    let mut counts: FxHashMap<String, usize> = FxHashMap::default();
    for part in &model[id].parts {
        let is_stored = bound.contains_key(&part.layer);
        let mut inner = join(path, part.attribute);
        // Keras 3 uses up a number even for a layer that it does not store again.
        if part.is_listed && !(is_stored && model.version.is_keras_2()) {
            let class = snake_case(&model[part.layer].class);
            let count = counts.entry(class.clone()).or_default();
            inner = if *count == 0 { format!("{inner}/{class}") } else { format!("{inner}/{class}_{count}") };
            *count += 1;
        }
        if !is_stored {
            bind_by_class(model, part.layer, &inner, file, bound);
        }
    }
}

fn vocabulary(path: &str, file: &Saved) -> Bound {
    let text = file.vocabulary(path)?;
    let tokens: Option<Vec<i64>> =
        String::from_utf8_lossy(&text).lines().map(|line| line.parse().ok()).collect();
    let tokens = tokens.ok_or_else(|| error!("its vocabulary is not a list of integers"))?;
    Ok(vec![(Variable { group: "", name: "vocabulary", is_trainable: false }, Tensor::vector(tokens))])
}

fn stored_at(layer: &Layer, path: &str, file: &Weights) -> Bound {
    // It stores its inner layer's kernel a second time, and needs none of its own weights.
    let variables = if layer.class == "SpectralNormalization" { Vec::new() } else { variables::of(layer) };
    let mut weights = Vec::new();
    for group in variables.chunk_by(|a, b| a.group == b.group) {
        let folder = match group[0].group {
            "" => join(path, "vars"),
            inner => join(path, &format!("{inner}/vars")),
        };
        let stored = (0..).take_while(|index| file.has(&format!("{folder}/{index}"))).count();
        ensure!(
            stored == group.len(),
            "it needs {} weights, but the file has {stored} in `{folder}`",
            group.len()
        );
        for (index, &variable) in group.iter().enumerate() {
            weights.push((variable, file.tensor(&format!("{folder}/{index}"))?));
        }
    }
    Ok(weights)
}

/// As in `conv2d_transpose` and `p_re_lu`.
fn snake_case(class: &str) -> String {
    let letters: Vec<char> = class.chars().collect();
    let mut snake = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let is_lower = |index: usize| letters.get(index).is_some_and(char::is_ascii_lowercase);
        if index > 0 && letter.is_ascii_uppercase() && (is_lower(index - 1) || is_lower(index + 1)) {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// One weight of one layer.
#[derive(Clone, Copy)]
struct Slot {
    layer: LayerId,
    variable: Variable,
}

/// The weights of a layer and of all layers inside it.
#[derive(Default)]
struct Slots {
    trained: Vec<Slot>,
    frozen: Vec<Slot>,
}

fn bind_by_name(model: &Model, id: LayerId, file: &Weights, bound: &mut FxHashMap<LayerId, Bound>) {
    // Keras 3 lists the weights of a frozen model as they come, even where a layer in it was thawed.
    let is_all_frozen = !model.version.is_keras_2() && !model[id].is_trainable;
    let Slots { trained, frozen } = slots(model, id, is_all_frozen, &mut FxHashSet::default());
    let slots = [trained, frozen].concat();
    let tensors = listed(&format!("model_weights/{}", model[id].name), &slots, file);
    let mut own: FxHashMap<LayerId, Bound> = FxHashMap::default();
    for (index, slot) in slots.iter().enumerate() {
        match (own.entry(slot.layer).or_insert(Ok(Vec::new())), &tensors) {
            (Ok(weights), Ok(tensors)) => weights.push((slot.variable, tensors[index].clone())),
            (weights, Err(error)) => *weights = Err(error.clone()),
            (Err(_), Ok(_)) => {}
        }
    }
    // A layer of the user's may have the name of a built-in one that has no weights.
    own.extend(tensors.err().map(|error| (id, Err(error))));
    bound.extend(own);
}

fn slots(model: &Model, id: LayerId, is_all_frozen: bool, seen: &mut FxHashSet<LayerId>) -> Slots {
    let (layer, mut all) = (&model[id], Slots::default());
    if !seen.insert(id) {
        return all;
    }
    for variable in variables::of(layer) {
        let is_trained = variable.is_trainable && layer.is_trainable && !is_all_frozen;
        let list = if is_trained { &mut all.trained } else { &mut all.frozen };
        list.push(Slot { layer: id, variable });
    }
    for part in &layer.parts {
        let inner = slots(model, part.layer, is_all_frozen, seen);
        all.trained.extend(inner.trained);
        all.frozen.extend(inner.frozen);
    }
    if model.version.is_keras_2() && !layer.is_trainable {
        all.frozen.splice(0..0, all.trained.drain(..));
    }
    all
}

fn listed(group: &str, slots: &[Slot], file: &Weights) -> Result<Vec<Tensor>> {
    let mut names = file.names(group, "weight_names")?;
    // The state of a random generator.
    names.retain(|name| !name.contains("StateVar"));
    ensure!(
        names.len() == slots.len(),
        "{} weights are needed, but the file has {} in `{group}`",
        slots.len(),
        names.len()
    );
    let tensor = |(name, slot): (&String, &Slot)| {
        let (own, wanted) = (name.rsplit('/').next().unwrap_or(name), slot.variable.name);
        ensure!(own.contains(wanted), "the file has `{name}` where a `{wanted}` belongs");
        file.tensor(&format!("{group}/{name}"))
    };
    names.iter().zip(slots).map(tensor).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn classes_are_spelled_as_keras_does() {
        let spelled = ["Conv2DTranspose", "PReLU", "ConvLSTM2D", "LSTMCell", "GRU"].map(super::snake_case);
        assert_eq!(spelled, ["conv2d_transpose", "p_re_lu", "conv_lstm2d", "lstm_cell", "gru"]);
    }
}
