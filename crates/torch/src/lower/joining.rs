//! Ops that make one tensor, or a grid, of several.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::term::{Size, Term, broadcast_together};

use super::call::{Call, axis_of};
use super::shape::at_least;
use super::table::{Row, many, one};

/// The most rows of a table of combinations.
const MAX_COMBINATIONS: usize = 1 << 20;

pub static ROWS: &[Row] = &[
    one(&["cat", "concat", "concatenate"], |c| {
        let mut parts = parts(c)?;
        // An empty vector joins a tensor of any rank.
        parts.retain(|part| !part.shape().is_ok_and(|shape| shape == [0]));
        concatenate(&parts, c.int("dim", 0)?)
    }),
    one(&["stack"], |c| {
        let parts = parts(c)?;
        stack(&parts, c.axis("dim", 0, parts.first().or_skip()?.rank()? + 1)?)
    }),
    one(&["hstack"], |c| {
        let parts = each(c, |part| at_least(part, 1))?;
        concatenate(&parts, i64::from(parts.first().or_skip()?.rank()? > 1))
    }),
    one(&["vstack", "row_stack"], |c| concatenate(&each(c, |part| at_least(part, 2))?, 0)),
    one(&["dstack"], |c| concatenate(&each(c, |part| at_least(part, 3))?, 2)),
    one(&["column_stack"], |c| {
        concatenate(
            &each(c, |part| if part.rank()? < 2 { part.flatten()?.with_axis(1) } else { Ok(part) })?,
            1,
        )
    }),
    one(&["block_diag"], block_diagonal),
    many(&["meshgrid"], |c| {
        let swaps = match c.text("indexing", "ij")? {
            "ij" => false,
            "xy" => true,
            _ => return c.unsupported("indexing"),
        };
        grid(&c.tensors("tensors")?, swaps)
    }),
    one(&["cartesian_prod"], |c| match &c.tensors("tensors")?[..] {
        &[only] => Ok(only),
        all => stack(&grid(all, false)?.into_iter().map(Term::flatten).collect::<Match<Vec<_>>>()?, 1),
    }),
    one(&["combinations"], combinations),
];

fn parts<'e>(c: &Call<'e>) -> Match<Vec<Term<'e>>> {
    let dtype = c.e.result_dtype()?;
    Ok(c.tensors("tensors")?.into_iter().map(|part| part.cast(dtype)).collect())
}

fn each<'e>(c: &Call<'e>, shaped: fn(Term<'e>) -> Match<Term<'e>>) -> Match<Vec<Term<'e>>> {
    parts(c)?.into_iter().map(shaped).collect()
}

fn concatenate<'e>(parts: &[Term<'e>], axis: i64) -> Match<Term<'e>> {
    let first = parts.first().or_skip()?;
    let axis = axis_of(axis, first.rank()?)?;
    if !first.dtype.is_complex() {
        return first.e.concat(parts, axis);
    }
    let pairs =
        parts.iter().map(|part| part.bitcast(litesmith_tensor::DType::F32)).collect::<Match<Vec<_>>>()?;
    first.e.concat(&pairs, axis)?.bitcast(first.dtype)
}

pub fn stack<'e>(parts: &[Term<'e>], axis: usize) -> Match<Term<'e>> {
    require(parts.iter().all(|part| part.rank().is_ok_and(|rank| axis <= rank)), "its parts differ in rank")?;
    concatenate(&parts.iter().map(|part| part.with_axis(axis)).collect::<Match<Vec<_>>>()?, axis as i64)
}

/// With `swaps`, the first vector runs along the second axis, and the second along the first.
fn grid<'e>(vectors: &[Term<'e>], swaps: bool) -> Match<Vec<Term<'e>>> {
    let rank = vectors.len();
    let placed = |(index, vector): (usize, &Term<'e>)| {
        let axis = if swaps && index < 2 && rank > 1 { 1 - index } else { index };
        vector.flatten()?.spread(&[axis], rank)
    };
    broadcast_together(&vectors.iter().enumerate().map(placed).collect::<Match<Vec<_>>>()?)
}

fn block_diagonal<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (blocks, zero) = (each(c, |part| at_least(part, 2))?, Size::Known(0));
    let widths = blocks.iter().map(|block| block.dim(1)).collect::<Match<Vec<_>>>()?;
    let sum = |widths: &[Size<'e>]| widths.iter().fold(zero, |sum, &width| sum + width);
    let row = |(index, block): (usize, &Term<'e>)| {
        require(block.rank()? == 2, "a block is not a matrix")?;
        block.surround(
            &[[zero; 2], [sum(&widths[..index]), sum(&widths[index + 1..])]],
            c.e.number(block.dtype, 0.0),
        )
    };
    concatenate(&blocks.iter().enumerate().map(row).collect::<Match<Vec<_>>>()?, 0)
}

fn combinations<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (x, width) = (c.x()?, c.positive("r", 2)?);
    x.gather(0, combination_table(x, x.len(0)?, width, c.flag("with_replacement", false)?)?, 0)
}

/// Each rising list of `width` positions below `len`, as a row.
pub fn combination_table(like: Term, len: i64, width: i64, repeats: bool) -> Match<Term> {
    let mut rows = vec![Vec::new()];
    for _ in 0..width {
        let longer = rows.iter().flat_map(|row: &Vec<i64>| {
            let least = row.last().map_or(0, |last| last + i64::from(!repeats));
            (least..len).map(move |next| [&row[..], &[next]].concat())
        });
        rows = longer.take(MAX_COMBINATIONS / width as usize + 1).collect();
        require(
            !rows.is_empty() && rows.len() * width as usize <= MAX_COMBINATIONS,
            "it has too many combinations",
        )?;
    }
    like.e.list(&rows.concat()).reshape(&[Size::Known(rows.len() as i64), Size::Known(width)])
}
