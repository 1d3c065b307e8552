//! Sorts, order statistics, searches in sorted sequences, and unique elements.

use litesmith_ir::rewrite::{Match, require};
use litesmith_lower::toolkit::indexing::{put, take_along};
use litesmith_lower::toolkit::scatter::Update;
use litesmith_lower::toolkit::slicing::part;
use litesmith_lower::toolkit::sort::{Extreme, arg_extremum, top_k};
use litesmith_lower::toolkit::term::{Size, Term, product};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::call::{Call, computing};
use super::indexing::{indices, nonzero_columns};
use super::reduction::keeps_axes;
use super::series::{between, running_sum};
use super::table::{Row, many, one};

/// Finding a mode compares each element with each.
const MAX_MODE_LEN: i64 = 2048;

pub static ROWS: &[Row] = &[
    many(&["sort"], |c| sort(c, -1)),
    one(&["argsort"], |c| Ok(sort(c, -1)?[1])),
    one(&["msort"], |c| Ok(sort(c, 0)?[0])),
    many(&["topk"], |c| {
        let ((x, axis), first) =
            (c.along(-1)?, if c.flag("largest", true)? { Extreme::Largest } else { Extreme::Smallest });
        top_k(x, axis, c.size("k")?, first)?.into_iter().map(|result| c.like_input(result)).collect()
    }),
    many(&["kthvalue"], |c| {
        let ((x, axis), k) = (c.along(-1)?, c.size("k")?);
        let smallest = top_k(x, axis, k, Extreme::Smallest)?.into_iter();
        smallest
            .map(|result| picked(c, part(result, axis, k - Size::Known(1), Size::Known(1))?, axis))
            .collect()
    }),
    many(&["median", "nanmedian"], median),
    many(&["mode"], mode),
    one(&["quantile", "nanquantile"], quantile),
    one(&["searchsorted"], |c| {
        let (mut sequence, values) = c.pair("sorted_sequence", "self")?;
        if c.has("sorter") {
            sequence = take_along(sequence, sequence.with_rank(1)?.rank()? - 1, indices(c, "sorter")?)?;
        }
        search(sequence, values, side(c)?)
    }),
    one(&["bucketize"], |c| {
        c.pair("boundaries", "self").and_then(|(bounds, values)| search(bounds, values, side(c)?))
    }),
    many(&["_unique2", "_unique"], |c| {
        let flat = c.x()?.flatten()?;
        let [sorted, order] = ascending(flat, 0)?;
        let [values, groups, counts] = runs(sorted, 0)?;
        let inverse = put(groups, &[Some(order)], groups, Update::Replace)?.reshape(&c.x()?.dims()?)?;
        unique_results(c, [values, inverse, counts])
    }),
    many(&["unique_consecutive"], |c| {
        if c.has("dim") {
            return c.along(None).and_then(|(x, axis)| unique_results(c, runs(x, axis)?));
        }
        let [values, groups, counts] = runs(c.x()?.flatten()?, 0)?;
        unique_results(c, [values, groups.reshape(&c.x()?.dims()?)?, counts])
    }),
];

/// Where a value goes among equal ones.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Left,
    Right,
}

fn ascending(x: Term, axis: usize) -> Match<[Term; 2]> {
    top_k(x, axis, x.dim(axis)?, Extreme::Smallest)
}

fn sort<'e>(c: &Call<'e>, usual_axis: i64) -> Match<Vec<Term<'e>>> {
    let (x, axis) = c.along(usual_axis)?;
    let first = if c.flag("descending", false)? { Extreme::Largest } else { Extreme::Smallest };
    top_k(x, axis, x.dim(axis)?, first)?.into_iter().map(|result| c.like_input(result)).collect()
}

/// A result that has one element along `axis`, without that axis unless the call keeps it.
fn picked<'e>(c: &Call<'e>, result: Term<'e>, axis: usize) -> Match<Term<'e>> {
    if keeps_axes(c)? { c.like_input(result) } else { result.without_axes(&[axis]) }
}

/// The lines along one axis in order, with NaN last.
struct Ranking<'e> {
    sorted: Term<'e>,
    order: Term<'e>,
    /// The position of the last element of each line that is not NaN, with that axis kept.
    last: Term<'e>,
    /// For each line, whether the result is NaN.
    is_undefined: Term<'e>,
}

impl<'e> Ranking<'e> {
    fn new(c: &Call<'e>, x: Term<'e>, axis: usize) -> Match<Self> {
        let x = x.cast(computing(x.dtype));
        let is_nan = x.is_nan();
        let [sorted, order] =
            ascending(if x.dtype.is_float() { x.unless(is_nan, f64::INFINITY) } else { x }, axis)?;
        let count = (!is_nan).cast(DType::I32).reduce_over(&tfl::SUM, &[axis], true)?;
        let needed = if c.function().starts_with("nan") { Size::Known(1) } else { x.dim(axis)? };
        Ok(Self { sorted, order, last: (count - 1).max(0), is_undefined: count.lt(needed.term(c.e)) })
    }

    fn at(&self, axis: usize, positions: Term<'e>) -> Match<Term<'e>> {
        let values = take_along(self.sorted, axis, positions)?;
        Ok(if values.dtype.is_float() { values.unless(self.is_undefined, f64::NAN) } else { values })
    }
}

/// Of two in the middle, it is the lower.
fn median<'e>(c: &Call<'e>) -> Match<Vec<Term<'e>>> {
    let (x, axis) = if c.has("dim") { c.along(None)? } else { (c.x()?.flatten()?, 0) };
    let ranking = Ranking::new(c, x, axis)?;
    let middle = ranking.last / 2;
    Ok(vec![
        picked(c, ranking.at(axis, middle)?, axis)?,
        picked(c, take_along(ranking.order, axis, middle)?, axis)?,
    ])
}

