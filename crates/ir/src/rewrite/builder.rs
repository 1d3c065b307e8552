//! What a rewrite works with: matching helpers, and a builder that infers types and folds constants.

use std::ops::{Deref, DerefMut};

use litesmith_tensor::{DType, Tensor};

use super::{Match, Miss, OrMiss};
use crate::def::View;
use crate::dialects::arith;
use crate::infer::fold;
use crate::{Attrs, Fact, Location, Module, Op, OpDef, Place, Type, Value, attrs, verify};

/// A module, with the place and the location for new ops.
pub struct Rewriter<'m> {
    module: &'m mut Module,
    pub place: Place,
    pub naming: Naming,
    /// The op that [`Rewriter::make_constant`] makes.
    pub constant_op: &'static OpDef,
}

/// Where new ops get their location.
pub enum Naming {
    /// From this op, once one is made: most rewrites miss, and need not fetch it.
    After(Op),
    At(Location),
}

impl Deref for Rewriter<'_> {
    type Target = Module;

    fn deref(&self) -> &Module {
        self.module
    }
}

impl DerefMut for Rewriter<'_> {
    fn deref_mut(&mut self) -> &mut Module {
        self.module
    }
}

impl<'m> Rewriter<'m> {
    pub fn new(module: &'m mut Module, place: Place, location: Location) -> Self {
        Self { module, place, naming: Naming::At(location), constant_op: &arith::CONSTANT }
    }

    /// Builds in front of `op`, under its layer's name.
    pub fn before(module: &'m mut Module, op: Op) -> Self {
        Self { naming: Naming::After(op), ..Self::new(module, Place::Before(op), Location::UNKNOWN) }
    }

    pub fn new_location(&self) -> Location {
        match &self.naming {
            Naming::After(op) => self.location(*op).clone(),
            Naming::At(location) => location.clone(),
        }
    }

    /// The `def` op that gives `value`.
    pub fn producer(&self, value: Value, def: &OpDef) -> Match<Op> {
        self.defining_op(value).filter(|&op| self.is(op, def)).or_skip()
    }

    pub fn view<V: View>(&self, op: Op) -> Match<V> {
        V::of(self.op(op)).or_skip()
    }

    /// The view of the op that gives `value`.
    pub fn view_of_producer<V: View>(&self, value: Value) -> Match<V> {
        self.view(self.defining_op(value).or_skip()?)
    }

    /// The op's first `N` operands.
    pub fn inputs<const N: usize>(&self, op: Op) -> Match<[Value; N]> {
        self.operands(op).first_chunk().copied().or_skip()
    }

    /// The data of a constant that is not quantized.
    pub fn tensor(&self, value: Value) -> Match<Tensor> {
        self.constant(value).filter(|_| self.ty(value).quantization().is_none()).cloned().or_skip()
    }

    /// The elements of a constant integer tensor.
    pub fn ints(&self, value: Value) -> Match<Vec<i64>> {
        self.tensor(value)?.to_i64s().ok().or_skip()
    }

