//! Adding, dropping, moving and reducing axes, and broadcasting terms against each other.

use litesmith_ir::OpDef;
use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_ops::movement::data::{other_axes, pick};

use super::{Size, Term, product};

impl<'e> Term<'e> {
    pub fn dim(self, axis: usize) -> Match<Size<'e>> {
        match self.shape()?.get(axis).or_miss("a tensor has too few axes")? {
            &size @ 0.. => Ok(Size::Known(size)),
            _ => Ok(self.dims()?[axis]),
        }
    }

    /// The size of `axis`, which has to be fixed.
    pub fn len(self, axis: usize) -> Match<i64> {
        self.dim(axis)?.known().or_miss("its sizes must be known")
    }

    pub fn flatten(self) -> Match<Self> {
        self.reshape(&[product(&self.dims()?)])
    }

    /// Adds axes of size 1 in front, up to `rank`.
    pub fn with_rank(self, rank: usize) -> Match<Self> {
        let missing = rank.saturating_sub(self.rank()?);
        if missing == 0 { Ok(self) } else { self.spread(&Vec::from_iter(missing..rank), rank) }
    }

    /// Drops `axes`, which have size 1.
    pub fn without_axes(self, axes: &[usize]) -> Match<Self> {
        if axes.is_empty() {
            return Ok(self);
        }
        self.reshape(&pick(&self.dims()?, &other_axes(self.rank()?, axes)?))
    }

    pub fn move_axis(self, from: usize, to: usize) -> Match<Self> {
        let mut order = other_axes(self.rank()?, &[from])?;
        order.insert(to.min(order.len()), from);
        self.transpose(&order)
    }

    /// Applies `change`, which keeps the rank, with `axis` as the last one.
    pub fn along_last(self, axis: usize, change: impl FnOnce(Self) -> Match<Self>) -> Match<Self> {
        let last = self.rank()?.checked_sub(1).or_miss("a tensor has too few axes")?;
        change(self.move_axis(axis, last)?)?.move_axis(last, axis)
    }

    /// As [`Term::reduce`], but no axes take no op. With `keeps_axes`, the reduced axes stay, with size 1.
    pub fn reduce_over(self, def: &'static OpDef, axes: &[usize], keeps_axes: bool) -> Match<Self> {
        if axes.is_empty() { Ok(self) } else { self.reduce_with_kernel(def, axes, keeps_axes) }
    }

    /// A tensor of this shape and type that holds `value` throughout.
    pub fn filled_with(self, value: f64) -> Match<Self> {
        self.e.number(self.dtype, value).broadcast(&self.dims()?)
    }
}

/// The sizes that `shapes` broadcast to, as in NumPy.
pub fn broadcast_dims<'e>(shapes: &[Vec<Size<'e>>]) -> Vec<Size<'e>> {
    let rank = shapes.iter().map(Vec::len).max().unwrap_or(0);
    let mut common = vec![Size::Known(1); rank];
    for shape in shapes {
        for (common, &own) in common.iter_mut().rev().zip(shape.iter().rev()) {
            *common = match (*common, own) {
                (Size::Known(1), size) | (size, Size::Known(1)) => size,
                (Size::Known(size), _) | (_, Size::Known(size)) => Size::Known(size),
                (one, other) => one.max(other),
            };
        }
    }
    common
}

pub fn broadcast_together<'e>(terms: &[Term<'e>]) -> Match<Vec<Term<'e>>> {
    if terms.len() <= 1 {
        return Ok(terms.to_vec());
    }
    let dims = broadcast_dims(&terms.iter().map(|term| term.dims()).collect::<Match<Vec<_>>>()?);
    terms.iter().map(|term| term.broadcast(&dims)).collect()
}
