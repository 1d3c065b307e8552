//! Lowering of tf and StableHLO to tfl. Internal to litesmith: no stable API.

mod control;
mod fourier;
pub mod frontend;
mod linear;
mod running;
mod scalar;
pub mod stablehlo;
mod term;
pub mod tf;
