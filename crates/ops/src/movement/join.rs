//! Joining tensors along an axis, and taking them apart.

use litesmith_ir::{Dim, Dims, Fact, Meaning, Result, ensure, error};
use litesmith_tensor::{Shape, Tensor};

use super::{axis_index, data, tracked, unknown_dims};

/// The shape that all `parts` share, apart from their sizes along `free_axis`.
fn common_shape(parts: &[Fact], free_axis: Option<usize>) -> Result<Fact> {
    let first = parts.first().ok_or_else(|| error!("there is nothing to join"))?;
    parts.iter().try_fold(Fact::unranked(first.dtype), |common, part| {
        let mut loose = part.like(part.dtype);
        if let Some(dim) = free_axis.and_then(|axis| loose.shape.as_mut()?.get_mut(axis)) {
            *dim = Dim::Unknown;
        }
        common
            .unify(&loose)
            .filter(|_| part.dtype == first.dtype)
            .ok_or_else(|| error!("{first} and {part} cannot be joined"))
    })
}

/// Joins its operands. Without an `axis`, the last operand gives it.
pub struct Concat {
    pub axis: Option<i64>,
}

impl Concat {
    fn part_count(&self, operands: usize) -> usize {
        operands.saturating_sub(usize::from(self.axis.is_none()))
    }
}

impl Meaning for Concat {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let parts = &inputs[..self.part_count(inputs.len())];
        ensure!(!parts.is_empty(), "there is nothing to join");
        let rank = parts.iter().find_map(Fact::rank);
        let (Some(rank), Some(axis)) = (rank, self.axis.or_else(|| inputs.last()?.int())) else {
            return Ok(vec![Fact::shaped(parts[0].dtype, unknown_dims(rank))]);
        };
        let axis = axis_index(axis, rank)?;
        let common = common_shape(parts, Some(axis))?;
        let total = parts.iter().fold(Dim::Known(0), |total, part| total + part.dim(axis));
        let dims = (0..rank).map(|other| if other == axis { total } else { common.dim(other) });
        tracked(self, inputs, 0..parts.len(), vec![Fact::new(common.dtype, dims)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (parts, rest) = inputs.split_at(self.part_count(inputs.len()));
        ensure!(!parts.is_empty(), "there is nothing to join");
        let axis = self.axis.map_or_else(|| rest[0].to_i64(), Ok)?;
        Ok(vec![data::concat(parts, axis_index(axis, parts[0].rank())?)?])
    }
}

/// Stacks its operands along a new axis.
pub struct Pack {
    pub axis: i64,
}

impl Meaning for Pack {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let mut stacked = common_shape(inputs, None)?;
        if let Some(dims) = &mut stacked.shape {
            dims.insert(axis_index(self.axis, dims.len() + 1)?, inputs.len().into());
        }
        tracked(self, inputs, 0..inputs.len(), vec![stacked])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let axis = axis_index(self.axis, inputs.first().map_or(0, Tensor::rank) + 1)?;
        let widen = |part: &Tensor| {
            let mut shape = Shape::from(part.shape());
            shape.insert(axis.min(shape.len()), 1);
            part.reshaped(&shape)
        };
        Ok(vec![data::concat(&inputs.iter().map(widen).collect::<Result<Vec<_>, _>>()?, axis)?])
    }
}

/// One result for each index of an axis, which is dropped.
pub struct Unpack {
    pub axis: i64,
    pub count: usize,
}

/// More results than this come from a damaged file.
const MAX_PIECES: usize = 1 << 20;

