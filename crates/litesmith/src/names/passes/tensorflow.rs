//! The names of the passes on TensorFlow's ops.

use litesmith_lower::tf as from_tf;
use litesmith_tf::{executor, passes as tf};

use crate::names::row::{NamedPass, Row};

pub(super) fn all() -> Vec<NamedPass> {
    vec![
        Row::new("tf-calls-to-regions", &tf::CALLS_TO_REGIONS).into(),
        Row::new("tf-check-assertions", &tf::CHECK_ASSERTIONS).into(),
        Row::new("tf-decode-tensor-protos", &tf::DECODE_TENSOR_PROTOS).into(),
        Row::new("tf-drop-unread-variables", &from_tf::DROP_UNREAD_VARIABLES).into(),
        Row::new("tf-executor-graph-pruning", &executor::GRAPH_PRUNING).into(),
        Row::new("tf-executor-to-functional-conversion", &executor::TO_FUNCTIONAL).into(),
        Row::new("tf-expand-formulas", &tf::EXPAND_FORMULAS).into(),
        Row::new("tf-freeze-variables", &tf::FREEZE_VARIABLES)
            .negated(
                "strings",
                |own| &mut own.keeps_strings,
                "Also strings, which may be the paths of assets",
            )
            .into(),
        Row::new("tf-functional-control-flow-to-regions", &tf::CONTROL_FLOW_TO_REGIONS).into(),
        Row::new("tf-materialize-passthrough-op", &executor::MATERIALIZE_PASSTHROUGH).into(),
        Row::new("tf-refuse-augmentation", &from_tf::REFUSE_AUGMENTATION).into(),
        Row::new("tf-region-control-flow-to-functional", &tf::CONTROL_FLOW_TO_FUNCTIONS).into(),
        Row::new("tf-saved-model-freeze-global-tensors", &tf::FREEZE_GLOBAL_TENSORS).into(),
        Row::new("tf-simplify", &tf::SIMPLIFY).into(),
        Row::new("tf-split-grouped-gradients", &tf::SPLIT_GROUPED_GRADIENTS).into(),
        Row::new("tf-sum-broadcast-gradients", &tf::SUM_BROADCAST_GRADIENTS).into(),
        Row::new("tf-tensor-arrays-to-lists", &tf::ARRAYS_TO_LISTS).into(),
        Row::new("tf-to-quant", &from_tf::TO_QUANT).into(),
        Row::new("tf-unfreeze-constants", &tf::UNFREEZE_CONSTANTS)
            .option("least-bytes", |own| &mut own.min_bytes, "Smaller constants stay")
            .into(),
        Row::new("tf-unroll-loops", &tf::UNROLL_LOOPS).into(),
        Row::new("tfl-flatten-volumes", &litesmith_lower::volumes::FLATTEN_VOLUMES).into(),
        Row::new("tfl-guard-empty-tensors", &litesmith_lower::empties::GUARD_EMPTY_TENSORS).into(),
        Row::new("tfl-identify-dilated-conv", &from_tf::IDENTIFY_DILATED_CONV).into(),
        Row::new("tfl-insert-call-once-op", &from_tf::INSERT_CALL_ONCE).into(),
        Row::new("tfl-keep-custom-ops", &from_tf::KEEP_AS_CUSTOM_OPS).into(),
        Row::new("tfl-legalize-hashtables-tf", &from_tf::LEGALIZE_TABLES).into(),
        Row::new("tfl-legalize-tf", &from_tf::LEGALIZE)
            .ignored(
                "run-tfl-runtime-verification",
                true,
                "Has no effect: an op that LiteRT would reject is never made",
            )
            .into(),
        Row::new("tfl-legalize-tf-while", &from_tf::LEGALIZE_WHILE).into(),
        Row::new("tfl-legalize-variables-tf", &from_tf::LEGALIZE_VARIABLES).into(),
        Row::new("tfl-lower-static-tensor-list", &tf::LOWER_LISTS)
            .option(
                "allow-tensorlist-pass-through",
                |own| &mut own.lists_may_stay,
                "Leave a function's lists as they are, without an error, if the shape of one cannot be found",
            )
            .option(
                "default-to-single-batch",
                |own| &mut own.assumes_single_batch,
                "Take the first size of a list's items to be 1, where nothing says what it is",
            )
            .into(),
        Row::new("tfl-prepare-composite-funcs-tf", &from_tf::PREPARE_COMPOSITES)
            .option(
                "allow-custom-ops",
                |own| &mut own.allows_custom_ops,
                "Also make the custom ops that the stock runtime has no kernel for",
            )
            .option("strict", |own| &mut own.strict, "Fail where a placeholder cannot be replaced")
            .into(),
        Row::new("tfl-prepare-tf", &from_tf::PREPARE)
            .option(
                "use-fake-quant-num-bits",
                |own| &mut own.keeps_trained_levels,
                "Keep the trained number of levels, in place of all that their type has",
            )
            .into(),
        Row::new("tfl-raise-custom-ops", &from_tf::RAISE_CUSTOM_OPS)
            .option("test-raise-tf-targets", |own| &mut own.known_ops, "Known ops to wrap as well")
            .into(),
    ]
}
