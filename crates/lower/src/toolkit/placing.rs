//! Putting elements at positions along an axis: the transposes of gathers and slices.

use litesmith_ir::Attrs;
use litesmith_ir::rewrite::Match;
use litesmith_tfl::ops as tfl;

use super::term::{Size, Term};

/// `len` sums along `axis`, to one of which each element goes by the vector `positions`. A negative one is dropped.
pub fn add_at<'e>(x: Term<'e>, axis: usize, positions: Term<'e>, len: Size<'e>) -> Match<Term<'e>> {
    let operands = [x.widened().move_axis(axis, 0)?, positions, x.e.vector(&[len])?];
    x.e.build(&tfl::UNSORTED_SEGMENT_SUM, &operands, Attrs::new())?.move_axis(0, axis)
}

/// A part of a tensor of the shape `dims`: along each axis, a vector of distinct positions, or else all.
pub struct Selection<'e> {
    pub dims: Vec<Size<'e>>,
    pub positions: Vec<Option<Term<'e>>>,
}

impl<'e> Selection<'e> {
    /// The shape of the part.
    pub fn sizes(&self) -> Match<Vec<Size<'e>>> {
        self.positions
            .iter()
            .zip(&self.dims)
            .map(|(chosen, &len)| chosen.map_or(Ok(len), |chosen| chosen.dim(0)))
            .collect()
    }

    fn partial_axes(&self) -> impl Iterator<Item = (usize, Term<'e>)> {
        self.positions.iter().enumerate().filter_map(|(axis, &chosen)| Some((axis, chosen?)))
    }

    /// For each position of `axis`, which of the chosen it is, counted from 1; or else 0.
    fn sources(&self, axis: usize, chosen: Term<'e>) -> Match<Term<'e>> {
        add_at(chosen.e.count(chosen.dim(0)?, 0, 1)? + 1, 0, chosen, self.dims[axis])
    }

    /// The whole tensor, with `values` as the part and zeros elsewhere.
    pub fn among_zeros(&self, values: Term<'e>) -> Match<Term<'e>> {
        let (zero, none) = (values.e.number(values.dtype, 0.0), [Size::Known(0); 2]);
        let (mut whole, mut margins) = (values.reshape(&self.sizes()?)?, vec![none; self.dims.len()]);
        for (axis, chosen) in self.partial_axes() {
            if let Some([start, end]) = as_run(chosen) {
                margins[axis] = [Size::Known(start), self.dims[axis] - Size::Known(end)];
                continue;
            }
            let mut one_in_front = vec![none; self.dims.len()];
            one_in_front[axis][0] = Size::Known(1);
            whole = whole.surround(&one_in_front, zero)?.gather(axis, self.sources(axis, chosen)?, 0)?;
        }
        whole.surround(&margins, zero)
    }

    /// `base`, with `values` as the part.
    pub fn replace(&self, base: Term<'e>, values: Term<'e>) -> Match<Term<'e>> {
        let is_chosen = |(axis, chosen)| self.sources(axis, chosen)?.gt(0).spread(&[axis], self.dims.len());
        let by_axis = self.partial_axes().map(is_chosen).collect::<Match<Vec<_>>>()?;
        let placed = self.among_zeros(values)?;
        Ok(by_axis.into_iter().reduce(|a, b| a & b).map_or(placed, |is_inside| placed.when(is_inside, base)))
    }
}

/// The start and the end of positions that are known to follow one another.
fn as_run(positions: Term) -> Option<[i64; 2]> {
    let known = positions.data()?.to_i64s().ok()?;
    let start = known.first().copied().unwrap_or(0);
    known.is_sorted_by(|a, b| a + 1 == *b).then_some([start, start + known.len() as i64])
}
