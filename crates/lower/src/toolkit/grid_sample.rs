//! Reading images at coordinates that the model computes. The channels come last.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::interpolate::Filter;
use super::slicing::select;
use super::term::{Size, Term, product};

/// What lies outside the image.
#[derive(Clone, Copy, PartialEq)]
pub enum Outside {
    Zeros,
    Edge,
    Reflection,
}

#[derive(Clone, Copy)]
pub struct GridSampling {
    pub filter: Filter,
    pub outside: Outside,
    /// Whether -1 and 1 are the centres of the outer pixels, and not their outer edges.
    pub aligns_corners: bool,
}

/// A pixel for each point, and its weight.
#[derive(Clone, Copy)]
struct Tap<'e> {
    position: Term<'e>,
    weight: Term<'e>,
}

impl GridSampling {
    /// `grid` is `[batch, points…, coordinates]`. Coordinates run from -1 to 1, and that of the last spatial axis is first.
    pub fn apply<'e>(self, x: Term<'e>, grid: Term<'e>) -> Match<Term<'e>> {
        let (x, dims, grid_dims) = (x.widened(), x.dims()?, grid.dims()?);
        let ([batch, spatial @ .., channels], [_, points @ .., coordinates]) = (&dims[..], &grid_dims[..])
        else {
            return None.or_miss("its input has no channels");
        };
        require(
            spatial.len() <= 3 && coordinates.is(spatial.len() as i64),
            "its grid does not suit its input",
        )?;
        let grid = grid.widened().reshape(&[*batch, product(points), *coordinates])?;
        let mut taps = vec![Tap { position: x.e.integer(DType::I32, 0), weight: x.e.number(x.dtype, 1.0) }];
        for (axis, len) in spatial.iter().enumerate() {
            let coordinate = select(grid, 2, Size::Known((spatial.len() - 1 - axis) as i64))?;
            let own = self.taps(coordinate, len.term(x.e).cast(x.dtype));
            let combine = |outer: &Tap<'e>, inner: &Tap<'e>| Tap {
                position: outer.position * len.term(x.e) + inner.position,
                weight: outer.weight * inner.weight,
            };
            taps = taps.iter().flat_map(|outer| own.iter().map(|inner| combine(outer, inner))).collect();
        }
        let pixels = x.reshape(&[*batch, product(spatial), *channels])?;
        let mut total: Option<Term> = None;
        for Tap { position, weight } in taps {
            let weight = if weight.rank()? == 0 { weight } else { weight.with_axis(2)? };
            let term = pixels.gather(1, position, 1)? * weight;
            total = Some(total.map_or(term, |total| total + term));
        }
        total.or_skip()?.reshape(&[&[*batch], points, &[*channels]].concat())
    }

    fn taps<'e>(self, coordinate: Term<'e>, len: Term<'e>) -> Vec<Tap<'e>> {
        let at = match self.aligns_corners {
            true => (coordinate + 1.0) * ((len - 1.0) * 0.5),
            false => (coordinate + 1.0) * (len * 0.5) - 0.5,
        };
        let tap = |at: Term<'e>, weight: Term<'e>| {
            let inside = at.max(0.0).min(len - 1.0);
            let weight =
                if self.outside == Outside::Zeros { weight * inside.eq(at).cast(at.dtype) } else { weight };
            Tap { position: inside.cast(DType::I32), weight }
        };
        match self.filter {
            Filter::Nearest => {
                vec![tap(self.brought_inside(at, len).unary(&tfl::ROUND), at.e.number(at.dtype, 1.0))]
            }
            Filter::Linear => {
                let at = self.brought_inside(at, len);
                let (low, fraction) = (at.floor(), at - at.floor());
                vec![tap(low, 1.0 - fraction), tap(low + 1.0, fraction)]
            }
            Filter::Cubic(slope) => {
                let (low, fraction) = (at.floor(), at - at.floor());
                let near = |x: Term<'e>| (x * (slope + 2.0) - (slope + 3.0)) * x * x + 1.0;
                let far = |x: Term<'e>| (((x - 5.0) * x + 8.0) * x - 4.0) * slope;
                let weights =
                    [far(fraction + 1.0), near(fraction), near(1.0 - fraction), far(2.0 - fraction)];
                let neighbour =
                    |(offset, weight): (i64, _)| tap(self.brought_inside(low + offset, len), weight);
                (-1..).zip(weights).map(neighbour).collect()
            }
        }
    }

    fn brought_inside<'e>(self, at: Term<'e>, len: Term<'e>) -> Term<'e> {
        let at = match self.outside {
            Outside::Zeros => return at,
            Outside::Edge => at,
            Outside::Reflection => {
                // An axis of one pixel has no extent between its corners, and any other serves.
                let (start, extent) =
                    if self.aligns_corners { (0.0, (len - 1.0).max(1.0)) } else { (-0.5, len) };
                extent - ((at - start).floor_mod(extent * 2.0) - extent).abs() + start
            }
        };
        at.max(0.0).min(len - 1.0)
    }
}
