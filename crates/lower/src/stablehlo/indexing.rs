//! Gathers and scatters. The axes that indices address become one, so that LiteRT picks whole rows.

use litesmith_ir::Attrs;
use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_ops::BinaryFn;
use litesmith_stablehlo::meaning::{Gather, Indexing, Scatter, inverse, other_axes, pick};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::movement::clamped;
use super::region::Region;
use crate::toolkit::loops::repeat;
use crate::toolkit::scalar;
use crate::toolkit::term::{Emitter, Size, Term, product, sizes};

/// The operand's axes whose position depends on the window, and the windows' shapes.
struct Addressing<'e> {
    numbers: Indexing,
    indices: Term<'e>,
    dims: Vec<Size<'e>>,
    /// A window's size along each of the operand's axes.
    window: Vec<Size<'e>>,
    addressed: Vec<usize>,
}

impl<'e> Addressing<'e> {
    fn choosing_axes(&self) -> Match<Vec<usize>> {
        Ok(self.numbers.choosing_axes(self.indices.rank()?))
    }

    /// The addressed axes along which a window has more than its start.
    fn wide_axes(&self) -> Vec<usize> {
        self.addressed.iter().copied().filter(|&axis| !self.window[axis].is(1)).collect()
    }

    /// The shape of [`Addressing::rows`]: the axes that choose a window, and then the wide ones.
    fn shape(&self) -> Match<Vec<Size<'e>>> {
        Ok([pick(&self.indices.dims()?, &self.choosing_axes()?), pick(&self.window, &self.wide_axes())]
            .concat())
    }

    /// The start that the indices give along `axis`, if any, shaped to broadcast to [`Addressing::shape`].
    fn start(&self, axis: usize) -> Match<Option<Term<'e>>> {
        let Some(component) = self.numbers.indexed.iter().position(|&own| own == axis) else {
            return Ok(None);
        };
        let (mut start, choosing) = (self.indices, self.choosing_axes()?);
        if self.numbers.indexed.len() > 1 {
            start =
                start.slice_axis(self.numbers.vector_axis, [component as i64, component as i64 + 1, 1])?;
        }
        let dims = [pick(&self.indices.dims()?, &choosing), sizes(&vec![1; self.wide_axes().len()])].concat();
        start.reshape(&dims).map(Some)
    }

    /// For each element of each window: its row among the addressed axes, where `adjust(axis, start)` gives
    /// the start as int32. Also where it lies along each of those axes.
    fn rows(&self, adjust: impl Fn(usize, Term<'e>) -> Term<'e>) -> Match<(Term<'e>, Vec<Term<'e>>)> {
        let (e, shape, choosing) = (self.indices.e, self.shape()?, self.choosing_axes()?);
        let (mut row, mut positions) = (None::<Term>, Vec::new());
        for &axis in &self.addressed {
            let in_step = self.numbers.batch_axes.iter().position(|&own| own == axis);
            let in_step = in_step
                .and_then(|at| choosing.iter().position(|&own| own == self.numbers.index_batch_axes[at]));
            let counted = in_step.or(self
                .wide_axes()
                .iter()
                .position(|&own| own == axis)
                .map(|at| choosing.len() + at));
            let offset = counted.map(|own| e.count(shape[own], own, shape.len())).transpose()?;
            let parts = self.start(axis)?.map(|start| adjust(axis, start)).into_iter().chain(offset);
            let position =
                parts.reduce(|start, offset| start + offset).unwrap_or_else(|| e.integer(DType::I32, 0));
            row = Some(row.map_or(position, |outer| outer * self.dims[axis].term(e) + position));
            positions.push(position);
        }
        let row = row.unwrap_or_else(|| e.integer(DType::I32, 0));
        let is_whole = self.addressed.iter().any(|axis| self.numbers.indexed.contains(axis));
        Ok((if is_whole { row } else { row.broadcast(&shape)? }, positions))
    }

    /// From the windows' own axes to: choosing axes, then the kept ones of `order` in that order.
    fn window_order(&self, order: &[usize]) -> Match<Vec<usize>> {
        let (kept, own) =
            (self.numbers.kept_axes(self.dims.len())?, self.numbers.window_order(self.indices.rank()?)?);
        let (choosing, inner) = own.split_at(own.len() - kept.len());
        let inner = order.iter().filter_map(|axis| Some(inner[kept.iter().position(|own| own == axis)?]));
        Ok(choosing.iter().copied().chain(inner).collect())
    }
}

/// Whether a window covers all of an axis. For unknown sizes, only a slice can tell.
fn is_whole(window: Size, len: Size) -> bool {
    window.known().is_some() && window.known() == len.known()
}

