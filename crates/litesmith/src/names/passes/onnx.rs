//! The names of the passes on ONNX's nodes.

use litesmith_onnx as onnx;

use crate::names::row::{NamedPass, Row};

pub(super) fn all() -> Vec<NamedPass> {
    vec![
        Row::new("tfl-legalize-onnx", &onnx::LEGALIZE_ONNX)
            .option("strict", |own| &mut own.strict, "Fail on each node that cannot be lowered")
            .into(),
        Row::new("onnx-match-named-sizes", &onnx::MATCH_NAMED_SIZES).into(),
    ]
}
