//! A SavedModel, which appears whole or not at all. Other files in its folder stay as they are.

use std::path::{Path, PathBuf};
use std::{fs, io};

use litesmith_ir::{Interrupt, Module, Result, ensure, error};
use litesmith_tf::saved_model::{self, ASSETS_FOLDER, FILE_NAME};
use tempfile::TempDir;

use super::{TEMPORARY_PREFIX, failure, folder_of, is_standard_output, resolve, unfinished};
use crate::frontends::confined::model_files;
use crate::frontends::tensorflow::saved_model_folder;
use crate::inputs::Inputs;
use crate::registry::REGISTRY;

/// Servers read files here that the graph does not name, such as the requests that warm a model up.
const COPIED_FOLDERS: [&str; 2] = [ASSETS_FOLDER, "assets.extra"];

pub(crate) struct SavedModelOutput<'a> {
    /// Holds the new model, and after the commit the files of the old one.
    temporary: TempDir,
    destination: PathBuf,
    inputs: &'a Inputs,
}

impl<'a> SavedModelOutput<'a> {
    /// Refuses a folder that holds files but no SavedModel, and one that overlaps with `inputs`.
    pub fn create(destination: &Path, inputs: &'a Inputs) -> Result<Self> {
        let (shown, fail) = (destination.display(), |cause| failure(destination, cause));
        ensure!(
            !is_standard_output(destination),
            "a SavedModel is a folder, so it cannot go to standard output"
        );
        let resolved = resolve(destination).map_err(fail)?;
        for input in inputs.paths() {
            check_apart(destination, input)?;
        }
        let is_empty = || resolved.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        if resolved.exists() && !resolved.join(FILE_NAME).is_file() && !is_empty() {
            return Err(
                error!("the output `{shown}` exists, and is not a SavedModel").help("name a new folder")
            );
        }
        // A folder that exists may be a file system of its own, into which nothing can be renamed.
        let place = if resolved.exists() { &resolved } else { folder_of(&resolved) };
        let mut paths = unfinished();
        let temporary = tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempdir_in(place).map_err(fail)?;
        paths.push(temporary.path().into());
        Ok(Self { temporary, destination: resolved, inputs })
    }

    /// Refuses another output of the same command that lies in the folder.
    pub fn check_outside(&self, other: &Path) -> Result<()> {
        check_apart(&self.destination, other)
    }

    /// Where the model is until it is committed.
    pub fn temporary_path(&self) -> PathBuf {
        self.temporary.path().join("new")
    }

    /// `source` is what the module was read from.
    pub fn write(&self, module: &Module, source: Option<&Path>) -> Result<()> {
        let (folder, fail) = (self.temporary_path(), |cause| failure(&self.destination, cause));
        fs::create_dir(&folder).map_err(fail)?;
        if let Some(from) = source.and_then(saved_model_folder) {
            copy_assets(from, &folder).map_err(fail)?;
        }
        saved_model::write(module, &folder, &REGISTRY)
            .map_err(|error| error.context(format!("cannot write `{}`", self.destination.display())))
    }

    /// Returns the size of all files. The inputs must not be read afterwards.
    pub fn commit(self) -> Result<u64> {
        Interrupt::check()?;
        self.inputs.confirm()?;
        // An interrupt must not clean up between two moves.
        let _paths = unfinished();
        let mut moves = Moves::default();
        let placed = self.place(&mut moves).inspect_err(|_| moves.undo());
        placed.map_err(|cause| failure(&self.destination, cause))
    }

    fn place(&self, moves: &mut Moves) -> io::Result<u64> {
        let new = self.temporary_path();
        let files = model_files(&new).filter(|entry| entry.file_type().is_file());
        let bytes = files.map(|entry| Ok(entry.metadata()?.len())).sum::<io::Result<u64>>()?;
        if !self.destination.exists() {
            moves.rename(&new, &self.destination)?;
            return Ok(bytes);
        }
        // The graph leaves first and arrives last, so that a server never loads a mix of two models.
        for file in saved_model::own_files(&self.destination) {
            let old = self.destination.join(file);
            // What lies behind a link to a folder belongs to another model too.
            if old.symlink_metadata().is_ok() && !folder_of(&old).is_symlink() {
                self.discard(&old, moves)?;
            }
        }
        self.merge(&new, &self.destination, moves)?;
        Ok(bytes)
    }

    /// Moves the contents of the folder `new` into the folder `existing`.
    fn merge(&self, new: &Path, existing: &Path, moves: &mut Moves) -> io::Result<()> {
        let entries = new.read_dir()?.map(|entry| Ok(entry?.file_name()));
        let mut names = entries.collect::<io::Result<Vec<_>>>()?;
        names.sort_by_key(|name| name == FILE_NAME);
        for name in names {
            let (from, to) = (new.join(&name), existing.join(&name));
            match to.symlink_metadata() {
                Err(_) => moves.rename(&from, &to)?,
                Ok(old) if old.is_dir() && from.is_dir() => self.merge(&from, &to, moves)?,
                Ok(old) if old.is_symlink() || (old.is_file() && from.is_file()) => {
                    self.discard(&to, moves)?;
                    moves.rename(&from, &to)?;
                }
                Ok(_) => return Err(io::Error::other(format!("`{}` is in the way", to.display()))),
            }
        }
        Ok(())
    }

    /// Moves a file to where it is deleted once the commit is over.
    fn discard(&self, file: &Path, moves: &mut Moves) -> io::Result<()> {
        let unused_name = format!("old-{}", moves.done.len());
        moves.rename(file, &self.temporary.path().join(unused_name))
    }
}

/// Renames that can be taken back.
#[derive(Default)]
struct Moves {
    done: Vec<(PathBuf, PathBuf)>,
}

impl Moves {
    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)?;
        self.done.push((from.into(), to.into()));
        Ok(())
    }

    fn undo(&self) {
        self.done.iter().rev().for_each(|(from, to)| _ = fs::rename(to, from));
    }
}

fn check_apart(folder: &Path, other: &Path) -> Result<()> {
    let (Ok(own), Ok(theirs)) = (resolve(folder), resolve(other)) else { return Ok(()) };
    let (folder, other) = (folder.display(), other.display());
    ensure!(own != theirs, "the output `{folder}` is also an input, or another output");
    ensure!(!theirs.starts_with(&own), "the output `{folder}` holds `{other}`");
    ensure!(!own.starts_with(&theirs), "the output `{folder}` is inside `{other}`");
    Ok(())
}

/// The copies get the usual permissions, even where the source is read-only.
fn copy_assets(from: &Path, to: &Path) -> io::Result<()> {
    for entry in model_files(from) {
        let inner = entry.path().strip_prefix(from).map_err(io::Error::other)?;
        match entry.file_type().is_dir() {
            _ if !COPIED_FOLDERS.iter().any(|name| inner.starts_with(name)) => {}
            true => fs::create_dir(to.join(inner))?,
            false => {
                _ = io::copy(&mut fs::File::open(entry.path())?, &mut fs::File::create(to.join(inner))?)?
            }
        }
    }
    Ok(())
}
