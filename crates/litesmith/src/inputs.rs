//! The files that a command reads. They must stay as they are while it runs, as they are mapped or read twice.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use litesmith_ir::{Result, ensure, error};
use litesmith_tensor::files_with_lost_pages;

use crate::file_id::FileId;
use crate::frontends::FRONTENDS;
use crate::samples::sample_files;

pub(crate) struct Inputs {
    /// The files and folders that were named.
    named: Vec<PathBuf>,
    /// Each file among them or in them, as it was at the start.
    files: Vec<(PathBuf, Stamp)>,
    start: Instant,
    is_confirmed: Cell<bool>,
}

impl Inputs {
    /// Runs `job`, which reads `models` and `data`: samples, statistics and recipes.
    ///
    /// If one of them changes meanwhile, that is the error, whatever the job made of the changed bytes.
    pub fn watch<'a, T>(
        models: &[&Path],
        data: impl IntoIterator<Item = &'a Path>,
        job: impl FnOnce(&Self) -> crate::Result<T>,
    ) -> crate::Result<T> {
        let inputs = Self::new(models, data);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| job(&inputs)));
        inputs.confirm()?;
        outcome.unwrap_or_else(|cause| panic::resume_unwind(cause))
    }

    fn new<'a>(models: &[&Path], data: impl IntoIterator<Item = &'a Path>) -> Self {
        let start = Instant::now();
        let (mut named, mut files) = (Vec::new(), Vec::new());
        for &model in models {
            let companions = FRONTENDS.iter().flat_map(|frontend| frontend.companions(model));
            let (folders, others): (Vec<_>, Vec<_>) = companions.partition(|path| path.is_dir());
            named.extend(folders.into_iter().chain([model.to_owned()]));
            files.extend(others.into_iter().chain([model.to_owned()]));
        }
        for path in data {
            named.push(path.to_owned());
            files.push(path.to_owned());
            // The job reports a folder that cannot be listed.
            files.extend(sample_files(path).unwrap_or_default());
        }
        let stamped = files.into_iter().filter_map(|path| Stamp::of(&path).map(|stamp| (path, stamp)));
        Self { named, files: stamped.collect(), start, is_confirmed: Cell::new(false) }
    }

    /// The files and folders that were named, and all files that are read in those.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.named.iter().chain(self.files.iter().map(|(path, _)| path)).map(PathBuf::as_path)
    }

    pub fn contains(&self, file: &FileId) -> bool {
        self.files.iter().any(|(_, stamp)| stamp.file == *file)
    }

    /// Fails if a file has changed. It is called when all reading is done, so the first success is final, and
    /// a command with several outputs commits all or none.
    pub fn confirm(&self) -> Result<()> {
        if self.is_confirmed.get() {
            return Ok(());
        }
        if let Some((path, _)) =
            self.files.iter().find(|(path, stamp)| Stamp::of(path).as_ref() != Some(stamp))
        {
            return Err(error!("`{}` changed while litesmith was reading it", path.display())
                .help("run the command again when nothing is writing to it"));
        }
        for path in files_with_lost_pages(self.start) {
            let is_ours = FileId::of(&path).is_some_and(|file| self.contains(&file));
            ensure!(!is_ours, "cannot read `{}`: the system failed to load a part of it", path.display());
        }
        self.is_confirmed.set(true);
        Ok(())
    }
}

/// What a write to a file, or its replacement, changes.
#[derive(PartialEq)]
struct Stamp {
    file: FileId,
    len: u64,
    modified: Option<SystemTime>,
    /// In seconds and nanoseconds. Unlike the time of modification, `cp -p` and `rsync` cannot set it back.
    #[cfg(unix)]
    status_changed: (i64, i64),
}

impl Stamp {
    /// `None` for anything but a plain file.
    fn of(path: &Path) -> Option<Self> {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        Some(Self {
            file: FileId::of(path)?,
            len: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            status_changed: (metadata.ctime(), metadata.ctime_nsec()),
        })
    }
}
