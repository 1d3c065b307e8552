//! How a graph's nodes are held in a module.
//!
//! An op is named `onnx.Conv`, or `onnx.com.microsoft.Attention` outside the standard's domain, and has the node's
//! attributes. An input that is left out is a value of type `none`. The graphs of `If`, `Loop` and the like are regions.

use litesmith_ir::def::{Effect, traits};
use litesmith_ir::{Dialect, OpDef, Type, rows};

rows! {
    /// Ends a region.
    YIELD = OpDef::new("onnx.Yield").takes_any().traits(traits::TERMINATOR);
}

pub static ONNX: Dialect = Dialect { is_open: true, ..Dialect::new("onnx", &[ROWS]) };

pub const NEWEST_OPSET: i64 = 29;

/// On an op: the standard's opset that holds where the node is.
pub const OPSET: &str = "onnx.opset";
/// On an op: the width of its integers, where a byte holds fewer bits.
pub const BITS: &str = "onnx.bits";
/// On a function: for each input, the name of each of its sizes that has one.
pub const SIZE_NAMES: &str = "onnx.size_names";
/// On the module: the bits in which the file holds the weights of layers with float activations.
pub const WEIGHT_BITS: &str = "onnx.weight_bits";

/// The type of a result that the file does not declare.
pub fn unknown_type() -> Type {
    Type::dialect("onnx.unknown", Vec::new())
}

/// `operator` is as [`operator_of`] gives it.
pub fn op_def(operator: &str) -> &'static OpDef {
    OpDef::unregistered_with(&format!("{}.{operator}", ONNX.name), Effect::Pure)
}

/// The type of the node that an op stands for, after its domain unless that is the standard's.
pub fn operator_of(def: &OpDef) -> Option<&'static str> {
    def.name.strip_prefix("onnx.").filter(|_| def != &YIELD)
}