    /// The shape of a ranked value, with [`crate::DYNAMIC`] for sizes that are not known.
    pub fn shape(&self, value: Value) -> Match<&'static [i64]> {
        self.ty(value).shape().or_miss("the rank of a tensor is not known")
    }

    pub fn dtype(&self, value: Value) -> Match<DType> {
        self.ty(value).dtype().or_miss("the element type is not a plain number")
    }

    /// Tries `matcher` on a binary op's operands as they are, and then swapped.
    pub fn either_order<T>(&self, op: Op, matcher: impl Fn(Value, Value) -> Match<T>) -> Match<T> {
        let [a, b] = self.inputs(op)?;
        matcher(a, b).or_else(|first| matcher(b, a).map_err(|second| Miss(first.0.or(second.0))))
    }

    /// Adds an op exactly as given, but for the required attributes that have a usual value.
    pub fn add_op(
        &mut self,
        def: &'static OpDef,
        operands: &[Value],
        results: &[Type],
        mut attrs: Attrs,
    ) -> Op {
        for spec in def.attrs.iter().filter(|spec| spec.required) {
            if let (None, Some(default)) = (attrs.get(spec.name), spec.default_attr()) {
                attrs.set(spec.name, default);
            }
        }
        let op = self.module.create(def, operands, results, attrs, self.new_location());
        self.module.insert(op, self.place);
        if let Place::After(_) | Place::Start(_) = self.place {
            self.place = Place::After(op);
        }
        op
    }

    /// Adds an op with one result of type `ty`. Misses if that breaks the op's row.
    pub fn build_as(
        &mut self,
        def: &'static OpDef,
        operands: &[Value],
        attrs: Attrs,
        ty: Type,
    ) -> Match<Value> {
        let op = self.add_op(def, operands, &[ty], attrs);
        verify::row(self.op(op)).map_err(|error| error.context(def.name))?;
        Ok(self.result(op))
    }

    /// Adds an op with one result, of the inferred type; or a constant, if the op folds.
    /// Misses if the operands do not suit the op.
    pub fn build(&mut self, def: &'static OpDef, operands: &[Value], attrs: Attrs) -> Match<Value> {
        self.build_all(def, operands, attrs)?.first().copied().or_skip()
    }

    /// As [`Rewriter::build`], for any number of results.
    pub fn build_all(&mut self, def: &'static OpDef, operands: &[Value], attrs: Attrs) -> Match<Vec<Value>> {
        let op = self.add_op(def, operands, &[], attrs);
        let inputs = Fact::of_operands(self.op(op));
        let results = fold::infer(self.op(op), &inputs).map_err(|error| error.context(def.name))?;
        if fold::is_worth_storing(self.op(op), &results, inputs.iter().map(fold::stored_bytes).sum()) {
            let constants = results
                .into_iter()
                .filter_map(|fact| fact.constant)
                .map(|data| self.make_constant(data))
                .collect();
            self.erase(op);
            return Ok(constants);
        }
        for fact in &results {
            // Where data passes through, so does its element type, which may be quantized or opaque.
            let alike = inputs.iter().position(|input| input.dtype == fact.dtype && !input.is_absent());
            let element = alike.map_or(fact.dtype.into(), |index| self.ty(operands[index]).element());
            self.add_result(op, fact.to_type(element));
        }
        verify::row(self.op(op)).map_err(|error| error.context(def.name))?;
        Ok(self.results(op).to_vec())
    }

    pub fn make_constant(&mut self, tensor: Tensor) -> Value {
        let ty = Type::static_tensor(tensor.dtype(), tensor.shape());
        let op = self.add_op(self.constant_op, &[], &[ty], attrs!["value" => tensor]);
        self.result(op)
    }

    /// An int32 vector, as shapes, axes and permutations are given.
    pub fn make_i32s(&mut self, values: &[i64]) -> Match<Value> {
        let narrow: Option<Vec<i32>> = values.iter().map(|&value| value.try_into().ok()).collect();
        Ok(self.make_constant(Tensor::vector(narrow.or_miss("a size does not fit in 32 bits")?)))
    }

    pub fn make_scalar(&mut self, dtype: DType, value: f64) -> Match<Value> {
        Ok(self.make_constant(Tensor::from_f64s(dtype, &[], &[value])?))
    }

    /// Replaces an op that has one result. See [`Rewriter::replace_all`].
    pub fn replace(&mut self, op: Op, value: Value) -> Match {
        self.replace_all(op, &[value])
    }

    /// Gives the uses of the op's results to `values`, and erases it. Misses if a type would change,
    /// other than in how much of the shape is known.
    pub fn replace_all(&mut self, op: Op, values: &[Value]) -> Match {
        super::require(self.results(op).len() == values.len(), "the number of results would change")?;
        let mut refined = Vec::with_capacity(values.len());
        for (&old, &new) in self.results(op).iter().zip(values) {
            let (old, new) = (self.ty(old), self.ty(new));
            super::require(old.element() == new.element(), "the element type would change")?;
            let both = Fact::of_type(new).unify(&Fact::of_type(old)).or_miss("the shape would change")?;
            refined.push(if old == new || !new.is_tensor() { new } else { both.to_type(new.element()) });
        }
        for (&value, ty) in values.iter().zip(refined) {
            // An argument's type is a promise to callers, which a use of it does not change.
            if self.defining_op(value).is_some() {
                self.set_type(value, ty);
            }
        }
        self.replace_op(op, values);
        Ok(())
    }

    /// Replaces `op` by one `def` op with the same result types. Misses if that breaks the new op's row.
    pub fn replace_with(&mut self, op: Op, def: &'static OpDef, operands: &[Value], attrs: Attrs) -> Match {
        let types = self.types(self.results(op));
        let new = self.add_op(def, operands, &types, attrs);
        verify::row(self.op(new)).map_err(|error| error.context(def.name))?;
        let results = self.results(new).to_vec();
        self.replace_op(op, &results);
        Ok(())
    }
}
