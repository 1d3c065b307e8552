//! Products and Fourier transforms.

use litesmith_ir::rewrite::{Match, OrMiss};
use litesmith_stablehlo::meaning;

use crate::toolkit::term::{Emitter, Term};
use crate::toolkit::{dot, fourier};

pub(super) fn dot<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let [left, right] = e.operands()?;
    dot::dot(left, right, &e.read(meaning::dot)?, e.result_dtype()?)
}

pub(super) fn fft<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    let ([input], fft) = (e.operands()?, e.read(meaning::fft)?);
    fourier::fft(input, fft.kind, &fft.lengths.or_skip()?)
}

pub(super) fn einsum<'e>(e: &'e Emitter<'e>) -> Match<Term<'e>> {
    crate::tf::products::contract(e, &e.read(|op| op.str("einsum_config").map(str::to_owned))?)
}
