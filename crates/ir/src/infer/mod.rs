//! What ops mean: one shape inference and one evaluation, shared by folding, `run` and calibration.

mod analysis;
mod dim;
mod fact;
pub(crate) mod fold;

pub use analysis::{Analysis, Facts};
pub use dim::{Dim, Dims};
pub use fact::Fact;
use litesmith_tensor::{DType, Shape, Tensor};

use crate::{Result, error};

/// An operation with its attributes decoded, in no dialect's terms.
///
/// Operands come in the op's own order and number, which its row has verified; their types and
/// shapes may be anything, and faults in them are errors. Quantized operands appear as float32.
pub trait Meaning: std::any::Any + Send + Sync {
    /// What is known of the results. Must cope with unknown ranks and dimensions.
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>>;

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>>;

    /// Called once before many evaluations, with the operands that will be the same in all of them.
    fn prepare(&mut self, _constants: &[Option<Tensor>]) -> Result<()> {
        Ok(())
    }

    /// Whether `eval` would give its results without reading or copying data, as a reshape does.
    fn is_free(&self, _inputs: &[Tensor]) -> bool {
        false
    }
}

/// Checks real operands by [`Meaning::infer`], and returns the first result's element type and shape.
pub fn infer_from_tensors(meaning: &dyn Meaning, inputs: &[Tensor]) -> Result<(DType, Shape)> {
    let first = meaning.infer(&Fact::of_tensors(inputs))?.into_iter().next();
    let known = first.and_then(|fact| Some((fact.dtype, fact.static_shape()?)));
    known.ok_or_else(|| error!("the result's shape does not follow from the operands"))
}
