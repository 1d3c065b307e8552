//! Updates at indices. LiteRT's kernels would put the update of an index out of range in another row; here it is skipped.

use litesmith_ir::Attrs;
use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::term::{Size, Term, product, sizes};

/// What an update does to the elements at its index.
#[derive(Clone, Copy, PartialEq)]
pub enum Update {
    /// Of several at one index, the last wins.
    Replace,
    Add,
    Subtract,
    Multiply,
    Max,
    Min,
}

/// The operands of a scatter into a tensor of the shape `dims`.
pub struct Scatter<'e> {
    dims: Vec<Size<'e>>,
    /// As int32, which is right only for those in range.
    indices: Term<'e>,
    updates: Term<'e>,
    /// The shape of the indices, less their last axis.
    batch: Vec<Size<'e>>,
    /// How many axes an index addresses.
    depth: usize,
    /// For each index, whether it is in range. `None` where all are known to be.
    is_inside: Option<Term<'e>>,
}

impl<'e> Scatter<'e> {
    /// With `are_in_range`, the indices get no check.
    pub fn new(dims: Vec<Size<'e>>, indices: Term<'e>, updates: Term<'e>, are_in_range: bool) -> Match<Self> {
        let mut batch = indices.dims()?;
        batch.pop().or_skip()?;
        let depth =
            (dims.len() + batch.len()).checked_sub(updates.rank()?).filter(|&depth| depth <= dims.len());
        let depth = depth.or_miss("its updates do not suit its indices")?;
        let is_proven = depth == 0 || are_in_range;
        let is_inside = if is_proven { None } else { Some(in_range(indices, &dims[..depth], &batch)?) };
        let is_inside = is_inside.filter(|is_inside| is_inside.uniform() != Some(1.0));
        Ok(Self { dims, indices: indices.cast(DType::I32), updates, batch, depth, is_inside })
    }

    pub fn apply(&self, base: Term<'e>, update: Update) -> Match<Term<'e>> {
        match update {
            Update::Add => Ok(base + self.sum()?),
            Update::Subtract => Ok(base - self.sum()?),
            Update::Replace if product(&self.batch).is(1) => self.update_one(base),
            _ => self.update_rows(base, update),
        }
    }

    /// `values`, whose first axes are the batch, with `otherwise` for the indices out of range.
    fn where_inside(&self, values: Term<'e>, otherwise: Term<'e>) -> Match<Term<'e>> {
        let Some(is_inside) = self.is_inside else { return Ok(values) };
        let batch_axes = Vec::from_iter(0..self.batch.len());
        Ok(values.when(is_inside.spread(&batch_axes, values.rank()?)?, otherwise))
    }

    /// The indices, with the first row for those out of range.
    fn safe_indices(&self) -> Match<Term<'e>> {
        self.where_inside(self.indices, self.indices.e.integer(DType::I32, 0))
    }

    /// The sum of the updates, in a tensor of zeros.
    pub fn sum(&self) -> Match<Term<'e>> {
        let e = self.indices.e;
        let updates = self.where_inside(self.updates, e.number(self.updates.dtype, 0.0))?;
        e.build(&tfl::SCATTER_ND, &[self.safe_indices()?, updates, e.vector(&self.dims)?], Attrs::new())
    }

    /// `base` after the only update.
    fn update_one(&self, base: Term<'e>) -> Match<Term<'e>> {
        let (e, depth) = (base.e, self.depth);
        let index = self.safe_indices()?.reshape(&sizes(&[depth as i64]))?;
        let starts = e.concat(&[index, e.list(&vec![0; self.dims.len() - depth])], 0)?;
        let block_dims = [&sizes(&vec![1; depth]), &self.dims[depth..]].concat();
        let has_block_shape = depth == 1 && self.batch.len() == 1;
        let mut block = if has_block_shape { self.updates } else { self.updates.reshape(&block_dims)? };
        if let Some(is_inside) = self.is_inside {
            let first_block = base.block(&sizes(&vec![0; block_dims.len()]), &block_dims)?;
            block = block.when(is_inside.reshape(&[])?, first_block);
        }
        e.build(&tfl::DYNAMIC_UPDATE_SLICE, &[base, block, starts], Attrs::new())
    }

    /// `base` after any number of updates, products, maxima or minima.
    fn update_rows(&self, base: Term<'e>, update: Update) -> Match<Term<'e>> {
        let (e, dims, depth) = (base.e, &self.dims, self.depth);
        let (count, rows, run) = (product(&self.batch), product(&dims[..depth]), product(&dims[depth..]));
        let strides: Vec<Size> = (1..=depth).map(|axis| product(&dims[axis..depth])).collect();
        // The kernels skip a negative target.
        let indices = self.where_inside(self.indices, e.integer(DType::I32, -1))?;
        let offsets = indices.reshape(&[count, Size::Known(depth as i64)])? * e.vector(&strides)?;
        let targets = offsets.reduce(&tfl::SUM, &[1])?;
        let (old, new) = (base.reshape(&[rows, run])?, self.updates.reshape(&[count, run])?);
        let by_row =
            |def, values: Term<'e>| e.build(def, &[values, targets, e.vector(&[rows])?], Attrs::new());
        // The last update of each row, or a negative number where there is none.
        let latest = by_row(&tfl::UNSORTED_SEGMENT_MAX, e.count(count, 0, 1)?)?;
        let changed = match update {
            Update::Multiply => old * by_row(&tfl::UNSORTED_SEGMENT_PROD, new)?,
            Update::Max => old.max(by_row(&tfl::UNSORTED_SEGMENT_MAX, new)?),
            Update::Min => old.min(by_row(&tfl::UNSORTED_SEGMENT_MIN, new)?),
            // A spare row keeps the gather inside when there are no updates at all.
            _ => new.pad(&[[1, 0, 0], [0; 3]], e.number(new.dtype, 0.0))?.gather(0, latest.max(-1) + 1, 0)?,
        };
        changed.when(latest.ge(0).reshape(&[rows, Size::Known(1)])?, old).reshape(dims)
    }
}

/// Whether each of a `batch` of indices lies within `limits` on all its axes.
fn in_range<'e>(indices: Term<'e>, limits: &[Size<'e>], batch: &[Size<'e>]) -> Match<Term<'e>> {
    let indices = indices.widened();
    let by_axis = indices.ge(0) & indices.lt(indices.e.vector(limits)?.cast(indices.dtype));
    if limits.len() == 1 { by_axis.reshape(batch) } else { by_axis.reduce(&tfl::REDUCE_ALL, &[batch.len()]) }
}