pub(super) fn gather<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let (operands, Gather(numbers)) = (e.all_operands()?, e.read(Gather::of)?);
    let (mut input, indices, dims) = (operands[0], operands[1], operands[0].dims()?);
    let (kept, result) = (numbers.kept_axes(dims.len())?, e.result_shape()?);
    let mut known = vec![1; dims.len()];
    kept.iter().zip(&numbers.window_axes).for_each(|(&axis, &own)| known[axis] = result[own]);
    let window = match operands.get(2) {
        Some(window) => window.entries(&known)?,
        None => sizes(&e.read(|op| op.ints("slice_sizes"))?),
    };
    let moves = |axis: &usize| {
        numbers.batch_axes.contains(axis)
            || numbers.indexed.contains(axis) && !is_whole(window[*axis], dims[*axis])
    };
    let (addressed, rest): (Vec<usize>, Vec<usize>) = (0..dims.len()).partition(moves);
    if !rest.iter().all(|&axis| is_whole(window[axis], dims[axis])) {
        let cut: Vec<Size> =
            (0..dims.len()).map(|axis| if moves(&axis) { dims[axis] } else { window[axis] }).collect();
        input = input.block(&sizes(&vec![0; dims.len()]), &cut)?;
    }
    let (before, after) = rest.split_at(rest.iter().filter(|&axis| Some(axis) < addressed.first()).count());
    let mut table = input.transpose(&[before, &addressed, after].concat())?;
    if addressed.len() != 1 {
        table = table.reshape(
            &[pick(&window, before), vec![product(&pick(&dims, &addressed))], pick(&window, after)].concat(),
        )?;
    }
    let addressing = Addressing { numbers, indices, dims, window, addressed };
    let Addressing { dims, window, addressed, .. } = &addressing;
    let (rows, _) = addressing.rows(|axis, start| clamped(start, dims[axis] - window[axis]))?;
    let mut picked = table.gather(before.len(), rows, 0)?;

    // The picked axes are: before, choosing, addressed, after, but for those of size 1.
    let order = addressing.window_order(&[before, addressed, after].concat())?;
    let (choosing, inner) = order.split_at(order.len() - kept.len());
    let (leading, trailing) = inner.split_at(before.iter().filter(|axis| kept.contains(axis)).count());
    let sized = |axes: &[usize]| {
        axes.iter().filter(|axis| kept.contains(axis)).map(|&axis| window[axis]).collect::<Vec<_>>()
    };
    let shape =
        [sized(before), addressing.shape()?[..choosing.len()].to_vec(), sized(addressed), sized(after)]
            .concat();
    if shape.iter().map(|size| size.declared()).ne(picked.shape()?.iter().copied()) {
        picked = picked.reshape(&shape)?;
    }
    picked.transpose(&inverse(&[leading, choosing, trailing].concat()))
}

pub(super) fn scatter<'e>(e: &'e Emitter<'e>) -> Match<Vec<Term<'e>>> {
    let (operands, scatter, region) = (e.all_operands()?, e.read(Scatter::of)?, Region::of(e, 0)?);
    let (count, dims) = (operands.len() / 2, operands[0].dims()?);
    let (inputs, updates) = (region.promote(&operands[..count])?, region.promote(&operands[count + 1..])?);
    if updates[0].shape()?.contains(&0) {
        return Ok(inputs);
    }
    let (window, numbers) =
        (scatter.window_sizes(dims.len(), &updates[0].dims()?, Size::Known(1))?, scatter.indexing);
    let moves = |axis: &usize| {
        numbers.indexed.contains(axis)
            || numbers.batch_axes.contains(axis)
            || !is_whole(window[*axis], dims[*axis])
    };
    let addressed: Vec<usize> = (0..dims.len()).filter(moves).collect();
    let rest = other_axes(dims.len(), &addressed)?;
    let (order, width) = ([&addressed[..], &rest].concat(), product(&pick(&dims, &rest)));
    let (height, addressing) = (
        product(&pick(&dims, &addressed)),
        Addressing { numbers, indices: operands[count], dims, window, addressed },
    );
    let (rows, dims) = (target_rows(&addressing)?, &addressing.dims);
    let (len, window_order) = (rows.dims()?[0], addressing.window_order(&order)?);
    let tables = inputs
        .iter()
        .map(|input| input.transpose(&order)?.reshape(&[height, width]))
        .collect::<Match<Vec<_>>>()?;
    let updates = updates
        .iter()
        .map(|update| update.transpose(&window_order)?.reshape(&[len, width]))
        .collect::<Match<Vec<_>>>()?;
    let (rows, updates) = if len.known().is_some() { (rows, updates) } else { with_spare(rows, &updates)? };
    let results = match region
        .function()
        .and_then(|function| combine_rows(function, tables[0], rows, updates[0]).transpose())
    {
        Some(result) => vec![result?],
        None if region.overwrites() || len.is(1) || e.read(|op| op.bool("unique_indices"))? => {
            update_once(region, &tables, rows, &updates)?.0
        }
        None => update_until_done(region, &tables, rows, &updates)?,
    };
    results.iter().map(|table| table.reshape(&pick(dims, &order))?.transpose(&inverse(&order))).collect()
}

/// Adds an update that goes nowhere. There may be no other at run time, and the kernels fail on an empty list.
fn with_spare<'e>(rows: Term<'e>, updates: &[Term<'e>]) -> Match<(Term<'e>, Vec<Term<'e>>)> {
    let e = rows.e;
    let longer = |&update: &Term<'e>| {
        let spare = e.number(update.dtype, 0.0).broadcast(&[Size::Known(1), update.dims()?[1]])?;
        e.concat(&[update, spare], 0)
    };
    Ok((e.concat(&[rows, e.list(&[-1])], 0)?, updates.iter().map(longer).collect::<Match<_>>()?))
}

