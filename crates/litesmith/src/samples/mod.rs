//! Inputs for a model, from the files that users have. Samples are read one at a time.

mod array;
mod binding;
mod calibration;
mod column_major;
mod files;
mod front;
mod images;
mod order;
pub(crate) mod seeded;
mod sounds;
mod table;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

pub(crate) use array::to_npz;
use binding::Bound;
use files::has_extension;
pub(crate) use files::sample_files;
use images::Frame;
use litesmith_ir::{Endpoint, Error, Meaning, Result, Signature, ensure, error};
use litesmith_lower::interface::PixelScale;
use litesmith_ops::Cast;
use litesmith_ops::movement::data::transpose;
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::takes_pixels;
pub(crate) use order::{Twins, check_order};

use self::front::Front;
use self::sounds::Clip;
use crate::options::{ArrayGroup, Calibration, Columns, InputShape, Origin};

const TO_NHWC: [usize; 4] = [0, 2, 3, 1];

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

/// What the parts hold.
enum Content {
    /// Any number of samples each, in arrays or in a table.
    Arrays,
    Images(Frame),
    Sounds(Clip),
}

pub(crate) struct Samples {
    inputs: Vec<Endpoint>,
    purpose: Purpose,
    /// Each part with the number of samples up to its end.
    parts: Vec<(Part, usize)>,
    content: Content,
    columns: Columns,
    /// The scale that `--raw-images` has moved into the model. Arrays of floats still have it.
    folded: Option<PixelScale>,
    /// What leads from `inputs` to those of the converted model.
    front: Option<Front>,
    /// That of each item of each sample's batch, as far as they are known.
    classes: Vec<String>,
    /// The part that was read last. There may be more files than a process can map.
    open: Mutex<Option<(usize, Arc<Bound>)>>,
    is_stacked: bool,
    /// Whether the samples with four axes are NCHW, and are given out as NHWC.
    moves_channels: bool,
    /// The inputs that some file serves by position, not by name.
    by_position: BTreeSet<usize>,
    /// Whether each input has an array of its own name.
    is_by_name: bool,
}

