//! Where a path leads.

use std::io;
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// The absolute path, with no links in it, of something that need not exist yet.
pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let cause = match path.canonicalize() {
            Ok(resolved) => return Ok(resolved),
            Err(cause) => cause,
        };
        let folder = folder_of(&path).canonicalize()?;
        match path.read_link() {
            Ok(target) => path = folder.join(target),
            Err(_) => return Ok(folder.join(path.file_name().ok_or(cause)?)),
        }
    }
    Err(io::Error::other("it is a link that leads to itself"))
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}
