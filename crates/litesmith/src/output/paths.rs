//! Where a path leads, and whether two lead to one file.

use std::io;
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Equal for all names of one file or folder, hard links included.
#[derive(Clone, PartialEq)]
pub(crate) enum FileId {
    #[cfg(unix)]
    Inode { device: u64, number: u64 },
    #[cfg(not(unix))]
    Canonical(PathBuf),
}

#[cfg(unix)]
impl FileId {
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(Self::from_metadata)
    }

    pub fn of_standard_output() -> Option<Self> {
        use std::os::fd::AsFd;
        let descriptor = io::stdout().as_fd().try_clone_to_owned().ok()?;
        std::fs::File::from(descriptor).metadata().ok().map(Self::from_metadata)
    }

    fn from_metadata(metadata: std::fs::Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self::Inode { device: metadata.dev(), number: metadata.ino() }
    }
}

#[cfg(not(unix))]
impl FileId {
    pub fn of(path: &Path) -> Option<Self> {
        path.canonicalize().ok().map(Self::Canonical)
    }

    pub fn of_standard_output() -> Option<Self> {
        None
    }
}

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
