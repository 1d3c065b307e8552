//! Finding the samples in a folder.

use std::path::{Path, PathBuf};

use litesmith_ir::{Result, error};

use super::images::is_image;
use super::sounds::is_sound;
use super::table::is_table;

pub(super) fn has_extension(file: &Path, known: &[&str]) -> bool {
    file.extension().is_some_and(|end| known.iter().any(|known| end.eq_ignore_ascii_case(known)))
}

fn holds_arrays(file: &Path) -> bool {
    has_extension(file, &["npy", "npz", "safetensors"])
}

/// The files in `folder` and below it that may hold samples, in the order of their names.
pub(crate) fn sample_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = walkdir::WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name();
    let mut files = Vec::new();
    for entry in entries.into_iter().filter_entry(|entry| !is_hidden(entry.path())) {
        let entry = entry.map_err(|cause| error!("{cause}"))?;
        let is_known =
            [holds_arrays, is_image, is_sound, is_table].iter().any(|is_kind| is_kind(entry.path()));
        if entry.file_type().is_file() && is_known {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

/// Data sets keep tables beside their images and sounds, and arrays beside the sounds that they were made from.
pub(super) fn of_one_kind(mut files: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let first = |is_kind: fn(&Path) -> bool| files.iter().find(|file| is_kind(file));
    if let (Some(array), Some(image)) = (first(holds_arrays), first(is_image)) {
        return Err(error!(
            "it holds both arrays and images: `{}` and `{}`",
            array.display(),
            image.display()
        ));
    }
    let kinds: [fn(&Path) -> bool; 3] = [holds_arrays, is_image, is_sound];
    let is_wanted = kinds.into_iter().find(|&is_kind| first(is_kind).is_some()).unwrap_or(is_table);
    files.retain(|file| is_wanted(file));
    Ok(files)
}

/// The name of the folder that holds `file`, unless that is `root` itself.
pub(super) fn subfolder(file: &Path, root: &Path) -> Option<String> {
    Some(file.strip_prefix(root).ok()?.parent()?.file_name()?.to_string_lossy().into_owned())
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX")
}
