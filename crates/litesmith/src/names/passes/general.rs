//! The names of the passes that serve any dialect.

use litesmith_ir::passes as ir;

use crate::names::row::{NamedPass, Row};
use crate::source::SET_INPUT_SHAPES;

pub(super) fn all() -> Vec<NamedPass> {
    vec![
        Row::new("canonicalize", &ir::CANONICALIZE)
            .ignored(
                "test-convergence",
                true,
                "Accepted for scripts: rewrites that do not come to an end are always an error",
            )
            .into(),
        Row::new("cse", &ir::CSE).into(),
        Row::new("infer-shapes", &ir::INFER_SHAPES)
            .option("strict", |own| &mut own.strict, "Fail on an op whose operands do not suit it")
            .into(),
        Row::new("inline", &ir::INLINE)
            .followed_by("default-pipeline", "Passes to run afterwards, separated by commas")
            .into(),
        Row::new("keep-default-signature", &ir::KEEP_DEFAULT_SIGNATURE).into(),
        Row::new("merge-signatures", &ir::MERGE_SIGNATURES).into(),
        Row::new("set-input-shapes", &SET_INPUT_SHAPES)
            .option("shapes", |own| own, "As in image=1,224,224,3;mask=1,64")
            .into(),
        Row::new("symbol-dce", &ir::SYMBOL_DCE).into(),
        Row::new("tf-shape-inference", &ir::INFER_SHAPES)
            .option("strict", |own| &mut own.strict, "Fail on an op whose operands do not suit it")
            .into(),
    ]
}
