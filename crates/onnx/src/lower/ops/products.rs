//! Matrix products, and determinants.

use litesmith_lower::toolkit::einsum::einsum;
use litesmith_lower::toolkit::linalg::determinant;
use litesmith_lower::toolkit::matmul::{linear, matmul};

use super::prelude::*;

pub static OPERATORS: &[Operator] = &[
    one("MatMul", |n| multiply(n.x()?, n.term(1)?)),
    one("Gemm", gemm),
    one("Det", |n| Ok(determinant(n.x()?)?.cast(n.x()?.dtype))),
    one("Einsum", |n| {
        let equation = n.text("equation", "")?.replace(' ', "");
        Ok(einsum(&equation, &n.terms(0)?, n.x()?.dtype)?.cast(n.x()?.dtype))
    }),
    one("GroupedMatMul", |n| {
        let (x, groups) = (n.x()?, n.term(2)?);
        let ([_, _], [_, _], [_, _, _]) = (dims_of(x)?, dims_of(groups)?, dims_of(n.term(1)?)?);
        let chosen = n.term(1)?.gather(0, groups, 0)?;
        let equation = if n.flag("transB", false)? { "mk,msnk->msn" } else { "mk,mskn->msn" };
        let bias = n.optional(3)?.map(|bias| bias.gather(0, groups, 0)).transpose()?;
        Ok(plus(einsum(equation, &[x, chosen], x.dtype)?, bias))
    }),
];

/// A product with a matrix on the right is a dense layer, whatever axes the left has.
pub fn multiply<'e>(left: Term<'e>, right: Term<'e>) -> Match<Term<'e>> {
    let (&[.., depth], &[rows, _]) = (left.shape()?, right.shape()?) else {
        return Ok(matmul(left, right)?.cast(left.dtype));
    };
    require(depth == rows || depth < 0 || rows < 0, "the factors differ in the size of the summed axis")?;
    Ok(linear(left, right.transpose(&[1, 0])?)?.cast(left.dtype))
}

/// `x`, with its last two axes swapped if the node's attribute `flag` says so.
pub fn transposed_if<'e>(n: &Node<'e>, flag: &'static str, x: Term<'e>) -> Match<Term<'e>> {
    match x.rank()? {
        rank @ 2.. if n.flag(flag, false)? => x.move_axis(rank - 1, rank - 2),
        _ => n.flag(flag, false).map(|_| x),
    }
}

pub fn scaled(x: Term, factor: f64) -> Term {
    if factor == 1.0 { x } else { x * factor }
}

pub fn gemm<'e>(n: &Node<'e>) -> Match<Term<'e>> {
    let (left, right, beta) = (n.x()?, n.term(1)?, n.float("beta", 1.0)?);
    dims_of::<2>(right)?;
    let product = multiply(transposed_if(n, "transA", left)?, transposed_if(n, "transB", right)?)?;
    let addend = n.optional(2)?.filter(|_| beta != 0.0).map(|addend| scaled(addend, beta));
    Ok(plus(scaled(product, n.float("alpha", 1.0)?), addend))
}
