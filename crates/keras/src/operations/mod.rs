//! Operations on tensors that stand between a model's layers: those of `keras.ops`, and in Keras 2 TensorFlow's.
//!
//! One function serves both, and knows each argument under the names that either gives it.

mod arithmetic;
mod image;
mod movement;
mod network;
mod reductions;
mod tensorflow;

use litesmith_lower::toolkit::term::Term;
use litesmith_tensor::DType;

pub use self::tensorflow::of_tensorflow;
use crate::layers::Definition;

/// By the name of its class in Keras 3.
pub fn definition(class: &str) -> Option<Definition> {
    let lists = [
        arithmetic::definition,
        image::definition,
        movement::definition,
        network::definition,
        reductions::definition,
    ];
    lists.into_iter().find_map(|find| find(class))
}

/// `terms` in the type that Keras computes with them in. Constants adapt to a tensor of the same kind.
pub fn promoted<'e>(terms: &[Term<'e>]) -> Vec<Term<'e>> {
    let priority = |term: &&Term| {
        let kind = u8::from(term.dtype != DType::Bool) + u8::from(term.dtype.is_float());
        (kind, term.data().is_none(), term.dtype.size())
    };
    let Some(widest) = terms.iter().max_by_key(priority).map(|term| term.dtype) else { return Vec::new() };
    let has_signed = terms.iter().any(|term| term.dtype.is_signed_integer() && term.data().is_none());
    let dtype = match widest {
        DType::F64 => DType::F32,
        DType::U8 | DType::U16 | DType::U32 if has_signed => DType::integer(16 * widest.size() as u32, true),
        _ => widest,
    };
    terms.iter().map(|term| term.cast(dtype)).collect()
}
