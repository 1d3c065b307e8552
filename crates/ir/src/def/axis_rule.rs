//! How an op maps the axes of its data to those of its results. With that, a pass can run it in another order of axes.

/// Unless a case says otherwise, the data is the first operand, and the results have its axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AxisRule {
    /// It needs its axes as they are.
    Fixed,
    /// All operands are data, and it treats no axis specially. Element-wise ops have this rule unasked.
    Any,
    /// The same, if all operands have one rank.
    AnyOfOneRank,
    /// It works along the axes that one operand lists.
    Along { data: usize, axes: usize },
    /// These operands have an entry for each axis.
    PerAxis(&'static [usize]),
    /// Its first `operands` are data, and it works on their last `axes`.
    Last { operands: usize, axes: usize },
    /// It drops the axes that its second operand lists, unless it has `keep_dims` set.
    Reduces,
    /// It joins all operands along its `axis`.
    Joins,
    /// It joins all operands along a new `axis`.
    Stacks,
    /// It has a result for each index of its `axis`, which they lack.
    Unstacks,
    /// The axes of its second operand take the place of its `axis`.
    Gathers,
    /// It splits and merges axes, and moves no element.
    Regroups,
}
