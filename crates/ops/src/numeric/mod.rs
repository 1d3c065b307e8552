//! Arithmetic, reductions and the layers of neural networks.

mod binary;
mod cast;
mod compare;
mod contraction;
mod conv;
mod einsum;
mod fake_quant;
mod fft;
mod floor_div;
mod fully_connected;
mod lanes;
mod matmul;
mod normalize;
mod pool;
mod prepared;
mod rank;
mod reduce;
mod resize;
mod scalar;
pub(crate) mod support;
#[cfg(test)]
mod tests;
mod transposed_conv;
mod unary;
mod window;

pub use binary::{BiasAdd, Binary, BinaryFn, Clip};
pub use cast::Cast;
pub use compare::{Compare, Relation};
pub use contraction::{Contraction, Label};
pub use conv::Conv;
pub use einsum::Einsum;
pub use fake_quant::{FakeQuant, QuantizeAndDequantize};
pub use fft::{Fft, FftKind};
pub use floor_div::WideFloorDiv;
pub use fully_connected::FullyConnected;
pub use matmul::{Dot, MatMul};
pub use normalize::{BatchNorm, L2Normalize, LocalResponseNorm, Softmax};
pub use pool::{Pool, PoolFn};
pub use prepared::Prepared;
pub use rank::{ArgReduce, TopK};
pub use reduce::{Cumulative, Reduce, ReduceFn};
pub use resize::{Interpolation, Resize};
pub use support::{axis_index, cast, reserve};
pub use transposed_conv::TransposedConv;
pub use unary::{Activation, Unary};
pub use window::{Layout, Padding, Window};
