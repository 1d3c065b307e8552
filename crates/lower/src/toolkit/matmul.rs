//! Dense layers, and matrix products whose batch axes broadcast.

use litesmith_ir::attrs;
use litesmith_ir::rewrite::{Match, require};
use litesmith_ops::Dot;
use litesmith_tensor::DType;
use litesmith_tfl::ops as tfl;

use super::dot::dot;
use super::einsum::einsum;
use super::term::Term;

/// The highest rank that LiteRT multiplies.
const MAX_RANK: usize = 5;

/// NumPy's `matmul`.
pub fn matmul<'e>(left: Term<'e>, right: Term<'e>) -> Match<Term<'e>> {
    let ranks = [left.rank()?, right.rank()?];
    require(!ranks.contains(&0), "a factor is a scalar")?;
    let (depth, other) = (left.shape()?[ranks[0] - 1], right.shape()?[ranks[1].saturating_sub(2)]);
    require(depth == other || depth < 0 || other < 0, "the factors differ in the size of the summed axis")?;
    let is_single = left.widened().dtype == DType::F32;
    let equation = match ranks {
        [_, 1 | 2] => {
            let contracted = [vec![ranks[0] as i64 - 1], vec![0]];
            return dot(left, right, &Dot { contracted, ..Dot::default() }, left.dtype);
        }
        [2..=MAX_RANK, 2..=MAX_RANK] if is_single && depth != 0 => {
            let attrs = attrs!["adj_x" => false, "adj_y" => false, "asymmetric_quantize_inputs" => false];
            return left.e.build(&tfl::BATCH_MATMUL, &[left.widened(), right.widened()], attrs);
        }
        [1, _] => "j,...jk->...k",
        _ => "...ij,...jk->...ik",
    };
    einsum(equation, &[left, right], left.dtype)
}

/// `x` times the transpose of `weights`, which are `[outputs, inputs]`.
pub fn linear<'e>(x: Term<'e>, weights: Term<'e>) -> Match<Term<'e>> {
    let is_matrix = weights.rank()? == 2;
    let has_kernel = is_matrix && x.rank()? >= 2 && x.widened().dtype == DType::F32;
    if !has_kernel || weights.shape()?.iter().any(|&size| size <= 0) {
        return matmul(x, if is_matrix { weights.transpose(&[1, 0])? } else { weights });
    }
    let (e, x, weights) = (x.e, x.widened(), weights.widened());
    e.check()?;
    e.term(e.with_ir(|ir| {
        let operands = [x.value, weights.value, tfl::no_value(ir)];
        ir.build(&tfl::FULLY_CONNECTED, &operands, attrs!["keep_num_dims" => true])
    })?)
}