impl Meaning for Unpack {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let mut piece = inputs[0].like(inputs[0].dtype);
        let size = piece
            .shape
            .as_mut()
            .map(|dims| axis_index(self.axis, dims.len()).map(|axis| dims.remove(axis)))
            .transpose()?;
        let fits =
            self.count <= MAX_PIECES && size.is_none_or(|size| size.unify(self.count.into()).is_some());
        ensure!(fits, "{} does not have {} pieces along axis {}", inputs[0], self.count, self.axis);
        tracked(self, inputs, 0..1, vec![piece; self.count])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (axis, mut shape) = (axis_index(self.axis, inputs[0].rank())?, Shape::from(inputs[0].shape()));
        ensure!(
            shape.remove(axis) == self.count,
            "{} does not have {} pieces along axis {axis}",
            inputs[0],
            self.count
        );
        (0..self.count)
            .map(|index| Ok(data::slice_axis(&inputs[0], axis, index, 1)?.reshaped(&shape)?))
            .collect()
    }
}

/// `(axis, input)`: equal pieces.
pub struct Split {
    pub count: usize,
}

/// `(input, sizes, axis)`, where one size may be -1.
pub struct SplitV {
    pub count: usize,
}

/// The pieces of `input`, whose sizes along the axis `sizes` finds from the whole.
fn pieces(input: &Fact, axis: &Fact, count: usize, sizes: impl Fn(Dim) -> Result<Dims>) -> Result<Vec<Fact>> {
    ensure!((1..=MAX_PIECES).contains(&count), "a tensor cannot be split into {count} pieces");
    let (Some(dims), Some(axis)) = (input.dims(), axis.int()) else {
        return Ok(vec![Fact::shaped(input.dtype, unknown_dims(input.rank())); count]);
    };
    let axis = axis_index(axis, dims.len())?;
    let piece = |size| {
        Fact::new(input.dtype, (0..dims.len()).map(|other| if other == axis { size } else { dims[other] }))
    };
    Ok(sizes(dims[axis])?.into_iter().map(piece).collect())
}

fn cut(meaning: &dyn Meaning, inputs: &[Tensor], input: &Tensor, axis: &Tensor) -> Result<Vec<Tensor>> {
    let pieces = meaning.infer(&Fact::of_tensors(inputs))?;
    let (axis, mut start) = (axis_index(axis.to_i64()?, input.rank())?, 0);
    let next = |piece: &Fact| {
        let len = piece.dim(axis).known().ok_or_else(|| error!("the sizes of the pieces must be integers"))?
            as usize;
        start += len;
        data::slice_axis(input, axis, start - len, len)
    };
    pieces.iter().map(next).collect()
}

impl Meaning for Split {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let equal = |whole: Dim| {
            let is_even = whole.known().is_none_or(|whole| whole % self.count as i64 == 0);
            ensure!(is_even, "{} cannot be split into {} equal pieces", inputs[1], self.count);
            Ok(Dims::from_elem(whole.exact_div(self.count.into()), self.count))
        };
        tracked(self, inputs, 1..2, pieces(&inputs[1], &inputs[0], self.count, equal)?)
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        cut(self, inputs, &inputs[1], &inputs[0])
    }
}

impl Meaning for SplitV {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let given = |whole: Dim| {
            let constant = inputs[1].ints().map(|sizes| sizes.into_iter().map(Dim::Known).collect());
            let asked = constant
                .or_else(|| inputs[1].elements())
                .unwrap_or_else(|| Dims::from_elem(Dim::Unknown, self.count));
            let rest = asked.iter().filter(|size| !size.is(-1)).fold(whole, |rest, &size| rest - size);
            let sizes: Dims = asked.iter().map(|&size| if size.is(-1) { rest } else { size }).collect();
            let open = asked.iter().filter(|size| size.is(-1)).count();
            let fits = sizes.len() == self.count
                && sizes.iter().all(|size| size.known().is_none_or(|size| size >= 0))
                && (open == 1 || open == 0 && rest.known().is_none_or(|rest| rest == 0));
            ensure!(fits, "{} cannot be split into {} pieces of {asked:?}", inputs[0], self.count);
            Ok(sizes)
        };
        tracked(self, inputs, 0..1, pieces(&inputs[0], &inputs[2], self.count, given)?)
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        cut(self, inputs, &inputs[0], &inputs[2])
    }
}
