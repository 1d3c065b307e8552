//! A read-only view of one op: what the functions in its row are given.

use std::borrow::Cow;

use litesmith_tensor::Tensor;

use super::{Module, Op, Value};
use crate::def::{Literal, View};
use crate::{Attr, Error, Meaning, OpDef, Result, Type, error};

#[derive(Clone, Copy)]
pub struct OpRef<'m> {
    pub module: &'m Module,
    pub id: Op,
}

impl<'m> OpRef<'m> {
    pub fn def(self) -> &'static OpDef {
        self.module.def(self.id)
    }

    pub fn name(self) -> &'static str {
        self.def().name
    }

    pub fn operands(self) -> &'m [Value] {
        self.module.operands(self.id)
    }

    pub fn results(self) -> &'m [Value] {
        self.module.results(self.id)
    }

    pub fn operand_type(self, index: usize) -> Type {
        self.module.ty(self.operands()[index])
    }

    /// While a builder infers the types of a new op, it has no results yet.
    pub fn result_type(self, index: usize) -> Result<Type> {
        let result =
            self.results().get(index).ok_or_else(|| error!("the type of result {index} must be given"))?;
        Ok(self.module.ty(*result))
    }

    /// Whether the operand is there and is not of type `none`.
    pub fn has_operand(self, index: usize) -> bool {
        self.operands().get(index).is_some_and(|&value| !self.module.ty(value).is_none())
    }

    pub fn constant_operand(self, index: usize) -> Option<&'m Tensor> {
        self.module.constant(*self.operands().get(index)?)
    }

    /// Whether an operand or a result has a quantized type.
    pub fn is_quantized(self) -> bool {
        self.operands()
            .iter()
            .chain(self.results())
            .any(|&value| self.module.ty(value).quantization().is_some())
    }

    pub fn meaning(self) -> Result<Box<dyn Meaning>> {
        self.def().meaning.ok_or_else(|| error!("litesmith cannot compute this op"))?(self)
    }

    /// The op's meaning, if it is a `T`. Patterns use it to match what an op does, in whichever dialect.
    pub fn means<T: Meaning>(self) -> Option<T> {
        let meaning: Box<dyn std::any::Any> = self.meaning().ok()?;
        meaning.downcast().ok().map(|meaning| *meaning)
    }

    /// Its operands and attributes by name, if it is an op of that view.
    pub fn view<V: View>(self) -> Option<V> {
        V::of(self)
    }

    /// The attribute as it is set, without the row's default.
    pub fn attr(self, name: &str) -> Option<&'m Attr> {
        self.module.attrs(self.id).get(name)
    }

    /// The attribute, or else the default in the op's row. The typed getters below read this.
    pub fn attr_or_default(self, name: &str) -> Option<Cow<'m, Attr>> {
        self.attr(name).map(Cow::Borrowed).or_else(|| self.def().attr(name)?.default_attr().map(Cow::Owned))
    }

    pub fn int(self, name: &str) -> Result<i64> {
        self.typed(name, "an integer", Attr::as_int)
    }

    /// An integer that must not be negative.
    pub fn size(self, name: &str) -> Result<usize> {
        self.typed(name, "an integer of 0 or more", |attr| attr.as_int()?.try_into().ok())
    }

    pub fn ints(self, name: &str) -> Result<Vec<i64>> {
        self.typed(name, "a list of integers", Attr::as_ints)
    }

    pub fn sizes(self, name: &str) -> Result<Vec<usize>> {
        self.typed(name, "a list of integers of 0 or more", |attr| {
            attr.as_ints()?.into_iter().map(|value| value.try_into().ok()).collect()
        })
    }

    pub fn float(self, name: &str) -> Result<f64> {
        self.typed(name, "a float", Attr::as_float)
    }

    pub fn bool(self, name: &str) -> Result<bool> {
        self.typed(name, "a boolean", Attr::as_bool)
    }

    pub fn type_attr(self, name: &str) -> Result<Type> {
        self.typed(name, "a type", Attr::as_type)
    }

    pub fn tensor(self, name: &str) -> Result<Tensor> {
        self.typed(name, "a tensor", |attr| attr.as_tensor().cloned())
    }

    pub fn str(self, name: &str) -> Result<&'m str> {
        match (self.attr(name), self.def().attr(name).and_then(|spec| spec.default)) {
            (None, Some(Literal::Str(default))) => Ok(default),
            (attr, _) => attr.and_then(Attr::as_str).ok_or_else(|| wrong_attr(name, "a string")),
        }
    }

    pub fn symbol(self, name: &str) -> Result<&'m str> {
        self.attr(name).and_then(Attr::as_symbol).ok_or_else(|| wrong_attr(name, "a symbol"))
    }

    /// The op as messages name it: `` `dense/MatMul` (tf.MatMul) ``, or `` `tf.MatMul` `` without a layer name.
    pub fn describe(self) -> String {
        self.module.location(self.id).describe_op(self.name())
    }

    /// An error at this op, whose `predicate` follows the op's name.
    pub fn error(self, predicate: impl std::fmt::Display) -> Error {
        error!("{} {predicate}", self.describe()).at(self.module.location(self.id))
    }

    /// Names this op as the subject and the place of `error`.
    pub fn blame(self, error: Error) -> Error {
        error.context(self.describe()).at(self.module.location(self.id))
    }

    fn typed<T>(self, name: &str, kind: &str, read: impl FnOnce(&Attr) -> Option<T>) -> Result<T> {
        self.attr_or_default(name).and_then(|attr| read(&attr)).ok_or_else(|| wrong_attr(name, kind))
    }
}

fn wrong_attr(name: &str, kind: &str) -> Error {
    error!("the attribute `{name}` must be {kind}")
}
