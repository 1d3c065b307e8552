//! Loops that carry terms.

use litesmith_ir::rewrite::Match;
use litesmith_ir::{Attrs, Type, Value};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::term::{Size, Term};

/// A loop of up to this many turns is written out, so that its index folds away.
const MAX_UNROLLED_TURNS: i64 = 3;

/// A loop that replaces the carried values by `body` of them while `condition` holds.
pub fn repeat<'e>(
    initial: &[Term<'e>],
    condition: impl Fn(&[Term<'e>]) -> Match<Term<'e>>,
    body: impl Fn(&[Term<'e>]) -> Match<Vec<Term<'e>>>,
) -> Match<Vec<Term<'e>>> {
    let e = initial[0].e;
    let types: Vec<Type> = initial.iter().map(|term| term.ty()).collect();
    let values: Vec<Value> = initial.iter().map(|term| term.value).collect();
    let op = e.with_ir(|ir| ir.add_op(&tfl::WHILE, &values, &types, Attrs::new()));
    e.region(op, &types, |carried| Ok(vec![condition(carried)?]))?;
    e.region(op, &types, body)?;
    e.results_of(op)
}

/// Replaces `state` by `step` of it, for each int32 index below `count`. A step keeps the shapes.
pub fn for_each<'e, const N: usize>(
    count: Size<'e>,
    state: [Term<'e>; N],
    step: impl Fn(Term<'e>, [Term<'e>; N]) -> Match<[Term<'e>; N]>,
) -> Match<[Term<'e>; N]> {
    let e = state[0].e;
    if let Some(count @ ..=MAX_UNROLLED_TURNS) = count.known() {
        return (0..count).try_fold(state, |state, index| step(e.integer(DType::I32, index), state));
    }
    let state_in = |carried: &[Term<'e>]| std::array::from_fn(|position| carried[position + 1]);
    let limit = count.term(e);
    let end = repeat(
        &[&[e.integer(DType::I32, 0)], &state[..]].concat(),
        |carried| Ok(carried[0].lt(limit)),
        |carried| Ok([&[carried[0] + 1], &step(carried[0], state_in(carried))?[..]].concat()),
    )?;
    Ok(state_in(&end))
}
