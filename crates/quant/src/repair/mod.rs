//! Repairs that win back accuracy and cost little or nothing when the model runs. They work from statistics alone.

mod channels;
mod equalize;
mod float_ops;
mod inputs;
mod pooling;
mod rounding;
mod sensitivity;
mod standardize;

pub use equalize::EQUALIZE_CHANNELS;
pub use float_ops::{FloatRepair, SCALE_WIDE_COLUMNS};
pub use inputs::{EQUALIZE_INPUTS, EqualizeInputs};
pub use pooling::USE_MEAN;
pub use rounding::{CORRECT_BIASES, ROUND_WEIGHTS};
pub(crate) use sensitivity::Sensitivity;
pub(crate) use standardize::{rounding_noise, weight_noise};
