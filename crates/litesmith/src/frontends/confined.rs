//! A model from a stranger must not make us read other files, whose contents would end up in the output.

use std::path::Path;

use litesmith_ir::{Result, ensure, error};
use litesmith_tf::saved_model::FILE_NAME;
use walkdir::{DirEntry, WalkDir};

/// The files and folders of a SavedModel that are read or copied.
pub(crate) fn model_files(folder: &Path) -> impl Iterator<Item = DirEntry> {
    let parts = [FILE_NAME, "variables", "assets", "assets.extra"].map(|part| folder.join(part));
    parts.into_iter().flat_map(|part| WalkDir::new(part).follow_links(true)).flatten()
}

/// Refuses links that lead out of a SavedModel, and pipes and devices, on which a reader could wait for ever.
pub(super) fn check(folder: &Path) -> Result<()> {
    // What is missing gets a better message from the reader.
    let (Ok(home), Ok(graph)) = (folder.join(".").canonicalize(), folder.join(FILE_NAME).canonicalize())
    else {
        return Ok(());
    };
    // In the caches of model hubs, every file is a link into one store.
    let store = graph.parent().unwrap_or(&home);
    for entry in model_files(folder) {
        let (shown, kind) = (entry.path().display(), entry.file_type());
        let is_inside = |path: std::path::PathBuf| path.starts_with(&home) || path.starts_with(store);
        if !entry.path().canonicalize().is_ok_and(is_inside) {
            return Err(error!("`{shown}` is a link that leads outside the model's folder")
                .help("if you trust it, copy the folder with `cp -RL`"));
        }
        ensure!(kind.is_file() || kind.is_dir(), "`{shown}` is not a plain file");
    }
    Ok(())
}
