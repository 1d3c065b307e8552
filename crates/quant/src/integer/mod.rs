//! Integer activations. `prepare` marks every value with its scale while the ops still compute in float,
//! `fuse` turns ops between marks into integer ones, and `finish` drops the marks that are left over.

mod casts;
mod defaults;
mod finish;
mod fuse;
mod hybrid;
mod import;
mod inexact;
mod kernel_limits;
mod layers;
pub mod loops;
mod narrow_weights;
mod prepare;
mod propagate;
pub mod recurrent;
mod resize;
mod states;
mod stats;
mod sums;
mod tables;
mod trained;
mod variables;

pub use casts::CAST_TO_INTEGERS;
pub use defaults::{DEFAULT_QUANT, DefaultQuant};
pub use finish::{MODIFY_IO_NODES, ModifyIo, POST_QUANTIZE, PostQuantize, REMOVE_QDQ};
pub use fuse::{QUANTIZE_OPS, QuantizeOps};
pub use import::{IMPORT_STATS, ImportStats};
pub use inexact::{AVOID_INEXACT_KERNELS, AvoidInexactKernels};
pub(crate) use layers::LARGEST_BIAS;
pub use loops::mark_lstm_loops;
pub use narrow_weights::{WeightBits, narrowable_weights};
pub(crate) use prepare::gather_constants;
pub use prepare::{Marks, PREPARE_QUANTIZE, PrepareQuantize};
pub use trained::ADAPT_TRAINED_PARAMS;
pub(crate) use variables::variables;
pub use variables::{QUANTIZE_VARIABLES, QuantizeVariables};
