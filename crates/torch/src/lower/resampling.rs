//! `interpolate` and `grid_sample`.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::grid_sample::{GridSampling, Outside};
use litesmith_lower::toolkit::interpolate::{Anchor, Filter, NewAxis, Sampling};
use litesmith_lower::toolkit::matmul::matmul;
use litesmith_lower::toolkit::term::{Size, Term, broadcast_together, product};
use litesmith_tensor::DType;

use super::call::Call;
use super::convolution::channels_last;
use super::joining::stack;
use super::table::{Row, one};

const CUBIC: Filter = Filter::Cubic(-0.75);
/// With antialiasing, PyTorch follows Pillow.
const ANTIALIASED_CUBIC: Filter = Filter::Cubic(-0.5);

pub static ROWS: &[Row] = &[
    one(&["upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d"], |c| {
        resize(c, Sampling { filter: Filter::Nearest, anchor: Anchor::FirstPixels, antialiases: false })
    }),
    one(&["_upsample_nearest_exact1d", "_upsample_nearest_exact2d", "_upsample_nearest_exact3d"], |c| {
        resize(c, Sampling { filter: Filter::Nearest, anchor: Anchor::Edges, antialiases: false })
    }),
    one(&["upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"], |c| {
        interpolate(c, Filter::Linear, false)
    }),
    one(&["_upsample_bilinear2d_aa"], |c| interpolate(c, Filter::Linear, true)),
    one(&["upsample_bicubic2d"], |c| interpolate(c, CUBIC, false)),
    one(&["_upsample_bicubic2d_aa"], |c| interpolate(c, ANTIALIASED_CUBIC, true)),
    one(&["grid_sampler", "grid_sampler_2d", "grid_sampler_3d"], grid_sample),
    one(&["affine_grid_generator"], affine_grid),
];

fn interpolate<'e>(c: &Call<'e>, filter: Filter, antialiases: bool) -> Match<Term<'e>> {
    require(c.dtype()?.is_float(), "it interpolates integers")?;
    let anchor = if c.flag("align_corners", false)? { Anchor::CornerPixels } else { Anchor::Edges };
    resize(c, Sampling { filter, anchor, antialiases })
}

/// The factor that each spatial axis grows by, where the call gives one.
fn factors(c: &Call, rank: usize) -> Match<Vec<Option<f64>>> {
    if c.has("scale_factors") {
        return Ok(c.floats("scale_factors")?.into_iter().map(Some).collect());
    }
    let names: &[_] = if rank == 1 { &["scales"] } else { &["scales_d", "scales_h", "scales_w"][3 - rank..] };
    names.iter().map(|name| Ok(c.maybe_float(name)?.filter(|&factor| factor > 0.0))).collect()
}

fn resize<'e>(c: &Call<'e>, sampling: Sampling) -> Match<Term<'e>> {
    let rank = c.spatial_rank()?;
    let (factors, given) = (factors(c, rank)?, c.dims("output_size")?);
    require(
        factors.len() == rank && factors.iter().flatten().all(|&factor| factor > 0.0),
        "its scales do not suit its input",
    )?;
    channels_last(c.input()?, rank, |x| {
        let new_axis = |(index, factor): (usize, &Option<f64>)| {
            let old = x.dim(index + 1)?;
            let len = given.get(index).copied().map_or_else(|| scaled_len(old, factor.or_skip()?), Ok)?;
            let is_whole_multiple = given.is_empty() && factor.is_some_and(|factor| factor.fract() == 0.0);
            // A linear filter copies an axis that keeps its length, whatever the factor.
            let is_copied = sampling.filter == Filter::Linear && old.known().is_some_and(|old| len.is(old));
            Ok(NewAxis { len, step: factor.filter(|_| !is_whole_multiple && !is_copied).map(f64::recip) })
        };
        sampling.apply(x, &factors.iter().enumerate().map(new_axis).collect::<Match<Vec<_>>>()?)
    })
}

fn scaled_len(len: Size, factor: f64) -> Match<Size> {
    match len {
        Size::Known(len) => Ok(Size::Known((len as f64 * factor) as i64)),
        _ if factor.fract() == 0.0 => Ok(len * Size::Known(factor as i64)),
        _ => None.or_miss("its sizes must be known"),
    }
}

fn grid_sample<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let filter = match c.int("interpolation_mode", 0)? {
        0 => Filter::Linear,
        1 => Filter::Nearest,
        2 => CUBIC,
        _ => return c.unsupported("interpolation_mode"),
    };
    let outside = match c.int("padding_mode", 0)? {
        0 => Outside::Zeros,
        1 => Outside::Edge,
        2 => Outside::Reflection,
        _ => return c.unsupported("padding_mode"),
    };
    let (sampling, grid) =
        (GridSampling { filter, outside, aligns_corners: c.flag("align_corners", false)? }, c.term("grid")?);
    channels_last(c.input()?, grid.rank()?.saturating_sub(2), |x| sampling.apply(x, grid))
}

fn affine_grid<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (matrices, dims, aligns_corners) =
        (c.term("theta")?, c.dims("size")?, c.flag("align_corners", false)?);
    let (spatial, 3) = (dims.get(2..).or_skip()?, matrices.rank()?) else { return None.or_skip() };
    let coordinate = |(axis, &len): (usize, &Size<'e>)| {
        let last = (len - Size::Known(1)).term(c.e).cast(DType::F32);
        let doubled = c.e.count(len, axis, spatial.len())?.cast(DType::F32) * 2.0 - last;
        Ok(doubled / if aligns_corners { last.max(1.0) } else { last + 1.0 })
    };
    let mut coordinates = spatial.iter().enumerate().rev().map(coordinate).collect::<Match<Vec<_>>>()?;
    coordinates.push(c.e.number(DType::F32, 1.0));
    let points = stack(&broadcast_together(&coordinates)?, spatial.len())?;
    let rows = points.reshape(&[product(spatial), Size::Known(coordinates.len() as i64)])?;
    let moved = matmul(rows.with_rank(3)?, matrices.transpose(&[0, 2, 1])?)?;
    moved.reshape(&[&dims[..1], spatial, &[Size::Known(spatial.len() as i64)]].concat())
}
