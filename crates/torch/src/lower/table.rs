//! The lowering for each function, whatever its overload.

use std::sync::LazyLock;

use litesmith_ir::rewrite::Match;
use litesmith_lower::toolkit::term::Term;
use rustc_hash::FxHashMap;

use super::call::Call;
use super::*;

pub type One = for<'e> fn(&Call<'e>) -> Match<Term<'e>>;
pub type Many = for<'e> fn(&Call<'e>) -> Match<Vec<Term<'e>>>;

#[derive(Clone, Copy)]
pub enum Lower {
    One(One),
    Many(Many),
}

pub struct Row {
    functions: &'static [&'static str],
    lower: Lower,
}

/// For functions with one result.
pub const fn one(functions: &'static [&'static str], lower: One) -> Row {
    Row { functions, lower: Lower::One(lower) }
}

/// For functions with any number of results. Those at the end may be left out, and must then be unused or empty.
pub const fn many(functions: &'static [&'static str], lower: Many) -> Row {
    Row { functions, lower: Lower::Many(lower) }
}

static FAMILIES: &[&[Row]] = &[
    activation::ROWS,
    arithmetic::ROWS,
    convolution::ROWS,
    creation::ROWS,
    diagonals::ROWS,
    fourier::ROWS,
    indexing::ROWS,
    joining::ROWS,
    linalg::ROWS,
    logic::ROWS,
    math::ROWS,
    normalization::ROWS,
    numbers::ROWS,
    ordering::ROWS,
    pooling::ROWS,
    products::ROWS,
    quantized::ROWS,
    recurrent::ROWS,
    reduction::ROWS,
    resampling::ROWS,
    series::ROWS,
    shape::ROWS,
    slicing::ROWS,
    writes::ROWS,
];

fn all() -> impl Iterator<Item = (&'static str, Lower)> {
    FAMILIES
        .iter()
        .copied()
        .flatten()
        .flat_map(|row| row.functions.iter().map(|&function| (function, row.lower)))
}

pub fn find(function: &str) -> Option<Lower> {
    static TABLE: LazyLock<FxHashMap<&str, Lower>> = LazyLock::new(|| all().collect());
    // `view_copy` and its like are the views, but for sharing their elements.
    TABLE.get(function).or_else(|| TABLE.get(function.strip_suffix("_copy")?)).copied()
}

/// The names of all functions that have a lowering, in order.
pub fn known_ops() -> Vec<&'static str> {
    let mut names: Vec<_> = all().map(|(function, _)| function).collect();
    names.sort_unstable();
    names
}

#[test]
fn no_function_has_two_lowerings() {
    let names = known_ops();
    let repeated: Vec<_> = names.windows(2).filter(|pair| pair[0] == pair[1]).collect();
    assert!(repeated.is_empty(), "{repeated:?}");
}
