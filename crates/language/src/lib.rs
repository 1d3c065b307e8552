//! Turns Hugging Face language models into `.litertlm` files. Internal to litesmith: no stable API.
//!
//! The folders depend one way: `checkpoint` reads the files, `model` says what they mean, `graph` builds the ops,
//! and `quantize` chooses the weights. `container` and `chat` make the file that LiteRT-LM loads.

pub mod chat;
pub mod checkpoint;
pub mod container;
mod frontend;
mod generate;
pub mod graph;
pub mod model;
pub mod quantize;
mod weights;

pub use frontend::{HuggingFace, LitertLm};
pub use generate::generate;
pub use weights::{Format, Weights};
