//! Resizing and cropping images, as TensorFlow does it for Keras.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::activation::clip;
use litesmith_lower::toolkit::layout::around;
use litesmith_lower::toolkit::resize::{Alignment, resample, resize};
use litesmith_lower::toolkit::slicing::part;
use litesmith_lower::toolkit::term::{Size, Term};
use litesmith_ops::Interpolation;
use litesmith_tensor::{DType, Tensor};
use litesmith_tf::ops::Resampling;
use litesmith_tfl::ops as tfl;

use crate::call::Call;

/// The most entries of a matrix that resamples one axis.
const MAX_RESAMPLING_WEIGHTS: i64 = 1 << 24;

#[derive(Clone, Copy)]
pub enum Resize {
    /// LiteRT has a kernel for these.
    Kernel(Interpolation),
    Matrices(Resampling),
}

impl Resize {
    pub fn with_default(call: &Call, default: &'static str) -> Match<Self> {
        let (setting, antialias) = (call.any(&["interpolation", "method"]), call.get("antialias").flag()?);
        let filter = |kernel| Match::Ok(Self::Matrices(Resampling::filter(kernel, antialias)?));
        match setting.text_or(default)? {
            "nearest" => Ok(Self::Kernel(Interpolation::Nearest)),
            "bilinear" if antialias => filter("triangle"),
            "bilinear" => Ok(Self::Kernel(Interpolation::Bilinear)),
            "bicubic" if antialias => filter("keyscubic"),
            "bicubic" => Ok(Self::Matrices(Resampling::Bicubic { aligns_corners: false, by_centres: true })),
            "area" => Ok(Self::Matrices(Resampling::Area { aligns_corners: false })),
            kernel @ ("lanczos3" | "lanczos5" | "gaussian" | "mitchellcubic") => filter(kernel),
            _ => Err(setting.unknown()),
        }
    }

    pub fn is_nearest(self) -> bool {
        matches!(self, Self::Kernel(Interpolation::Nearest))
    }

    /// The channels of `images` come last.
    pub fn apply<'e>(self, images: Term<'e>, size: [Size<'e>; 2]) -> Match<Term<'e>> {
        let (e, images) = (images.e, images.cast(DType::F32));
        let resampling = match self {
            Self::Kernel(_) if size.iter().zip(&images.shape()?[1..]).all(|(new, &old)| new.is(old)) => {
                return Ok(images);
            }
            Self::Kernel(interpolation) => {
                let resized = resize(images, e.vector(&size)?, interpolation, Alignment::Edges)?;
                let shape = images.shape()?;
                let ty =
                    resized.ty().with_shape(&[shape[0], size[0].declared(), size[1].declared(), shape[3]]);
                e.with_ir(|ir| ir.set_type(resized.value, ty));
                return Ok(resized);
            }
            Self::Matrices(resampling) => resampling,
        };
        let (from, to) = (spatial_size(images)?, [0, 1].map(|axis| size[axis].known().unwrap_or(0)));
        let is_small =
            |axis: usize| (1..=MAX_RESAMPLING_WEIGHTS).contains(&from[axis].saturating_mul(to[axis]));
        require(is_small(0) && is_small(1), "its new size must be known, and not huge")?;
        let scales = [0, 1].map(|axis| to[axis] as f32 / from[axis] as f32);
        let settings =
            [Tensor::vector(to.to_vec()), Tensor::vector(scales.to_vec()), Tensor::vector(vec![0.0f32; 2])];
        resample(images, |axis, len| resampling.matrix(&settings, axis, len))
    }
}

fn spatial_size(images: Term) -> Match<[i64; 2]> {
    let size = [images.dim(1)?.known(), images.dim(2)?.known()];
    size[0].zip(size[1]).map(Into::into).or_miss("the height and the width of its input must be fixed")
}

/// Applies `layer` to a batch of images with their channels last.
pub fn on_images<'e>(
    call: &Call<'_, 'e>,
    images: Term<'e>,
    layer: impl FnOnce(Term<'e>) -> Match<Term<'e>>,
) -> Match<Term<'e>> {
    match images.rank()? {
        4 => call.channels()?.apply(images, layer),
        3 => call.channels()?.apply(images.with_axis(0)?, layer)?.without_axes(&[0]),
        _ => None.or_miss("its input must have 3 or 4 axes"),
    }
}

fn target(call: &Call) -> Match<[i64; 2]> {
    Ok([call.get("height").count()?, call.get("width").count()?])
}

