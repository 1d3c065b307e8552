//! A node's attributes as the IR has them.

use litesmith_ir::{Attr, Result, error};
use litesmith_tensor::Tensor;

use crate::file::Weights;
use crate::file::proto::{Attribute, AttributeKind};

/// A unit for the kinds that no op of ours reads.
pub fn convert(attribute: &Attribute, weights: &mut Weights) -> Result<Attr> {
    Ok(match attribute.kind() {
        AttributeKind::Float => attribute.float.into(),
        AttributeKind::Int => attribute.int.into(),
        AttributeKind::String => Attr::Str(attribute.string.clone()),
        AttributeKind::Floats => Attr::array(attribute.floats.iter().copied()),
        AttributeKind::Ints => Attr::array(attribute.ints.iter().copied()),
        AttributeKind::Strings => Attr::array(attribute.strings.iter().cloned().map(Attr::Str)),
        AttributeKind::Tensor | AttributeKind::SparseTensor => constant(attribute, weights)?.into(),
        AttributeKind::Graph | AttributeKind::Undefined => Attr::Unit,
    })
}

/// The value of a `Constant` node that has this attribute.
pub fn constant(attribute: &Attribute, weights: &mut Weights) -> Result<Tensor> {
    match (attribute.kind(), &attribute.tensor, &attribute.sparse_tensor) {
        (AttributeKind::Tensor, Some(stored), _) => weights.dense(stored),
        (AttributeKind::SparseTensor, _, Some(stored)) => weights.sparse(stored),
        (AttributeKind::Float, ..) => Ok(Tensor::scalar(attribute.float)),
        (AttributeKind::Int, ..) => Ok(Tensor::scalar(attribute.int)),
        (AttributeKind::Floats, ..) => Ok(Tensor::vector(attribute.floats.clone())),
        (AttributeKind::Ints, ..) => Ok(Tensor::vector(attribute.ints.clone())),
        _ => Err(error!("its `{}` holds no numbers", attribute.name.escape_debug())),
    }
}
