//! Layers and functions as tfl ops, in no dialect's terms. A front end only translates its attributes into these.

pub mod conv;
pub mod dot;
pub mod fourier;
pub mod general_conv;
pub mod layout;
pub mod norm;
pub mod pool;
pub mod recurrent;
pub mod resize;
pub mod running;
pub mod scalar;
pub mod scatter;
pub mod term;
pub mod window;
