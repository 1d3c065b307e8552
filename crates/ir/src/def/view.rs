//! Typed views: an op's operands and attributes as the fields of a struct.

use crate::{OpRef, Result};

/// Implemented by [`views!`](crate::views).
pub trait View: Sized {
    /// `None` for an op of another kind, or one that breaks its definition.
    fn of(op: OpRef) -> Option<Self>;
}

/// The type of a view's field that holds an attribute. One that is left out takes its default.
pub trait FromAttr: Sized {
    fn from_attr(op: OpRef, name: &str) -> Result<Self>;
}

impl FromAttr for bool {
    fn from_attr(op: OpRef, name: &str) -> Result<Self> {
        op.bool(name)
    }
}

impl FromAttr for i64 {
    fn from_attr(op: OpRef, name: &str) -> Result<Self> {
        op.int(name)
    }
}

impl FromAttr for f64 {
    fn from_attr(op: OpRef, name: &str) -> Result<Self> {
        op.float(name)
    }
}

/// Declares a struct for ops that have the same first operands, and these attributes by name.
///
/// ```text
/// views! {
///     ReduceOp for [SUM, MEAN] (input, axes) { keep_dims: bool }
/// }
/// ```
#[macro_export]
macro_rules! views {
    ($($(#[$doc:meta])* $view:ident for [$($def:path),+] ($($operand:ident),*) { $($attr:ident: $ty:ty),* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $view {
            $(pub $operand: $crate::Value,)*
            $(pub $attr: $ty,)*
        }

        impl $crate::def::View for $view {
            fn of(op: $crate::OpRef) -> Option<Self> {
                if ![$(&$def),+].contains(&op.def()) {
                    return None;
                }
                $(debug_assert!(op.def().attr(stringify!($attr)).is_some(), "the op has no such attribute");)*
                let &[$($operand),*] = op.operands().first_chunk()?;
                Some(Self {
                    $($operand,)*
                    $($attr: $crate::def::FromAttr::from_attr(op, stringify!($attr)).ok()?,)*
                })
            }
        }
    )*};
}
