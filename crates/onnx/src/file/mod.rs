//! An `.onnx` file, and the files of weights beside it.

pub mod proto;
mod tensors;
mod weights;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use litesmith_ir::{Result, error};
use litesmith_tensor::{Blob, Bytes};
use prost::Message;
pub use tensors::{Element, element_type, unpacked};
pub use weights::Weights;

use self::proto::{Graph, Model};

/// A file starts with field 1, the version of the format. A SavedModel does too, but with a 1.
pub fn is_onnx(bytes: &[u8]) -> bool {
    matches!(bytes, [0x08, 3..0x20, ..])
}

/// The weights stay slices of `file`.
pub fn decode(file: &Blob) -> Result<Model> {
    Model::decode(Bytes::from_owner(file.clone()))
        .map_err(|cause| error!("the ONNX file is damaged or cut short").note(cause))
}

/// The files that the model at `path` has its weights in, if it is an ONNX model.
pub fn external_files(path: &Path) -> Vec<PathBuf> {
    let file = path.is_file().then(|| Blob::map(path).ok()).flatten().filter(|file| is_onnx(file));
    let Some(model) = file.and_then(|file| decode(&file).ok()) else { return Vec::new() };
    let mut graphs: Vec<&Graph> = model.graph.iter().collect();
    let mut nodes: Vec<_> = model.functions.iter().flat_map(|function| &function.nodes).collect();
    let mut tensors = Vec::new();
    loop {
        if let Some(graph) = graphs.pop() {
            tensors.extend(&graph.initializers);
            nodes.extend(&graph.nodes);
        } else if let Some(node) = nodes.pop() {
            tensors.extend(node.attributes.iter().filter_map(|attribute| attribute.tensor.as_ref()));
            graphs.extend(node.attributes.iter().filter_map(|attribute| attribute.graph.as_ref()));
        } else {
            break;
        }
    }
    let names: BTreeSet<&str> = tensors.iter().filter_map(|tensor| tensor.external("location")).collect();
    names.into_iter().map(|name| path.with_file_name(name)).collect()
}
