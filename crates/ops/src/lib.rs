//! Shape inference and evaluation of the operations that dialects share. Internal to litesmith: no stable API.

pub mod control;
pub mod folding;
pub mod indexed;
pub mod movement;
mod numeric;
pub mod quantized;
pub mod recurrent;

pub use numeric::*;
