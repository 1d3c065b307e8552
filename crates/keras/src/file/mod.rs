//! The containers: a `.keras` archive, the same as a folder, and an `.h5` file.

mod hdf5;

use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use litesmith_ir::{Error, Result, ensure, error};
use litesmith_lower::frontend::Input;
use litesmith_tensor::Blob;
use serde_json::Value as Json;
use zip::{CompressionMethod, ZipArchive};

pub use self::hdf5::{Weights, join};
use crate::item::parse_json;
use crate::version::Version;

const CONFIG: &str = "config.json";
const METADATA: &str = "metadata.json";
const WEIGHTS: &str = "model.weights.h5";

const HDF5_MARK: &[u8] = b"\x89HDF\r\n\x1a\n";
const ZIP_MARK: &[u8] = b"PK\x03\x04";

/// Keras does not compress, but users zip files again. Real members shrink far less than this.
const MAX_COMPRESSION: u64 = 200;

pub struct Saved {
    pub version: Version,
    pub config: Json,
    pub weights: Weights,
    pub layout: Layout,
    /// The `.keras` file, if it is one.
    archive: Option<Blob>,
}

impl Saved {
    /// The tokens that the layer at `path` has adapted, one a line.
    pub fn vocabulary(&self, path: &str) -> Result<Blob> {
        let bytes = self
            .archive
            .as_ref()
            .ok_or_else(|| error!("its vocabulary is read only from a zipped .keras file"))?;
        let mut archive = ZipArchive::new(Cursor::new(&bytes[..])).map_err(damaged)?;
        member(bytes, &mut archive, &format!("assets/{path}/vocabulary.txt"))
    }
}

/// How the weights are keyed.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// As in `layers/dense_1/vars/0`, for the second `Dense` layer whatever its name.
    ByClass,
    /// A list for each layer of the outermost model, under its name.
    ByName,
}

pub fn is_keras(input: &Input) -> bool {
    let Some(bytes) = &input.bytes else { return !unzipped_members(input.path).is_empty() };
    // The names of an archive's members also stand before their data, so this holds of one that is cut short.
    let starts_with_member =
        |name: &str| bytes.get(30..).is_some_and(|rest| rest.starts_with(name.as_bytes()));
    let has_members = || {
        ZipArchive::new(Cursor::new(&bytes[..]))
            .is_ok_and(|archive| [CONFIG, METADATA].iter().all(|name| archive.index_for_name(name).is_some()))
    };
    bytes.starts_with(HDF5_MARK)
        || bytes.starts_with(ZIP_MARK) && (starts_with_member(METADATA) || has_members())
}

/// The files of a model that was saved with `zipped=False`, if `folder` is one.
pub fn unzipped_members(folder: &Path) -> Vec<PathBuf> {
    let members = [CONFIG, METADATA, WEIGHTS].map(|name| folder.join(name));
    if members.iter().all(|path| path.is_file()) { members.into() } else { Vec::new() }
}

pub fn open(input: &Input) -> Result<Saved> {
    match &input.bytes {
        Some(bytes) if bytes.starts_with(HDF5_MARK) => open_h5(bytes),
        Some(bytes) => {
            let mut archive = ZipArchive::new(Cursor::new(&bytes[..])).map_err(damaged)?;
            Ok(Saved {
                archive: Some(bytes.clone()),
                ..open_members(|name| member(bytes, &mut archive, name))?
            })
        }
        None => {
            open_members(|name| Blob::map(&input.path.join(name)).map_err(|cause| error!("{name}: {cause}")))
        }
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    error!("the Keras file is damaged: {cause}").help("save or copy it again")
}

fn member(bytes: &Blob, archive: &mut ZipArchive<Cursor<&[u8]>>, name: &str) -> Result<Blob> {
    ensure!(archive.index_for_name(name).is_some(), "the Keras file has no `{name}`");
    let mut file = archive.by_name(name).map_err(damaged)?;
    let size = file.size();
    if file.compression() == CompressionMethod::Stored && name == WEIGHTS {
        let data = bytes.slice(file.data_start() as usize, size as usize);
        return data.ok_or_else(|| damaged(format!("`{name}` is cut short")));
    }
    ensure!(
        size / MAX_COMPRESSION <= bytes.len() as u64,
        "`{name}` unpacks to more than {MAX_COMPRESSION} times the size of the file"
    );
    let mut contents = Vec::new();
    (&mut file).take(size + 1).read_to_end(&mut contents).map_err(damaged)?;
    Ok(Blob::from_vec(contents))
}

fn open_members(mut member: impl FnMut(&str) -> Result<Blob>) -> Result<Saved> {
    Ok(Saved {
        version: version(parse_json(&member(METADATA)?)?["keras_version"].as_str())?,
        config: parse_json(&member(CONFIG)?)?,
        weights: Weights::open(member(WEIGHTS)?, Layout::ByClass)?,
        layout: Layout::ByClass,
        archive: None,
    })
}

fn open_h5(bytes: &Blob) -> Result<Saved> {
    let weights = Weights::open(bytes.clone(), Layout::ByName)?;
    let Some(config) = weights.root_text("model_config")? else {
        if !weights.is_from_keras() {
            return Err(error!("it is an HDF5 file, but holds no Keras model"));
        }
        return Err(error!("it holds only a Keras model's weights, and not its layers").help(
            "build the model in Python, call `model.load_weights(path)` and `model.save(\"model.keras\")`, \
             and convert that file",
        ));
    };
    let version = version(weights.root_text("keras_version")?.as_deref())?;
    Ok(Saved {
        version,
        config: parse_json(config.as_bytes())?,
        weights,
        layout: Layout::ByName,
        archive: None,
    })
}

fn version(text: Option<&str>) -> Result<Version> {
    let text = text.ok_or_else(|| damaged("it does not say which Keras saved it"))?;
    let version = Version::parse(text).filter(|version| version.is_supported());
    version.ok_or_else(|| error!("it was saved by Keras {}, and only 2 and 3 are read", text.escape_debug()))
}
