//! Sizes that are known now, or computed when the model runs.

use std::ops::{Add, Mul, Sub};

use litesmith_ir::rewrite::Match;
use litesmith_ir::{Attrs, DYNAMIC, attrs};
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::{Emitter, Term};

#[derive(Clone, Copy)]
pub enum Size<'e> {
    Known(i64),
    /// An int32 scalar.
    Dynamic(Term<'e>),
}

impl<'e> Size<'e> {
    /// From an integer scalar.
    pub fn of(term: Term<'e>) -> Self {
        term.data()
            .and_then(|data| data.to_i64().ok())
            .map_or_else(|| Self::Dynamic(term.cast(DType::I32)), Self::Known)
    }

    pub fn known(self) -> Option<i64> {
        if let Self::Known(size) = self { Some(size) } else { None }
    }

    pub fn is(self, size: i64) -> bool {
        self.known() == Some(size)
    }

    /// As a dimension of a type.
    pub fn declared(self) -> i64 {
        self.known().unwrap_or(DYNAMIC)
    }

    pub fn term(self, e: &'e Emitter<'e>) -> Term<'e> {
        match self {
            Self::Known(size) => e.integer(DType::I32, size),
            Self::Dynamic(term) => term,
        }
    }

    /// Rounds down. The divisor is positive.
    pub fn floor_div(self, divisor: Self) -> Self {
        if divisor.is(1) {
            return self;
        }
        self.combine(
            divisor,
            |a, b| a.checked_div_euclid(b).unwrap_or(0),
            |a, b| a.binary(&tfl::FLOOR_DIV, b),
        )
    }

    pub fn min(self, other: Self) -> Self {
        self.combine(other, i64::min, Term::min)
    }

    pub fn max(self, other: Self) -> Self {
        self.combine(other, i64::max, Term::max)
    }

    fn combine(
        self,
        other: Self,
        known: fn(i64, i64) -> i64,
        dynamic: fn(Term<'e>, Term<'e>) -> Term<'e>,
    ) -> Self {
        match (self, other) {
            (Self::Known(a), Self::Known(b)) => Self::Known(known(a, b)),
            (Self::Dynamic(Term { e, .. }), _) | (_, Self::Dynamic(Term { e, .. })) => {
                Self::Dynamic(dynamic(self.term(e), other.term(e)))
            }
        }
    }
}

impl Add for Size<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        if other.is(0) { self } else { self.combine(other, i64::saturating_add, Term::add) }
    }
}

impl Sub for Size<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        if other.is(0) { self } else { self.combine(other, i64::saturating_sub, Term::sub) }
    }
}

impl Mul for Size<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        match (self, other) {
            (Self::Known(1), size) | (size, Self::Known(1)) => size,
            _ => self.combine(other, i64::saturating_mul, Term::mul),
        }
    }
}

pub fn product<'e>(sizes: &[Size<'e>]) -> Size<'e> {
    sizes.iter().copied().fold(Size::Known(1), Size::mul)
}

pub fn sizes<'e>(known: &[i64]) -> Vec<Size<'e>> {
    known.iter().copied().map(Size::Known).collect()
}

impl<'e> Emitter<'e> {
    /// An int32 vector.
    pub fn vector(&'e self, sizes: &[Size<'e>]) -> Match<Term<'e>> {
        match sizes.iter().map(|size| size.known()).collect::<Option<Vec<_>>>() {
            Some(known) => Ok(self.list(&known)),
            None => self.pack(&sizes.iter().map(|size| size.term(self)).collect::<Vec<_>>()),
        }
    }

    /// A vector of these scalars.
    pub fn pack(&'e self, scalars: &[Term<'e>]) -> Match<Term<'e>> {
        self.build(&tfl::PACK, scalars, attrs!["values_count" => scalars.len() as i32, "axis" => 0])
    }
}

impl<'e> Term<'e> {
    /// What computes the dynamic ones is dropped again if nothing uses it.
    pub fn dims(self) -> Match<Vec<Size<'e>>> {
        match self.static_shape() {
            Ok(shape) => Ok(sizes(shape)),
            Err(_) => self.e.build(&tfl::SHAPE, &[self], Attrs::new())?.entries(self.shape()?),
        }
    }

    /// The elements, where they were put together from scalars and constants.
    fn assembled_from(self, depth: usize) -> Option<Vec<Size<'e>>> {
        const DEEPEST: usize = 8;
        if let Some(data) = self.data() {
            return Some(sizes(&data.to_i64s().ok()?));
        }
        if self.rank().ok()? == 0 {
            return Some(vec![Size::of(self)]);
        }
        let parts = self.e.with_ir(|ir| match ir.defining_op(self.value).filter(|_| depth < DEEPEST)? {
            op if ir.is(op, &tfl::RESHAPE) => Some(vec![ir.operand(op, 0)]),
            op if ir.is(op, &tfl::CONCATENATION) && ir.op(op).int("axis").ok() == Some(0) => {
                Some(ir.operands(op).to_vec())
            }
            _ => None,
        })?;
        let elements = parts.into_iter().map(|part| self.e.term(part).ok()?.assembled_from(depth + 1));
        Some(elements.collect::<Option<Vec<_>>>()?.concat())
    }

    /// The elements of an integer vector, of which `known` has those that are not [`DYNAMIC`].
    pub fn entries(self, known: &[i64]) -> Match<Vec<Size<'e>>> {
        if let Some(parts) = self.assembled_from(0).filter(|parts| parts.len() == known.len()) {
            let better =
                |(part, &size): (Size<'e>, &i64)| if size == DYNAMIC { part } else { Size::Known(size) };
            return Ok(parts.into_iter().zip(known).map(better).collect());
        }
        let (e, vector) = (self.e, self.cast(DType::I32).reshape(&[Size::Known(known.len() as i64)])?);
        let entry = |(index, &size): (usize, &i64)| match size {
            DYNAMIC => {
                let bounds = [vector, e.list(&[index]), e.list(&[index + 1]), e.list(&[1])];
                e.build(&tfl::STRIDED_SLICE, &bounds, attrs!["shrink_axis_mask" => 1]).map(Size::of)
            }
            _ => Ok(Size::Known(size)),
        };
        known.iter().enumerate().map(entry).collect()
    }
}
