//! The lowering for each operator, whatever its version.

use std::sync::LazyLock;

use litesmith_ir::rewrite::Match;
use litesmith_lower::toolkit::term::Term;
use rustc_hash::FxHashMap;

use super::node::Node;
use super::ops::FAMILIES;
use super::walk::Item;

pub type One = for<'e> fn(&Node<'e>) -> Match<Term<'e>>;
pub type Many = for<'e> fn(&Node<'e>) -> Match<Vec<Term<'e>>>;
pub type Items = for<'e> fn(&Node<'e>) -> Match<Vec<Item>>;

#[derive(Clone, Copy)]
pub enum Lower {
    One(One),
    Many(Many),
    Items(Items),
}

pub struct Operator {
    name: &'static str,
    lower: Lower,
}

/// For an operator that gives one tensor.
pub const fn one(name: &'static str, lower: One) -> Operator {
    Operator { name, lower: Lower::One(lower) }
}

/// For an operator that gives any number of tensors. Those at the end may be left out, and must then be unused.
pub const fn many(name: &'static str, lower: Many) -> Operator {
    Operator { name, lower: Lower::Many(lower) }
}

/// For an operator that may give sequences.
pub const fn items(name: &'static str, lower: Items) -> Operator {
    Operator { name, lower: Lower::Items(lower) }
}

impl Lower {
    pub fn run(self, node: &Node) -> Match<Vec<Item>> {
        match self {
            Self::One(lower) => Ok(vec![lower(node)?.into()]),
            Self::Many(lower) => Ok(lower(node)?.into_iter().map(Item::from).collect()),
            Self::Items(lower) => lower(node),
        }
    }
}

fn all() -> impl Iterator<Item = &'static Operator> {
    FAMILIES.iter().copied().flatten()
}

pub fn find(operator: &str) -> Option<Lower> {
    static TABLE: LazyLock<FxHashMap<&str, Lower>> =
        LazyLock::new(|| all().map(|own| (own.name, own.lower)).collect());
    TABLE.get(operator).copied()
}

/// The names of all operators that convert, in order.
pub fn known_ops() -> Vec<&'static str> {
    let mut names: Vec<_> = all().map(|operator| operator.name).chain(["Constant"]).collect();
    names.sort_unstable();
    names
}

#[test]
fn no_operator_has_two_lowerings() {
    let names = known_ops();
    let repeated: Vec<_> = names.windows(2).filter(|pair| pair[0] == pair[1]).collect();
    assert!(repeated.is_empty(), "{repeated:?}");
}
