//! One row for each op, under upstream's names for ops, operands and attributes.

mod activation;
pub(crate) mod adapted;
mod arithmetic;
pub(crate) mod checks;
mod comparison;
mod constant;
mod control;
mod convolution;
mod custom;
mod fused;
mod indexing;
pub(crate) mod integer;
pub mod limits;
mod linear;
mod math;
mod prelude;
mod recurrent;
mod reduction;
mod search;
mod shape;
mod spatial;
mod stablehlo;
mod state;
mod stateful;

pub use activation::*;
pub use arithmetic::*;
pub use comparison::*;
pub use constant::*;
pub use control::*;
pub use convolution::*;
pub use custom::detected_classes;
pub use fused::{ACTIVATION, Fused};
pub use indexing::*;
pub use linear::*;
use litesmith_ir::OpDef;
pub use math::*;
pub use recurrent::*;
pub use reduction::*;
pub use search::*;
pub use shape::*;
pub use spatial::*;
pub use stablehlo::*;
pub use state::*;

pub(crate) static FAMILIES: &[&[&OpDef]] = &[
    activation::ROWS,
    arithmetic::ROWS,
    comparison::ROWS,
    constant::ROWS,
    control::ROWS,
    convolution::ROWS,
    indexing::ROWS,
    linear::ROWS,
    math::ROWS,
    recurrent::ROWS,
    reduction::ROWS,
    search::ROWS,
    shape::ROWS,
    spatial::ROWS,
    stablehlo::ROWS,
    state::ROWS,
];
