//! Moving elements. An operation that would change nothing emits nothing.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_ir::{Attrs, DYNAMIC, OpDef, Type, attrs};
use litesmith_ops::movement::data::checked_permutation;
use litesmith_ops::movement::data::pick;
use litesmith_tensor::{DType, Tensor};
use litesmith_tfl::ops as tfl;

use super::{Emitter, Size, Term, product, sizes, wide};

/// The highest rank that LiteRT slices and pads.
const MAX_SLICED_AXES: usize = 5;
const MAX_BROADCAST_AXES: usize = 8;

fn declared(dims: &[Size]) -> Vec<i64> {
    dims.iter().map(|size| size.declared()).collect()
}

impl<'e> Emitter<'e> {
    /// 0, 1, … along `axis` of a tensor of `rank` whose other axes have size 1.
    pub fn count(&'e self, len: Size<'e>, axis: usize, rank: usize) -> Match<Term<'e>> {
        let bounds = [Size::Known(0), len, Size::Known(1)].map(|bound| bound.term(self));
        let mut dims = sizes(&vec![1; rank]);
        dims[axis] = len;
        self.build(&tfl::RANGE, &bounds, Attrs::new())?.reshape(&dims)
    }

    pub fn concat(&'e self, parts: &[Term<'e>], axis: usize) -> Match<Term<'e>> {
        let filled: Vec<Term> = parts
            .iter()
            .copied()
            .filter(|part| !part.shape().is_ok_and(|shape| shape.get(axis) == Some(&0)))
            .collect();
        if filled.len() <= 1 {
            return filled.first().or(parts.first()).copied().or_skip();
        }
        let carried: Vec<Term> = filled.iter().map(|part| part.carried_by(&tfl::CONCATENATION)).collect();
        Ok(self.build(&tfl::CONCATENATION, &carried, attrs!["axis" => axis as i32])?.cast(filled[0].dtype))
    }
}

impl<'e> Term<'e> {
    fn carried_by(self, def: &OpDef) -> Self {
        if def.operands[0].takes_element(self.ty()) { self } else { self.widened() }
    }

    /// `def`, whose result holds elements of its first operand and has the shape `dims`.
    fn moved(self, def: &'static OpDef, others: &[Self], attrs: Attrs, dims: &[i64]) -> Match<Self> {
        let input = self.carried_by(def);
        let operands = [&[input], others].concat();
        let moved = match others.iter().all(|other| other.data().is_some()) && !dims.contains(&DYNAMIC) {
            true => self.e.build(def, &operands, attrs)?,
            false => self.e.build_as(def, &operands, attrs, Type::tensor(input.dtype, dims))?,
        };
        Ok(moved.cast(self.dtype))
    }

