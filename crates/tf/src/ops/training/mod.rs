//! The ops of a training step: gradients, and the updates of variables.

pub(super) mod activations;
pub(super) mod batch_norm;
pub(super) mod layers;
pub(super) mod optimizers;
pub(super) mod shapes;
pub(super) mod updates;

pub use layers::*;
pub use shapes::*;
