//! The regions of branches and loops.

use litesmith_ir::rewrite::Match;
use litesmith_ir::{Attrs, Op, Place, Type, Value};
use litesmith_tfl::ops as tfl;

use super::{Emitter, Term};

impl<'e> Emitter<'e> {
    /// Gives `op` a region that yields what `emit` makes of its arguments.
    pub fn region(
        &'e self,
        op: Op,
        types: &[Type],
        emit: impl FnOnce(&[Term<'e>]) -> Match<Vec<Term<'e>>>,
    ) -> Match {
        let (outside, arguments) = self.with_ir(|ir| {
            let block = ir.add_body(op, types);
            (std::mem::replace(&mut ir.place, Place::End(block)), ir.arguments(block).to_vec())
        });
        let arguments = arguments.into_iter().map(|value| self.term(value)).collect::<Match<Vec<_>>>();
        let results = arguments.and_then(|arguments| emit(&arguments));
        self.with_ir(|ir| {
            let values: Vec<Value> = results.iter().flatten().map(|term| term.value).collect();
            ir.add_op(&tfl::YIELD, &values, &[], Attrs::new());
            ir.place = outside;
        });
        results.and_then(|_| self.check())
    }

    pub fn results_of(&'e self, op: Op) -> Match<Vec<Term<'e>>> {
        self.with_ir(|ir| ir.results(op).to_vec()).into_iter().map(|value| self.term(value)).collect()
    }
}
