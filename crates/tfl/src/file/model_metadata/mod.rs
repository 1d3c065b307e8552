//! Keeping `TFLITE_METADATA` true. It describes inputs and outputs by position, and conversions move and drop those.

mod description;
mod edit;
mod slots;

pub use description::{Content, DETECTOR_OUTPUTS, Description, TensorDescription};
use edit::{Described, Kept, Rewritten};
use litesmith_ir::{
    Attr, Attrs, Config, Diagnostic, Endpoint, Module, Pass, Result, Session, Severity, Signature, Type,
    attrs,
};
use litesmith_tensor::DType;

use super::{ASSOCIATED_FILES, METADATA};

pub static UPDATE_METADATA: Pass =
    Pass::new("Make the model metadata of a .tflite file follow its inputs and outputs", update);

/// The entry of a file's metadata that is there if its image inputs were made to take pixels.
pub const RAW_IMAGES_RECORD: &str = "raw_images";
const MODEL_METADATA: &str = "TFLITE_METADATA";
/// On a module: for each subgraph that the metadata may describe, its function, inputs and outputs.
const DESCRIBED_TENSORS: &str = "tfl.described_tensors";

/// Whether `input` is uint8, and its integers stand for themselves.
pub fn takes_pixels(input: Type) -> bool {
    input
        .quantization()
        .is_some_and(|own| own.storage() == DType::U8 && own.scales == [1.0] && own.zero_points == [0])
}

fn dictionary(module: &Module, name: &str) -> Attrs {
    module.attrs(module.root()).get(name).and_then(Attr::as_dict).cloned().unwrap_or_default()
}

/// Notes what the metadata refers to. `subgraphs` are the names of the functions, in the file's order.
pub(super) fn record_described_tensors(module: &mut Module, subgraphs: &[String]) {
    if dictionary(module, METADATA).get(MODEL_METADATA).is_none() {
        return;
    }
    let tensor = |endpoint: &Endpoint| {
        let names = Attr::array(endpoint.tensor.iter().chain(&endpoint.key).map(String::as_str));
        attrs!["names" => names, "type" => endpoint.ty]
    };
    let functions = module.symbols();
    let subgraph = |name: &String| {
        let Some(&function) = functions.get(name) else { return Attrs::new() };
        let signature = Signature::of(module, function);
        attrs![
            "function" => name.as_str(),
            "inputs" => Attr::array(signature.inputs.iter().map(tensor)),
            "outputs" => Attr::array(signature.outputs.iter().map(tensor)),
        ]
    };
    let described = Attr::array(subgraphs.iter().map(subgraph));
    module.set_attr(module.root(), DESCRIBED_TENSORS, described);
}

fn update(module: &mut Module, _: &Config, session: &mut Session) -> Result<()> {
    let root = module.root();
    let Some(recorded) = module.attrs_mut(root).remove(DESCRIBED_TENSORS) else { return Ok(()) };
    let (mut entries, mut files) = (dictionary(module, METADATA), dictionary(module, ASSOCIATED_FILES));
    let Some(metadata) = entries.get(MODEL_METADATA).and_then(Attr::as_bytes).cloned() else { return Ok(()) };
    let signatures = Signature::all(module);
    let recorded = recorded.as_array().unwrap_or_default();
    let subgraphs: Vec<_> = signatures.iter().map(|signature| trace(module, signature, recorded)).collect();
    if subgraphs.iter().enumerate().all(|(index, subgraph)| subgraph.is_unchanged_at(index)) {
        return Ok(());
    }

    let mut note = |message: String| session.remarks.push(Diagnostic::new(Severity::Note, message));
    match edit::rewrite(&metadata, &subgraphs) {
        Ok(Rewritten { metadata, dropped_files }) => {
            entries.set(MODEL_METADATA, Attr::Str(metadata.into()));
            for name in dropped_files.iter().filter(|name| files.remove(name).is_some()) {
                note(format!("dropped the model's file `{name}`, with the tensor that it belongs to"));
            }
            for name in undescribed(&signatures[0], &subgraphs[0]) {
                note(format!("the model metadata does not describe `{name}`, which is new"));
            }
        }
        Err(error) => {
            entries.remove(MODEL_METADATA);
            files = Attrs::new();
            note(format!("dropped the model metadata and its files: {}", error.message()));
        }
    }
    for (name, dictionary) in [(METADATA, entries), (ASSOCIATED_FILES, files)] {
        module.attrs_mut(root).remove(name);
        if !dictionary.is_empty() {
            module.set_attr(root, name, dictionary);
        }
    }
    Ok(())
}

fn undescribed(signature: &Signature, subgraph: &Described) -> Vec<String> {
    let names = [signature.input_names(), signature.output_names()].concat();
    let tensors = subgraph.inputs.now.iter().chain(&subgraph.outputs.now);
    names.into_iter().zip(tensors).filter(|(_, kept)| kept.is_none()).map(|(name, _)| name).collect()
}

/// Where a signature and its tensors were when the file was read.
fn trace(module: &Module, signature: &Signature, recorded: &[Attr]) -> Described {
    let function = module.symbol_name(signature.function);
    let index =
        recorded.iter().position(|subgraph| field(subgraph, "function").and_then(Attr::as_str) == function);
    let has_raw_images = dictionary(module, METADATA).get(RAW_IMAGES_RECORD).is_some();
    let side = |name, now: &[Endpoint]| {
        let before = index.and_then(|index| field(&recorded[index], name)?.as_array()).unwrap_or_default();
        edit::Side {
            count_before: before.len(),
            now: trace_tensors(before, now, has_raw_images && name == "inputs"),
        }
    };
    Described {
        index,
        inputs: side("inputs", &signature.inputs),
        outputs: side("outputs", &signature.outputs),
    }
}

fn trace_tensors(before: &[Attr], now: &[Endpoint], may_be_pixels: bool) -> Vec<Option<Kept>> {
    let mut unclaimed: Vec<(usize, &Attr)> = before.iter().enumerate().collect();
    let find = |endpoint: &Endpoint| {
        let found = unclaimed.iter().position(|(_, tensor)| is_same_tensor(tensor, endpoint))?;
        let (position, tensor) = unclaimed.remove(found);
        let has_become_pixels = may_be_pixels && takes_pixels(endpoint.ty);
        Some(Kept {
            position,
            type_before: field(tensor, "type")?.as_type()?,
            type_now: endpoint.ty,
            has_become_pixels,
        })
    };
    now.iter().map(find).collect()
}

/// A cut names a tensor as the user did: by its own name, with or without `:0`, or by its key in the signature.
fn is_same_tensor(recorded: &Attr, endpoint: &Endpoint) -> bool {
    let names = field(recorded, "names").and_then(Attr::as_array).unwrap_or_default();
    let Some(name) = endpoint.tensor.as_ref().or(endpoint.key.as_ref()) else { return names.is_empty() };
    let mut names = names.iter().filter_map(Attr::as_str);
    names.any(|own| {
        own == name || own.strip_suffix(":0") == Some(name) || name.strip_suffix(":0") == Some(own)
    })
}

fn field<'a>(dictionary: &'a Attr, name: &str) -> Option<&'a Attr> {
    dictionary.as_dict()?.get(name)
}
