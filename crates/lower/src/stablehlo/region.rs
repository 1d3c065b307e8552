//! The regions of reductions, scatters and sorts, which work on single elements.

use litesmith_ir::def::traits;
use litesmith_ir::rewrite::{Match, Miss, OrMiss};
use litesmith_ir::{Block, Op, Value};
use litesmith_ops::BinaryFn;
use litesmith_stablehlo::ops as hlo;
use rustc_hash::FxHashMap;

use super::elementwise;
use crate::toolkit::term::{Emitter, Term};

#[derive(Clone, Copy)]
pub(super) struct Region<'e> {
    e: &'e Emitter<'e>,
    pub block: Block,
}

impl<'e> Region<'e> {
    pub fn of(e: &'e Emitter<'e>, index: usize) -> Match<Self> {
        Ok(Self { e, block: e.read(|op| op.module.entry(op.id, index)).or_skip()? })
    }

    pub fn from_block(e: &'e Emitter<'e>, block: Block) -> Self {
        Self { e, block }
    }

    /// The function, if the region does nothing but apply a commutative one to its two arguments.
    pub fn function(self) -> Option<BinaryFn> {
        self.e.with_ir(|ir| {
            let (&[a, b], &[result]) = (ir.arguments(self.block), ir.yielded(self.block)) else {
                return None;
            };
            let op = ir.defining_op(result).filter(|&op| ir.def(op).has(traits::COMMUTATIVE))?;
            ir.def(op).extra().copied().filter(|_| ir.operands(op) == [a, b] || ir.operands(op) == [b, a])
        })
    }

    /// Whether it gives the second half of its arguments, as a scatter that overwrites does.
    pub fn overwrites(self) -> bool {
        self.e.with_ir(|ir| ir.arguments(self.block).ends_with(ir.yielded(self.block)))
    }

    /// The types in which it takes its arguments, which may be wider than the op's operands.
    pub fn promote(self, terms: &[Term<'e>]) -> Match<Vec<Term<'e>>> {
        let arguments = self.e.with_ir(|ir| ir.arguments(self.block).to_vec());
        terms
            .iter()
            .zip(arguments)
            .map(|(term, argument)| Ok(term.cast(self.e.term(argument)?.dtype)))
            .collect()
    }

    /// Its results at each position of `arguments`.
    pub fn apply(self, arguments: &[Term<'e>]) -> Match<Vec<Term<'e>>> {
        let yielded = self.e.with_ir(|ir| ir.yielded(self.block).to_vec());
        let results = self.compute(arguments, &yielded)?;
        let shape = arguments[0].shape()?;
        let whole = |result: Term<'e>| {
            if result.rank()? == shape.len() { Ok(result) } else { result.broadcast(&arguments[0].dims()?) }
        };
        results.into_iter().map(whole).collect()
    }

    /// The `wanted` values of the region, at each position of `arguments`.
    pub fn compute(self, arguments: &[Term<'e>], wanted: &[Value]) -> Match<Vec<Term<'e>>> {
        let e = self.e;
        let (own, ops): (Vec<Value>, Vec<Op>) =
            e.with_ir(|ir| (ir.arguments(self.block).to_vec(), ir.ops_in(self.block).collect()));
        let mut known: FxHashMap<Value, Term> = own.into_iter().zip(self.promote(arguments)?).collect();
        let look_up = |known: &FxHashMap<Value, Term<'e>>, value: &Value| match known.get(value) {
            Some(&term) => Ok(term),
            None => e.with_ir(|ir| ir.tensor(*value)).map(|data| e.constant(Ok::<_, Miss>(data))),
        };
        for op in ops {
            let (def, operands) = e.with_ir(|ir| (ir.def(op), ir.operands(op).to_vec()));
            if def.has(traits::CONSTANT | traits::TERMINATOR) {
                continue;
            }
            let operands = operands.iter().map(|value| look_up(&known, value)).collect::<Match<Vec<_>>>()?;
            let is_identity = [&hlo::RESHAPE, &hlo::BROADCAST_IN_DIM, &hlo::TRANSPOSE].contains(&def);
            let result = if is_identity { operands[0] } else { elementwise::apply(e, op, &operands)? };
            known.insert(e.with_ir(|ir| ir.result(op)), result);
        }
        wanted.iter().map(|value| look_up(&known, value)).collect()
    }
}
