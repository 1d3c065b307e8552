//! Running a model on samples, and what is learnt from it.

mod file;
mod identity;
mod observe;
mod plan;
mod ranges;
mod regions;
mod statistics;

pub use file::Provenance;
pub(crate) use observe::activations;
pub use observe::{Calibrator, Detail, has_state};
pub use plan::computes_in_float;
pub use plan::{PLAN_PRECISION, PlanPrecision};
pub use ranges::{CHOOSE_RANGES, ChooseRanges};
pub(crate) use ranges::{HEADROOM, range_of_bytes};
pub use statistics::Statistics;
pub(crate) use statistics::{Activation, Inputs};
