//! Reading and making tensors without knowing their element type.

use crate::{DType, Element, Error, Result, Tensor, with_element};

impl Tensor {
    /// The elements of an integer or boolean tensor.
    pub fn to_i64s(&self) -> Result<Vec<i64>> {
        let wrong_type = || Err(Error(format!("expected integers, found {self}")));
        if self.dtype().is_float() || self.dtype().is_complex() {
            return wrong_type();
        }
        // These are read as shapes, axes and indices, and a short file can declare a splat of any size.
        const MAX_REPEATED_INTEGERS: usize = 1 << 26;
        if self.len() > MAX_REPEATED_INTEGERS && self.stored_splat().is_some() {
            return Err(Error(format!("{self} is too large for a list of integers")));
        }
        with_element!(self.dtype(),
            T => Ok(self.values::<T>()?.iter().map(|&x| Element::to_i64(x)).collect()),
            _ => wrong_type())
    }

    /// The elements of any numeric tensor; the real parts of complex ones.
    pub fn to_f64s(&self) -> Result<Vec<f64>> {
        with_element!(self.dtype(),
            T => Ok(self.values::<T>()?.iter().map(|&x| Element::to_f64(x)).collect()),
            _ => Err(Error(format!("expected numbers, found {self}"))))
    }

    /// The only element of an integer or boolean tensor.
    pub fn to_i64(&self) -> Result<i64> {
        Ok(self.reshaped(&[])?.to_i64s()?[0])
    }

    /// The only element of a numeric tensor.
    pub fn to_f64(&self) -> Result<f64> {
        Ok(self.reshaped(&[])?.to_f64s()?[0])
    }

    pub fn from_i64s(dtype: DType, shape: &[usize], values: &[i64]) -> Result<Self> {
        with_element!(dtype,
            T => Self::new(shape, values.iter().map(|&x| <T as Element>::from_i64(x)).collect()),
            _ => Err(Error(format!("{dtype} cannot hold numbers"))))
    }

    pub fn from_f64s(dtype: DType, shape: &[usize], values: &[f64]) -> Result<Self> {
        with_element!(dtype,
            T => Self::new(shape, values.iter().map(|&x| <T as Element>::from_f64(x)).collect()),
            _ => Err(Error(format!("{dtype} cannot hold numbers"))))
    }

    /// `value` in every element, stored once.
    pub fn full(dtype: DType, shape: &[usize], value: f64) -> Result<Self> {
        Self::from_f64s(dtype, &[], &[value])?.splat_to(shape)
    }

    /// The number in every element of a real tensor, if they are all the same.
    pub fn uniform_value(&self) -> Option<f64> {
        self.uniform_element().filter(|one| !one.dtype().is_complex())?.to_f64().ok()
    }

    /// The same bytes as another element type and shape.
    pub fn reinterpreted(&self, dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::from_blob(dtype, shape, self.blob()?)
    }
}
