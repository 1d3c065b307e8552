//! WAV files as samples.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use hound::{SampleFormat, WavReader};
use litesmith_ir::{DYNAMIC, Endpoint, Error, Result, bail, ensure, error};
use litesmith_tensor::{DType, Tensor};

/// More channels than this are taken for the features of a spectrogram.
const MAX_CHANNELS: i64 = 8;
/// A few bytes of a model can declare an input of any size.
const MAX_FRAMES: i64 = 1 << 26;

/// The form in which an input takes a sound.
pub(super) struct Clip {
    shape: &'static [i64],
    time_axis: usize,
    channels: usize,
    channels_first: bool,
    /// Otherwise it takes floats from -1 to 1.
    takes_int16: bool,
    /// That of all files, in hertz.
    pub rate: u32,
}

pub(super) fn is_sound(path: &Path) -> bool {
    super::has_extension(path, &["wav", "wave"])
}

impl Clip {
    pub fn new(inputs: &[Endpoint], files: &[&Path]) -> Result<Self> {
        let [input] = inputs else { bail!("sounds can feed one input, but the model has {}", inputs.len()) };
        let shape = input.ty.shape().unwrap_or_default();
        let unfit =
            || error!("the input `{}` is {}, which is not one sound", input.name(0), input.ty.describe());
        let (time_axis, channels, channels_first) = match *shape {
            [_] => (0, 1, false),
            [frames @ (DYNAMIC | 2..), 1] if frames != 1 => (0, 1, false),
            [DYNAMIC | 1, _] => (1, 1, false),
            [DYNAMIC | 1, _, channels @ 1..=MAX_CHANNELS]
            | [DYNAMIC | 1, _, channels @ 1..=MAX_CHANNELS, 1] => (1, channels, false),
            [DYNAMIC | 1, channels @ 1..=MAX_CHANNELS, _] => (2, channels, true),
            _ => {
                return Err(unfit()
                    .help("WAV files serve a model that takes the waveform; save spectrograms as arrays"));
            }
        };
        let takes_int16 = input.ty.quantization().is_none() && input.ty.dtype() == Some(DType::I16);
        let takes_reals = input.ty.quantization().is_some() || input.ty.dtype().is_some_and(DType::is_float);
        if !(takes_int16 || takes_reals) || shape[time_axis] > MAX_FRAMES {
            return Err(unfit());
        }
        Ok(Self {
            shape,
            time_axis,
            channels: channels as usize,
            channels_first,
            takes_int16,
            rate: common_rate(files)?,
        })
    }

    /// The start of the sound, with silence after it if it is too short.
    pub fn read(&self, path: &Path) -> Result<Tensor> {
        let mut reader = open(path)?;
        let (spec, wanted) = (reader.spec(), usize::try_from(self.shape[self.time_axis]).ok());
        let own = usize::from(spec.channels);
        ensure!(
            own == self.channels || own == 1 || self.channels == 1,
            "it has {own} channels, but the input has {}",
            self.channels
        );
        let count = wanted.map_or(usize::MAX, |frames| frames * own);
        let full_scale = 2f32.powi(i32::from(spec.bits_per_sample) - 1);
        let values: hound::Result<Vec<f32>> = match spec.sample_format {
            SampleFormat::Float => reader.samples::<f32>().take(count).collect(),
            SampleFormat::Int => {
                reader.samples::<i32>().take(count).map(|value| Ok(value? as f32 / full_scale)).collect()
            }
        };
        let values = values.map_err(unreadable)?;
        ensure!(values.len() >= own, "it holds no sound");

        let frames = wanted.unwrap_or(values.len() / own);
        let value = |index: usize| {
            let (time, channel) = if self.channels_first {
                (index % frames, index / frames)
            } else {
                (index / self.channels, index % self.channels)
            };
            match values.get(time * own..(time + 1) * own) {
                None => 0.0,
                Some(frame) if own == self.channels => frame[channel],
                Some(frame) => frame.iter().sum::<f32>() / own as f32,
            }
        };
        let mut shape: Vec<usize> = self.shape.iter().map(|size| size.unsigned_abs() as usize).collect();
        shape[self.time_axis] = frames;
        let values = (0..frames * self.channels).map(value);
        Ok(match self.takes_int16 {
            true => Tensor::new(
                &shape,
                values.map(|value| (value * -f32::from(i16::MIN)).round() as i16).collect(),
            )?,
            false => Tensor::new(&shape, values.collect())?,
        })
    }
}

fn unreadable(cause: hound::Error) -> Error {
    error!("{cause}").help("litesmith reads WAV files of uncompressed integers or floats")
}

fn open(path: &Path) -> Result<WavReader<BufReader<File>>> {
    WavReader::open(path).map_err(unreadable)
}

/// A model does not say what rate it expects, so we cannot resample to it.
fn common_rate(files: &[&Path]) -> Result<u32> {
    let mut first: Option<(u32, PathBuf)> = None;
    for &path in files {
        let rate =
            open(path).map_err(|error| error.context(format!("`{}`", path.display())))?.spec().sample_rate;
        let (common, other) = first.get_or_insert_with(|| (rate, path.into()));
        if rate != *common {
            return Err(error!(
                "the sample rates differ: `{}` has {common} Hz, and `{}` has {rate} Hz",
                other.display(),
                path.display()
            )
            .help("resample all to the rate that the model was trained on"));
        }
    }
    Ok(first.map_or(0, |(rate, _)| rate))
}
