//! Ops, types, attributes, MLIR text, verifier, rewriter, pass manager and evaluator. Internal to litesmith: no stable API.

mod attr;
pub mod bytecode;
mod dataflow;
pub mod def;
mod diagnostic;
pub mod dialects;
pub mod eval;
mod extent;
pub mod flatbuffer;
mod infer;
mod interrupt;
mod location;
mod module;
mod pass;
pub mod passes;
mod registry;
pub mod rewrite;
mod session;
mod signature;
pub mod text;
mod types;
pub mod verify;

pub use attr::{Attr, Attrs, Elements, Resource};
pub use dataflow::Dataflow;
pub use def::OpDef;
pub use diagnostic::{Diagnostic, Error, Result, Severity, nearest};
pub use infer::{Analysis, Dim, Dims, Fact, Facts, Meaning, infer_from_tensors};
pub use interrupt::Interrupt;
pub use location::{Location, LocationKind};
pub use module::{Block, Module, Op, OpRef, Origin, Place, Region, Use, Value, ValueMap};
pub use pass::{Config, DefaultPass, Holds, Pass, Pipeline, Step};
pub use registry::{Dialect, Registry};
pub use session::Session;
pub use signature::{Endpoint, INITIALIZER, Signature};
pub use types::{DYNAMIC, FloatKind, Signedness, Type, TypeKind};