    pub fn reshape(self, dims: &[Size<'e>]) -> Match<Self> {
        let shape = declared(dims);
        // LiteRT works one size out by itself.
        let is_decided =
            shape.iter().filter(|&&size| size == DYNAMIC).count() <= usize::from(!shape.contains(&0));
        if is_decided && self.shape()? == shape {
            return Ok(self);
        }
        let wanted = if is_decided { self.e.list(&shape) } else { self.e.vector(dims)? };
        self.moved(&tfl::RESHAPE, &[wanted], Attrs::new(), &shape)
    }

    /// Adds axes of size 1, so that the present ones, in their order, become `axes` of `rank`.
    pub fn spread(self, axes: &[usize], rank: usize) -> Match<Self> {
        if axes.len() == rank {
            return Ok(self);
        }
        if self.shape()?.iter().filter(|&&size| size == DYNAMIC).count() > 1 {
            let expand = |term: Self, axis: usize| {
                self.e.build(
                    &tfl::EXPAND_DIMS,
                    &[term, self.e.integer(DType::I32, axis as i64)],
                    Attrs::new(),
                )
            };
            return (0..rank).filter(|axis| !axes.contains(axis)).try_fold(self, expand);
        }
        let mut dims = sizes(&vec![1; rank]);
        axes.iter().zip(self.dims()?).for_each(|(&axis, size)| dims[axis] = size);
        self.reshape(&dims)
    }

    /// Adds an axis of size 1 at `axis`.
    pub fn with_axis(self, axis: usize) -> Match<Self> {
        let rank = self.rank()? + 1;
        self.spread(&(0..rank).filter(|&other| other != axis).collect::<Vec<_>>(), rank)
    }

    pub fn transpose(self, order: &[usize]) -> Match<Self> {
        if order.is_sorted() {
            return Ok(self);
        }
        if let Ok([source, inner]) = self.made_by(&tfl::TRANSPOSE)
            && let Some(inner) = inner.data()
        {
            return source.transpose(&pick(&checked_permutation(&inner.to_i64s()?, order.len())?, order));
        }
        self.moved(&tfl::TRANSPOSE, &[self.e.list(order)], Attrs::new(), &pick(self.shape()?, order))
    }

    pub fn reverse(self, axes: &[usize]) -> Match<Self> {
        let shape = self.shape()?;
        // The kernel takes several axes only if they are neighbours.
        let mut axes = axes.iter().filter(|&&axis| shape[axis] != 1);
        axes.try_fold(self, |term, &axis| {
            term.moved(&tfl::REVERSE_V2, &[self.e.list(&[axis])], Attrs::new(), shape)
        })
    }

    pub fn broadcast(self, dims: &[Size<'e>]) -> Match<Self> {
        self.broadcast_to(self.e.vector(dims)?, &declared(dims))
    }

    /// `wanted` is a vector of the sizes, of which `shape` has those that are known.
    pub fn broadcast_to(self, wanted: Self, shape: &[i64]) -> Match<Self> {
        match self.static_shape() {
            Ok(own) if own == shape => Ok(self),
            _ if shape.len() > MAX_BROADCAST_AXES => self.broadcast_by_axes(&wanted.entries(shape)?),
            _ if shape.contains(&DYNAMIC) => self.moved(&tfl::BROADCAST_TO, &[wanted], Attrs::new(), shape),
            Ok(own) if own.iter().product::<i64>() == shape.iter().product::<i64>() => {
                self.reshape(&sizes(shape))
            }
            _ => self.moved(&tfl::BROADCAST_TO, &[self.e.list(shape)], Attrs::new(), shape),
        }
    }

    /// JAX's `tile` doubles the rank before it broadcasts.
    fn broadcast_by_axes(self, dims: &[Size<'e>]) -> Match<Self> {
        let first = dims.len().checked_sub(self.rank()?).or_skip()?;
        let whole = self.spread(&Vec::from_iter(first..dims.len()), dims.len())?;
        let shape = whole.shape()?;
        let mut repeated = (0..dims.len()).filter(|&axis| dims[axis].known() != Some(shape[axis]));
        repeated.try_fold(whole, |term, axis| {
            term.along(axis, |lines| {
                let own = lines.dims()?;
                lines.broadcast(&[own[0], dims[axis], own[2]])
            })
        })
    }

    /// What this is a broadcast of, or else itself.
    pub fn unbroadcast(self) -> Self {
        match self.data().filter(|data| data.rank() > 0).and_then(|data| data.stored_splat()) {
            Some(one) => self.e.constant(Ok::<_, litesmith_ir::Error>(one)),
            None => self.made_by(&tfl::BROADCAST_TO).map_or(self, |[source]| source.unbroadcast()),
        }
    }

    /// For each axis `[start, limit, stride]`, or `None` for all of it.
    pub fn slice(self, ranges: &[Option<[i64; 3]>]) -> Match<Self> {
        let shape = self.shape()?;
        let is_part = |&(axis, range): &(usize, [i64; 3])| range != [0, shape[axis], 1];
        let cuts: Vec<_> = ranges
            .iter()
            .enumerate()
            .filter_map(|(axis, &range)| Some((axis, range?)))
            .filter(is_part)
            .collect();
        if cuts.is_empty() {
            return Ok(self);
        }
        if shape.len() > MAX_SLICED_AXES {
            return cuts.iter().try_fold(self, |term, &(axis, range)| {
                term.along(axis, |lines| lines.slice(&[None, Some(range)]))
            });
        }
        let (mut bounds, mut result) =
            (shape.iter().map(|&size| [0, size, 1]).collect::<Vec<_>>(), shape.to_vec());
        for (axis, range @ [start, limit, stride]) in cuts {
            (bounds[axis], result[axis]) = (range, (limit - start + stride - 1) / stride);
        }
        let open_ends = bounds.iter().rev().fold(0, |mask, bound| mask << 1 | i32::from(bound[1] == DYNAMIC));
        let lists =
            [0, 1, 2].map(|part| self.e.list(&bounds.iter().map(|bound| bound[part]).collect::<Vec<_>>()));
        self.moved(&tfl::STRIDED_SLICE, &lists, attrs!["end_mask" => open_ends], &result)
    }

    pub fn slice_axis(self, axis: usize, range: [i64; 3]) -> Match<Self> {
        self.slice(&(0..=axis).map(|other| (other == axis).then_some(range)).collect::<Vec<_>>())
    }

    /// The block of size `dims` at `starts`.
    pub fn block(self, starts: &[Size<'e>], dims: &[Size<'e>]) -> Match<Self> {
        if dims.len() > MAX_SLICED_AXES {
            let shape = self.shape()?;
            let mut cut = (0..dims.len()).filter(|&axis| dims[axis].known() != Some(shape[axis]));
            return cut.try_fold(self, |term, axis| {
                term.along(axis, |lines| {
                    let (own, zero) = (lines.dims()?, Size::Known(0));
                    lines.block(&[zero, starts[axis], zero], &[own[0], dims[axis], own[2]])
                })
            });
        }
        self.moved(
            &tfl::SLICE,
            &[self.e.vector(starts)?, self.e.vector(dims)?],
            Attrs::new(),
            &declared(dims),
        )
    }

    /// Applies `change`, which may resize the middle axis, to this as `[before, axis, after]`.
    pub fn along(self, axis: usize, change: impl FnOnce(Self) -> Match<Self>) -> Match<Self> {
        let mut dims = self.dims()?;
        let changed =
            change(self.reshape(&[product(&dims[..axis]), dims[axis], product(&dims[axis + 1..])])?)?;
        dims[axis] = changed.dims()?[1];
        changed.reshape(&dims)
    }

    /// Surrounds this with the scalar `filler`. No amount is negative.
    pub fn surround(self, amounts: &[[Size<'e>; 2]], filler: Self) -> Match<Self> {
        let mut padded =
            (0..amounts.len()).filter(|&axis| !amounts[axis].iter().all(|amount| amount.is(0))).peekable();
        if padded.peek().is_none() {
            return Ok(self);
        }
        if amounts.len() > MAX_SLICED_AXES {
            let none = [Size::Known(0); 2];
            return padded.try_fold(self, |term, axis| {
                term.along(axis, |lines| lines.surround(&[none, amounts[axis], none], filler))
            });
        }
        let dims: Vec<Size> =
            self.dims()?.into_iter().zip(amounts).map(|(size, &[low, high])| size + low + high).collect();
        if self.shape()?.contains(&0) {
            return filler.broadcast(&dims);
        }
        let table = self.e.vector(amounts.as_flattened())?.reshape(&sizes(&[amounts.len() as i64, 2]))?;
        let padded = match filler.uniform().map(f64::to_bits) {
            Some(0) => self.widened().moved(&tfl::PAD, &[table], Attrs::new(), &declared(&dims)),
            _ => {
                self.widened().moved(&tfl::PADV2, &[table, filler.widened()], Attrs::new(), &declared(&dims))
            }
        };
        Ok(padded?.cast(self.dtype))
    }

    /// As StableHLO's `pad`: for each axis `[before, after, between]`, where the first two crop if negative.
    pub fn pad(self, amounts: &[[i64; 3]], filler: Self) -> Match<Self> {
        let (mut term, mut edges, filler) = (self.widened(), Vec::new(), filler.widened());
        for (axis, &[low, high, gap]) in amounts.iter().enumerate() {
            let gap = if matches!(self.shape()?[axis], 0 | 1) { 0 } else { gap };
            if gap > 0 {
                term = term.space_out(axis, gap, filler)?;
            }
            edges.push([low, high - gap]);
        }
        let outward: Vec<_> =
            edges.iter().map(|pair| pair.map(|amount| Size::Known(amount.max(0)))).collect();
        term = term.surround(&outward, filler)?;
        if edges.as_flattened().iter().any(|&amount| amount < 0) {
            let starts: Vec<i64> = edges.iter().map(|[low, _]| -low.min(&0)).collect();
            let kept =
                |(size, [low, high]): (Size<'e>, &[i64; 2])| size + Size::Known(low.min(&0) + high.min(&0));
            let dims: Vec<Size> = term.dims()?.into_iter().zip(&edges).map(kept).collect();
            let range = |(&start, size): (&i64, &Size)| Some(Some([start, start + size.known()?, 1]));
            term = match starts.iter().zip(&dims).map(range).collect::<Option<Vec<_>>>() {
                Some(ranges) => term.slice(&ranges)?,
                None => term.block(&sizes(&starts), &dims)?,
            };
        }
        Ok(term.cast(self.dtype))
    }

    /// Puts `gap` fillers after each element of `axis`.
    fn space_out(self, axis: usize, gap: i64, filler: Self) -> Match<Self> {
        let (mut dims, none) = (self.dims()?, [Size::Known(0); 2]);
        let rows = self.reshape(&[product(&dims[..=axis]), Size::Known(1), product(&dims[axis + 1..])])?;
        dims[axis] = dims[axis] * Size::Known(gap.saturating_add(1));
        rows.surround(&[none, [Size::Known(0), Size::Known(gap)], none], filler)?.reshape(&dims)
    }

    /// `indices`, which must be inside, take the place of `axis`. The first `batch` axes of both go in step.
    pub fn gather(self, axis: usize, indices: Self, batch: usize) -> Match<Self> {
        let (shape, attrs) = (self.shape()?, attrs!["axis" => axis as i32, "batch_dims" => batch as i32]);
        require(axis < shape.len() && batch <= indices.rank()?, "a tensor has too few axes")?;
        let result = [&shape[..axis], &indices.shape()?[batch..], &shape[axis + 1..]].concat();
        self.moved(&tfl::GATHER, &[indices.cast(DType::I32)], attrs, &result)
    }

    /// A constant vector of this term's type.
    pub fn table(self, values: &[i64]) -> Self {
        self.e.constant(Tensor::from_i64s(wide(self.dtype), &[values.len()], values))
    }
}