impl Samples {
    /// From arrays, a file of them, a table, or a folder of such files, of images or of sounds.
    /// `settings` says how files become inputs.
    pub fn open(
        origin: Origin,
        signature: &Signature,
        purpose: Purpose,
        settings: &Calibration,
    ) -> Result<Self> {
        let mut this = Self {
            inputs: signature.inputs.clone(),
            purpose,
            parts: Vec::new(),
            content: Content::Arrays,
            columns: settings.columns.clone(),
            folded: settings.preparation.folded.clone(),
            front: None,
            classes: Vec::new(),
            open: Mutex::default(),
            is_stacked: false,
            moves_channels: false,
            by_position: BTreeSet::new(),
            is_by_name: false,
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
        if !parts.is_empty() {
            this.content = Content::of(&parts, &this.inputs, settings).map_err(|error| blame(path, error))?;
        }
        this.is_by_name = matches!(this.content, Content::Arrays);
        for part in parts {
            this.add(part, path)?;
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

    /// `root` is the path that the user gave.
    fn add(&mut self, part: Part, root: Option<&Path>) -> Result<()> {
        let (index, start) = (self.parts.len(), self.len());
        let folder = part.path().zip(root).and_then(|(file, root)| files::subfolder(file, root));
        self.parts.push((part, start + 1));
        if !matches!(self.content, Content::Arrays) {
            self.classes.extend(folder);
            return Ok(());
        }
        let bound = self.bind(index)?;
        self.parts[index].1 = start + bound.count;
        self.by_position.extend(&bound.by_position);
        self.is_stacked |= bound.is_stacked;
        self.is_by_name &= bound.is_by_name;
        match folder.filter(|_| bound.classes.is_empty()) {
            Some(class) => self.classes.extend(std::iter::repeat_n(class, bound.count)),
            None => self.classes.extend_from_slice(&bound.classes),
        }
        Ok(())
    }

    /// The class of each sample, from a column or from the name of its folder.
    pub fn classes(&self) -> Option<&[String]> {
        (self.classes.len() == self.len()).then_some(&self.classes)
    }

    /// The shapes of the first sample, under the names of the inputs.
    pub fn first_shapes(&self) -> Result<Vec<InputShape>> {
        let shape_of = |(position, (input, value)): (usize, (&Endpoint, Tensor))| InputShape {
            name: Some(input.name(position)),
            dims: value.shape().iter().map(|&size| size as i64).collect(),
        };
        Ok(self.inputs.iter().zip(self.get(0)?).enumerate().map(shape_of).collect())
    }

    /// In hertz, if they are sounds.
    pub fn sample_rate(&self) -> Option<u32> {
        if let Content::Sounds(clip) = &self.content { Some(clip.rate) } else { None }
    }

    /// Whether they go through the part of the model that was cut off.
    pub fn pass_through_front(&self) -> bool {
        self.front.is_some()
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
        let tensors = match (&self.content, path) {
            (Content::Images(frame), Some(path)) => frame.read(path).map(|image| vec![image]),
            (Content::Sounds(clip), Some(path)) => clip.read(path).map(|sound| vec![sound]),
            _ => self.bind(part)?.get(index - start).and_then(|arrays| self.prepare(arrays)),
        };
        let adapted = |tensors: Vec<Tensor>, inputs: &[Endpoint]| -> Result<Vec<Tensor>> {
            let adapt = |(position, (tensor, input)): (usize, (Tensor, &Endpoint))| {
                binding::adapt(tensor, input.ty)
                    .map_err(|error| error.context(format!("sample {index} of `{}`", input.name(position))))
            };
            tensors.into_iter().zip(inputs).enumerate().map(adapt).collect()
        };
        let inputs =
            tensors.and_then(|tensors| adapted(tensors, &self.inputs)).map_err(|error| blame(path, error))?;
        let Some(front) = &self.front else { return Ok(inputs) };
        adapted(front.call(&inputs)?, &front.after_cut)
    }

    /// Arrays may be as the source takes them, where the converted model takes NHWC or pixels.
    fn prepare(&self, arrays: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let prepare = |(mut array, input): (Tensor, &Endpoint)| {
            if self.moves_channels && array.rank() == TO_NHWC.len() {
                array = transpose(&array, &TO_NHWC)?;
            }
            match &self.folded {
                Some(folded) if array.dtype().is_float() && takes_pixels(input.ty) => {
                    images::restore_pixels(&array, folded)
                }
                _ => Ok(array),
            }
        };
        arrays.into_iter().zip(&self.inputs).map(prepare).collect()
    }

    /// The files in the order of their names. A folder with an `.npy` file named after each input counts as one.
    fn list(&self, path: &Path) -> Result<Vec<PathBuf>> {
        if !path.is_dir() || self.files_by_input(path).is_some() {
            return Ok(vec![path.into()]);
        }
        files::of_one_kind(sample_files(path)?)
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
        let bind = |arrays| Bound::new(arrays, &self.inputs, self.purpose);
        let bound = match part {
            Part::File(path) if table::is_table(path) => {
                table::read(path, &self.inputs, &self.columns, self.purpose)
                    .and_then(|table| Ok(bind(table.arrays)?.with_classes(table.classes)))
            }
            Part::File(path) => self.read(path).and_then(bind),
            Part::Memory(group) => bind(array::in_memory(group)),
        };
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

impl Content {
    /// Fails for settings that do not apply to it.
    fn of(parts: &[Part], inputs: &[Endpoint], settings: &Calibration) -> Result<Self> {
        let files: Vec<&Path> = parts.iter().filter_map(Part::path).collect();
        let is_any = |is_kind: fn(&Path) -> bool| files.iter().any(|file| is_kind(file));
        ensure!(
            is_any(table::is_table) || settings.columns == Columns::default(),
            "`--columns`, `--label-column` and `--window` apply to CSV and TSV files"
        );
        if is_any(images::is_image) {
            return Frame::new(inputs, &settings.normalization()).map(Self::Images);
        }
        if settings.normalization().is_given() && !settings.preparation.scale_describes_model {
            return Err(error!("`--mean` and `--std` apply to images, not to arrays")
                .help("leave them out, and save the arrays as the model takes them"));
        }
        if is_any(sounds::is_sound) { Clip::new(inputs, &files).map(Self::Sounds) } else { Ok(Self::Arrays) }
    }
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
