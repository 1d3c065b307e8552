//! Photographs as samples.

use std::path::Path;

use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader};
use litesmith_ir::{Endpoint, Result, bail, error};
use litesmith_lower::interface::PixelScale;
use litesmith_tensor::Tensor;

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
    normalization: PixelScale,
}

pub(super) fn is_image(path: &Path) -> bool {
    image::ImageFormat::from_path(path).is_ok()
}

impl Frame {
    pub fn new(inputs: &[Endpoint], normalization: &PixelScale) -> Result<Self> {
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
        let channels = channels as usize;
        normalization.check(channels)?;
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
        let area = pixels.len() / self.channels;
        let value = |index: usize| {
            let (pixel, channel) = if self.channels_first {
                (index % area, index / area)
            } else {
                (index / self.channels, index % self.channels)
            };
            let (mean, std) = self.normalization.of_channel(channel);
            (f32::from(pixels[pixel * self.channels + channel]) - mean) / std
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

/// The pixels that `scaled` was made from. Its channels come last.
pub(super) fn restore_pixels(scaled: &Tensor, scale: &PixelScale) -> Result<Tensor> {
    /// Resampling overshoots the range of pixels a little.
    const PLAUSIBLE: std::ops::RangeInclusive<f32> = -64.0..=320.0;
    let channels = scaled.shape().last().copied().unwrap_or(1);
    let pixel = |(index, value): (usize, f64)| {
        let (mean, std) = scale.of_channel(index % channels);
        value as f32 * std + mean
    };
    let pixels: Vec<f32> = scaled.to_f64s()?.into_iter().enumerate().map(pixel).collect();
    if let Some(stray) = pixels.iter().find(|pixel| !PLAUSIBLE.contains(pixel)) {
        return Err(error!("by `--mean` and `--std`, one of its floats stands for a pixel of {stray}")
            .help("give floats as the source model takes them, or pixels as uint8"));
    }
    Ok(Tensor::new(scaled.shape(), pixels)?)
}
