//! The words that rewrites are written in.

mod algebra;
mod axes;
mod building;
mod linear;
mod matching;
mod shapes;

pub use algebra::*;
pub use axes::*;
pub use building::*;
pub use linear::*;
pub use litesmith_ir::def::traits;
pub use litesmith_ir::rewrite::{Match, Miss, OrMiss, Rewrite, Rewriter, expect, require};
pub use litesmith_ir::{Attrs, DYNAMIC, Op, OpDef, Place, Type, Value, attrs, rewrites};
pub use litesmith_ops::Padding;
pub use litesmith_tensor::{DType, Tensor};
pub use matching::*;
pub use shapes::*;

pub use crate::ops::*;
