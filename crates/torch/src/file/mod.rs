//! The `.pt2` archive: a zip file with a graph in JSON and the raw bytes of the weights. Nothing pickled is opened.

mod archive;
pub mod schema;
mod weights;

use litesmith_ir::{Error, Result, error};
use litesmith_tensor::Blob;

use self::archive::Archive;
use self::schema::{Program, Versioned};
pub use self::weights::Weights;

/// The major version of the schema that we read. Minor versions only add to it.
const SCHEMA_VERSION: u64 = 8;
const ARCHIVE_FORMAT: &str = "archive_format";

const EXPORT: &str = "export the model, with PyTorch 2.9 or later:
      program = torch.export.export(model.eval(), example_inputs)
      torch.export.save(program, \"model.pt2\")";
const EXPORT_CHECKPOINT: &str = "load it into its model, and export that, with PyTorch 2.9 or later:
      model.load_state_dict(torch.load(path))
      program = torch.export.export(model.eval(), example_inputs)
      torch.export.save(program, \"model.pt2\")";

pub fn is_exported_program(bytes: &Blob) -> bool {
    Archive::open(bytes).is_ok_and(|archive| archive.has(ARCHIVE_FORMAT))
}

/// The other files that PyTorch writes.
pub fn explain_other_file(bytes: &Blob) -> Option<Error> {
    /// How `torch.save` began its files before they were zip files.
    const PICKLED_MAGIC: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
    /// An archive names its first member within this many bytes.
    const HEAD: usize = 512;
    let checkpoint = || error!("it is a PyTorch checkpoint, which holds no graph").help(EXPORT_CHECKPOINT);
    let archive = match Archive::open(bytes) {
        Ok(archive) => archive,
        Err(_) if bytes.starts_with(PICKLED_MAGIC) => return Some(checkpoint()),
        Err(error) => {
            let head = String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD)]);
            let is_ours = head.starts_with("PK") && head.contains("/data/weights/");
            return is_ours
                .then(|| error.context("it is a damaged .pt2 file").help("copy it or save it again"));
        }
    };
    if archive.has("serialized_exported_program.json") {
        Some(too_old())
    } else if archive.has("constants.pkl") {
        Some(error!("it is TorchScript, whose graph is Python source").help(EXPORT))
    } else {
        archive.has("data.pkl").then(checkpoint)
    }
}

fn too_old() -> Error {
    error!("it was saved by a PyTorch before 2.9, which pickles the weights").help(EXPORT)
}

pub fn read(bytes: &Blob) -> Result<(Program, Weights)> {
    let mut archive = Archive::open(bytes)?;
    if archive.has("byteorder") && &archive.member("byteorder")?[..] != b"little" {
        return Err(error!("it was saved on a big-endian machine").help("save it on a little-endian one"));
    }
    let name = program_name(&archive)?;
    if archive.has(&format!("data/weights/{name}.pt")) {
        return Err(too_old());
    }
    let json = archive.member(&format!("models/{name}.json"))?;
    let program =
        serde_json::from_slice::<Program>(&json).map_err(|cause| error!("its graph cannot be read: {cause}"));
    let major = match &program {
        Ok(program) => Some(program.schema_version.major),
        Err(_) => serde_json::from_slice::<Versioned>(&json).ok().map(|own| own.schema_version.major),
    };
    if let Some(major) = major.filter(|&major| major != SCHEMA_VERSION) {
        let help = "use a newer litesmith, or export the model with a PyTorch from 2.9 to 2.13:
      program = torch.export.export(model.eval(), example_inputs)
      torch.export.save(program, \"model.pt2\")";
        return Err(
            error!("its schema has version {major}, and litesmith reads version {SCHEMA_VERSION}").help(help)
        );
    }
    Ok((program?, Weights::open(archive, &name)?))
}

fn program_name(archive: &Archive) -> Result<String> {
    let names = archive.names().filter_map(|name| name.strip_prefix("models/")?.strip_suffix(".json"));
    match names.collect::<Vec<_>>()[..] {
        [name] => Ok(name.to_owned()),
        [] => Err(error!("it holds no exported program, as in a package from AOTInductor").help(EXPORT)),
        ref several => Err(error!("it holds several programs: {several:?}").help(EXPORT)),
    }
}
