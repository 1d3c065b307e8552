//! Loops and branches.

use litesmith_ir::rewrite::{Match, OrMiss, Rewriter, expect};
use litesmith_ir::{Attrs, Op, Place, Type, Value};
use litesmith_tfl::ops as tfl;

use crate::toolkit::term::Term;

/// The ops in the region of a reduction, a scatter or a sort are lowered with it, for whole tensors.
pub(super) fn check_lowerable(ir: &Rewriter, op: Op) -> Match {
    let parent = ir.def(ir.parent(op).or_skip()?);
    expect(parent.dialect() != "stablehlo" || parent.control.is_some())
}

pub(super) fn lower_while(ir: &mut Rewriter, op: Op) -> Match {
    check_lowerable(ir, op).and_then(|()| crate::control::lower_while(ir, op))
}

pub(super) fn lower_branches(ir: &mut Rewriter, op: Op) -> Match {
    check_lowerable(ir, op).and_then(|()| crate::control::lower_branches(ir, op))
}

/// A loop that replaces the carried values by `body` of them while `condition` holds.
pub(crate) fn repeat<'e>(
    initial: &[Term<'e>],
    condition: impl Fn(&[Term<'e>]) -> Match<Term<'e>>,
    body: impl Fn(&[Term<'e>]) -> Match<Vec<Term<'e>>>,
) -> Match<Vec<Term<'e>>> {
    let (e, types): (_, Vec<Type>) = (initial[0].e, initial.iter().map(|term| term.ty()).collect());
    let values = |terms: &[Term]| terms.iter().map(|term| term.value).collect::<Vec<_>>();
    let terms = |values: Vec<Value>| values.into_iter().map(|value| e.term(value)).collect::<Match<Vec<_>>>();
    let (op, outside) =
        e.with_ir(|ir| (ir.add_op(&tfl::WHILE, &values(initial), &types, Attrs::new()), ir.place));
    let fill = |compute: &dyn Fn(&[Term<'e>]) -> Match<Vec<Term<'e>>>| {
        let arguments = e.with_ir(|ir| {
            let block = ir.add_body(op, &types);
            ir.place = Place::End(block);
            ir.arguments(block).to_vec()
        });
        let results = values(&compute(&terms(arguments)?)?);
        e.with_ir(|ir| (ir.add_op(&tfl::YIELD, &results, &[], Attrs::new()), ir.place = outside));
        Match::Ok(())
    };
    fill(&|carried| Ok(vec![condition(carried)?]))?;
    fill(&body)?;
    terms(e.with_ir(|ir| ir.results(op).to_vec()))
}
