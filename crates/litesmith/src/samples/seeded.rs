//! Made-up inputs, for when the user gives none.

use litesmith_ir::{DYNAMIC, Endpoint, Module, Result, Signature, ensure, error};
use litesmith_tensor::{DType, Shape, Tensor, element_count};

/// Sizes to try for a dynamic first dimension, and for any other.
pub(crate) const SIZES: [[usize; 2]; 4] = [[2, 32], [1, 96], [32, 32], [1, 1]];
/// A few bytes of a model can declare an input of any size.
const MAX_ELEMENTS: usize = 1 << 26;

/// Refuses a model that would fill the memory with what it computes.
pub(crate) fn check_affordable(module: &Module) -> Result<()> {
    let is_stored = |value| module.constant(value).is_some_and(|data| data.stored_splat().is_none());
    for op in module.all_ops() {
        for ty in module.results(op).iter().filter(|&&value| !is_stored(value)).map(|&value| module.ty(value))
        {
            let count = ty
                .shape()
                .into_iter()
                .flatten()
                .fold(1, |count: i64, &size| count.saturating_mul(size.max(1)));
            if count as usize > 2 * MAX_ELEMENTS {
                let fault = error!("its result, {}, is too large to verify on made-up inputs", ty.describe());
                return Err(module
                    .op(op)
                    .blame(fault.help("give real ones with `--calibration`, or drop `--verify`")));
            }
        }
    }
    Ok(())
}

/// Floats lie between -1 and 1. Integers are 0 or 1, which serve as indices and as masks.
pub(crate) fn inputs(signature: &Signature, sizes: [usize; 2], seed: u64) -> Result<Vec<Tensor>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let input = |(position, input): (usize, &Endpoint)| {
        let known = input.ty.storage().filter(|&dtype| dtype != DType::Str).zip(input.ty.shape());
        let (dtype, dims) =
            known.ok_or_else(|| error!("no values can be made up for `{}`", input.name(position)))?;
        let size =
            |(axis, &dim): (usize, &i64)| if dim == DYNAMIC { sizes[axis.min(1)] } else { dim as usize };
        let shape: Shape = dims.iter().enumerate().map(size).collect();
        let count = element_count(&shape)?;
        ensure!(
            count <= MAX_ELEMENTS,
            "`{}` is too large to make up values for: {shape:?}",
            input.name(position)
        );
        let mut value = || match input.ty.quantization() {
            Some(params) => random.i64(params.min..=params.max) as f64,
            None if dtype.is_float() || dtype.is_complex() => random.f64() * 2.0 - 1.0,
            None => f64::from(random.bool()),
        };
        Ok(Tensor::from_f64s(dtype, &shape, &(0..count).map(|_| value()).collect::<Vec<_>>())?)
    };
    signature.inputs.iter().enumerate().map(input).collect()
}
