//! Parameters, buffers and constants: views, with strides and an offset, of the archive's members.

use litesmith_ir::{Result, ensure, error};
use litesmith_ops::movement::data::{is_contiguous, strided};
use litesmith_tensor::{Blob, Tensor};
use rustc_hash::FxHashMap;

use super::archive::Archive;
use super::schema::{PayloadConfig, PayloadMeta, SymInt, TensorMeta};

/// A view whose elements overlap, as after `expand`, may be this many bytes larger than its storage.
const MAX_GROWTH: usize = 1 << 30;

const UNWRAP_SUBCLASSES: &str = "make the weights plain tensors, and export the model again:
      model = torchao.utils.unwrap_tensor_subclass(model)  # or leave out the step that wrapped them
      torch.export.save(torch.export.export(model.eval(), example_inputs), \"model.pt2\")";

pub struct Weights {
    archive: Archive,
    /// By the path of the attribute in the model. Each names its member in full.
    payloads: FxHashMap<String, PayloadMeta>,
    /// The members that were read, as several weights may share one.
    storages: FxHashMap<String, Blob>,
}

impl Weights {
    pub(super) fn open(mut archive: Archive, program: &str) -> Result<Self> {
        let mut payloads = FxHashMap::default();
        for kind in ["weights", "constants"] {
            let json = archive.member(&format!("data/{kind}/{program}_{kind}_config.json"))?;
            let listed: PayloadConfig = serde_json::from_slice(&json)
                .map_err(|cause| error!("its list of {kind} cannot be read: {cause}"))?;
            for (path, mut payload) in listed.config {
                payload.path_name = format!("data/{kind}/{}", payload.path_name);
                payloads.insert(path, payload);
            }
        }
        Ok(Self { archive, payloads, storages: FxHashMap::default() })
    }

    /// A name that two weights have in common if they may share their elements.
    pub fn storage_of(&self, path: &str) -> Option<&str> {
        self.payloads.get(path).map(|payload| payload.path_name.as_str())
    }

    pub fn get(&mut self, path: &str) -> Result<Tensor> {
        let payload = self.payloads.get(path).ok_or_else(|| error!("the file does not hold it"))?;
        let Some(meta) = payload.tensor_meta.as_ref().filter(|_| !payload.use_pickle) else {
            return Err(error!("it is a subclass of `torch.Tensor`, which is saved as pickled code")
                .help(UNWRAP_SUBCLASSES));
        };
        if !self.storages.contains_key(&payload.path_name) {
            self.storages.insert(payload.path_name.clone(), self.archive.member(&payload.path_name)?);
        }
        view(&self.storages[&payload.path_name], meta)
    }
}

fn view(storage: &Blob, meta: &TensorMeta) -> Result<Tensor> {
    let (dtype, shape) = (meta.dtype.dtype()?, meta.ty()?.static_shape());
    let shape = shape.ok_or_else(|| error!("its sizes are not numbers"))?;
    if shape.contains(&0) {
        return Ok(Tensor::full(dtype, &shape, 0.0)?);
    }
    if storage.is_empty() {
        return Err(error!("it was saved without its values")
            .help("export the model with real weights, not on the `meta` device"));
    }
    let number = |value: &SymInt| {
        value.example().and_then(|value| u32::try_from(value).ok()).map(|value| value as isize)
    };
    let strides: Option<Vec<isize>> = meta.strides.iter().map(number).collect();
    let strides = strides
        .filter(|strides| strides.len() == shape.len())
        .ok_or_else(|| error!("its strides are wrong"))?;
    let last: u128 =
        shape.iter().zip(&strides).map(|(&len, &stride)| (len as u128 - 1) * stride as u128).sum();

    let bytes = |elements: u128| usize::try_from(elements * dtype.size() as u128).ok();
    let offset = meta.storage_offset.example().and_then(|offset| bytes(u64::try_from(offset).ok()?.into()));
    let reached = offset.zip(bytes(last + 1)).and_then(|(offset, len)| storage.slice(offset, len));
    let reached = reached.ok_or_else(|| error!("it reaches past the end of its data"))?;
    if is_contiguous(&shape, &strides) {
        return Ok(Tensor::from_blob(dtype, &shape, reached)?);
    }
    let elements = Tensor::from_blob(dtype, &[last as usize + 1], reached)?;
    if elements.len() == 1 {
        return Ok(elements.splat_to(&shape)?);
    }
    let own = shape.clone();
    let tensor = Tensor::deferred(dtype, &shape, vec![elements], move |sources| {
        strided(&sources[0], 0, &strides, &own)
            .map_err(|error| litesmith_tensor::Error(error.message().into()))
    })?;
    ensure!(tensor.byte_len() <= storage.len() + MAX_GROWTH, "it repeats its elements for more than 1 GiB");
    Ok(tensor)
}
