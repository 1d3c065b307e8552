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
use litesmith_ops::movement::data::transpose;
use litesmith_tensor::{DType, Tensor};
pub(crate) use order::{Twins, check_order};

use crate::options::{ArrayGroup, Origin};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Arrays of the inputs' own rank are one call.
    Run,
    /// Such arrays are also cut along their first axis, and a sample may lack its batch axis.
    Calibration,
}

/// What holds some of the samples.
#[derive(Clone)]
enum Part {
    /// A file, or a folder with a file for each input.
    File(PathBuf),
    Memory(ArrayGroup),
}

impl Part {
    fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Memory(_) => None,
        }
    }
}

pub(crate) struct Samples {
    inputs: Vec<Endpoint>,
    purpose: Purpose,
    /// Each part with the number of samples up to its end.
    parts: Vec<(Part, usize)>,
    /// `None` unless the files are images.
    frame: Option<Frame>,
    /// The part that was read last. There may be more files than a process can map.
    open: Mutex<Option<(usize, Arc<Bound>)>>,
    is_stacked: bool,
    /// Whether the samples with four axes are NCHW, and are given out as NHWC.
    moves_channels: bool,
    /// The inputs that some file serves by position, not by name.
    by_position: BTreeSet<usize>,
}

impl Samples {
    /// From arrays, a file of them, or a folder of such files or of images.
    pub fn open(
        origin: Origin,
        signature: &Signature,
        purpose: Purpose,
        normalization: &Normalization,
    ) -> Result<Self> {
        let inputs = signature.inputs.clone();
        let mut this = Self {
            inputs,
            purpose,
            parts: Vec::new(),
            frame: None,
            open: Mutex::default(),
            is_stacked: false,
            moves_channels: false,
            by_position: BTreeSet::new(),
        };
        let (path, parts): (_, Vec<Part>) = match origin {
            Origin::Path(path) => {
                let files = this.list(path).map_err(|error| blame(Some(path), error))?;
                this.is_stacked = files.len() > 1;
                (Some(path), files.into_iter().map(Part::File).collect())
            }
            Origin::Memory(arrays) => {
                this.is_stacked = arrays.is_sequence;
                (None, arrays.groups.iter().cloned().map(Part::Memory).collect())
            }
        };
        if parts.iter().filter_map(Part::path).any(images::is_image) {
            this.frame = Some(Frame::new(&this.inputs, normalization).map_err(|error| blame(path, error))?);
        } else if normalization.is_given() && !parts.is_empty() {
            let fault = error!("`--mean` and `--std` apply to images, not to arrays")
                .help("leave them out, and save the arrays as the model takes them");
            return Err(blame(path, fault));
        }
        for (index, part) in parts.into_iter().enumerate() {
            this.parts.push((part, this.len()));
            let bound = this.frame.is_none().then(|| this.bind(index)).transpose()?;
            this.parts[index].1 += bound.as_ref().map_or(1, |bound| bound.count);
            this.by_position.extend(bound.iter().flat_map(|bound| &bound.by_position));
            this.is_stacked |= bound.is_some_and(|bound| bound.is_stacked);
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

    /// What `open` finds for the NCHW form of `signature`, as samples for `signature` itself.
    fn from_channels_first(signature: &Signature, open: impl Fn(&Signature) -> Result<Self>) -> Result<Self> {
        let mut as_given = signature.clone();
        for input in &mut as_given.inputs {
            if let Some(&[batch, height, width, channels]) = input.ty.shape() {
                input.ty = input.ty.with_shape(&[batch, channels, height, width]);
            }
        }
        Ok(Self { moves_channels: true, ..open(&as_given)? })
    }

    pub fn len(&self) -> usize {
        self.parts.last().map_or(0, |&(_, end)| end)
    }

    /// Whether results should get an axis of samples, as the inputs have.
    pub fn is_stacked(&self) -> bool {
        self.is_stacked
    }

    /// One call's inputs, in their order and their types.
    pub fn get(&self, index: usize) -> Result<Vec<Tensor>> {
        let part = self.parts.partition_point(|&(_, end)| end <= index);
        let path = self.parts[part].0.path();
        let start = part.checked_sub(1).map_or(0, |before| self.parts[before].1);
        let tensors = match (&self.frame, path) {
            (Some(frame), Some(path)) => frame.read(path).map(|image| vec![image]),
            _ => self.bind(part)?.get(index - start),
        };
        let adapt = |(position, (tensor, input)): (usize, (Tensor, &Endpoint))| {
            let moves_channels = self.moves_channels && tensor.rank() == 4;
            binding::adapt(tensor, input.ty)
                .and_then(
                    |tensor| if moves_channels { transpose(&tensor, &[0, 2, 3, 1]) } else { Ok(tensor) },
                )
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

    fn bind(&self, index: usize) -> Result<Arc<Bound>> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, bound)) = open.as_ref().filter(|(own, _)| *own == index) {
            return Ok(bound.clone());
        }
        let part = &self.parts[index].0;
        let arrays = match part {
            Part::File(path) => self.read(path),
            Part::Memory(group) => Ok(array::in_memory(group)),
        };
        let bound = arrays.and_then(|arrays| Bound::new(arrays, &self.inputs, self.purpose));
        let blame = |error: Error| match part {
            Part::Memory(_) if index > 0 => error.context(format!("cannot use sample {index}")),
            _ => blame(part.path(), error),
        };
        let bound = Arc::new(bound.map_err(blame)?);
        Ok(open.insert((index, bound)).1.clone())
    }

    fn read(&self, path: &Path) -> Result<Vec<array::Entry>> {
        let Some(files) = self.files_by_input(path) else { return array::read(path) };
        let mut entries = Vec::new();
        for (name, file) in files {
            entries.extend(
                array::read(&file)?.into_iter().map(|entry| array::Entry { name: name.clone(), ..entry }),
            );
        }
        Ok(entries)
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

fn blame(path: Option<&Path>, error: Error) -> Error {
    match path {
        Some(path) => error.context(format!("cannot use the samples in `{}`", path.display())),
        None => error.context("cannot use the samples"),
    }
}

fn cast(tensor: &Tensor, to: DType) -> Result<Tensor> {
    Ok(Cast { to }.eval(std::slice::from_ref(tensor))?.swap_remove(0))
}
