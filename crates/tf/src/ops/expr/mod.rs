//! Values that build TensorFlow ops when computed with, so that a formula reads like its mathematics.
//!
//! Formulas are applied before shapes are inferred: no method here needs a rank or a size.

mod arithmetic;
mod movement;

use std::cell::RefCell;

use litesmith_ir::rewrite::{Expansion, Match, Miss, OrMiss, Rewriter};
use litesmith_ir::{Attrs, Op, OpDef, OpRef, Place, Type, Value};
use litesmith_tensor::{DType, Tensor};

use super::*;

/// Builds in front of the op that is being expanded.
pub(super) struct Graph<'g> {
    ir: RefCell<Rewriter<'g>>,
    op: Op,
    /// Operators cannot return an error, so the first is kept until the formula ends.
    miss: RefCell<Option<Miss>>,
}

#[derive(Clone, Copy)]
pub(super) struct Expr<'g> {
    pub g: &'g Graph<'g>,
    /// `None` after a miss.
    value: Option<Value>,
}

/// What a formula gives: a value for each of the op's results.
pub(super) type Results<'g> = Match<Vec<Expr<'g>>>;

/// Makes a row's formula of a function of expressions.
pub(super) fn expand(
    f: &Expansion,
    formula: impl for<'g> Fn(&'g Graph<'g>) -> Results<'g>,
) -> Match<Vec<Value>> {
    f.with_ir(|ir, op| {
        let mut builder = Rewriter::before(ir, op);
        builder.constant_op = &CONST;
        let g = Graph { ir: RefCell::new(builder), op, miss: RefCell::default() };
        let results = formula(&g);
        if let Some(miss) = g.miss.take() {
            return Err(miss);
        }
        let values = values_of(&results?)?;
        g.forget_unused_shapes();
        Ok(values)
    })
}

fn values_of(exprs: &[Expr]) -> Match<Vec<Value>> {
    exprs.iter().map(|expr| expr.value.or_skip()).collect()
}

impl<'g> Graph<'g> {
    /// Looks at the op that is being expanded.
    pub fn read<T>(&self, read: impl FnOnce(OpRef) -> T) -> T {
        read(self.ir.borrow().op(self.op))
    }

    pub fn flag(&self, name: &str) -> Match<bool> {
        Ok(self.read(|op| op.bool(name))?)
    }

    pub fn all_operands(&'g self) -> Vec<Expr<'g>> {
        self.read(|op| op.operands().iter().map(|&value| self.expr(value)).collect())
    }

    pub fn operands<const N: usize>(&'g self) -> Match<[Expr<'g>; N]> {
        self.all_operands().first_chunk().copied().or_skip()
    }

    pub fn result_dtype(&self, index: usize) -> Match<DType> {
        Ok(self.read(|op| prelude::result_dtype(op, index))?)
    }

    /// Kernels leave some results empty or undefined, and TensorFlow's versions disagree on their shapes.
    fn forget_unused_shapes(&self) {
        let mut ir = self.ir.borrow_mut();
        for result in ir.results(self.op).to_vec() {
            if !ir.is_used(result) {
                let ty = Type::unranked(ir.ty(result).element());
                ir.set_type(result, ty);
            }
        }
    }

    fn expr(&'g self, value: Value) -> Expr<'g> {
        Expr { g: self, value: Some(value) }
    }

    fn settle(&'g self, made: Match<Value>) -> Expr<'g> {
        let value = made.map_err(|miss| _ = self.miss.borrow_mut().get_or_insert(miss));
        Expr { g: self, value: value.ok() }
    }

    pub fn op(&'g self, def: &'static OpDef, operands: &[Expr]) -> Expr<'g> {
        self.op_with(def, operands, Attrs::new())
    }

    pub fn op_with(&'g self, def: &'static OpDef, operands: &[Expr], attrs: Attrs) -> Expr<'g> {
        self.settle(values_of(operands).and_then(|values| self.ir.borrow_mut().build(def, &values, attrs)))
    }

    /// An op whose type does not follow from its operands.
    pub fn op_as(&'g self, def: &'static OpDef, operands: &[Expr], attrs: Attrs, ty: Type) -> Expr<'g> {
        let build = |values: Vec<Value>| self.ir.borrow_mut().build_as(def, &values, attrs, ty);
        self.settle(values_of(operands).and_then(build))
    }

    /// An op with two results.
    pub fn pair(&'g self, def: &'static OpDef, operands: &[Expr]) -> [Expr<'g>; 2] {
        let build = |values: Vec<Value>| self.ir.borrow_mut().build_all(def, &values, Attrs::new());
        match values_of(operands).and_then(build) {
            Ok(results) => [0, 1].map(|index| self.expr(results[index])),
            Err(miss) => [self.settle(Err(miss)); 2],
        }
    }

