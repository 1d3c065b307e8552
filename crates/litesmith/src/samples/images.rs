//! Photographs as samples.

use std::path::Path;

use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader};
use litesmith_ir::{Endpoint, Result, bail, ensure, error};
use litesmith_tensor::Tensor;

/// What turns pixels from 0 to 255 into inputs: `(pixel - mean) / std`. Each list is empty, or has one
/// value or one for each channel.
#[derive(Clone, Debug, Default)]
pub(crate) struct Normalization {
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
}

impl Normalization {
    pub fn is_given(&self) -> bool {
        !(self.mean.is_empty() && self.std.is_empty())
    }
}

/// The shares of red, green and blue in gray, by ITU-R BT.601, as TensorFlow and Pillow have them.
const GRAY_WEIGHTS: [f32; 3] = [0.299, 0.587, 0.114];

/// The form in which an input takes an image.
pub(super) struct Frame {
    /// `None` where any size will do.
    height: Option<u32>,
    width: Option<u32>,
    channels: usize,
    channels_first: bool,
    has_batch: bool,
    normalization: Normalization,
}

pub(super) fn is_image(path: &Path) -> bool {
    image::ImageFormat::from_path(path).is_ok()
}

impl Frame {
    pub fn new(inputs: &[Endpoint], normalization: &Normalization) -> Result<Self> {
        let [input] = inputs else { bail!("images can feed one input, but the model has {}", inputs.len()) };
        let dims = input.ty.shape().unwrap_or_default();
        let (height, width, channels, channels_first) = match *dims {
            [-1 | 1, height, width, channels @ (1 | 3 | 4)] | [height, width, channels @ (1 | 3 | 4)] => {
                (height, width, channels, false)
            }
            [-1 | 1, channels @ (1 | 3 | 4), height, width] | [channels @ (1 | 3 | 4), height, width] => {
                (height, width, channels, true)
            }
            _ => bail!("the input `{}` is {}, which is not one image", input.name(0), input.ty.describe()),
        };
        let (channels, Normalization { mean, std }) = (channels as usize, normalization);
        ensure!(
            [mean, std].iter().all(|list| [0, 1, channels].contains(&list.len())),
            "`--mean` and `--std` take one value, or {channels}"
        );
        ensure!(!std.contains(&0.0), "`--std` must not be zero");
        ensure!(mean.iter().chain(std).all(|value| value.is_finite()), "`--mean` and `--std` must be finite");
        let takes_reals =
            input.ty.quantization().is_some() || input.ty.dtype().is_some_and(|dtype| dtype.is_float());
        if takes_reals && !normalization.is_given() {
            return Err(error!("the input `{}` takes floats, and nothing says how pixels become those", input.name(0))
                .help("add `--std 255` for 0 to 1, `--mean 127.5 --std 127.5` for -1 to 1, or `--std 1` for 0 to 255"));
        }
        let [height, width] = [height, width].map(|size| u32::try_from(size).ok());
        Ok(Self {
            height,
            width,
            channels,
            channels_first,
            has_batch: dims.len() == 4,
            normalization: normalization.clone(),
        })
    }

    /// The image upright, scaled to cover the input's size and cropped to its middle.
    pub fn read(&self, path: &Path) -> Result<Tensor> {
        let image = decode(path).map_err(|cause| error!("{cause}").help("litesmith reads PNG and JPEG"))?;
        let (width, height) = (self.width.unwrap_or(image.width()), self.height.unwrap_or(image.height()));
        let image = image.resize_to_fill(width, height, FilterType::Triangle);
        let pixels = match self.channels {
            1 => image.into_rgb8().pixels().map(|pixel| gray(pixel.0)).collect(),
            3 => image.into_rgb8().into_raw(),
            _ => image.into_rgba8().into_raw(),
        };
        let (area, Normalization { mean, std }) = (pixels.len() / self.channels, &self.normalization);
        let value = |index: usize| {
            let (pixel, channel) = if self.channels_first {
                (index % area, index / area)
            } else {
                (index / self.channels, index % self.channels)
            };
            let of = |list: &[f32], usual| list.get(channel).or(list.first()).copied().unwrap_or(usual);
            (f32::from(pixels[pixel * self.channels + channel]) - of(mean, 0.0)) / of(std, 1.0)
        };
        let mut shape = vec![1, height as usize, width as usize];
        shape.insert(if self.channels_first { 1 } else { 3 }, self.channels);
        Ok(Tensor::new(&shape[usize::from(!self.has_batch)..], (0..pixels.len()).map(value).collect())?)
    }
}

fn gray(colors: [u8; 3]) -> u8 {
    let shares = colors.into_iter().zip(GRAY_WEIGHTS).map(|(color, weight)| f32::from(color) * weight);
    shares.sum::<f32>().round() as u8
}

fn decode(path: &Path) -> image::ImageResult<DynamicImage> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}
