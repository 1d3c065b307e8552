//! The names of the serving passes.

use litesmith_serving as serving;

use crate::names::row::{NamedPass, Row};

pub(super) fn all() -> Vec<NamedPass> {
    vec![
        Row::new("lower-to-ifrt-restore-variable", &serving::LOWER_RESTORES)
            .option(
                "list-returned-tensors",
                |own| &mut own.lists_returned_tensors,
                "Add the empty `returned_tensor_names` that TensorFlow requires from 2.22 on",
            )
            .into(),
        Row::new("quant-cast-bf16-ops-to-f32", &serving::WIDEN_BF16).into(),
        Row::new("quant-convert-tpu-model-to-cpu", &serving::TO_CPU)
            .option("keep-batching", |own| &mut own.keeps_batching, "Leave each `tf.BatchFunction` as it is")
            .into(),
        Row::new("tf-device-cluster-outlining", &serving::OUTLINE_CLUSTERS).into(),
        Row::new("tf-device-constant-sinking", &serving::SINK_CONSTANTS).into(),
        Row::new("tf-executor-break-up-islands", &serving::BREAK_UP_ISLANDS).into(),
        Row::new("tf-executor-to-tfrt-pipeline", &serving::PIPELINE)
            .option(
                "enable-optimizer",
                |own| &mut own.optimizes,
                "Fuse kernels, drop unused loop values and decided branches, and inline what loops call",
            )
            .option(
                "decompose-resource-ops",
                |own| &mut own.decomposes_resource_ops,
                "Spell gathers and updates of variables as reads and assignments",
            )
            .include(|own| &mut own.saved_model, lower_saved_model())
            .include(|own| &mut own.lowering, to_tfrt())
            .into(),
        Row::new("tf-executor-tpu-v1-island-coarsening", &serving::MERGE_ISLANDS).into(),
        Row::new("tf-fused-kernel-matcher", &serving::FUSE_KERNELS).into(),
        Row::new("tf-identity-propagation", &serving::PROPAGATE).into(),
        Row::new("tf-launch-to-device-attribute", &serving::LAUNCH_TO_DEVICE).into(),
        Row::new("tf-replicate-invariant-op-hoisting", &serving::HOIST_COMPILATION).into(),
        Row::new("tf-replicate-to-island", &serving::REPLICATE_TO_ISLANDS).into(),
        Row::new("tf-replicated-clustering-bridge-v1", &serving::BRIDGE)
            .option(
                "local-tpu-cores",
                |own| &mut own.local_cores,
                "The TPU cores of the one host, for a module that does not list its devices in `tf.devices`",
            )
            .into(),
        Row::new("tf-resource-op-lifting", &serving::LIFT_RESOURCES).into(),
        to_tfrt().into(),
        Row::new("tf-tpu-cluster-formation", &serving::FORM_CLUSTERS).into(),
        Row::new("tf-tpu-rewrite", &serving::REWRITE)
            .option(
                "local-tpu-cores",
                |own| &mut own.local_cores,
                "The TPU cores of the one host, for a module that does not list its devices in `tf.devices`",
            )
            .option(
                "tpu-compile-metadata-debug",
                |own| &mut own.writes_text,
                "Write the metadata as text, to read it",
            )
            .into(),
        Row::new("tf-tpu-sharding-identification", &serving::IDENTIFY_SHARDING).into(),
        lower_saved_model().into(),
        Row::new("tfrt-reconfig-batch-op", &serving::RECONFIGURE)
            .count(
                "tfrt-min-num-batch-threads",
                0,
                |own| &mut own.min_threads,
                "Raise the number of threads to at least this",
            )
            .count(
                "tfrt-min-max-enqueued-batches",
                0,
                |own| &mut own.min_queue,
                "Raise the length of the queue to at least this",
            )
            .count("tfrt-num-batch-threads", 0, |own| &mut own.threads, "The number of threads")
            .count("tfrt-max-enqueued-batches", -1, |own| &mut own.queue, "The length of the queue")
            .count("tfrt-max-batch-size", 0, |own| &mut own.largest_batch, "The size of the largest batch")
            .count(
                "tfrt-batch-timeout-micros",
                0,
                |own| &mut own.timeout_micros,
                "How long a batch that is not full waits",
            )
            .option(
                "tfrt-allowed-batch-sizes",
                |own| &mut own.allowed_sizes,
                "The sizes that batches are padded to, ascending",
            )
            .option(
                "tfrt-batch-padding-policy",
                |own| &mut own.padding_policy,
                "PAD_UP, BATCH_DOWN or MINIMIZE_TPU_COST_PER_REQUEST",
            )
            .option(
                "tfrt-enable-large-batch-splitting",
                |own| &mut own.splits_requests,
                "Whether a request may be split between batches",
            )
            .count(
                "tfrt-batch-queue-global-prioritization-num-threads",
                0,
                |own| &mut own.shared_threads,
                "Merge requests of high and low priority into one queue, with this many threads",
            )
            .into(),
        Row::new("tf-tensor-device-copy", &serving::PROPAGATE).into(),
    ]
}

fn to_tfrt() -> Row<serving::ToTfrt> {
    Row::new("tf-to-tfrt", &serving::LOWER)
        .option(
            "tfrt-cost-threshold",
            |own| &mut own.cost_threshold,
            "The cost above which an op may get a thread of its own",
        )
        .option(
            "tfrt-merge-inter-dependent-streams",
            |own| &mut own.merges_streams,
            "Let the runtime merge sequences of ops that wait for each other",
        )
        .option(
            "enable-while-parallel-iterations",
            |own| &mut own.keeps_parallel_iterations,
            "Keep each loop's `parallel_iterations`, in place of 1",
        )
        .option(
            "target-gpu",
            |own| &mut own.uses_fallback_on_gpus,
            "Run ops on GPUs with fallback kernels too",
        )
        .ignored("target-tpurt", false, "Accepted for scripts: ops on TPUs always get fallback kernels")
        .ignored("tpu-use-core-selector", true, "Accepted for scripts: no op is given a TPU core")
}

fn lower_saved_model() -> Row<serving::LowerSavedModel> {
    Row::new("tfrt-lower-tf-savedmodel", &serving::LOWER_SAVED_MODEL)
        .option(
            "hoist-invariant-ops",
            |own| &mut own.hoists,
            "Move what is the same in every call into `_tfrt_resource_init`",
        )
        .negated(
            "fuse-get-resource-ops",
            |own| &mut own.fetches_singly,
            "Fetch a function's hoisted values with one op for each device",
        )
}