    pub fn constant<E: Into<Miss>>(&'g self, data: Result<Tensor, E>) -> Expr<'g> {
        self.settle(data.map(|data| self.ir.borrow_mut().make_constant(data)).map_err(Into::into))
    }

    pub fn number(&'g self, dtype: DType, value: f64) -> Expr<'g> {
        self.constant(Tensor::from_f64s(dtype, &[], &[value]))
    }

    /// An int32 scalar.
    pub fn int(&'g self, value: i64) -> Expr<'g> {
        self.constant(Tensor::from_i64s(DType::I32, &[], &[value]))
    }

    /// An int32 vector.
    pub fn ints(&'g self, values: &[i64]) -> Expr<'g> {
        self.constant(Tensor::from_i64s(DType::I32, &[values.len()], values))
    }

    /// A loop that replaces `state` by `step` of it, once for each index below `count`.
    pub fn for_each(
        &'g self,
        count: Expr<'g>,
        state: &[Expr<'g>],
        step: impl FnOnce(Expr<'g>, &[Expr<'g>]) -> Results<'g>,
    ) -> Results<'g> {
        let initial = [&[self.int(0)], state].concat();
        let types = initial.iter().map(|expr| Some(Type::unranked(expr.ty()?.element())));
        let types: Vec<Type> = types.collect::<Option<_>>().or_skip()?;
        let op = self.ir.borrow_mut().add_op(&WHILE_REGION, &values_of(&initial)?, &types, Attrs::new());
        self.region(op, &types, |carried| Ok(vec![carried[0].lt(count)]))?;
        self.region(op, &types, |carried| {
            Ok([vec![carried[0] + 1.0], step(carried[0], &carried[1..])?].concat())
        })?;
        Ok(self.ir.borrow().results(op)[1..].iter().map(|&value| self.expr(value)).collect())
    }

    fn region(&'g self, op: Op, types: &[Type], build: impl FnOnce(&[Expr<'g>]) -> Results<'g>) -> Match {
        let block = self.ir.borrow_mut().add_body(op, types);
        let outside = std::mem::replace(&mut self.ir.borrow_mut().place, Place::End(block));
        let arguments: Vec<Expr> =
            self.ir.borrow().arguments(block).iter().map(|&value| self.expr(value)).collect();
        let yielded = values_of(&build(&arguments)?)?;
        let mut ir = self.ir.borrow_mut();
        ir.add_op(&YIELD, &yielded, &[], Attrs::new());
        ir.place = outside;
        Ok(())
    }
}

impl<'g> Expr<'g> {
    fn ty(self) -> Option<Type> {
        self.value.map(|value| self.g.ir.borrow().ty(value))
    }

    pub fn dtype(self) -> DType {
        self.ty().and_then(Type::dtype).unwrap_or(DType::Object)
    }

    /// The op that gives this value, behind any identities.
    fn source(self) -> Option<Op> {
        let ir = self.g.ir.borrow();
        let mut op = ir.defining_op(self.value?)?;
        while ir.is(op, &IDENTITY) {
            op = ir.defining_op(ir.operand(op, 0))?;
        }
        Some(op)
    }

    /// The first operand of the `def` op that gives this value.
    pub fn made_by(self, def: &OpDef) -> Option<Self> {
        let (op, ir) = (self.source()?, self.g.ir.borrow());
        ir.is(op, def).then(|| self.g.expr(ir.operand(op, 0)))
    }

    /// Whether it is the list of values that `Unique` has found.
    pub fn is_unique(self) -> bool {
        let ir = self.g.ir.borrow();
        self.made_by(&UNIQUE).is_some() && self.source().map(|op| ir.result(op)) == self.value
    }

    /// The data of a constant.
    pub fn data(self) -> Option<Tensor> {
        let (op, ir) = (self.source()?, self.g.ir.borrow());
        ir.constant(ir.result(op)).cloned()
    }

    pub fn known_ints(self) -> Option<Vec<i64>> {
        self.data()?.to_i64s().ok()
    }

    pub fn cast(self, to: DType) -> Self {
        match self.ty() {
            Some(ty) if self.dtype() != to => self.g.op_as(&CAST, &[self], Attrs::new(), ty.with_element(to)),
            _ => self,
        }
    }

    /// The same bits as `to`. A narrower type adds a last axis, and a wider one consumes it.
    pub fn bitcast(self, to: DType) -> Self {
        let candidates = [Some(self), self.made_by(&BITCAST)];
        let same = candidates.into_iter().flatten().find(|candidate| candidate.dtype() == to);
        same.unwrap_or_else(|| self.g.op_as(&BITCAST, &[self], Attrs::new(), Type::unranked(to)))
    }

    pub fn is_variable(self) -> bool {
        self.ty().is_some_and(is_handle)
    }

    /// What this variable holds, which has elements of `dtype`.
    pub fn read(self, dtype: DType) -> Self {
        let ty = self.ty().and_then(held_type).unwrap_or(Type::unranked(dtype));
        self.g.op_as(&READ_VARIABLE_OP, &[self], Attrs::new(), ty)
    }

    /// Writes this variable.
    pub fn assign(self, contents: Self) {
        if let Ok(operands) = values_of(&[self, contents]) {
            self.g.ir.borrow_mut().add_op(&ASSIGN_VARIABLE_OP, &operands, &[], Attrs::new());
        }
    }
}
