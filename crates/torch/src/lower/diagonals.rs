//! Diagonals and triangles of matrices.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::indexing::take;
use litesmith_lower::toolkit::slicing::diagonal_offsets;
use litesmith_lower::toolkit::term::{Size, Term};
use litesmith_ops::movement::data::{inverse, other_axes};
use litesmith_tfl::ops as tfl;

use super::call::{Call, axes_of};
use super::table::{Row, one};
use super::writes::write_through;

pub static ROWS: &[Row] = &[
    one(&["tril"], |c| Ok(c.x()?.when(offsets(c.x()?)?.le(diagonal_number(c)?), 0))),
    one(&["triu"], |c| Ok(c.x()?.when(offsets(c.x()?)?.ge(diagonal_number(c)?), 0))),
    one(&["diagonal"], |c| diagonal(c.x()?, c.int("offset", 0)?, plane(c, [0, 1], c.x()?.rank()?)?)),
    one(&["linalg_diagonal"], |c| {
        let x = c.tensor("A")?;
        diagonal(x, c.int("offset", 0)?, plane(c, [-2, -1], x.rank()?)?)
    }),
    one(&["diagonal_scatter"], |c| {
        let (offset, plane) = (c.int("offset", 0)?, plane(c, [0, 1], c.x()?.rank()?)?);
        write_through(c.x()?, c.term_as("src", c.x()?.dtype)?, |positions| diagonal(positions, offset, plane))
    }),
    one(&["diag_embed"], |c| {
        let rank = c.x()?.rank()? + 1;
        let plane = plane(c, [-2, -1], rank)?;
        embed(c.x()?, c.int("offset", 0)?)?
            .transpose(&inverse(&[&other_axes(rank, &plane)?[..], &plane].concat()))
    }),
    one(&["diag"], |c| match c.x()?.rank()? {
        1 => embed(c.x()?, c.int("diagonal", 0)?),
        _ => diagonal(c.x()?, c.int("diagonal", 0)?, [0, 1]),
    }),
    one(&["diagflat"], |c| embed(c.x()?.flatten()?, c.int("offset", 0)?)),
    one(&["trace"], |c| diagonal(c.input()?, 0, [0, 1])?.reduce(&tfl::SUM, &[0])),
];

fn diagonal_number<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    Ok(c.maybe_size("diagonal")?.unwrap_or(Size::Known(0)).term(c.e))
}

fn offsets(x: Term) -> Match<Term> {
    let [.., rows, columns] = x.dims()?[..] else { return None.or_miss("its input is not a matrix") };
    diagonal_offsets(x.e, rows, columns)
}

fn plane(c: &Call, usual: [i64; 2], rank: usize) -> Match<[usize; 2]> {
    axes_of(&[c.int("dim1", usual[0])?, c.int("dim2", usual[1])?], rank)?.try_into().ok().or_skip()
}

/// The diagonal becomes the last axis.
fn diagonal(x: Term, offset: i64, plane: [usize; 2]) -> Match<Term> {
    let others = other_axes(x.rank()?, &plane)?;
    let [down, across] = [(-offset).max(0), offset.max(0)];
    let room = (x.dim(plane[0])? - Size::Known(down)).min(x.dim(plane[1])? - Size::Known(across));
    let steps = x.e.count(room.max(Size::Known(0)), 0, 1)?;
    let indices = [vec![None; others.len()], vec![Some(steps + down), Some(steps + across)]].concat();
    take(x.transpose(&[&others[..], &plane].concat())?, &indices)
}

/// A matrix for each vector along the last axis.
fn embed(x: Term, offset: i64) -> Match<Term> {
    let rank = x.rank()?;
    require(rank > 0, "its input is a scalar")?;
    let mut amounts = vec![[0; 3]; rank];
    amounts[rank - 1][1] = offset.abs();
    let padded = x.pad(&amounts, x.e.number(x.dtype, 0.0))?;
    let len = padded.dim(rank - 1)?;
    // Above the main diagonal, an element's place in the vector is its row; below it, its column.
    let spread = padded.with_axis(if offset >= 0 { rank } else { rank - 1 })?;
    Ok(spread.when(diagonal_offsets(x.e, len, len)?.eq(offset), 0))
}
