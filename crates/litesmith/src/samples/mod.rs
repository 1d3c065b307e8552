//! Inputs for a model, from the files that users have. Samples are read one at a time.

mod array;
mod binding;
mod calibration;
mod images;
mod order;
pub(crate) mod seeded;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

pub(crate) use array::to_npz;
use binding::Bound;
use images::Frame;
pub(crate) use images::Normalization;
use litesmith_ir::{Endpoint, Error, Meaning, Result, Signature, error};
use litesmith_ops::Cast;
use litesmith_tensor::{DType, Tensor};
pub(crate) use order::{Twins, check_order};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Arrays of the inputs' own rank are one call.
    Run,
    /// Such arrays are also cut along their first axis, and a sample may lack its batch axis.
    Calibration,
}

pub(crate) struct Samples {
    inputs: Vec<Endpoint>,
    purpose: Purpose,
    /// Each file with the number of samples up to its end.
    files: Vec<(PathBuf, usize)>,
    /// `None` unless the files are images.
    frame: Option<Frame>,
    /// The file that was read last. There may be more files than a process can map.
    open: Mutex<Option<(usize, Arc<Bound>)>>,
    is_stacked: bool,
    /// The inputs that some file serves by position, not by name.
    by_position: BTreeSet<usize>,
}

impl Samples {
    /// From a file of arrays, or a folder of such files or of images.
    pub fn open_with(
        path: &Path,
        signature: &Signature,
        purpose: Purpose,
        normalization: &Normalization,
    ) -> Result<Self> {
        let inputs = signature.inputs.clone();
        let mut this = Self {
            inputs,
            purpose,
            files: Vec::new(),
            frame: None,
            open: Mutex::default(),
            is_stacked: true,
            by_position: BTreeSet::new(),
        };
        let files = this.list(path).map_err(|error| blame(path, error))?;
        if files.iter().any(|file| images::is_image(file)) {
            this.frame = Some(Frame::new(&this.inputs, normalization).map_err(|error| blame(path, error))?);
        } else if normalization.is_given() && !files.is_empty() {
            let fault = error!("`--mean` and `--std` apply to images, not to arrays")
                .help("leave them out, and save the arrays as the model takes them");
            return Err(blame(path, fault));
        }
        for (index, file) in files.iter().enumerate() {
            this.files.push((file.clone(), this.len()));
            let bound = this.frame.is_none().then(|| this.bind(index)).transpose()?;
            this.files[index].1 += bound.as_ref().map_or(1, |bound| bound.count);
            this.by_position.extend(bound.iter().flat_map(|bound| &bound.by_position));
            this.is_stacked = files.len() > 1 || bound.is_some_and(|bound| bound.is_stacked);
        }
        if this.len() == 0 {
            let wanted: Vec<_> = signature
                .input_names()
                .iter()
                .zip(&this.inputs)
                .map(|(name, input)| format!("`{name}` as {}", binding::expected(input.ty)))
                .collect();
            return Err(blame(
                path,
                error!("it holds no samples").note(format!("expected {}", wanted.join(", "))),
            ));
        }
        Ok(this)
    }

    pub fn len(&self) -> usize {
        self.files.last().map_or(0, |&(_, end)| end)
    }

    /// Whether results should get an axis of samples, as the inputs have.
    pub fn is_stacked(&self) -> bool {
        self.is_stacked
    }

    /// One call's inputs, in their order and their types.
    pub fn get(&self, index: usize) -> Result<Vec<Tensor>> {
        let file = self.files.partition_point(|&(_, end)| end <= index);
        let (path, start) =
            (&self.files[file].0, file.checked_sub(1).map_or(0, |before| self.files[before].1));
        let tensors = match &self.frame {
            Some(frame) => frame.read(path).map(|image| vec![image]),
            None => self.bind(file)?.get(index - start),
        };
        let adapt = |(position, (tensor, input)): (usize, (Tensor, &Endpoint))| {
            binding::adapt(tensor, input.ty)
                .map_err(|error| error.context(format!("sample {index} of `{}`", input.name(position))))
        };
        tensors
            .and_then(|tensors| tensors.into_iter().zip(&self.inputs).enumerate().map(adapt).collect())
            .map_err(|error| blame(path, error))
    }

    /// The files in the order of their names. A folder with an `.npy` file named after each input counts as one.
    fn list(&self, path: &Path) -> Result<Vec<PathBuf>> {
        if !path.is_dir() || self.files_by_input(path).is_some() {
            return Ok(vec![path.into()]);
        }
        let (arrays, others): (Vec<_>, Vec<_>) =
            sample_files(path)?.into_iter().partition(|file| holds_arrays(file));
        match (arrays.first(), others.first()) {
            (Some(array), Some(image)) => Err(error!(
                "it holds both arrays and images: `{}` and `{}`",
                array.display(),
                image.display()
            )),
            _ => Ok([arrays, others].concat()),
        }
    }

    fn files_by_input(&self, folder: &Path) -> Option<Vec<(String, PathBuf)>> {
        let file = |(position, input): (usize, &Endpoint)| {
            let name = input.name(position);
            Some(folder.join(format!("{name}.npy"))).filter(|file| file.is_file()).map(|file| (name, file))
        };
        self.inputs.iter().enumerate().map(file).collect::<Option<Vec<_>>>().filter(|files| files.len() > 1)
    }

    fn bind(&self, file: usize) -> Result<Arc<Bound>> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, bound)) = open.as_ref().filter(|(own, _)| *own == file) {
            return Ok(bound.clone());
        }
        let path = &self.files[file].0;
        let named = |(name, file): (String, PathBuf)| {
            let mut entries = array::read(&file)?;
            entries.iter_mut().for_each(|entry| entry.name.clone_from(&name));
            Ok(entries)
        };
        let arrays = match self.files_by_input(path) {
            Some(files) => files
                .into_iter()
                .map(named)
                .collect::<Result<Vec<_>>>()
                .map(|all| all.into_iter().flatten().collect()),
            None => array::read(path),
        };
        let bound = Arc::new(
            arrays
                .and_then(|arrays| Bound::new(arrays, &self.inputs, self.purpose))
                .map_err(|error| blame(path, error))?,
        );
        Ok(open.insert((file, bound)).1.clone())
    }
}

fn holds_arrays(file: &Path) -> bool {
    file.extension()
        .is_some_and(|end| ["npy", "npz", "safetensors"].iter().any(|known| end.eq_ignore_ascii_case(known)))
}

/// The files of arrays and the images in `folder` and below it, in the order of their names.
pub(crate) fn sample_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = walkdir::WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name();
    let mut files = Vec::new();
    for entry in entries.into_iter().filter_entry(|entry| !is_hidden(entry.path())) {
        let entry = entry.map_err(|cause| error!("{cause}"))?;
        if entry.file_type().is_file() && (holds_arrays(entry.path()) || images::is_image(entry.path())) {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX")
}

fn blame(path: &Path, error: Error) -> Error {
    error.context(format!("cannot use the samples in `{}`", path.display()))
}

fn cast(tensor: &Tensor, to: DType) -> Result<Tensor> {
    Ok(Cast { to }.eval(std::slice::from_ref(tensor))?.swap_remove(0))
}
