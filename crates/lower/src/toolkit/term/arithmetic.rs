//! The element-wise operations that LiteRT has kernels for. They broadcast as in NumPy.

use std::ops;

use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_ir::{Attrs, DYNAMIC, Fact, Meaning, OpDef, Type, attrs};
use litesmith_ops::BinaryFn;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::{Size, Term, sizes, wide};

/// A term, or a number that takes the type of the term beside it.
pub trait Operand<'e>: Copy {
    fn beside(self, other: Term<'e>) -> Term<'e>;
}

impl<'e> Operand<'e> for Term<'e> {
    fn beside(self, _: Term<'e>) -> Term<'e> {
        self
    }
}

impl<'e> Operand<'e> for f64 {
    fn beside(self, other: Term<'e>) -> Term<'e> {
        other.e.number(other.dtype, self)
    }
}

impl<'e> Operand<'e> for i64 {
    fn beside(self, other: Term<'e>) -> Term<'e> {
        other.e.integer(other.dtype, self)
    }
}

/// Up to this rank, every kernel broadcasts.
const SAFE_RANK: usize = 4;

/// Operands of a high rank are reshaped so that neighbouring axes that broadcast alike become one.
fn elementwise<'e>(def: &'static OpDef, operands: &[Term<'e>]) -> Match<Term<'e>> {
    let e = operands[0].e;
    let direct = e.build(def, operands, Attrs::new());
    let rank = operands.iter().filter_map(|operand| operand.rank().ok()).max().unwrap_or(0);
    if direct.is_ok() || rank <= SAFE_RANK {
        return direct;
    }
    let Ok(shapes) = operands.iter().map(|operand| operand.static_shape()).collect::<Match<Vec<_>>>() else {
        return flattened(def, operands);
    };
    let column = |axis: usize| -> Vec<i64> {
        shapes
            .iter()
            .map(|shape| (axis + shape.len()).checked_sub(rank).map_or(1, |own| shape[own]))
            .collect()
    };
    let full: Vec<i64> = (0..rank).map(|axis| column(axis).into_iter().max().unwrap_or(1)).collect();
    let mut merged: Vec<Vec<i64>> = Vec::new();
    for column in (0..rank).filter(|&axis| full[axis] != 1).map(column) {
        match merged.last_mut().filter(|last| last.iter().zip(&column).all(|(&a, &b)| (a == 1) == (b == 1))) {
            Some(last) => last.iter_mut().zip(column).for_each(|(size, more)| *size *= more),
            None => merged.push(column),
        }
    }
    let regroup = |(index, operand): (usize, &Term<'e>)| match merged.len() {
        ..=SAFE_RANK => {
            operand.reshape(&sizes(&merged.iter().map(|column| column[index]).collect::<Vec<_>>()))
        }
        _ => operand.broadcast(&sizes(&full)),
    };
    let operands = operands.iter().enumerate().map(regroup).collect::<Match<Vec<_>>>()?;
    e.build(def, &operands, Attrs::new())?.reshape(&sizes(&full))
}

/// Where sizes are not known, all operands but scalars get the result's shape, and then become vectors.
fn flattened<'e>(def: &'static OpDef, operands: &[Term<'e>]) -> Match<Term<'e>> {
    let (e, is_array) = (operands[0].e, |operand: &Term| operand.ty().rank() != Some(0));
    let arrays: Vec<Term> = operands.iter().copied().filter(is_array).collect();
    let facts: Vec<Fact> =
        arrays.iter().map(|array| Fact::of_type(array.ty().with_element(DType::F32))).collect();
    let sizes = BinaryFn::Add.infer(&facts)?[0]
        .to_type(DType::F32)
        .shape()
        .or_miss("the rank of an operand is not known")?;
    let mut shapes = arrays.iter().map(|&array| e.build(&tfl::SHAPE, &[array], Attrs::new()));
    let first = shapes.next().or_skip()??;
    let shape =
        shapes.try_fold(first, |shape, own| e.build(&tfl::BROADCAST_ARGS, &[shape, own?], Attrs::new()))?;
    let flatten = |&operand: &Term<'e>| match (is_array(&operand), arrays.len()) {
        (false, _) => Ok(operand),
        (true, 1) => operand.reshape(&[Size::Known(DYNAMIC)]),
        (true, _) => operand.broadcast_to(shape, sizes)?.reshape(&[Size::Known(DYNAMIC)]),
    };
    let flat = e.build(def, &operands.iter().map(flatten).collect::<Match<Vec<_>>>()?, Attrs::new())?;
    e.build_as(&tfl::RESHAPE, &[flat, shape], Attrs::new(), Type::tensor(flat.dtype, sizes))
}

macro_rules! methods {
    ($via:ident: $($name:ident $def:ident),*) => {$(
        pub fn $name(self, other: impl Operand<'e>) -> Self {
            self.$via(&tfl::$def, other.beside(self))
        }
    )*};
    ($($name:ident $def:ident),*) => {$(
        pub fn $name(self) -> Self {
            self.unary(&tfl::$def)
        }
    )*};
}

impl<'e> Term<'e> {
    methods!(ceil CEIL, cos COS, exp EXP, floor FLOOR, log LOG, sin SIN, sqrt SQRT, tanh TANH);
    methods!(binary: floor_mod FLOOR_MOD, max MAXIMUM, min MINIMUM, pow POW);
    methods!(compare: eq EQUAL, ne NOT_EQUAL, lt LESS, le LESS_EQUAL, gt GREATER, ge GREATER_EQUAL);

    /// `def` on operands as they are.
    pub fn apply(self, def: &'static OpDef, others: &[Self]) -> Self {
        self.e.settle(elementwise(def, &[&[self], others].concat()), self)
    }

    pub fn unary(self, def: &'static OpDef) -> Self {
        self.widened().apply(def, &[]).cast(self.dtype)
    }

    pub fn binary(self, def: &'static OpDef, other: Self) -> Self {
        self.compare(def, other).cast(self.dtype)
    }

    fn compare(self, def: &'static OpDef, other: Self) -> Self {
        self.widened().apply(def, &[other.widened()])
    }

    pub fn abs(self) -> Self {
        if wide(self.dtype) == DType::I64 { self.max(-self) } else { self.unary(&tfl::ABS) }
    }

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    /// This, or else `otherwise` where `condition` is false.
    pub fn when(self, condition: Self, otherwise: impl Operand<'e>) -> Self {
        let sides = [self, otherwise.beside(self)]
            .map(|side| if side.dtype == DType::Bool { side } else { side.widened() });
        condition.apply(&tfl::SELECT_V2, &sides).cast(self.dtype)
    }

    /// This, but for `instead` where `condition` is true.
    pub fn unless(self, condition: Self, instead: impl Operand<'e>) -> Self {
        instead.beside(self).when(condition, self)
    }

    /// One of LiteRT's reductions, in the wide type unless it is a logical one.
    pub fn reduce(self, def: &'static OpDef, axes: &[usize]) -> Match<Self> {
        self.reduce_with_kernel(def, axes, false)
    }

    pub(super) fn reduce_with_kernel(
        self,
        def: &'static OpDef,
        axes: &[usize],
        keeps_axes: bool,
    ) -> Match<Self> {
        let input = if def.operands[0].takes_element(DType::Bool.into()) { self } else { self.widened() };
        let reduced = self.e.build(def, &[input, self.e.list(axes)], attrs!["keep_dims" => keeps_axes])?;
        Ok(reduced.cast(self.dtype))
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $via:expr;)*) => {$(
        impl<'e, T: Operand<'e>> ops::$operator<T> for Term<'e> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                let via: fn(Self, Self) -> Self = $via;
                via(self, other.beside(self))
            }
        }

        impl<'e> ops::$operator<Term<'e>> for f64 {
            type Output = Term<'e>;

            fn $method(self, other: Term<'e>) -> Term<'e> {
                self.beside(other).$method(other)
            }
        }
    )*};
}

operators! {
    Add add |a, b| a.binary(&tfl::ADD, b);
    Sub sub |a, b| a.binary(&tfl::SUB, b);
    Mul mul |a, b| a.binary(&tfl::MUL, b);
    Div div |a, b| a.binary(&tfl::DIV, b);
    BitAnd bitand |a, b| a.apply(&tfl::LOGICAL_AND, &[b]);
    BitOr bitor |a, b| a.apply(&tfl::LOGICAL_OR, &[b]);
}

impl ops::Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(&tfl::NEG)
    }
}

impl ops::Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.apply(&tfl::LOGICAL_NOT, &[])
    }
}
