//! The names of the passes on PyTorch's ops.

use litesmith_torch as torch;

use crate::names::row::{NamedPass, Row};

pub(super) fn all() -> Vec<NamedPass> {
    vec![
        Row::new("tfl-legalize-aten", &torch::LEGALIZE_ATEN)
            .option("strict", |own| &mut own.strict, "Fail on each op that is left")
            .into(),
        Row::new("torch-check-input-sizes", &torch::CHECK_INPUT_SIZES).into(),
    ]
}
