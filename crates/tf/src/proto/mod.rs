//! The parts of TensorFlow's protocol buffers that we use. Other fields are skipped.

mod checkpoint;
mod fields;
mod graph;
mod print;
mod saved_model;
mod schema;
pub mod text;
mod xla;

pub use checkpoint::*;
pub use fields::{data_type, data_type_name};
pub use graph::*;
use litesmith_ir::{Result, error};
use litesmith_tensor::Bytes;
pub use print::graph_to_text;
pub use saved_model::*;
pub use schema::Schema;
pub use xla::*;

/// Fields of type `Bytes` stay slices of `bytes`. `what` names the message in errors.
pub fn decode<M: prost::Message + Default>(bytes: Bytes, what: &str) -> Result<M> {
    M::decode(bytes).map_err(|cause| error!("{what} is damaged or cut short").note(cause))
}
