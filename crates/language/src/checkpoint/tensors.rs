//! The tensors of `.safetensors` files, which stay in their mapped files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use litesmith_ir::{Result, ensure, error};
use litesmith_tensor::{Blob, DType, Tensor};
use safetensors::{Dtype, SafeTensors};

use super::settings::{Settings, unreadable};

const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
pub(super) const SAVE_AGAIN: &str = "load the model with transformers, and call `save_pretrained` on it";
pub(super) const USE_FLOATS: &str =
    "convert the float32, float16 or bfloat16 model that it was made from; `--quantize` shrinks that";

/// The files that hold the weights of the model in `folder`.
pub(super) fn weight_files(folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.join(WEIGHTS).exists() {
        return Ok(vec![folder.join(WEIGHTS)]);
    }
    if !folder.join(INDEX).exists() {
        return Err(error!("there is no `{WEIGHTS}` and no `{INDEX}`").help(SAVE_AGAIN));
    }
    let map = Settings::read(&folder.join(INDEX))?.require("weight_map", Settings::section)?;
    let mut files = BTreeSet::new();
    for tensor in map.keys() {
        let file = map.text(tensor)?.unwrap_or_default();
        let is_beside = Path::new(file).file_name().is_some_and(|name| name == file);
        ensure!(is_beside, "`{INDEX}` names `{}`, which is not in its folder", file.escape_debug());
        files.insert(folder.join(file));
    }
    Ok(files.into_iter().collect())
}

pub(super) fn read(path: &Path) -> Result<BTreeMap<String, Tensor>> {
    let file = Blob::map(path).map_err(|cause| unreadable(path, cause))?;
    if file.starts_with(b"version https://git-lfs") {
        return Err(unreadable(path, "it is a Git LFS pointer").help("fetch the file with `git lfs pull`"));
    }
    let contents = SafeTensors::deserialize(&file)
        .map_err(|cause| unreadable(path, cause).help("if its download was cut short, fetch it again"))?;
    let mut tensors = BTreeMap::new();
    for (name, view) in BTreeMap::from_iter(contents.iter()) {
        let dtype = match view.dtype() {
            Dtype::F32 => DType::F32,
            Dtype::F16 => DType::F16,
            Dtype::BF16 => DType::BF16,
            other => {
                let name = name.escape_debug();
                return Err(
                    error!("the tensor `{name}` is {other}, so the checkpoint is quantized").help(USE_FLOATS)
                );
            }
        };
        let data = file.slice_of(view.data()).expect("a view lies in its file");
        tensors.insert(name.to_owned(), Tensor::from_blob(dtype, view.shape(), data)?);
    }
    Ok(tensors)
}
