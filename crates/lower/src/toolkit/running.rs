//! Running totals along one axis, of either dialect.

use litesmith_ir::rewrite::{Match, require};
use litesmith_ir::{DYNAMIC, attrs};
use litesmith_ops::BinaryFn;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use crate::toolkit::scalar;
use crate::toolkit::term::Term;

/// Each element, combined by `function` with all before it, or with all after it if it `is_reversed`.
pub fn running_total<'e>(
    function: BinaryFn,
    input: Term<'e>,
    identity: Term<'e>,
    axis: usize,
    is_reversed: bool,
) -> Match<Term<'e>> {
    let (e, len) = (input.e, input.shape()?[axis]);
    if function == BinaryFn::Add && !input.dtype.is_complex() {
        let operands = [input.widened(), e.integer(DType::I32, axis as i64)];
        return e.build(&tfl::CUMSUM, &operands, attrs!["exclusive" => false, "reverse" => is_reversed]);
    }
    require(len != DYNAMIC, "the size of its axis must be known")?;
    // Each round doubles the run of elements that a total covers.
    let mut distances = (0..63).map(|bit| 1 << bit).take_while(|&distance| distance < len);
    distances.try_fold(input, |totals, distance: i64| {
        let earlier = shifted(totals, identity, axis, if is_reversed { -distance } else { distance })?;
        scalar::binary(function, earlier, totals)
    })
}

/// Moves the elements up `axis` by `distance`, and puts `filler` in the places that they leave.
pub fn shifted<'e>(term: Term<'e>, filler: Term<'e>, axis: usize, distance: i64) -> Match<Term<'e>> {
    let mut amounts = vec![[0; 3]; term.rank()?];
    amounts[axis] = [distance, -distance, 0];
    term.pad(&amounts, filler)
}
