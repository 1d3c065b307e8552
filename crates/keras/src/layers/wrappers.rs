//! Layers that apply another layer.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::term::Term;
use litesmith_tfl::ops as tfl;
use rustc_hash::FxHashSet;

use crate::call::{Arguments, Call, KerasTensor, Outputs};
use crate::item::Item;
use crate::model::{LayerId, Model};

/// The inner layer sees the steps of all samples as one batch.
pub fn time_distributed<'e>(call: &Call<'_, 'e>) -> Outputs<'e> {
    let (inputs, version) = (call.inputs(), call.version());
    require(!is_stateful(call.caller.model(), call.part("layer")?), "a layer inside it is `stateful`")?;
    let outer = inputs.first().or_skip()?.term.dims()?;
    let outer = outer.get(..2).or_miss("its input has no axis for time")?;
    let merge = |x: Term<'e>| x.reshape(&[&[outer[0] * outer[1]], x.dims()?.get(2..).or_skip()?].concat());
    let split = |x: Term<'e>| x.reshape(&[outer, x.dims()?.get(1..).or_skip()?].concat());

    // A mask of whole steps means nothing to the inner layer.
    let masks = call.masks();
    let mut merged = Vec::new();
    for (index, input) in inputs.iter().enumerate() {
        let within_steps = masks.get(index).copied().flatten().filter(|mask| mask.ty().rank() > Some(2));
        merged.push(KerasTensor::new(merge(input.term)?, within_steps.map(merge).transpose()?));
    }
    let arguments = Arguments { positional: vec![Item::of_tensors(merged)], ..Arguments::default() };

    let mut outputs = Vec::new();
    for output in call.call_part(call.part("layer")?, arguments)? {
        let mask = match (output.mask.get(), call.mask()) {
            _ if !version.sequences_keep_masks() => None,
            (_, outer) if !version.is_keras_2() => outer,
            (Some(inner), _) => Some(split(inner)?),
            (None, Some(outer)) => {
                Some(outer.reduce_over(&tfl::REDUCE_ANY, &Vec::from_iter(2..outer.rank()?), false)?)
            }
            (None, None) => None,
        };
        outputs.push(KerasTensor::new(split(output.term)?, mask));
    }
    Ok(outputs)
}

fn is_stateful(model: &Model, id: LayerId) -> bool {
    let (mut pending, mut seen) = (vec![id], FxHashSet::default());
    while let Some(id) = pending.pop() {
        if *model[id].setting("stateful") == Item::Bool(true) {
            return true;
        }
        pending.extend(model[id].parts.iter().map(|part| part.layer).filter(|&inner| seen.insert(inner)));
    }
    false
}

/// Training has already normalized the inner layer's kernel.
pub fn spectral_normalization<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    call.ignore(&["power_iterations"]);
    let outputs = call.call_part(call.part("layer")?, Arguments::of(call.input()?))?;
    require(outputs.len() == 1, "the layer inside it must give one tensor")?;
    Ok(outputs[0].term)
}