/// The height that has the target's aspect ratio at the images' width, and the width that has it at their height.
fn matching_sizes<'e>(images: Term<'e>, [height, width]: [i64; 2]) -> Match<[Size<'e>; 2]> {
    let scaled = |len: Size<'e>, by, over| (len * Size::Known(by)).floor_div(Size::Known(over));
    Ok([scaled(images.dim(2)?, height, width), scaled(images.dim(1)?, width, height)])
}

fn centre<'e>(images: Term<'e>, size: [Size<'e>; 2]) -> Match<Term<'e>> {
    (1..).zip(size).try_fold(images, |images, (axis, len)| {
        part(images, axis, (images.dim(axis)? - len).floor_div(Size::Known(2)), len)
    })
}

fn crop_to_aspect_ratio(images: Term, target: [i64; 2]) -> Match<Term> {
    let [height, width] = matching_sizes(images, target)?;
    let one = Size::Known(1);
    centre(images, [height.min(images.dim(1)?).max(one), width.min(images.dim(2)?).max(one)])
}

fn pad_to_aspect_ratio(images: Term, target: [i64; 2], filler: f64) -> Match<Term> {
    let mut amounts = Vec::new();
    for (axis, len) in (1..).zip(matching_sizes(images, target)?) {
        amounts.push([(len - images.dim(axis)?).max(Size::Known(0)).floor_div(Size::Known(2)); 2]);
    }
    images.surround(&around(amounts.into_iter(), [Size::Known(0); 2]), images.e.number(images.dtype, filler))
}

pub fn resizing<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (input, target) = (call.input()?.term, target(call)?);
    let resized = resize_to(call, input.cast(DType::F32), target.map(Size::Known))?;
    // Keras 3 gives integer images back as such.
    match input.dtype {
        dtype if dtype.is_float() || call.version().is_keras_2() => Ok(resized),
        DType::U8 => Ok(clip(resized.unary(&tfl::ROUND), 0.0, 255.0).cast(DType::U8)),
        dtype @ (DType::I32 | DType::I64) => Ok(resized.unary(&tfl::ROUND).cast(dtype)),
        _ => None.or_miss("its input must be float, uint8, int32 or int64"),
    }
}

/// With the call's settings.
pub fn resize_to<'e>(call: &Call<'_, 'e>, images: Term<'e>, size: [Size<'e>; 2]) -> Match<Term<'e>> {
    let (resize, filler) = (Resize::with_default(call, "bilinear")?, call.get("fill_value").number_or(0.0)?);
    require(call.get("fill_mode").text_or("constant")? == "constant", "its `fill_mode` must be `constant`")?;
    let target =
        || size[0].known().zip(size[1].known()).map(Into::into).or_miss("its new size must be known");
    on_images(call, images, |mut images| {
        if call.get("crop_to_aspect_ratio").flag()? {
            images = crop_to_aspect_ratio(images, target()?)?;
        } else if call.get("pad_to_aspect_ratio").flag()? {
            images = pad_to_aspect_ratio(images, target()?, filler)?;
        }
        resize.apply(images, size)
    })
}

fn smart_resize(images: Term, target: [i64; 2]) -> Match<Term> {
    Resize::Kernel(Interpolation::Bilinear)
        .apply(crop_to_aspect_ratio(images, target)?, target.map(Size::Known))
}

pub fn center_crop<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let target = target(call)?;
    on_images(call, call.floats()?, |images| {
        let size = spatial_size(images)?;
        match size[0] >= target[0] && size[1] >= target[1] {
            true => centre(images, target.map(Size::Known)),
            false => smart_resize(images, target),
        }
    })
}

pub fn random_crop<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (target, version) = (target(call)?, call.version());
    on_images(call, call.floats()?, |images| match () {
        () if version.random_crop_resizes() => smart_resize(images, target),
        () if version.random_crop_does_nothing() || spatial_size(images)? == target => Ok(images),
        () => None
            .or_miss("what it does at inference differs between the releases of Keras 3; use `CenterCrop`"),
    })
}

/// Stretches each channel of each image over the whole range of values.
pub fn auto_contrast<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let (x, range) = (call.floats()?, call.get("value_range").per_axis(2, |bound| bound.number())?);
    require(x.rank()? == 4, "its input must have 4 axes")?;
    call.ignore(&["data_format"]);
    let low = x.reduce_over(&tfl::REDUCE_MIN, &[1, 2], true)?;
    let spread = x.reduce_over(&tfl::REDUCE_MAX, &[1, 2], true)? - low;
    let stretched = (x - low) / spread.unless(spread.eq(0.0), 1.0) * (range[1] - range[0]) + range[0];
    Ok(stretched.unless(spread.eq(0.0), x))
}
