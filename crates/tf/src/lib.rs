//! The tf dialect, its passes and TensorFlow's file formats. Internal to litesmith: no stable API.

pub mod checkpoint;
pub mod dialects;
pub mod executor;
pub mod export;
pub mod graph_def;
pub mod import;
pub mod ops;
pub mod passes;
pub mod proto;
pub mod saved_model;
pub mod schema;

use litesmith_ir::Dialect;

pub static DIALECTS: &[&Dialect] = &[
    &ops::DIALECT,
    &dialects::tf_type::DIALECT,
    &dialects::executor::DIALECT,
    &dialects::device::DIALECT,
    &dialects::saved_model::DIALECT,
];
