//! Maxima, averages and sums over windows.

use litesmith_ir::rewrite::Match;
use litesmith_ir::{Attrs, DYNAMIC, Dim};
use litesmith_ops::movement::data::{inverse, other_axes, pick};
use litesmith_ops::{BinaryFn, Padding, Slide, Window};
use litesmith_tensor::Tensor;
use litesmith_tfl::ops as tfl;

use super::term::{Size, Term, product};
use super::window::{self, kernel_attrs, pads_as_same, set_per_axis};

#[derive(Clone, Copy, PartialEq)]
pub enum Pooling {
    Max,
    /// It leaves `SAME` padding out, and counts explicit padding as zeros.
    Average,
}

/// The attributes of a kernel that pools a plane, once any explicit padding is applied.
pub fn plane_attrs(size: &[i64], strides: &[i64], padding: &Padding) -> Match<Attrs> {
    let mut attrs =
        kernel_attrs(&Window { strides: strides.to_vec(), padding: padding.clone(), ..Window::default() })?;
    set_per_axis(&mut attrs, &["filter_height", "filter_width"], size)?;
    Ok(attrs)
}

/// Along the two or three spatial axes of an input whose channels come last. The window has no dilations.
pub fn pool<'e>(pooling: Pooling, input: Term<'e>, size: &[i64], window: &Window) -> Match<Term<'e>> {
    let (def, filler) = match pooling {
        Pooling::Max => (&tfl::MAX_POOL_2D, f64::NEG_INFINITY),
        Pooling::Average => (&tfl::AVERAGE_POOL_2D, 0.0),
    };
    let (input, strides) = (window::padded(input, window, filler)?, &window.strides);
    let over_plane = |images: Term<'e>, size: &[i64], strides: &[i64]| {
        input.e.build(def, &[images], plane_attrs(size, strides, &window.padding)?)
    };
    if size.len() == 2 {
        return over_plane(input, size, strides);
    }
    // Maxima and means are separable: pool each plane, and then along the depth.
    let dims = input.dims()?;
    let planes = over_plane(
        input.reshape(&[&[product(&dims[..2])], &dims[2..]].concat())?,
        &size[1..],
        &strides[1..],
    )?;
    let plane = planes.dims()?;
    let columns = planes.reshape(&[dims[0], dims[1], product(&plane[1..3]), dims[4]])?;
    let pooled = over_plane(columns, &[size[0], 1], &[strides[0], 1])?;
    pooled.reshape(&[&pooled.dims()?[..2], &plane[1..]].concat())
}

/// A sum or a maximum over windows along one or two `axes`.
pub fn reduce_windows<'e>(
    function: BinaryFn,
    input: Term<'e>,
    slides: &[Slide],
    axes: &[usize],
) -> Match<Term<'e>> {
    let rank = input.rank()?;
    // An image needs no reshape, unless its other axis is pooled in a step of its own.
    let is_one_of_image = rank == 4 && matches!(axes, &[axis @ (1 | 2)] if slides[3 - axis] == Slide::STILL);
    let axes = if is_one_of_image { &[1, 2] } else { axes };
    let others = other_axes(rank, axes)?;
    let (batch, channels) = others.split_at(others.iter().filter(|&&axis| axis < axes[0]).count().min(1));
    let order = [batch, axes, channels].concat();
    let (mut dims, spatial) = (pick(&input.dims()?, &order), batch.len()..batch.len() + axes.len());
    let plane = [&[Size::Known(1)][..2 - axes.len()], &dims[spatial.clone()]].concat();
    let (window, is_image) =
        ([&[Slide::STILL][..2 - axes.len()], &pick(slides, axes)].concat(), rank == 4 && spatial == (1..3));
    let mut image = input.transpose(&order)?;
    if !is_image {
        image = image.reshape(&[
            product(&dims[..spatial.start]),
            plane[0],
            plane[1],
            product(&dims[spatial.end..]),
        ])?;
    }
    let lengths = &image.shape()?[1..3];
    let is_padded = window.iter().any(|slide| slide.padding != [0, 0]);
    let is_same = is_padded
        && pads_as_same(&window, lengths)
        && (function == BinaryFn::Max || !lengths.contains(&DYNAMIC));
    let pooling = if function == BinaryFn::Max { Pooling::Max } else { Pooling::Average };
    let mut pooled =
        pool(pooling, image, &[window[0].size, window[1].size], &window::of_slides(&window, is_same))?;
    if !is_image {
        dims.splice(spatial, pooled.dims()?[3 - axes.len()..3].iter().copied());
        pooled = pooled.reshape(&dims)?;
    }
    pooled = pooled.transpose(&inverse(&order))?;
    if function == BinaryFn::Max {
        return Ok(pooled);
    }
    if !is_same {
        return Ok(pooled * (window[0].size * window[1].size));
    }
    // An average leaves the padding out.
    let counts = window_counts(input, slides, axes)?;
    input.uniform().map_or_else(|| Ok(pooled * counts), |value| (counts * value).broadcast(&pooled.dims()?))
}

/// How many of the input's elements each window covers along `axes`, shaped to broadcast.
fn window_counts<'e>(input: Term<'e>, slides: &[Slide], axes: &[usize]) -> Match<Term<'e>> {
    let (mut shape, mut counts) = (vec![1; slides.len()], vec![1.0f32]);
    for &axis in axes {
        let (slide, len) = (slides[axis], input.shape()?[axis]);
        let starts = (0..slide.positions(Dim::Known(len)).to_size())
            .map(|index| index * slide.stride - slide.padding[0]);
        let covered: Vec<f32> =
            starts.map(|start| ((start + slide.size).min(len) - start.max(0)) as f32).collect();
        counts = counts.iter().flat_map(|outer| covered.iter().map(move |inner| outer * inner)).collect();
        shape[axis] = covered.len();
    }
    Ok(input.e.constant(Tensor::new(&shape, counts)))
}
