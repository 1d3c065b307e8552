//! Folding the arithmetic that follows a layer, such as a batch norm's, into its weights and its bias.
//!
//! Each dialect finds its layers and their constants. What becomes of the constants is decided here.

use litesmith_ir::{Meaning, Result, bail, ensure};
use litesmith_tensor::{Error as TensorError, Tensor};

use crate::BinaryFn;

/// Larger weights are scaled only when they are read, so that no copy of them is held.
const MAX_EAGER_BYTES: usize = 16 << 10;
/// Weights that are stored as one number may grow to this size.
const MAX_GROWN_BYTES: usize = 256 << 10;

/// A sum, difference, product or quotient of a layer's result and one number for each channel.
pub struct ChannelOp {
    function: BinaryFn,
    /// A scalar or a vector.
    operand: Tensor,
}

impl ChannelOp {
    /// Fails, with the reason, for what cannot be folded.
    pub fn new(function: BinaryFn, operand: Tensor) -> Result<Self> {
        let this = Self { function, operand };
        match function {
            BinaryFn::Add | BinaryFn::Sub => {}
            BinaryFn::Mul | BinaryFn::Div => {
                let is_finite = this.factors()?.iter().all(|&factor| (factor as f32).is_finite());
                ensure!(is_finite, "a factor is not finite");
            }
            _ => bail!("the op is not affine"),
        }
        Ok(this)
    }

    pub fn changes_weights(&self) -> bool {
        matches!(self.function, BinaryFn::Mul | BinaryFn::Div)
    }

    /// What a product or a quotient multiplies by.
    pub fn factors(&self) -> Result<Vec<f64>> {
        let factor = |number: f64| if self.function == BinaryFn::Div { 1.0 / number } else { number };
        Ok(self.operand.to_f64s()?.into_iter().map(factor).collect())
    }

    /// `bias` is `None` for a layer that has none.
    pub fn fold_into_bias(&self, bias: Option<&Tensor>, channels: usize) -> Result<Tensor> {
        let zeros = Tensor::full(self.operand.dtype(), &[channels], 0.0)?;
        Ok(self.function.eval(&[bias.cloned().unwrap_or(zeros), self.operand.clone()])?.swap_remove(0))
    }

    /// `axis` of `weights` has an index for each channel.
    pub fn fold_into_weights(&self, weights: &Tensor, axis: usize) -> Result<Tensor> {
        if !self.changes_weights() {
            return Ok(weights.clone());
        }
        let fits = weights.shape().get(axis).is_some_and(|&size| [1, size].contains(&self.operand.len()));
        ensure!(fits && weights.dtype() == self.operand.dtype(), "the constant does not suit the weights");
        let function = self.function;
        let apply = move |operands: &[Tensor]| match function.eval(operands) {
            Ok(mut results) => Ok(results.swap_remove(0)),
            Err(error) => Err(TensorError(error.message().into())),
        };
        if let Some(element) = weights.stored_splat() {
            if let Some(number) = self.operand.uniform_element() {
                return Ok(apply(&[element, number])?.splat_to(weights.shape())?);
            }
            ensure!(weights.byte_len() <= MAX_GROWN_BYTES, "the constants would grow too much");
        }
        let mut shape = vec![1; weights.rank() - axis];
        shape[0] = self.operand.len();
        let operands = vec![weights.clone(), self.operand.reshaped(&shape)?];
        if weights.byte_len() <= MAX_EAGER_BYTES {
            return Ok(apply(&operands)?);
        }
        Ok(Tensor::deferred(weights.dtype(), weights.shape(), operands, apply)?)
    }
}