/// The least of the most frequent values, and where it last appears.
fn mode<'e>(c: &Call<'e>) -> Match<Vec<Term<'e>>> {
    let (x, axis) = c.along(-1)?;
    require(x.len(axis)? <= MAX_MODE_LEN, "it takes at most 2,048 elements")?;
    let [sorted, order] = ascending(x, axis)?;
    let counts = sorted
        .with_axis(axis)?
        .eq(sorted.with_axis(axis + 1)?)
        .cast(DType::I32)
        .reduce(&tfl::SUM, &[axis])?;
    let first = arg_extremum(counts, axis, Extreme::Largest)?.with_axis(axis)?;
    let last = first + take_along(counts, axis, first)? - 1;
    [sorted, order].into_iter().map(|all| picked(c, take_along(all, axis, last)?, axis)).collect()
}

fn quantile<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (x, axis) = if c.has("dim") { c.along(None)? } else { (c.x()?.flatten()?, 0) };
    let (shares, last) = (c.term("q")?, x.rank()? - 1);
    let ranking = Ranking::new(c, x.move_axis(axis, last)?, last)?;
    let ranks = ranking.last.cast(shares.dtype) * shares.flatten()?;
    let at = |ranks: Term<'e>| ranking.at(last, ranks.cast(DType::I32));
    let (below, above) = (at(ranks.floor())?, at(ranks.ceil())?);
    let values = match c.text("interpolation", "linear")? {
        "linear" => below + (above - below) * (ranks - ranks.floor()),
        "midpoint" => below + (above - below) * 0.5,
        "lower" => below,
        "higher" => above,
        "nearest" => at(ranks.unary(&tfl::ROUND))?,
        _ => return c.unsupported("interpolation"),
    };
    let mut dims = values.dims()?[..last].to_vec();
    match (keeps_axes(c)?, c.has("dim")) {
        (true, true) if c.x()?.rank()? > 0 => dims.insert(axis, Size::Known(1)),
        (true, _) => dims = vec![Size::Known(1); c.x()?.rank()?],
        (false, _) => {}
    }
    values.move_axis(last, 0)?.reshape(&[shares.dims()?, dims].concat())
}

fn side(c: &Call) -> Match<Side> {
    c.ignore(&["out_int32"]);
    let is_right = c.flag("right", false)? | (c.text("side", "left")? == "right");
    Ok(if is_right { Side::Right } else { Side::Left })
}

/// How many elements of the rising `sequence` come before each of `values`. There is one sequence, or one for each row.
pub fn search<'e>(sequence: Term<'e>, values: Term<'e>, side: Side) -> Match<Term<'e>> {
    let (e, last) = (sequence.e, sequence.with_rank(1)?.rank()? - 1);
    let comes_before =
        |element: Term<'e>, value| if side == Side::Left { element.lt(value) } else { element.le(value) };
    let Some(len) = sequence.dim(last)?.known() else {
        let (rank, rows) = (values.rank()?, if last == 0 { sequence } else { sequence.with_axis(last)? });
        return comes_before(rows, values.with_axis(rank)?).cast(DType::I32).reduce(&tfl::SUM, &[rank]);
    };
    // A binary search, which settles one bit of the count in each round.
    let mut count = e.integer(DType::I32, 0).broadcast(&values.dims()?)?;
    for step in (0..i32::BITS).rev().map(|bit| 1i64 << bit).filter(|&step| step <= len) {
        let position = (count + (step - 1)).min(len - 1);
        let element =
            if last == 0 { sequence.gather(0, position, 0)? } else { take_along(sequence, last, position)? };
        count = (position + 1).when(comes_before(element, values), count);
    }
    Ok(count)
}

/// For the runs of equal slices along `axis`: one slice of each, the run of each slice, and their lengths.
fn runs(x: Term, axis: usize) -> Match<[Term; 3]> {
    let (e, len, mut others) = (x.e, x.dim(axis)?, x.dims()?);
    others.remove(axis);
    let rows = x.move_axis(axis, 0)?.reshape(&[len, product(&others)])?;
    let changes = between(rows, 0, 1, 0)?.ne(between(rows, 0, 0, -1)?).reduce(&tfl::REDUCE_ANY, &[1])?;
    let is_start = e.concat(&[e.list(&[1]), changes.cast(DType::I32)], 0)?;
    let starts = nonzero_columns(is_start)?[0];
    let bounds = e.concat(&[starts, e.vector(&[len])?], 0)?;
    Ok([x.gather(axis, starts, 0)?, running_sum(is_start, 0)? - 1, between(bounds, 0, 1, 0)? - starts])
}

/// What was not asked for is empty.
fn unique_results<'e>(c: &Call<'e>, [values, inverse, counts]: [Term<'e>; 3]) -> Match<Vec<Term<'e>>> {
    c.ignore(&["return_inverse", "return_counts"]);
    let declared =
        |index: usize, result: Term<'e>| match c.e.read(|op| op.result_type(index).ok()?.element_count()) {
            Some(0) => c.e.list::<i32>(&[]),
            _ => result,
        };
    Ok(vec![values, declared(1, inverse), declared(2, counts)])
}
