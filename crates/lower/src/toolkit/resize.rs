//! Resizing images whose channels come last.

use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_ir::{Result, attrs};
use litesmith_ops::{Dot, Interpolation};
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

use super::dot::dot;
use super::term::Term;

/// Which points of the old and the new image coincide.
#[derive(Clone, Copy, PartialEq)]
pub enum Alignment {
    /// The centres of their corner pixels.
    CornerPixels,
    /// Their outer edges, which is known as half-pixel centres.
    Edges,
}

/// `size` has the new height and width.
pub fn resize<'e>(
    images: Term<'e>,
    size: Term<'e>,
    interpolation: Interpolation,
    alignment: Alignment,
) -> Match<Term<'e>> {
    let def = match interpolation {
        Interpolation::Bilinear => &tfl::RESIZE_BILINEAR,
        Interpolation::Nearest => &tfl::RESIZE_NEAREST_NEIGHBOR,
    };
    let attrs = attrs!["align_corners" => alignment == Alignment::CornerPixels, "half_pixel_centers" => alignment == Alignment::Edges];
    images.e.build(def, &[images, size], attrs)
}

/// For any other interpolation: a product with a constant matrix along the height, and another along the width.
/// `matrix` gives `[new size, old size]` for the spatial axis with this number and this size.
pub fn resample<'e>(
    mut images: Term<'e>,
    matrix: impl Fn(usize, usize) -> Result<Tensor>,
) -> Match<Term<'e>> {
    // Each product moves its axis to the end, so the next one to resample is again the second.
    for axis in 0..2 {
        let len = usize::try_from(images.shape()?[1]).ok().or_miss("the size of the images must be known")?;
        let along = Dot { contracted: [vec![1], vec![1]], ..Dot::default() };
        images = dot(images, images.e.constant(matrix(axis, len)), &along, DType::F32)?;
    }
    images.transpose(&[0, 2, 3, 1])
}
