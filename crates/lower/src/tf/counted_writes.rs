//! Finding the writes that a loop's counter keeps in range, as that of a recurrent layer to its outputs.

use litesmith_ir::{Attr, Block, Dim, Facts, Module, Op, OpDef, Value};
use litesmith_tf::ops::*;

/// Marks a scatter whose index needs no check.
pub(super) const IN_RANGE: &str = "litesmith.in_range";

pub(super) fn mark(module: &mut Module) {
    for function in module.functions() {
        let mut writes = module.walk(function);
        writes.retain(|&op| module.is(op, &TENSOR_SCATTER_UPDATE) && Loop::around(module, op).is_some());
        if writes.is_empty() {
            continue;
        }
        let facts = Facts::of(module, function);
        writes
            .retain(|&write| Loop::around(module, write).is_some_and(|it| it.keeps_in_range(&facts, write)));
        writes.into_iter().for_each(|write| module.set_attr(write, IN_RANGE, Attr::Unit));
    }
}

struct Loop<'m> {
    module: &'m Module,
    op: Op,
    condition: Block,
    body: Block,
}

impl<'m> Loop<'m> {
    fn around(module: &'m Module, inner: Op) -> Option<Self> {
        let op = module.parent(inner).filter(|&op| module.is(op, &WHILE_REGION))?;
        let (condition, body) =
            litesmith_ops::control::loop_blocks(module, op, module.operands(op).len()).ok()?;
        Some(Self { module, op, condition, body })
    }

    /// Whether `write` goes to the row of the turn, and the loop ends before the rows do.
    fn keeps_in_range(&self, facts: &Facts, write: Op) -> bool {
        let mut index = self.module.operand(write, 1);
        while let Some(&[source, ..]) =
            [&RESHAPE, &EXPAND_DIMS].iter().find_map(|def| self.operands(index, def))
        {
            index = source;
        }
        let rows = facts.get(self.module.operand(write, 0)).map(|base| base.dim(0));
        let test = self.module.yielded(self.condition).first();
        self.counts_turns(self.body, index)
            && rows.zip(test).is_some_and(|(rows, &test)| self.stops_within(facts, test, rows))
    }

    /// Whether `value` is an argument of `block` that goes 0, 1, 2, …
    fn counts_turns(&self, block: Block, value: Value) -> bool {
        let module = self.module;
        let Some(position) = module.arguments(block).iter().position(|&own| own == value) else {
            return false;
        };
        let is_number = |value: Value, number: f64| {
            module
                .constant(value)
                .is_some_and(|data| data.rank() == 0 && data.uniform_value() == Some(number))
        };
        let (previous, next) = (module.arguments(self.body)[position], module.yielded(self.body)[position]);
        let adds_one = match [&ADD_V2, &ADD].iter().find_map(|def| self.operands(next, def)) {
            Some(&[a, b]) => (a == previous && is_number(b, 1.0)) || (b == previous && is_number(a, 1.0)),
            _ => false,
        };
        adds_one && is_number(module.operand(self.op, position), 0.0)
    }

    /// Whether `test` holds for no more than `turns` turns.
    fn stops_within(&self, facts: &Facts, test: Value, turns: Dim) -> bool {
        let is_within = |bound: Value| match facts.get(bound).and_then(|fact| fact.elements()).as_deref() {
            Some(&[Dim::Known(bound)]) => turns.known().is_some_and(|turns| bound <= turns),
            Some(&[bound]) => bound.is_same(turns),
            _ => false,
        };
        let is_limit = |&test: &Value| match self.operands(test, &LESS) {
            Some(&[counter, bound]) => self.counts_turns(self.condition, counter) && is_within(bound),
            _ => false,
        };
        self.operands(test, &LOGICAL_AND).unwrap_or(&[test]).iter().any(is_limit)
    }

    /// The operands of the `def` op that gives `value`.
    fn operands(&self, value: Value, def: &OpDef) -> Option<&'m [Value]> {
        let op = self.module.defining_op(value).filter(|&op| self.module.is(op, def))?;
        Some(self.module.operands(op))
    }
}
