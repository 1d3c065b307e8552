//! Which ops write to their first argument, and which give a view of it.

use crate::file::schema::{Argument, Node, TensorMeta};

#[rustfmt::skip]
const VIEWS: &[&str] = &[
    "_conj", "_reshape_alias", "adjoint", "alias", "as_strided", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_to",
    "chunk", "conj", "detach", "diagonal", "dsplit", "expand", "expand_as", "hsplit", "imag", "lift_fresh", "linalg_diagonal",
    "matrix_H", "mH", "moveaxis", "movedim", "mT", "narrow", "numpy_T", "permute", "positive", "real", "requires_grad",
    "resolve_conj", "resolve_neg", "select", "slice", "split", "split_with_sizes", "squeeze", "swapaxes", "swapdims", "t",
    "tensor_split", "transpose", "unbind", "unflatten", "unfold", "unsafe_chunk", "unsafe_split", "unsafe_split_with_sizes",
    "unsqueeze", "view", "view_as", "view_as_complex", "view_as_real", "vsplit",
];
/// Each result is a view of the tensor at the same place in their list.
const VIEWS_OF_EACH: &[&str] = &["atleast_1d", "atleast_2d", "atleast_3d", "broadcast_tensors", "meshgrid"];
/// They copy where the strides allow no view.
const RESHAPES: &[&str] = &["flatten", "reshape", "reshape_as"];
/// They give their argument back where there is nothing to change, as a dropout does in inference.
const CONVERSIONS: &[&str] =
    &["alpha_dropout", "contiguous", "dropout", "feature_alpha_dropout", "feature_dropout", "to", "type_as"];

/// The function that computes what `function` writes to its first argument, if it is an in-place one.
pub fn pure_form(function: &str) -> Option<String> {
    match function.strip_prefix("__i").and_then(|name| name.strip_suffix("__")) {
        Some(operator) => Some(format!("__{operator}__")),
        None => function.strip_suffix('_').filter(|name| !name.ends_with('_')).map(str::to_owned),
    }
}

/// In its in-place form, such an op changes its argument's shape and none of its elements.
pub fn is_always_view(function: &str) -> bool {
    VIEWS.contains(&function)
}

pub fn views_each_operand(function: &str, node: &Node) -> bool {
    VIEWS_OF_EACH.contains(&function)
        && matches!(node.inputs.first().map(|first| &first.arg), Some(Argument::Tensors(_)))
}

pub fn is_view(function: &str, node: &Node, input: &TensorMeta, result: &TensorMeta) -> bool {
    let copies =
        node.inputs.iter().any(|given| given.name == "copy" && matches!(given.arg, Argument::Bool(true)));
    match function {
        // A copy is contiguous, and a view is so only if its input is.
        _ if RESHAPES.contains(&function) => input.is_contiguous() || !result.is_contiguous(),
        _ if CONVERSIONS.contains(&function) => !copies && input.is_stored_like(result),
        "ravel" => input.is_contiguous(),
        _ => is_always_view(function),
    }
}
