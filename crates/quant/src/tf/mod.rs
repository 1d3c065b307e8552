//! Quantizing TensorFlow's ops so that they stay TensorFlow's: integer layers for XLA, and narrow weights.

mod bfloat16;
mod integer;
mod lift;
mod padding;
mod prepare;
mod product;
mod programs;
mod spot;
mod units;
mod weights;

pub use bfloat16::LAYERS_TO_BFLOAT16;
pub use integer::{QUANTIZE_COMPOSITES, QuantizeComposites};
pub use lift::{LIFT_SPOTS, LiftSpots};
pub use prepare::PREPARE_LIFTING;
pub use programs::HOIST_WEIGHTS;
pub(crate) use spot::takes_weights;
pub(crate) use spot::{WeightsLayout, weights_layout};
pub use units::{ADD_UNIT_LOCATIONS, node_and_function};
pub use weights::{QUANTIZE_WEIGHTS, QuantizeWeights};
pub(crate) use weights::{choose_integers, weights_params};
