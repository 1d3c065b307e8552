//! The QR decomposition by Householder's reflections, with LAPACK's signs.

use litesmith_ir::rewrite::Match;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::{Stack, column, exactly, identity, row};
use crate::toolkit::loops::for_each;
use crate::toolkit::slicing::{diagonal_offsets, part};
use crate::toolkit::term::{Size, Term};

/// Each reflection is `1 - scale * v @ transpose(v)`.
pub struct Reflectors<'e> {
    /// The triangular factor, and below its diagonal each `v`, without the 1 that it starts with.
    pub packed: Term<'e>,
    pub scales: Term<'e>,
}

fn reflect<'e>(matrices: Term<'e>, normal: Term<'e>, scale: Term<'e>) -> Match<Term<'e>> {
    Ok(matrices - scale * normal * (normal * matrices).reduce_over(&tfl::SUM, &[1], true)?)
}

impl<'e> Reflectors<'e> {
    /// Those that make `x` triangular.
    pub fn of(x: Term<'e>) -> Match<Self> {
        exactly(x, || {
            let stack = Stack::of(x)?;
            let (e, count) = (x.e, stack.rows.min(stack.columns));
            let (rows, columns, steps) =
                (stack.row_numbers()?, stack.column_numbers()?, e.count(count, 1, 2)?);
            let start =
                [stack.matrices, e.number(DType::F32, 0.0).broadcast(&[stack.matrices.dim(0)?, count])?];
            let [packed, scales] = for_each(count, start, |index, [matrices, scales]| {
                let own = column(matrices, index)?;
                let (head, tail) = (row(own, index)?, own.when(rows.gt(index), 0.0));
                let tail_square = (tail * tail).reduce_over(&tfl::SUM, &[1], true)?;
                let (length, is_done) = ((head * head + tail_square).sqrt(), tail_square.eq(0.0));
                let corner = length.when(head.lt(0.0), -length).unless(is_done, head);
                let scale = (corner - head) / corner.unless(is_done, 1.0);
                let normal = (tail / (head - corner).unless(is_done, 1.0)).unless(rows.eq(index), 1.0);

                let stored = normal.when(rows.gt(index), own.unless(rows.eq(index), corner));
                let reflected = reflect(matrices, normal, scale)?.when(columns.gt(index), matrices);
                let scales = scales.unless(steps.eq(index), scale.without_axes(&[2])?);
                Ok([reflected.unless(columns.eq(index), stored), scales])
            })?;
            Ok(Self { packed: stack.restore(packed)?, scales: stack.restore(scales)? })
        })
    }

    /// The first `width` columns of the reflections' product.
    pub fn product(&self, width: Size<'e>) -> Match<Term<'e>> {
        exactly(self.packed, || {
            let stack = Stack::of(self.packed)?;
            let (batch, count) = (stack.matrices.dim(0)?, self.scales.dim(stack.batch.len())?);
            let scales = self.scales.widened().reshape(&[batch, Size::Known(1), count])?;
            let (rows, last) = (stack.row_numbers()?, count.term(scales.e) - 1);
            let start = identity(scales, stack.rows, width)?.broadcast(&[batch, stack.rows, width])?;
            let [product] = for_each(count, [start], |turn, [product]| {
                let index = last - turn;
                let normal =
                    column(stack.matrices, index)?.when(rows.gt(index), rows.eq(index).cast(DType::F32));
                Ok([reflect(product, normal, column(scales, index)?)?])
            })?;
            stack.restore(product)
        })
    }
}

/// The orthogonal and the triangular factor. The first is square if `is_full`, and else no wider than `x`.
pub fn qr(x: Term, is_full: bool) -> Match<[Term; 2]> {
    let (Stack { batch, rows, columns, .. }, reflectors) = (Stack::of(x)?, Reflectors::of(x)?);
    let inner = if is_full { rows } else { rows.min(columns) };
    let upper = reflectors.packed.when(diagonal_offsets(x.e, rows, columns)?.ge(0), 0.0);
    Ok([reflectors.product(inner)?, part(upper, batch.len(), Size::Known(0), inner)?])
}
