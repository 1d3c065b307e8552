//! The operators, by family. Each translates its attributes for the toolkit.

mod activation;
mod attention;
mod control;
mod convolution;
mod creation;
mod detection;
mod elementwise;
mod fused;
mod indexing;
mod linear_attention;
mod normalization;
mod ordering;
mod pooling;
mod products;
pub mod quantized;
mod recurrent;
mod reduction;
mod repeat;
mod resize;
mod sampling;
mod sequences;
mod shape;
mod signal;
mod slicing;
mod window;

use super::table::Operator;

pub static FAMILIES: &[&[Operator]] = &[
    activation::OPERATORS,
    attention::OPERATORS,
    control::OPERATORS,
    convolution::OPERATORS,
    creation::OPERATORS,
    detection::OPERATORS,
    elementwise::OPERATORS,
    fused::OPERATORS,
    indexing::OPERATORS,
    linear_attention::OPERATORS,
    normalization::OPERATORS,
    ordering::OPERATORS,
    pooling::OPERATORS,
    products::OPERATORS,
    quantized::OPERATORS,
    recurrent::OPERATORS,
    reduction::OPERATORS,
    resize::OPERATORS,
    sampling::OPERATORS,
    sequences::OPERATORS,
    shape::OPERATORS,
    signal::OPERATORS,
    slicing::OPERATORS,
];

/// What every family uses.
mod prelude {
    pub use litesmith_ir::rewrite::{Match, OrMiss, require};
    pub use litesmith_lower::toolkit::term::{Size, Term, product, sizes};
    pub use litesmith_tensor::{DType, Tensor};
    pub use litesmith_tfl::ops as tfl;

    pub use crate::lower::node::{Node, axes_among, axis_among};
    pub use crate::lower::table::{Operator, items, many, one};
    pub use crate::lower::walk::Item;

    /// `x` plus `addend`, if there is one.
    pub fn plus<'e>(x: Term<'e>, addend: Option<Term<'e>>) -> Term<'e> {
        addend.map_or(x, |addend| x + addend)
    }

    /// The sizes of `x`, which has to have `N` axes.
    pub fn dims_of<const N: usize>(x: Term) -> Match<[Size; N]> {
        x.dims()?.try_into().ok().or_miss("an input has the wrong number of axes")
    }
}
