//! Sorting and searching along an axis. Of equal elements, the earlier one comes first. Positions are int32.

use litesmith_ir::Attrs;
use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::term::{Size, Term};

/// The end of an order that comes first.
#[derive(Clone, Copy, PartialEq)]
pub enum Extreme {
    Largest,
    Smallest,
}

/// The values and the positions of the `k` largest along the last axis.
pub fn largest<'e>(input: Term<'e>, k: Size<'e>) -> Match<Vec<Term<'e>>> {
    input.e.build_all(&tfl::TOPK_V2, &[input.widened(), k.term(input.e)], Attrs::new())
}

/// Numbers in the opposite order. It is its own inverse, and does not overflow.
pub fn reversing_order(x: Term) -> Term {
    if x.dtype.is_float() { -x } else { -1.0 - x }
}

/// The values and the positions of the first `k` in order. Taking all of them is a stable sort.
pub fn top_k<'e>(x: Term<'e>, axis: usize, k: Size<'e>, first: Extreme) -> Match<[Term<'e>; 2]> {
    let last = x.rank()?.checked_sub(1).or_miss("a tensor has too few axes")?;
    let key = |x: Term<'e>| if first == Extreme::Largest { x } else { reversing_order(x) };
    let found = largest(key(x.widened().move_axis(axis, last)?), k)?;
    Ok([key(found[0]).move_axis(last, axis)?, found[1].move_axis(last, axis)?])
}

pub fn extremum<'e>(x: Term<'e>, axes: &[usize], extreme: Extreme, keeps_axes: bool) -> Match<Term<'e>> {
    x.reduce_over(
        if extreme == Extreme::Largest { &tfl::REDUCE_MAX } else { &tfl::REDUCE_MIN },
        axes,
        keeps_axes,
    )
}

/// The position of the first extreme element along `axis`, which the result lacks.
pub fn arg_extremum(x: Term, axis: usize, extreme: Extreme) -> Match<Term> {
    let x = x.widened();
    // The kernels take no int64.
    if x.dtype == DType::I64 {
        let is_extreme = x.eq(extremum(x, &[axis], extreme, true)?);
        return arg_extremum(is_extreme, axis, Extreme::Largest);
    }
    let def = if extreme == Extreme::Largest { &tfl::ARG_MAX } else { &tfl::ARG_MIN };
    x.e.build(def, &[x, x.e.integer(DType::I32, axis as i64)], Attrs::new())
}
