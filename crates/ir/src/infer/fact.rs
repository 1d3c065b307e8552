//! What is known of a value at conversion time.

use std::fmt;

use litesmith_tensor::{DType, Shape, Tensor};

use super::{Dim, Dims};
use crate::{Module, OpRef, Type, TypeKind, Value};

/// Integer tensors up to this size are followed element by element: shapes, paddings, slice bounds.
const MAX_TRACKED_ELEMENTS: usize = 64;

#[derive(Clone)]
pub struct Fact {
    /// Float32 for quantized values, and `Object` for types that we do not compute with.
    pub dtype: DType,
    /// `None` if even the rank is unknown.
    pub shape: Option<Dims>,
    pub constant: Option<Tensor>,
    /// The elements of a small integer tensor that is known in part. Read them by [`Fact::elements`].
    partial: Option<Dims>,
}

impl Fact {
    pub fn new(dtype: DType, shape: impl IntoIterator<Item = Dim>) -> Self {
        Self::shaped(dtype, Some(shape.into_iter().collect()))
    }

    pub fn unranked(dtype: DType) -> Self {
        Self::shaped(dtype, None)
    }

    pub fn shaped(dtype: DType, shape: Option<Dims>) -> Self {
        Self { dtype, shape, constant: None, partial: None }
    }

    /// The same shape with another element type, and nothing known of the elements.
    pub fn like(&self, dtype: DType) -> Self {
        Self::shaped(dtype, self.shape.clone())
    }

    /// Adds what is known of the elements, in row-major order, if this is a small integer tensor.
    pub fn with_elements(mut self, elements: Option<Dims>) -> Self {
        let fits = |elements: &Dims| self.tracked_len() == Some(elements.len());
        let Some((elements, shape)) = elements.filter(fits).zip(self.static_shape()) else { return self };
        match elements.iter().map(|element| element.known()).collect::<Option<Vec<_>>>() {
            Some(values) => self.constant = Tensor::from_i64s(self.dtype, &shape, &values).ok(),
            None => self.partial = Some(elements),
        }
        self
    }

    pub fn of_type(ty: Type) -> Self {
        if ty.is_none() {
            return Tensor::absent().into();
        }
        let dtype = match ty.element().kind() {
            TypeKind::Quantized { expressed, .. } => expressed.dtype(),
            _ => ty.dtype(),
        };
        let shape = if ty.is_tensor() { ty.shape() } else { Some(&[][..]) };
        let dims = shape.map(|shape| shape.iter().copied().map(Dim::from_size).collect());
        Self::shaped(dtype.unwrap_or(DType::Object), dims)
    }

    /// From the value's type, and its data if it is a constant that is not quantized.
    pub fn of_value(module: &Module, value: Value) -> Self {
        let ty = module.ty(value);
        match module.constant(value).filter(|tensor| ty.dtype() == Some(tensor.dtype())) {
            Some(tensor) => tensor.clone().into(),
            None => Self::of_type(ty),
        }
    }

    pub fn of_operands(op: OpRef) -> Vec<Self> {
        op.operands().iter().map(|&operand| Self::of_value(op.module, operand)).collect()
    }

    pub fn of_tensors(tensors: &[Tensor]) -> Vec<Self> {
        tensors.iter().cloned().map(Self::from).collect()
    }

    /// A tensor type of this shape.
    pub fn to_type(&self, element: impl Into<Type>) -> Type {
        Type::shaped(element, self.dims().map(|dims| dims.iter().map(|dim| dim.to_size()).collect()))
    }

    /// Whether this is an optional operand that was left out.
    pub fn is_absent(&self) -> bool {
        self.constant.as_ref().is_some_and(Tensor::is_absent)
    }

    pub fn dims(&self) -> Option<&[Dim]> {
        self.shape.as_deref()
    }

    pub fn rank(&self) -> Option<usize> {
        self.dims().map(<[Dim]>::len)
    }

    /// Unknown if the rank is, or if there is no such axis.
    pub fn dim(&self, axis: usize) -> Dim {
        self.dims().and_then(|dims| dims.get(axis)).copied().unwrap_or(Dim::Unknown)
    }

    pub fn static_shape(&self) -> Option<Shape> {
        self.dims()?.iter().map(|dim| dim.known()?.try_into().ok()).collect()
    }

    /// The elements of a small integer tensor of known size, each as far as it is known.
    pub fn elements(&self) -> Option<Dims> {
        let len = self.tracked_len()?;
        match &self.constant {
            Some(tensor) => Some(tensor.to_i64s().ok()?.into_iter().map(Dim::Known).collect()),
            None => Some(self.partial.clone().unwrap_or_else(|| Dims::from_elem(Dim::Unknown, len))),
        }
    }

    /// The elements of a constant integer tensor.
    pub fn ints(&self) -> Option<Vec<i64>> {
        self.constant.as_ref()?.to_i64s().ok()
    }

    /// The one element of a constant integer tensor.
    pub fn int(&self) -> Option<i64> {
        self.constant.as_ref()?.to_i64().ok()
    }

    /// This fact with what `other` knows of the shape, or `None` if the shapes contradict each other.
    pub fn unify(mut self, other: &Self) -> Option<Self> {
        self.shape = match (self.dims(), other.dims()) {
            (Some(a), Some(b)) if a.len() != b.len() => return None,
            (Some(a), Some(b)) => Some(a.iter().zip(b).map(|(a, &b)| a.unify(b)).collect::<Option<_>>()?),
            (a, b) => a.or(b).map(Dims::from),
        };
        Some(self)
    }

    /// The shape of a value that is one of the two, as after a branch.
    pub fn either(&self, other: &Self) -> Self {
        let both = self.dims().zip(other.dims()).filter(|(a, b)| a.len() == b.len());
        Self::shaped(self.dtype, both.map(|(a, b)| a.iter().zip(b).map(|(a, &b)| a.either(b)).collect()))
    }

    fn tracked_len(&self) -> Option<usize> {
        let len = Dim::product(self.dims()?).known()?.try_into().ok()?;
        (matches!(self.dtype, DType::I32 | DType::I64) && len <= MAX_TRACKED_ELEMENTS).then_some(len)
    }
}

impl From<Tensor> for Fact {
    fn from(tensor: Tensor) -> Self {
        let unknown = Self::new(tensor.dtype(), tensor.shape().iter().copied().map(Dim::from));
        Self { constant: Some(tensor), ..unknown }
    }
}

/// As in `float32[?, 3]`.
impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dims() {
            Some(dims) => write!(f, "{}{dims:?}", self.dtype),
            None => write!(f, "{}[...]", self.dtype),
        }
    }
}

impl fmt::Debug for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
