//! `inspect`: what a model takes, gives and holds.

mod container;
mod fit;
mod memory;
mod metadata;

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::Path;

pub use container::{Container, ContainerSection};
pub use fit::{Fit, Misfit};
use indicatif::DecimalBytes;
use litesmith_ir::def::traits;
use litesmith_ir::{DYNAMIC, Endpoint, Module, Signature};
use litesmith_language::graph::CACHE_PREFIX;
pub use memory::{LiveTensor, Peak};
pub use metadata::{Metadata, TensorMetadata};
use serde::Serialize;

use crate::inputs::Inputs;
use crate::{Error, Result, RuntimeVersion, Target};

/// Start from `InspectOptions::default()`, and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InspectOptions {
    /// With either of these, the model must be a .tflite file, and [`Inspection::fit`] says how it fares there.
    pub target: Option<Target>,
    pub runtime_version: Option<RuntimeVersion>,
}

/// It prints as a summary, and serializes to the JSON of `litesmith inspect --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    pub signatures: Vec<SignatureInfo>,
    /// How many ops of each kind there are, constants aside.
    pub ops: BTreeMap<String, usize>,
    /// The size of the constants of each element type.
    pub weight_bytes: BTreeMap<String, u64>,
    /// The size on disk.
    pub bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fit: Option<Fit>,
    /// LiteRT's model metadata.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Metadata>,
    /// For a .litertlm file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<Container>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SignatureInfo {
    /// `None` for a model that is called by position.
    pub name: Option<String>,
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TensorInfo {
    pub name: String,
    /// NumPy's name for the element type.
    pub dtype: String,
    /// With `None` for a dynamic dimension, or for the whole if even the rank is unknown.
    pub shape: Option<Vec<Option<u64>>>,
    /// Of a quantized tensor: `real = scale * (stored - zero_point)`.
    pub scale: Option<f64>,
    pub zero_point: Option<i64>,
}

pub fn inspect(model: &Path) -> Result<Inspection> {
    inspect_with(model, &InspectOptions::default())
}

pub fn inspect_with(model: &Path, options: &InspectOptions) -> Result<Inspection> {
    Inputs::watch(&[model], [], |_| inspect_watched(model, options))
}

fn inspect_watched(model: &Path, options: &InspectOptions) -> Result<Inspection> {
    let runtime = crate::options::runtime(options.target, options.runtime_version).map_err(Error::usage)?;
    let module = crate::source::runnable(crate::source::read(model)?)?;
    let signature = |signature: &Signature, name: Option<&str>| SignatureInfo {
        name: name.map(str::to_owned),
        inputs: signature.inputs.iter().enumerate().map(tensor_info).collect(),
        outputs: signature.outputs.iter().enumerate().map(tensor_info).collect(),
    };
    let under_each_key = |all: Signature| -> Vec<_> {
        let keys = [all.key.as_deref()].into_iter().chain(all.keys().skip(1).map(Some));
        keys.map(|key| signature(&all, key)).collect()
    };
    let mut inspection = Inspection {
        signatures: Signature::all(&module).into_iter().flat_map(under_each_key).collect(),
        ops: BTreeMap::new(),
        weight_bytes: BTreeMap::new(),
        bytes: size_on_disk(model),
        fit: runtime.map(|runtime| Fit::of(model, runtime, options)).transpose()?,
        metadata: Metadata::of(&module),
        container: Container::of(model)?,
    };
    inspection.count(&module);
    Ok(inspection)
}

pub(crate) fn size_on_disk(model: &Path) -> u64 {
    let files =
        walkdir::WalkDir::new(model).into_iter().filter_map(|entry| entry.ok()?.path().metadata().ok());
    files.filter(|file| file.is_file()).map(|file| file.len()).sum()
}

fn tensor_info((position, endpoint): (usize, &Endpoint)) -> TensorInfo {
    let (ty, params) = (endpoint.ty, endpoint.ty.quantization());
    TensorInfo {
        name: endpoint.name(position),
        dtype: ty.storage().map_or_else(|| ty.element().to_string(), |dtype| dtype.to_string()),
        shape: ty
            .shape()
            .map(|dims| dims.iter().map(|&dim| (dim != DYNAMIC).then_some(dim as u64)).collect()),
        scale: params.and_then(|params| params.scales.first().copied()),
        zero_point: params.and_then(|params| params.zero_points.first().copied()),
    }
}

impl Inspection {
    fn count(&mut self, module: &Module) {
        let mut counted = HashSet::new();
        for op in module.functions().into_iter().flat_map(|function| module.walk(function)) {
            let def = module.def(op);
            if !def.has(traits::CONSTANT | traits::TERMINATOR) {
                *self.ops.entry(def.name.into()).or_default() += 1;
            } else if let Some((&value, data)) =
                module.results(op).first().and_then(|value| Some((value, module.constant(*value)?)))
                && data.identity().is_none_or(|identity| counted.insert(identity))
            {
                let (name, bytes) = match module.ty(value).quantization().filter(|params| params.bits < 8) {
                    Some(params) => {
                        (format!("int{}", params.bits), (data.len() * params.bits as usize).div_ceil(8))
                    }
                    None => (data.dtype().to_string(), data.byte_len()),
                };
                *self.weight_bytes.entry(name).or_default() += bytes as u64;
            }
        }
    }
}

impl fmt::Display for TensorInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = |dim: &Option<u64>| dim.map_or("?".into(), |size| size.to_string());
        let dims = self
            .shape
            .as_ref()
            .map_or("...".into(), |dims| dims.iter().map(size).collect::<Vec<_>>().join(", "));
        write!(f, "{}: {}[{dims}]", self.name.escape_debug(), self.dtype)?;
        match self.scale.zip(self.zero_point) {
            Some((scale, zero_point)) => write!(f, ", scale {}, zero point {zero_point}", scale as f32),
            None => Ok(()),
        }
    }
}

/// A language model has two caches for each layer, and those of the first stand for all.
fn list(f: &mut fmt::Formatter<'_>, side: &str, tensors: &[TensorInfo]) -> fmt::Result {
    let is_later_cache =
        |tensor: &&TensorInfo| tensor.name.starts_with(CACHE_PREFIX) && !tensor.name.ends_with("_0");
    let (later_caches, others): (Vec<_>, Vec<_>) = tensors.iter().partition(is_later_cache);
    others.iter().try_for_each(|tensor| writeln!(f, "  {side} {tensor}"))?;
    match later_caches.len() {
        0 => Ok(()),
        count => writeln!(f, "  {side} and {count} more caches"),
    }
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.container.iter().try_for_each(|container| write!(f, "{container}"))?;
        for signature in &self.signatures {
            writeln!(f, "signature {}", signature.name.as_deref().unwrap_or("(by position)").escape_debug())?;
            list(f, "input ", &signature.inputs)?;
            list(f, "output", &signature.outputs)?;
        }
        self.metadata.iter().try_for_each(|metadata| write!(f, "{metadata}"))?;
        let mut ops: Vec<_> = self.ops.iter().collect();
        ops.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        writeln!(f, "{} ops", self.ops.values().sum::<usize>())?;
        ops.iter().try_for_each(|(name, count)| writeln!(f, "  {count:6}  {}", name.escape_debug()))?;
        write!(f, "{} on disk", DecimalBytes(self.bytes))?;
        self.weight_bytes.iter().try_for_each(|(dtype, &bytes)| {
            write!(f, "\n  {:>10} of {dtype} constants", DecimalBytes(bytes).to_string())
        })?;
        self.fit.iter().try_for_each(|fit| write!(f, "\n{fit}"))
    }
}
