//! Layers with integer weights that round their float input to 8 bits as they run.

use litesmith_ir::def::QuantRule;
use litesmith_ir::{Module, Op, Result};
use litesmith_kernels::reduce::{Fold, reduce};
use litesmith_tensor::{Granularity, Quantization, Tensor};

use super::sums::{INT32_RANGE, largest_level, largest_sums, term_count};
use crate::pairs::{self, params_before};

/// To take the input's zero point out, LiteRT's x86 kernel sums each row of weights in vectors of this many
/// bytes. Two neighbours go into one lane of 16 bits.
const VECTOR_BYTES: usize = 16;
const LANE_BYTES: usize = 2;
/// With room for the rounding of the weights.
const LARGEST_LANE_SUM: f64 = 32000.0;

/// Whether such a kernel could overflow on the op's marked weights.
pub(super) fn overflows(module: &Module, op: Op) -> Result<bool> {
    let QuantRule::Affine { weights, axis, .. } = module.def(op).quant else { return Ok(false) };
    let weights = module.operand(op, weights);
    let params =
        params_before(module, weights).filter(|params| !matches!(params.granularity, Granularity::Blocks(_)));
    let (Some(params), Some((_, data)), Some(count)) =
        (params, pairs::rounded_constant(module, weights), term_count(module.op(op)))
    else {
        return Ok(false);
    };
    let largest_row_sum = count * largest_level(params);
    let lanes = (VECTOR_BYTES / LANE_BYTES) as f64;
    if axis == Some(0)
        && largest_row_sum / lanes > LARGEST_LANE_SUM
        && overflows_a_lane(&data, params, count as usize)?
    {
        return Ok(true);
    }
    // The sums of products are largest for an input of one sign.
    let input = Quantization::per_tensor(8, false, 1.0, 0);
    if largest_row_sum * largest_level(&input) <= INT32_RANGE {
        return Ok(false);
    }
    let sums = largest_sums(module.op(op), &data, &input)?;
    Ok(sums.iter().zip(params.scales.iter().cycle()).any(|(sum, scale)| sum / scale > INT32_RANGE))
}

fn overflows_a_lane(weights: &Tensor, params: &Quantization, row_len: usize) -> Result<bool> {
    let overflows = |(row, &scale): (&[f32], &f64)| {
        let (vectors, mut sums) = (row_len / VECTOR_BYTES, [0.0; VECTOR_BYTES]);
        reduce(Fold::Sum, &row[..vectors * VECTOR_BYTES], vectors, VECTOR_BYTES, &mut sums);
        sums.chunks(LANE_BYTES)
            .any(|lane| f64::from(lane.iter().sum::<f32>().abs()) > LARGEST_LANE_SUM * scale)
    };
    let found =
        weights.forced()?.values()?.chunks_exact(row_len).zip(params.scales.iter().cycle()).any(overflows);
    weights.release_pages();
    Ok(found)
}
