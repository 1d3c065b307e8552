//! Operations that reorder or repeat whole axes.

use litesmith_ir::{Dim, Dims, Fact, Meaning, Result, ensure, error, infer_from_tensors};
use litesmith_tensor::{Shape, Tensor};

use super::{axis_index, data, sizes_in, tracked, unknown_dims};

/// `(input, permutation)`.
pub struct Transpose;

impl Meaning for Transpose {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let input = &inputs[0];
        let Some(permutation) = inputs[1].ints() else {
            let rank = input.rank().or(inputs[1].elements().map(|axes| axes.len()));
            return Ok(vec![Fact::shaped(input.dtype, unknown_dims(rank))]);
        };
        let axes = data::checked_permutation(&permutation, input.rank().unwrap_or(permutation.len()))?;
        tracked(
            self,
            inputs,
            0..1,
            vec![Fact::new(input.dtype, axes.into_iter().map(|axis| input.dim(axis)))],
        )
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(vec![data::transpose(&inputs[0], &permutation_of(inputs)?)?])
    }

    fn is_free(&self, inputs: &[Tensor]) -> bool {
        inputs[0].stored_splat().is_some()
            || permutation_of(inputs).is_ok_and(|axes| data::keeps_order(inputs[0].shape(), &axes))
    }
}

fn permutation_of(inputs: &[Tensor]) -> Result<Vec<usize>> {
    data::checked_permutation(&inputs[1].to_i64s()?, inputs[0].rank())
}

pub struct InvertPermutation;

impl Meaning for InvertPermutation {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].like(inputs[0].dtype)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let axes = data::checked_permutation(&inputs[0].to_i64s()?, inputs[0].len())?;
        let inverse: Vec<i64> = data::inverse(&axes).into_iter().map(|position| position as i64).collect();
        Ok(vec![Tensor::from_i64s(inputs[0].dtype(), inputs[0].shape(), &inverse)?])
    }
}

/// `(input, axes)`.
pub struct Reverse;

impl Meaning for Reverse {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        tracked(self, inputs, 0..1, vec![inputs[0].like(inputs[0].dtype)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let axes = inputs[1].to_i64s()?.into_iter().map(|axis| axis_index(axis, inputs[0].rank()));
        let axes = axes.collect::<Result<Vec<_>>>()?;
        ensure!((0..axes.len()).all(|at| !axes[..at].contains(&axes[at])), "the axes {axes:?} repeat one");
        Ok(vec![data::reverse(&inputs[0], &axes)?])
    }
}

/// `(input, shifts, axes)`: moves elements towards the end of each axis, and round to its start.
pub struct Roll;

impl Meaning for Roll {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].like(inputs[0].dtype)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (shifts, axes) = (inputs[1].to_i64s()?, inputs[2].to_i64s()?);
        ensure!(shifts.len() == axes.len(), "there are {} shifts for {} axes", shifts.len(), axes.len());
        let mut rolled = inputs[0].clone();
        for (shift, axis) in shifts.into_iter().zip(axes) {
            let axis = axis_index(axis, rolled.rank())?;
            let len = rolled.shape()[axis];
            let split = len - shift.rem_euclid(len.max(1) as i64) as usize;
            rolled = data::take(&rolled, axis, &(split..len).chain(0..split).collect::<Vec<_>>())?;
        }
        Ok(vec![rolled])
    }
}

/// `(input, lengths)`: reverses the first `lengths[b]` steps of each batch entry `b`.
pub struct ReverseSequence {
    pub sequence_axis: i64,
    pub batch_axis: i64,
}

impl Meaning for ReverseSequence {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].like(inputs[0].dtype)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (input, lengths) = (&inputs[0], inputs[1].to_i64s()?);
        let (sequence, batch) =
            (axis_index(self.sequence_axis, input.rank())?, axis_index(self.batch_axis, input.rank())?);
        let steps = input.shape()[sequence];
        let fits = lengths.len() == input.shape()[batch]
            && lengths.iter().all(|length| (0..=steps as i64).contains(length));
        ensure!(fits && sequence != batch, "the lengths {lengths:?} do not suit {input}");
        let entry = |(index, &length): (usize, &i64)| {
            let order: Vec<_> = (0..length as usize).rev().chain(length as usize..steps).collect();
            data::take(&data::slice_axis(input, batch, index, 1)?, sequence, &order)
        };
        let entries = lengths.iter().enumerate().map(entry).collect::<Result<Vec<_>>>()?;
        Ok(vec![if entries.is_empty() { input.clone() } else { data::concat(&entries, batch)? }])
    }
}

/// `(input, shape)`.
pub struct BroadcastTo;

impl Meaning for BroadcastTo {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let (input, mut shape) = (&inputs[0], sizes_in(&inputs[1])?);
        if let (Some(from), Some(to)) = (input.dims(), &mut shape) {
            let misfit = error!("{input} cannot be broadcast to {to:?}");
            let added = to.len().checked_sub(from.len()).ok_or(misfit.clone())?;
            for (from, to) in from
                .iter()
                .zip(&mut to[added..])
                .filter(|(from, _)| from.known().is_some_and(|size| size != 1))
            {
                *to = from.unify(*to).ok_or(misfit.clone())?;
            }
        }
        tracked(self, inputs, 0..1, vec![Fact::shaped(input.dtype, shape)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(vec![data::broadcast(&inputs[0], &infer_from_tensors(self, inputs)?.1)?])
    }

    fn is_free(&self, inputs: &[Tensor]) -> bool {
        let adds_nothing = |(_, shape): (_, Shape)| shape.iter().product::<usize>() == inputs[0].len();
        inputs[0].len() == 1
            || inputs[0].stored_splat().is_some()
            || infer_from_tensors(self, inputs).is_ok_and(adds_nothing)
    }
}

/// `(input, multiples)`.
pub struct Tile;

impl Meaning for Tile {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let input = &inputs[0];
        let Some(multiples) = sizes_in(&inputs[1])? else {
            return Ok(vec![Fact::shaped(input.dtype, unknown_dims(input.rank()))]);
        };
        ensure!(
            input.rank().is_none_or(|rank| rank == multiples.len()),
            "{input} cannot be tiled by {multiples:?}"
        );
        let dims: Dims = multiples
            .iter()
            .enumerate()
            .map(|(axis, &multiple): (_, &Dim)| input.dim(axis) * multiple)
            .collect();
        tracked(self, inputs, 0..1, vec![Fact::new(input.dtype, dims)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (input, (_, shape)) = (&inputs[0], infer_from_tensors(self, inputs)?);
        let split: Shape = inputs[1]
            .to_i64s()?
            .into_iter()
            .zip(input.shape())
            .flat_map(|(times, &len)| [times as usize, len])
            .collect();
        let strides: Vec<_> =
            data::row_major_strides(input.shape()).into_iter().flat_map(|stride| [0, stride]).collect();
        Ok(vec![data::strided(input, 0, &strides, &split)?.reshaped(&shape)?])
    }
}
