//! The operations of `keras.ops.image`.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::padding::{Border, pad};
use litesmith_lower::toolkit::term::{Size, Term};
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

use crate::call::{Call, Setting};
use crate::layers::Definition::{self, Plain};
use crate::layers::convolution::Kernel;
use crate::layers::images;
use crate::layers::patches::patches;

const TARGETS: [&str; 2] = ["target_height", "target_width"];

pub(super) fn definition(class: &str) -> Option<Definition> {
    Some(Plain(match class {
        "Resize" => resize,
        "RGBToGrayscale" => grayscale,
        "ExtractPatches" => extract_patches,
        "PadImages" => {
            |call| reframe(call, [["top_padding", "bottom_padding"], ["left_padding", "right_padding"]], 1)
        }
        "CropImages" => |call| {
            reframe(call, [["top_cropping", "bottom_cropping"], ["left_cropping", "right_cropping"]], -1)
        },
        _ => return None,
    }))
}

fn resize<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let images = call.first().term()?;
    let is_nearest = images::Resize::with_default(call, "bilinear")?.is_nearest();
    let size =
        call.get("size").sizes()?.try_into().ok().or_miss("its size must have a height and a width")?;
    let resized = images::resize_to(call, images, size)?;
    Ok(if is_nearest { resized.cast(images.dtype) } else { resized })
}

fn grayscale<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    const LUMA: [f32; 3] = [0.2989, 0.5870, 0.1140];
    require(call.first().term()?.dtype == DType::F32, "its input must be float32")?;
    images::on_images(call, call.first().floats()?, |images| {
        require(images.len(3)? == 3, "its input must have 3 channels")?;
        (images * call.e.constant(Tensor::new(&[3], LUMA.to_vec()))).reduce_over(&tfl::SUM, &[3], true)
    })
}

fn extract_patches<'e>(call: &Call<'_, 'e>) -> Match<Term<'e>> {
    let mut kernel = Kernel::with_size(call, call.get("size").per_axis(2, Setting::count)?)?;
    if !call.get("strides").is_given() {
        kernel.window.strides = kernel.size.clone();
    }
    images::on_images(call, call.first().term()?, |images| patches(images, &kernel))
}

/// Pads, or crops for a `sign` of -1. `margins` names the settings for both ends of the height and of the width.
fn reframe<'e>(call: &Call<'_, 'e>, margins: [[&'static str; 2]; 2], sign: i64) -> Match<Term<'e>> {
    images::on_images(call, call.first().term()?, |images| {
        let mut amounts = [[Size::Known(0); 2]; 4];
        for (axis, (ends, target)) in (1..).zip(margins.into_iter().zip(TARGETS)) {
            let amount = |name| call.get(name).optional(|own| Ok(Size::Known(sign * own.int()?)));
            let (len, target) = (images.dim(axis)?, call.get(target).optional(Setting::count)?);
            amounts[axis] =
                match (amount(ends[0])?, amount(ends[1])?, target.map(|target| Size::Known(target) - len)) {
                    (Some(before), Some(after), None) => [before, after],
                    (Some(before), None, Some(growth)) => [before, growth - before],
                    (None, Some(after), Some(growth)) => [growth - after, after],
                    _ => return None.or_miss("it needs two of the three sizes for each axis"),
                };
            let is_sound = |amount: &Size| amount.known().is_none_or(|amount| amount * sign >= 0);
            require(amounts[axis].iter().all(is_sound), "its target does not suit its input")?;
        }
        pad(images, &amounts, Border::Constant(call.e.number(images.dtype, 0.0)))
    })
}
