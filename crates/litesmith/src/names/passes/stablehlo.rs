//! The names of the passes on StableHLO.

use litesmith_lower::stablehlo as from_hlo;
use litesmith_stablehlo::passes as hlo;

use crate::names::row::{NamedPass, Row};

pub(super) fn all() -> Vec<NamedPass> {
    vec![
        Row::new("composite-lowering", &from_hlo::LOWER_COMPOSITES).into(),
        Row::new("constant-fold-broadcast-pass", &hlo::FOLD_BROADCASTS).into(),
        Row::new("drop-shape-assertions", &hlo::DROP_SHAPE_ASSERTIONS).into(),
        Row::new("fuse-mhlo-convolution-pass", &hlo::FUSE_MHLO_CONVOLUTION).into(),
        Row::new("hlo-legalize-to-stablehlo", &hlo::FROM_MHLO).into(),
        Row::new("stablehlo-absorb-transposes", &hlo::ABSORB_TRANSPOSES).into(),
        Row::new("stablehlo-custom-call-legalize-composite", &hlo::COMPOSITES_FROM_CALLS).into(),
        Row::new("stablehlo-expose-grids", &from_hlo::EXPOSE_PARAMS).into(),
        Row::new("stablehlo-flatten-tuples", &hlo::FLATTEN_TUPLES).into(),
        Row::new("stablehlo-fuse-convolution", &hlo::FUSE_CONVOLUTION).into(),
        Row::new("stablehlo-legalize-quant-to-math", &hlo::UNPACK_QUANTIZED_TYPES).into(),
        Row::new("stablehlo-legalize-to-hlo", &hlo::TO_MHLO).into(),
        Row::new("stablehlo-prepare-lifting", &hlo::PREPARE_LIFTING).into(),
        Row::new("stablehlo-raise-calls", &hlo::RAISE_CALLS).into(),
        Row::new("stablehlo-unfuse-batch-norm", &hlo::UNFUSE_BATCH_NORM).into(),
        Row::new("tf-stablehlo-convert-func-to-bfloat16", &hlo::TO_BFLOAT16)
            .option("keep-signatures", |own| &mut own.keeps_signatures, "Let public functions take and give what they did, by converting at their edges")
            .into(),
        Row::new("tf-stablehlo-xla-call-module-to-call", &hlo::CALL_LIFTED_FUNCTIONS).into(),
        Row::new("tf-xla-call-module-deserialization", &hlo::OPEN_PROGRAMS).into(),
        Row::new("tf-xla-call-module-serialization", &hlo::CLOSE_PROGRAMS).into(),
        Row::new("tf-xla-call-module-to-stablehlo", &hlo::INLINE_CALL_MODULES).into(),
        Row::new("tfl-builtins-to-stablehlo", &from_hlo::FROM_BUILTINS).into(),
        Row::new("tfl-legalize-hlo", &from_hlo::LEGALIZE_HLO)
            .option("strict", |own| &mut own.strict, "Fail on each op that is left")
            .option("nan", |own| &mut own.nan, "exact: keep NaN through maxima and searches; kernel: leave it to LiteRT; drop: do not fill with it")
            .into(),
        Row::new("tfl-legalize-random", &from_hlo::LEGALIZE_RANDOM)
            .option("builtin", |own| &mut own.uses_builtins, "Use builtin ops rather than custom ones")
            .into(),
        Row::new("transpose-commute-ops", &hlo::COMMUTE_TRANSPOSES).into(),
        Row::new("uniform-quantized-stablehlo-to-tfl", &from_hlo::LOWER_QUANTIZED).into(),
        Row::new("tfl-legalize-chlo", &from_hlo::LEGALIZE_HLO)
            .option("strict", |own| &mut own.strict, "Fail on each op that is left")
            .option("nan", |own| &mut own.nan, "exact: keep NaN through maxima and searches; kernel: leave it to LiteRT; drop: do not fill with it")
            .into(),
    ]
}
