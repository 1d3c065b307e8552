//! What the ops mean, as the StableHLO specification defines it. The lowering reads attributes through the same types.

mod control;
mod elementwise;
mod indexing;
mod linear;
mod movement;
mod places;
mod reduce;
mod scalar;
mod sort;
mod window;

use litesmith_ir::{Fact, Meaning, OpRef, Result, error};
pub use litesmith_ops::movement::data::{inverse, other_axes, pick};
use litesmith_tensor::{DType, Tensor};

pub(crate) use self::control::*;
pub use self::elementwise::*;
pub use self::indexing::*;
pub use self::linear::*;
pub use self::movement::*;
pub(crate) use self::reduce::*;
pub use self::scalar::Scalar;
pub use self::sort::*;
pub use self::window::*;

type Made = Result<Box<dyn Meaning>>;

pub(crate) fn boxed(meaning: impl Meaning + 'static) -> Made {
    Ok(Box::new(meaning))
}

pub(crate) fn identity(_: OpRef) -> Made {
    boxed(litesmith_ops::movement::Identity)
}

/// The type that the first result is computed in.
pub(crate) fn result_dtype(op: OpRef) -> Result<DType> {
    let ty = op.result_type(0)?;
    let dtype = Some(Fact::of_type(ty).dtype).filter(|&dtype| dtype != DType::Object);
    dtype.ok_or_else(|| error!("litesmith cannot compute with {}", ty.element()))
}

pub(crate) fn result_shape(op: OpRef) -> Result<Vec<i64>> {
    let ty = op.result_type(0)?;
    let shape = ty.shape().filter(|_| ty.static_shape().is_some());
    Ok(shape.ok_or_else(|| error!("the result is {ty}, but its shape must be known"))?.to_vec())
}

/// A meaning that takes as operands what the op holds as attributes.
struct WithOperands {
    inner: Box<dyn Meaning>,
    more: Vec<Tensor>,
}

pub(crate) fn with_operands<const N: usize>(inner: impl Meaning + 'static, more: [Vec<i64>; N]) -> Made {
    boxed(WithOperands { inner: Box::new(inner), more: more.map(Tensor::vector).into() })
}

impl Meaning for WithOperands {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        self.inner.infer(&[inputs, &Fact::of_tensors(&self.more)].concat())
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.inner.eval(&[inputs, &self.more].concat())
    }

    fn is_free(&self, inputs: &[Tensor]) -> bool {
        self.inner.is_free(&[inputs, &self.more].concat())
    }
}

fn dims_of(fact: &Fact) -> Result<&[litesmith_ir::Dim]> {
    fact.dims().ok_or_else(|| error!("the rank of an operand is not known"))
}
