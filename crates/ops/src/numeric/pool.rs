//! Pooling in any number of dimensions.

use litesmith_ir::{Dim, Dims, Fact, Meaning, Result, ensure, infer_from_tensors};
use litesmith_kernels::pool;
use litesmith_kernels::window::{PADDING, Slide, Windows};
use litesmith_tensor::{DType, Tensor, element_count};

use super::scalar::{Wide, with_wide};
use super::support::{apply, operands, reserve};
use super::window::middle;
use super::{Activation, Layout, ReduceFn, Unary, Window};
use crate::movement::data::untranspose;

/// Larger windows are refused, as the list of one's taps would fill the memory.
const MAX_TAPS: usize = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolFn {
    Reduce(ReduceFn),
    /// The root of the mean square.
    L2,
}

/// Reduces each window. Padding takes no part, also not in the count of a mean. Operands: the input.
#[derive(Clone, Debug)]
pub struct Pool {
    pub function: PoolFn,
    pub layout: Layout,
    /// The window's size along each spatial axis.
    pub size: Vec<i64>,
    pub window: Window,
    pub activation: Activation,
}

fn reduce(function: ReduceFn, input: &Tensor, slides: &[Slide], shape: &[usize]) -> Result<Tensor> {
    let (dtype, channels) = (input.dtype(), shape[shape.len() - 1]);
    match function.kernel().filter(|_| dtype == DType::F32) {
        Some(fold) => {
            let values = input.values()?;
            Ok(Tensor::build(shape, |output| {
                pool::pool(fold, &values, channels, &Windows::new(slides), output)
            })?)
        }
        None => with_wide!(dtype, W => exactly::<W>(function, input, slides, shape)),
    }
}

fn exactly<W: Wide>(function: ReduceFn, input: &Tensor, slides: &[Slide], shape: &[usize]) -> Result<Tensor> {
    let (dtype, channels, len) = (input.dtype(), shape[shape.len() - 1], element_count(shape)?);
    let (values, identity, mut results) = (W::read(input)?, function.identity(dtype)?, reserve(len)?);
    let windows = Windows::new(slides);
    for pixel in 0..len / channels {
        let taps = windows.taps(pixel..pixel + 1);
        results.extend((0..channels).map(|channel| {
            let covered =
                taps.iter().filter(|&&tap| tap != PADDING).map(|tap| values[tap * channels + channel]);
            function.fold(identity, &covered.collect::<Vec<W>>(), dtype)
        }));
    }
    Ok(W::write(dtype, shape, &results)?)
}

impl Meaning for Pool {
    fn infer(&self, inputs: &[Fact]) -> Result<Vec<Fact>> {
        let [input] = operands(inputs)?;
        let data = self.layout.read(input, "input")?;
        ensure!(self.size.iter().all(|&size| size > 0), "the window's size {:?} must be positive", self.size);
        let size: Dims = self.size.iter().copied().map(Dim::Known).collect();
        let dims =
            [&data[..1], &self.window.positions(middle(&data), &size)?, &data[data.len() - 1..]].concat();
        Ok(vec![Fact::new(input.dtype, self.layout.write(&dims)?)])
    }

    fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let ([input], (dtype, shape)) = (operands(inputs)?, infer_from_tensors(self, inputs)?);
        if shape.contains(&0) {
            return Ok(vec![Tensor::full(dtype, &shape, 0.0)?]);
        }
        let (input, shape) = (self.layout.standardize(input)?, self.layout.standard_shape(&shape));
        let size: Vec<usize> = self.size.iter().map(|&size| size as usize).collect();
        ensure!(element_count(&size)? <= MAX_TAPS, "a window of {size:?} is too large to compute");
        let slides = self.window.slides(middle(input.shape()), &size)?;
        let pooled = match self.function {
            PoolFn::Reduce(function) => reduce(function, &input, &slides, &shape)?,
            PoolFn::L2 => apply(
                &Unary::Sqrt,
                &[&reduce(ReduceFn::Mean, &apply(&Unary::Square, &[&input])?, &slides, &shape)?],
            )?,
        };
        Ok(vec![untranspose(&self.activation.apply(pooled)?, &self.layout.order)?])
    }
}
