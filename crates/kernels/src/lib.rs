//! Numerics on slices. Internal to litesmith: no stable API.
//!
//! Callers check shapes: a kernel panics if a slice is too short. No result depends on the thread count.

pub mod binary;
pub mod blocks;
pub mod conv;
pub mod convert;
pub mod copy;
pub mod depthwise;
pub mod fixed_point;
pub mod gates;
pub mod integer;
pub mod matmul;
pub mod moments;
pub mod pool;
pub mod quantize;
pub mod reduce;
pub mod resize;
pub mod rounding;
mod simd;
pub mod statistics;
pub mod tables;
mod threads;
mod transpose;
pub mod unary;
pub mod window;

pub use simd::portably;

/// Bounds that a kernel puts on its results, as a fused activation does. NaN passes through.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clamp {
    pub min: f32,
    pub max: f32,
}

impl Clamp {
    pub const NONE: Self = Self { min: f32::NEG_INFINITY, max: f32::INFINITY };

    #[inline(always)]
    pub fn apply(self, x: f32) -> f32 {
        let x = if x < self.min { self.min } else { x };
        if x > self.max { self.max } else { x }
    }
}
