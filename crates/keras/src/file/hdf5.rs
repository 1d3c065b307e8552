//! The arrays and the lists of names in an HDF5 file.

use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::layout::DataLayout;
use hdf5_reader::{Attribute, ByteOrder, Dataset, Datatype, Hdf5File, OpenOptions};
use litesmith_ir::{Result, ensure, error};
use litesmith_tensor::{Blob, DType, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Layout, MAX_COMPRESSION, damaged};

/// Each nested model takes two levels.
const MAX_DEPTH: usize = 128;

pub struct Weights {
    bytes: Blob,
    file: Hdf5File,
    /// By their paths, which start without a slash.
    groups: FxHashMap<String, Group>,
    datasets: FxHashMap<String, Dataset>,
}

impl Weights {
    pub(super) fn open(bytes: Blob, layout: Layout) -> Result<Self> {
        let limit = bytes.len().saturating_mul(MAX_COMPRESSION as usize);
        let options = OpenOptions::default().with_max_read_bytes(limit).with_max_chunk_bytes(limit);
        let file = Hdf5File::from_owner(bytes.clone(), options).map_err(damaged)?;
        let mut pending = vec![(String::new(), 0, file.root_group().map_err(damaged)?)];
        let mut weights = Self { bytes, file, groups: FxHashMap::default(), datasets: FxHashMap::default() };
        // Links can lead in a circle.
        let mut seen = FxHashSet::default();
        while let Some((path, depth, group)) = pending.pop() {
            if !seen.insert(group.address()) || matches!(path.as_str(), "optimizer" | "optimizer_weights") {
                continue;
            }
            ensure!(depth <= MAX_DEPTH, "its groups are nested more than {MAX_DEPTH} deep");
            let (groups, datasets) = group.members().map_err(damaged)?;
            let inside =
                |name: &str| join(&path, &if layout == Layout::ByClass { modern(name) } else { name.into() });
            weights.datasets.extend(datasets.into_iter().map(|dataset| (inside(dataset.name()), dataset)));
            pending.extend(groups.into_iter().map(|inner| (inside(inner.name()), depth + 1, inner)));
            weights.groups.insert(path, group);
        }
        Ok(weights)
    }

    pub(super) fn root_text(&self, name: &str) -> Result<Option<String>> {
        self.text("", name)
    }

    pub(super) fn is_from_keras(&self) -> bool {
        self.groups.contains_key("vars")
            || self.attribute("", "layer_names").is_ok_and(|names| names.is_some())
    }

    fn attribute(&self, group: &str, name: &str) -> Result<Option<Attribute>> {
        let Some(group) = self.groups.get(group) else { return Ok(None) };
        Ok(group.attributes().map_err(damaged)?.into_iter().find(|attribute| attribute.name == name))
    }

    pub fn text(&self, group: &str, name: &str) -> Result<Option<String>> {
        self.attribute(group, name)?.map(|attribute| attribute.read_string().map_err(damaged)).transpose()
    }

    /// A list of names, which Keras splits into `name0`, `name1`, … where it is long.
    pub fn names(&self, group: &str, name: &str) -> Result<Vec<String>> {
        let Some(group) = self.groups.get(group) else { return Ok(Vec::new()) };
        let mut parts = group.attributes().map_err(damaged)?;
        // An empty list is stored as floats.
        parts.retain(|part| part.name.starts_with(name) && !part.shape.contains(&0));
        parts.sort_by_key(|part| part.name[name.len()..].parse::<usize>().ok());
        let lists = parts.iter().map(|part| part.read_strings().map_err(damaged));
        Ok(lists.collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn has(&self, path: &str) -> bool {
        self.datasets.contains_key(path)
    }

    pub fn tensor(&self, path: &str) -> Result<Tensor> {
        let dataset = self.datasets.get(path).ok_or_else(|| error!("the file has no array `{path}`"))?;
        let dtype = dtype(dataset).ok_or_else(|| error!("the array `{path}` does not hold plain numbers"))?;
        let shape: Vec<usize> = dataset.shape().iter().map(|&size| size as usize).collect();
        let data = match self.mapped(dataset)? {
            Some(data) => data,
            None => Blob::from_vec(dataset.read_raw_bytes().map_err(damaged)?),
        };
        Tensor::from_blob(dtype, &shape, data).map_err(|cause| damaged(format!("`{path}`: {}", cause.0)))
    }

    /// The data in place, unless it is in chunks.
    fn mapped(&self, dataset: &Dataset) -> Result<Option<Blob>> {
        let header = self.file.get_or_parse_header(dataset.address()).map_err(damaged)?;
        let place = header.messages.iter().find_map(|message| match message {
            HdfMessage::DataLayout(message) => match message.layout {
                DataLayout::Contiguous { address, size } => Some((address as usize, size as usize)),
                _ => None,
            },
            _ => None,
        });
        let Some((address, size)) = place.filter(|&(_, size)| size > 0) else { return Ok(None) };
        let data = self.bytes.slice(address, size).ok_or_else(|| damaged("an array lies past its end"))?;
        Ok(Some(data))
    }
}

pub fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}/{name}") }
}

/// A group's name as today's Keras writes it. Older ones named private attributes, and on Windows used backslashes.
fn modern(name: &str) -> String {
    let part = |part| match part {
        "_layer_checkpoint_dependencies" => "layers",
        part => str::trim_start_matches(part, '_'),
    };
    name.split('\\').map(part).collect::<Vec<_>>().join("/")
}

fn dtype(dataset: &Dataset) -> Option<DType> {
    match *dataset.dtype() {
        Datatype::FloatingPoint { size, byte_order: ByteOrder::LittleEndian, .. } => {
            [DType::F16, DType::F32, DType::F64].into_iter().find(|dtype| dtype.size() == size as usize)
        }
        Datatype::FixedPoint {
            size: size @ (1 | 2 | 4 | 8),
            signed,
            byte_order: ByteOrder::LittleEndian,
            ..
        } => Some(DType::integer(8 * size as u32, signed)),
        // HDF5 has no bfloat16, so Keras stores two opaque bytes.
        Datatype::Opaque { size: 2, .. } => Some(DType::BF16),
        _ => None,
    }
}
