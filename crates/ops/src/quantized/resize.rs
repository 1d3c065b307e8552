//! Resizing images of signed integers.

use litesmith_ir::{Fact, Meaning, Result, infer_from_tensors};
use litesmith_kernels::fixed_point::shift_right;
use litesmith_kernels::resize::{POSITION_BITS, linear_in_integers};
use litesmith_tensor::{DType, Shape, Tensor};

use crate::{Resize, cast};

/// Interpolates the stored values, at positions in fixed point.
pub struct Bilinear(pub Resize);

impl Bilinear {
    fn along(&self, input: &Tensor, axis: usize, to: usize) -> Result<Tensor> {
        let mut shape = Shape::from(input.shape());
        let from = std::mem::replace(&mut shape[axis], to);
        let inner = shape[axis + 1..].iter().product();
        let values = input.values::<i64>()?;
        Ok(Tensor::build(&shape, |output| {
            let between = |position| Resize::between(self.0.fixed_point_source(position, from, to), from);
            let positions: Vec<_> = (0..to).map(between).collect();
            linear_in_integers(&values, from, inner, &positions, output);
        })?)
    }
}

impl Meaning for Bilinear {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        self.0.infer(inputs)
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (dtype, shape) = infer_from_tensors(self, inputs)?;
        if inputs[0].is_empty() || shape.contains(&0) {
            return self.0.eval(inputs);
        }
        let wider = self.along(&cast(&inputs[0], DType::I64)?, 2, shape[2])?;
        let mut values = self.along(&wider, 1, shape[1])?.to_i64s()?;
        values.iter_mut().for_each(|value| *value = shift_right(*value, 2 * POSITION_BITS as i32));
        Ok(vec![Tensor::from_i64s(dtype, &shape, &values)?])
    }
}
