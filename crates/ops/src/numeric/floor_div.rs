//! LiteRT's floor division, which differs from TensorFlow's for floats.

use litesmith_ir::{Fact, Meaning, Result, ensure};
use litesmith_tensor::{DType, Tensor};

use super::{BinaryFn, cast};

/// Divides in float64, so that `1.0 // 0.1` is 9, and fails on a divisor of zero.
pub struct WideFloorDiv;

impl Meaning for WideFloorDiv {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        BinaryFn::FloorDiv.infer(inputs)
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let dtype = inputs[0].dtype();
        if !dtype.is_float() {
            return BinaryFn::FloorDiv.eval(inputs);
        }
        ensure!(!inputs[1].to_f64s()?.contains(&0.0), "it divides by zero");
        let widened = [cast(&inputs[0], DType::F64)?, cast(&inputs[1], DType::F64)?];
        BinaryFn::FloorDiv.eval(&widened)?.iter().map(|quotient| cast(quotient, dtype)).collect()
    }
}
