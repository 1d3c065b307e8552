//! Defining an op by a formula of other ops of its dialect.

use std::cell::RefCell;

use litesmith_tensor::{DType, Tensor};

use super::{Match, OrMiss, Rewriter};
use crate::{Attrs, Op, OpDef, OpRef, Value};

/// Gives the values that stand for an op's results.
pub type Formula = fn(&Expansion) -> Match<Vec<Value>>;

/// Builds in front of the op that is being expanded. Calls can be nested, as the terms of a formula are.
pub struct Expansion<'a, 'm> {
    ir: RefCell<&'a mut Rewriter<'m>>,
    op: Op,
}

/// Replaces `op` by the formula in its row.
pub fn expand_formula(ir: &mut Rewriter, op: Op) -> Match {
    let formula = ir.def(op).formula.or_skip()?;
    let first_new = ir.op_capacity();
    let results = formula(&Expansion { ir: RefCell::new(ir), op })?;
    ir.replace_all(op, &results)?;
    // So that a model can still be cut at each of several results.
    let last_ops = results.iter().filter_map(|&result| ir.defining_op(result));
    for last in last_ops.filter(|last| results.len() > 1 && last.index() >= first_new).collect::<Vec<_>>() {
        let originals = ir.results(last).iter().map(|own| results.iter().position(|result| result == own));
        let location = ir.location(last).standing_for(originals);
        ir.set_location(last, location);
    }
    Ok(())
}

impl Expansion<'_, '_> {
    /// Looks at the op that is being expanded.
    pub fn read<T>(&self, read: impl FnOnce(OpRef) -> T) -> T {
        read(self.ir.borrow().op(self.op))
    }

    /// Builds with the rewriter itself, which `build` gets with the op that is being expanded.
    pub fn with_ir<T>(&self, build: impl FnOnce(&mut Rewriter, Op) -> T) -> T {
        build(&mut self.ir.borrow_mut(), self.op)
    }

    pub fn operands<const N: usize>(&self) -> Match<[Value; N]> {
        self.ir.borrow().inputs(self.op)
    }

    pub fn dtype(&self, value: Value) -> Match<DType> {
        self.ir.borrow().dtype(value)
    }

    pub fn op(&self, def: &'static OpDef, operands: &[Value]) -> Match<Value> {
        self.op_with(def, operands, Attrs::new())
    }

    pub fn op_with(&self, def: &'static OpDef, operands: &[Value], attrs: Attrs) -> Match<Value> {
        self.ir.borrow_mut().build(def, operands, attrs)
    }

    /// Applies `cast`, an op whose result type says what it converts to.
    pub fn cast(&self, cast: &'static OpDef, value: Value, to: DType) -> Match<Value> {
        let mut ir = self.ir.borrow_mut();
        let ty = ir.ty(value).with_element(to);
        ir.build_as(cast, &[value], Attrs::new(), ty)
    }

    /// An int32 scalar.
    pub fn int(&self, value: i32) -> Value {
        self.ir.borrow_mut().make_constant(Tensor::scalar(value))
    }

    /// An int32 vector.
    pub fn ints(&self, values: &[i32]) -> Value {
        self.ir.borrow_mut().make_constant(Tensor::vector(values.to_vec()))
    }

    /// A scalar with the element type of `like`.
    pub fn number(&self, value: f64, like: Value) -> Match<Value> {
        let dtype = self.dtype(like)?;
        self.ir.borrow_mut().make_scalar(dtype, value)
    }
}
