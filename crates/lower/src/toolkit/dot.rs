//! Products of tensors.

use litesmith_ir::attrs;
use litesmith_ir::rewrite::Match;
use litesmith_ops::Dot;
use litesmith_ops::movement::data::{other_axes, pick};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use crate::toolkit::term::{Size, Term, product, wide};

/// LiteRT multiplies matrices with up to this many batch axes.
const MAX_BATCH_AXES: usize = 3;

/// One operand of a product, and the role of each of its axes.
struct Factor<'e> {
    term: Term<'e>,
    batch: Vec<usize>,
    free: Vec<usize>,
    summed: Vec<usize>,
}

impl<'e> Factor<'e> {
    fn new(term: Term<'e>, batch: &[i64], summed: &[i64]) -> Match<Self> {
        let [batch, summed] =
            [batch, summed].map(|axes| axes.iter().map(|&axis| axis as usize).collect::<Vec<_>>());
        Ok(Self { term, free: other_axes(term.rank()?, &[&batch[..], &summed].concat())?, batch, summed })
    }

    fn dims(&self, axes: &[usize]) -> Match<Vec<Size<'e>>> {
        Ok(pick(&self.term.dims()?, axes))
    }

    /// As `[batch…, rows, columns]`, where each of the last two merges the given axes.
    fn matrices(&self, rows: &[usize], columns: &[usize]) -> Match<Term<'e>> {
        let mut dims = self.dims(&self.batch)?;
        if dims.len() > MAX_BATCH_AXES {
            dims = vec![product(&dims)];
        }
        let ordered = self.term.transpose(&[&self.batch, rows, columns].concat())?;
        if (dims.len(), rows.len(), columns.len()) == (self.batch.len(), 1, 1) {
            return Ok(ordered);
        }
        ordered.reshape(&[dims, vec![product(&self.dims(rows)?), product(&self.dims(columns)?)]].concat())
    }
}

/// The axes of `dot` count from the start. The result has the wide form of `result_type`.
pub fn dot<'e>(left: Term<'e>, right: Term<'e>, dot: &Dot, result_type: DType) -> Match<Term<'e>> {
    let e = left.e;
    let depth: Option<i64> =
        dot.contracted[0].iter().map(|&axis| left.dims().ok()?[axis as usize].known()).product();
    let dtype = sum_type(left, right, depth, result_type);
    let left = Factor::new(left.cast(dtype), &dot.batch[0], &dot.contracted[0])?;
    let right = Factor::new(right.cast(dtype), &dot.batch[1], &dot.contracted[1])?;
    let result = [left.dims(&left.batch)?, left.dims(&left.free)?, right.dims(&right.free)?].concat();
    let total = match depth {
        Some(0) => e.number(dtype, 0.0).broadcast(&result)?,
        _ if dtype != DType::F32 || left.summed.is_empty() => {
            multiply_and_sum(&left, &right)?.reshape(&result)?
        }
        _ if left.batch.is_empty() && right.term.data().is_some() => dense(&left, &right)?,
        _ if left.batch.is_empty() && left.term.data().is_some() => {
            let (rank, first) = (result.len(), right.free.len());
            dense(&right, &left)?
                .transpose(&(0..rank).map(|axis| (axis + first) % rank).collect::<Vec<_>>())?
        }
        _ => {
            let is_flipped = right.summed.last() > right.free.last();
            let (rows, columns) =
                if is_flipped { (&right.free, &right.summed) } else { (&right.summed, &right.free) };
            let operands = [left.matrices(&left.free, &left.summed)?, right.matrices(rows, columns)?];
            let total = e.build(
                &tfl::BATCH_MATMUL,
                &operands,
                attrs!["adj_x" => false, "adj_y" => is_flipped, "asymmetric_quantize_inputs" => false],
            )?;
            if (left.free.len(), right.free.len(), total.rank()?) == (1, 1, result.len()) {
                total
            } else {
                total.reshape(&result)?
            }
        }
    };
    Ok(total.cast(wide(result_type)))
}

/// LiteRT multiplies only float matrices. Those are exact for integers while every sum fits 24 bits.
pub fn sum_type<'e>(left: Term<'e>, right: Term<'e>, depth: Option<i64>, result: DType) -> DType {
    let is_small = [left, right].iter().all(|term| term.dtype.size() == 1);
    let largest = |term: Term| if term.dtype == DType::U8 { 255 } else { 128 };
    let is_exact =
        is_small && depth.is_some_and(|depth| depth <= (1 << 24) / (largest(left) * largest(right)));
    if is_exact { DType::F32 } else { wide(result) }
}

/// A product with constant weights. The input's free axes stay as they are.
fn dense<'e>(input: &Factor<'e>, weights: &Factor<'e>) -> Match<Term<'e>> {
    let (e, rows) = (input.term.e, input.dims(&input.free)?);
    let mut data = input.term.transpose(&[&input.free[..], &input.summed].concat())?;
    if input.summed.len() > 1 || rows.is_empty() {
        let rows = if rows.is_empty() { vec![Size::Known(1)] } else { rows.clone() };
        data = data.reshape(&[rows, vec![product(&weights.dims(&weights.summed)?)]].concat())?;
    }
    let filter = weights.matrices(&weights.free, &weights.summed)?;
    let total = e.term(e.with_ir(|ir| {
        let operands = [data.value, filter.value, tfl::no_value(ir)];
        ir.build(&tfl::FULLY_CONNECTED, &operands, attrs!["keep_num_dims" => true])
    })?)?;
    if weights.free.len() == 1 && !rows.is_empty() {
        Ok(total)
    } else {
        total.reshape(&[rows, weights.dims(&weights.free)?].concat())
    }
}

/// The elements of the result, in their order.
fn multiply_and_sum<'e>(left: &Factor<'e>, right: &Factor<'e>) -> Match<Term<'e>> {
    let (batch, rows, columns) = (left.batch.len(), left.free.len(), right.free.len());
    if left.summed.is_empty() {
        let placed = |factor: &Factor<'e>, skipped: usize| {
            let axes: Vec<usize> =
                (0..batch).chain((0..factor.free.len()).map(|axis| batch + skipped + axis)).collect();
            factor
                .term
                .transpose(&[&factor.batch[..], &factor.free].concat())?
                .spread(&axes, batch + rows + columns)
        };
        return Ok(placed(left, 0)? * placed(right, rows)?);
    }
    let (a, b) = (left.matrices(&left.free, &left.summed)?, right.matrices(&right.free, &right.summed)?);
    let rank = a.rank()?;
    (a.with_axis(rank - 1)? * b.with_axis(rank - 2)?).reduce(&tfl::SUM, &[rank])
}
