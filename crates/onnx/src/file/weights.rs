//! Finding a tensor's bytes, in the model's own file or in one beside it. Nothing is copied.

use std::path::{Component, Path};

use litesmith_ir::{Result, ensure, error};
use litesmith_tensor::{Blob, Tensor};
use rustc_hash::FxHashMap;

use super::{proto, tensors};

pub struct Weights<'a> {
    file: &'a Blob,
    path: &'a Path,
    mapped: FxHashMap<String, Blob>,
}

impl<'a> Weights<'a> {
    pub fn new(file: &'a Blob, path: &'a Path) -> Self {
        Self { file, path, mapped: FxHashMap::default() }
    }

    pub fn dense(&mut self, stored: &proto::Tensor) -> Result<Tensor> {
        let read = |bytes| tensors::dense(stored, bytes);
        self.bytes(stored).and_then(read).map_err(|error| match stored.name.as_str() {
            "" => error.context("a tensor"),
            name => error.context(format!("the tensor `{}`", name.escape_debug())),
        })
    }

    pub fn sparse(&mut self, stored: &proto::SparseTensor) -> Result<Tensor> {
        tensors::densified(&stored.dims, &self.dense(&stored.values)?, &self.dense(&stored.indices)?)
            .map_err(|error| error.context(format!("the tensor `{}`", stored.values.name.escape_debug())))
    }

    /// `None` where the elements are a list of integers.
    fn bytes(&mut self, stored: &proto::Tensor) -> Result<Option<Blob>> {
        if stored.is_external {
            return self.external_bytes(stored).map(Some);
        }
        let fields = [&stored.raw_data, &stored.float_data, &stored.double_data];
        Ok(fields.into_iter().find(|bytes| !bytes.is_empty()).and_then(|bytes| self.file.slice_of(bytes)))
    }

    fn external_bytes(&mut self, stored: &proto::Tensor) -> Result<Blob> {
        let name =
            stored.external("location").ok_or_else(|| error!("it does not say which file holds it"))?;
        if !self.mapped.contains_key(name) {
            self.mapped.insert(name.to_owned(), map_beside(self.path, name)?);
        }
        let number = |key: &str| {
            let parse = |text: &str| text.parse::<usize>().map_err(|_| error!("its {key} is not a number"));
            stored.external(key).map(parse).transpose()
        };
        let (file, offset) = (&self.mapped[name], number("offset")?.unwrap_or(0));
        let len = number("length")?.unwrap_or(file.len().saturating_sub(offset));
        file.slice(offset, len).ok_or_else(|| {
            error!("it lies past the end of `{}`", name.escape_debug())
                .help("that file is cut short, or belongs to another model")
        })
    }
}

/// A model from a stranger must not make us read other files, whose contents would end up in the output.
fn map_beside(model: &Path, name: &str) -> Result<Blob> {
    let shown = name.escape_debug();
    let descends =
        Path::new(name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(descends, "its data is in `{shown}`, which is outside the model's folder");
    let missing = |cause: std::io::Error| {
        error!("its data is in `{shown}`, which cannot be read: {cause}")
            .help("keep the model's files of weights in its folder")
    };
    let target = model.with_file_name(name).canonicalize().map_err(missing)?;
    let folder = model.with_file_name(".").canonicalize().map_err(missing)?;
    // In the caches of model hubs, every file is a link into one store.
    let store = model.canonicalize().map_err(missing)?.with_file_name("");
    if !target.starts_with(folder) && !target.starts_with(store) {
        return Err(error!("`{shown}` is a link that leads outside the model's folder")
            .help("if you trust it, copy the folder with `cp -RL`"));
    }
    ensure!(target.is_file(), "`{shown}` is not a plain file");
    Blob::map(&target).map_err(missing)
}