/// A vector of the row that each row of updates goes to, or -1 for those that fall outside.
fn target_rows<'e>(addressing: &Addressing<'e>) -> Match<Term<'e>> {
    let (e, dims) = (addressing.indices.e, &addressing.dims);
    // Far-off starts are brought near, so that int32 holds what is computed from them.
    let near = |axis: usize, start: Term<'e>| {
        let (start, len) = (start.widened(), dims[axis].term(e).cast(start.widened().dtype));
        start.max(-len).min(len).cast(DType::I32)
    };
    let (mut rows, positions) = addressing.rows(near)?;
    for (position, &axis) in positions.into_iter().zip(&addressing.addressed) {
        if addressing.numbers.indexed.contains(&axis) {
            rows = rows.when(position.ge(0) & position.lt(dims[axis].term(e)), -1);
        }
    }
    rows.reshape(&[product(&addressing.shape()?)])
}

/// `def` over the rows of `values` that have the same target. The kernel skips those of -1.
fn per_target<'e>(
    def: &'static litesmith_ir::OpDef,
    values: Term<'e>,
    rows: Term<'e>,
    height: Size<'e>,
) -> Match<Term<'e>> {
    let ty = values.ty().with_shape(&[&[height.declared()], &values.shape()?[1..]].concat());
    values.e.build_as(def, &[values, rows, height.term(values.e)], Attrs::new(), ty)
}

/// For each row of the table: the last update that goes to it, or a negative number.
fn last_updates<'e>(rows: Term<'e>, height: Size<'e>) -> Match<Term<'e>> {
    let numbers = rows.e.count(rows.dims()?[0], 0, 1)?;
    match (rows.data(), height.known()) {
        (Some(_), Some(_)) => {
            rows.e.build(&tfl::UNSORTED_SEGMENT_MAX, &[numbers, rows, height.term(rows.e)], Attrs::new())
        }
        _ => per_target(&tfl::UNSORTED_SEGMENT_MAX, numbers, rows, height),
    }
}

/// `None` if LiteRT has no kernel that combines the updates of one row.
fn combine_rows<'e>(
    function: BinaryFn,
    table: Term<'e>,
    rows: Term<'e>,
    updates: Term<'e>,
) -> Match<Option<Term<'e>>> {
    let (height, wide) = (table.dims()?[0], updates.widened());
    let def = match function {
        _ if !matches!(wide.dtype, DType::F32 | DType::I32) => return Ok(None),
        BinaryFn::Add => &tfl::UNSORTED_SEGMENT_SUM,
        BinaryFn::Mul => &tfl::UNSORTED_SEGMENT_PROD,
        BinaryFn::Max => &tfl::UNSORTED_SEGMENT_MAX,
        BinaryFn::Min => &tfl::UNSORTED_SEGMENT_MIN,
        _ => return Ok(None),
    };
    let combined = scalar::binary(function, table.widened(), per_target(def, wide, rows, height)?)?;
    if matches!(function, BinaryFn::Add | BinaryFn::Mul) {
        return Ok(Some(combined));
    }
    // A row without updates comes out as the most extreme finite number, which would replace an infinity.
    Ok(Some(combined.when(last_updates(rows, height)?.ge(0).with_axis(1)?, table.widened())))
}

/// Applies the last update of each row, and tells which those were.
fn update_once<'e>(
    region: Region<'e>,
    tables: &[Term<'e>],
    rows: Term<'e>,
    updates: &[Term<'e>],
) -> Match<(Vec<Term<'e>>, Term<'e>)> {
    let last = last_updates(rows, tables[0].dims()?[0])?;
    let chosen = updates.iter().map(|update| update.gather(0, last.max(0), 0)).collect::<Match<Vec<_>>>()?;
    let (combined, has_update) = (region.apply(&[tables, &chosen].concat())?, last.ge(0).with_axis(1)?);
    Ok((combined.iter().zip(tables).map(|(new, &old)| new.when(has_update, old)).collect(), last))
}

/// A loop, each of whose rounds applies one update to every row that has some left.
fn update_until_done<'e>(
    region: Region<'e>,
    tables: &[Term<'e>],
    rows: Term<'e>,
    updates: &[Term<'e>],
) -> Match<Vec<Term<'e>>> {
    let e = rows.e;
    let mut carried = repeat(
        &[tables, &[rows]].concat(),
        |carried| carried.last().or_skip()?.ge(0).reduce(&tfl::REDUCE_ANY, &[0]),
        |carried| {
            let (&rows, tables) = carried.split_last().or_skip()?;
            let (tables, last) = update_once(region, tables, rows, updates)?;
            let is_done = last.gather(0, rows.max(0), 0)?.eq(e.count(rows.dims()?[0], 0, 1)?);
            Ok([tables, vec![rows.unless(is_done, -1)]].concat())
        },
    )?;
    carried.pop();
    Ok(carried)
}
