//! Finding the ops whose rounding harms a quantized model's outputs, whichever tool made the model.

mod bench;
mod cause;
mod estimate;
mod groups;
mod harm;
mod rounding;
mod sweep;
mod twin;

pub use cause::{Cause, Distribution};
pub use estimate::{Loss, estimate_losses};
pub use harm::{Harm, Scope, harms, sharing_params};
