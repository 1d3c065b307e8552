//! Dense layers, matrix products and attention.

use litesmith_ir::rewrite::{Match, OrMiss, require};
use litesmith_lower::toolkit::attention::Attention;
use litesmith_lower::toolkit::dot::dot;
use litesmith_lower::toolkit::einsum::einsum;
use litesmith_lower::toolkit::matmul::{linear, matmul};
use litesmith_lower::toolkit::slicing::roll;
use litesmith_lower::toolkit::term::{Size, Term};
use litesmith_ops::Dot;
use litesmith_tfl::ops as tfl;

use super::TRAINING_MODE;
use super::arithmetic::scaled;
use super::call::{Call, axes_of};
use super::table::{Row, one};

pub static ROWS: &[Row] = &[
    one(&["linear"], |c| with_bias(c, linear(c.input()?, c.term("weight")?)?)),
    one(&["bilinear"], |c| {
        let factors = [c.term("input1")?, c.term("weight")?, c.term("input2")?];
        with_bias(c, einsum("...i,oij,...j->...o", &factors, c.dtype()?)?)
    }),
    one(&["matmul", "linalg_matmul", "mm", "bmm", "mv", "dot", "vdot"], |c| {
        matmul(c.input()?, c.term(c.either(&["other", "mat2", "vec", "tensor"]))?)
    }),
    one(&["addmm"], |c| added(c, matmul(c.term("mat1")?, c.term("mat2")?)?)),
    one(&["addmv"], |c| added(c, matmul(c.term("mat")?, c.term("vec")?)?)),
    one(&["addr"], |c| added(c, outer(c.term("vec1")?, c.term("vec2")?)?)),
    one(&["baddbmm"], |c| added(c, matmul(c.term("batch1")?, c.term("batch2")?)?)),
    one(&["addbmm"], |c| added(c, matmul(c.term("batch1")?, c.term("batch2")?)?.reduce(&tfl::SUM, &[0])?)),
    one(&["outer", "ger"], |c| outer(c.input()?, c.term("vec2")?)),
    one(&["inner"], |c| match (c.input()?, c.term("other")?) {
        (a, b) if a.rank()? == 0 || b.rank()? == 0 => Ok(a * b),
        (a, b) => contract(a, b, &[-1], &[-1]),
    }),
    one(&["tensordot"], |c| {
        contract(c.input()?, c.term("other")?, &c.ints("dims_self")?, &c.ints("dims_other")?)
    }),
    one(&["einsum"], |c| einsum(c.text("equation", "")?, &c.terms("tensors")?, c.dtype()?)),
    one(&["kron"], kronecker),
    one(&["cross", "linalg_cross"], cross),
    one(&["scaled_dot_product_attention", "_scaled_dot_product_flash_attention_for_cpu"], |c| {
        require(c.float("dropout_p", 0.0)? == 0.0, TRAINING_MODE)?;
        // The shapes say whether heads are shared.
        c.ignore(&["enable_gqa"]);
        let attention = Attention {
            query: c.term("query")?,
            key: c.term("key")?,
            value: c.term("value")?,
            mask: c.maybe_tensor("attn_mask")?,
            is_causal: c.flag("is_causal", false)?,
            scale: c.maybe_float("scale")?,
        };
        attention.emit()
    }),
];

pub fn with_bias<'e>(c: &Call<'e>, x: Term<'e>) -> Match<Term<'e>> {
    Ok(c.maybe_term("bias")?.map_or(x, |bias| x + bias))
}

/// `beta * self + alpha * product`, where a `beta` of zero also drops NaN.
fn added<'e>(c: &Call<'e>, product: Term<'e>) -> Match<Term<'e>> {
    let (addend, product) = (c.input()?, scaled(c, product.cast(c.dtype()?), "alpha")?);
    Ok(if c.known("beta") == Some(0.0) { product } else { product + scaled(c, addend, "beta")? })
}

fn outer<'e>(a: Term<'e>, b: Term<'e>) -> Match<Term<'e>> {
    Ok(a.flatten()?.with_axis(1)? * b)
}

fn contract<'e>(mut a: Term<'e>, mut b: Term<'e>, of_a: &[i64], of_b: &[i64]) -> Match<Term<'e>> {
    let (of_a, of_b) = (axes_of(of_a, a.rank()?)?, axes_of(of_b, b.rank()?)?);
    require(of_a.len() == of_b.len(), "it sums over different numbers of axes")?;
    // An axis of size 1 broadcasts against its partner.
    for (&left, &right) in of_a.iter().zip(&of_b) {
        match (a.dim(left)?.is(1), b.dim(right)?.is(1)) {
            (true, false) => b = b.reduce_over(&tfl::SUM, &[right], true)?,
            (false, true) => a = a.reduce_over(&tfl::SUM, &[left], true)?,
            _ => {}
        }
    }
    let contracted = [of_a, of_b].map(|axes| axes.into_iter().map(|axis| axis as i64).collect());
    dot(a, b, &Dot { contracted, ..Dot::default() }, a.dtype)
}

fn kronecker<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (a, b) = (c.input()?, c.term("other")?);
    let rank = a.rank()?.max(b.rank()?);
    let (a, b) = (a.with_rank(rank)?, b.with_rank(rank)?);
    let interleaved =
        |x: Term<'e>, first: usize| x.spread(&Vec::from_iter((first..2 * rank).step_by(2)), 2 * rank);
    let dims: Vec<Size> = a.dims()?.into_iter().zip(b.dims()?).map(|(outer, inner)| outer * inner).collect();
    (interleaved(a, 0)? * interleaved(b, 1)?).reshape(&dims)
}

fn cross<'e>(c: &Call<'e>) -> Match<Term<'e>> {
    let (a, b) = (c.input()?, c.term("other")?);
    let axis = match c.function() {
        "cross" if !c.has("dim") => a.shape()?.iter().position(|&size| size == 3).or_skip()?,
        _ => c.along(-1)?.1,
    };
    let next = |x: Term<'e>| roll(x, axis, Size::Known(-1));
    next(a * next(b)? - next(a)? * b)
}
