//! The binary forms of StableHLO: plain bytecode, portable artifacts, and JAX's exports.

mod encoding;
mod jax_export;
mod mesh;
mod sharding;
mod vhlo;

use litesmith_ir::{Module, Registry, Result, bytecode, error, verify};
use litesmith_tensor::Blob;

/// The newest StableHLO whose ops, attributes and types we know.
const NEWEST_VERSION: [u32; 3] = [1, 20, 0];

/// Whether [`read`] is the reader for a file that starts with `bytes`.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytecode::is_bytecode(bytes) || jax_export::Export::find(bytes).is_some()
}

/// Reads and verifies MLIR bytecode of any dialect, or what `jax.export.Exported.serialize` wrote.
/// A portable artifact comes out as StableHLO.
pub fn read(file: &Blob, registry: &Registry) -> Result<Module> {
    if let Some(export) = jax_export::Export::find(file) {
        let mut module = read(&file.slice_of(export.module).expect("it lies inside the file"), registry)?;
        export.restore_arguments(&mut module);
        return Ok(module);
    }
    if let Some(version) = newer_version(file) {
        let [major, minor, patch] = NEWEST_VERSION;
        let limit = format!("litesmith reads versions up to {major}.{minor}.{patch}");
        let error = error!("the artifact is of StableHLO {version}, but {limit}");
        return Err(error.help("serialize it for an older target version, or update litesmith"));
    }
    let mut module = bytecode::read(file, registry, encoding::ENCODINGS)?;
    vhlo::upgrade(&mut module)?;
    sharding::remove(&mut module);
    verify::module(&module).map(|()| module)
}

fn newer_version(file: &[u8]) -> Option<&str> {
    let version = bytecode::producer(file)?.strip_prefix("StableHLO_v")?;
    let numbers: Vec<u32> = version.split('.').map(str::parse).collect::<Result<_, _>>().ok()?;
    (numbers[..] > NEWEST_VERSION[..]).then_some(version)
}
