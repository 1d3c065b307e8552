//! Which files in a folder belong to the SavedModel there.

use std::path::{Path, PathBuf};

use litesmith_ir::Result;
use litesmith_tensor::Bytes;

use super::{ASSETS_FOLDER, FILE_NAME, assets, check_asset_name};
use crate::proto;

/// The graph, and what describes it.
const FIXED_NAMES: [&str; 6] = [
    FILE_NAME,
    "saved_model.pbtxt",
    "fingerprint.pb",
    "keras_metadata.pb",
    "debug/saved_model_debug_info.pb",
    "variables/variables.index",
];

/// The model's files that exist, relative to `folder`, with the graph first. Of the assets, only those count
/// that the graph names.
pub fn own_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::from(FIXED_NAMES.map(PathBuf::from));
    let variables = folder.join("variables").read_dir().into_iter().flatten().flatten();
    let shards =
        variables.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| is_shard(name));
    files.extend(shards.map(|name| Path::new("variables").join(name)));
    // A graph that cannot be read names none.
    let assets = asset_names(folder).unwrap_or_default();
    files.extend(assets.iter().map(|name| Path::new(ASSETS_FOLDER).join(name)));
    files.retain(|file| folder.join(file).is_file());
    files
}

/// As in `variables.data-00000-of-00001`.
fn is_shard(name: &str) -> bool {
    let numbers = name.strip_prefix("variables.data-").and_then(|rest| rest.split_once("-of-"));
    numbers.is_some_and(|(index, count)| index.parse::<u32>().is_ok() && count.parse::<u32>().is_ok())
}

fn asset_names(folder: &Path) -> Result<Vec<String>> {
    let graph = std::fs::read(folder.join(FILE_NAME)).unwrap_or_default();
    let saved: proto::SavedModel = proto::decode(Bytes::from(graph), FILE_NAME)?;
    let mut names = Vec::new();
    for meta in &saved.meta_graphs {
        names.extend(assets(meta)?.into_iter().map(|asset| asset.filename));
    }
    names.retain(|name| check_asset_name(name).is_ok());
    Ok(names)
}
