//! Whether two paths lead to one file.

use std::path::Path;

/// Equal for all names of one file or folder, hard links included.
#[derive(Clone, PartialEq)]
pub(crate) enum FileId {
    #[cfg(unix)]
    Inode { device: u64, number: u64 },
    #[cfg(not(unix))]
    Canonical(std::path::PathBuf),
}

#[cfg(unix)]
impl FileId {
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(Self::from_metadata)
    }

    pub fn of_standard_output() -> Option<Self> {
        use std::os::fd::AsFd;
        let descriptor = std::io::stdout().as_fd().try_clone_to_owned().ok()?;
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
