//! Running on a CPU what was exported for TPUs.

mod widen;

use litesmith_ir::rewrite::{Driver, Match, OrMiss, Rewrite, Rewriter, expect, require};
use litesmith_ir::{Config, Error, Module, Op, Pass, Pipeline, Result, Session, rewrites};
use litesmith_tf::dialects::device::{
    CLUSTER, CLUSTER_FUNC, LAUNCH, REPLICATE, interleave, replica_operands,
};
use litesmith_tf::ops::*;
pub use widen::WIDEN_BF16;

use crate::identities::forward_identity;
use crate::tpu::{FORM_CLUSTERS, MERGE_ISLANDS, clear_marks, copy_replica};
use crate::walk::{all_of, body_of, device_of, dissolve};

/// They prepare the hardware, and do nothing for the model.
const SETUP: [&str; 2] = ["tf.ConfigureDistributedTPU", "tf.ShutdownDistributedTPU"];
/// Parts of the names of ops that have no kernel for a CPU.
const ONLY_ON_TPUS: [&str; 6] =
    ["TPU", "Infeed", "Outfeed", "CrossReplicaSum", "CollectivePermute", "tf.AllToAll"];

pub static TO_CPU: Pass<ToCpu> = Pass {
    rewrites: &[REWRITES],
    ..Pass::new("Rewrite a model that was exported for TPUs to run on a CPU", to_cpu)
};

#[derive(Clone, Default)]
pub struct ToCpu {
    pub keeps_batching: bool,
}

static REWRITES: &[Rewrite] = rewrites![
    drop_tpu_edge: [TPU_REPLICATED_INPUT, TPU_REPLICATED_OUTPUT, XLA_SHARDING],
    drop_partitioning: [TPU_PARTITIONED_INPUT_V2, TPU_PARTITIONED_OUTPUT_V2],
    assume_compiled: [TPU_COMPILATION_RESULT],
    select_first_core: [TPU_ORDINAL_SELECTOR],
    forward_identity: [IDENTITY],
    cancel_transposes: [TRANSPOSE],
];

/// Whether the module holds a computation for a TPU.
pub fn is_for_tpu(module: &Module) -> bool {
    let signs =
        [&TPU_REPLICATE_METADATA, &TPU_REPLICATED_INPUT, &TPU_REPLICATED_OUTPUT, &TPU_PARTITIONED_CALL];
    module.all_ops().into_iter().any(|op| signs.contains(&module.def(op)))
}

fn to_cpu(module: &mut Module, config: &Config<ToCpu>, session: &mut Session) -> Result<()> {
    let is_single = |op| module.op(op).int("num_replicas").is_ok_and(|replicas| replicas == 1);
    let has_one_replica = all_of(module, &TPU_REPLICATE_METADATA).into_iter().all(is_single)
        && all_of(module, &REPLICATE).is_empty();
    if !has_one_replica {
        Pipeline::of(&[&MERGE_ISLANDS, &FORM_CLUSTERS]).run(module, session)?;
        all_of(module, &REPLICATE)
            .into_iter()
            .rev()
            .try_for_each(|replicate| run_in_turn(module, replicate))?;
    }
    let keeps_batching = config.keeps_batching;
    for op in module.all_ops().into_iter().rev() {
        let (def, operands) = (module.def(op), module.operands(op).to_vec());
        clear_placement(module, op);
        if def == &TPU_REPLICATE_METADATA
            || SETUP.contains(&def.name) && !module.results(op).iter().any(|&result| module.is_used(result))
        {
            module.erase(op);
        } else if def == &CLUSTER || def == &LAUNCH {
            dissolve(module, op, body_of(module, op));
        } else if def == &TPU_PARTITIONED_CALL {
            module.set_operands(op, &operands[..operands.len() - 1]);
            make_plain_call(module, op, "f");
        } else if def == &CLUSTER_FUNC {
            make_plain_call(module, op, "func");
        } else if def == &BATCH_FUNCTION && !keeps_batching {
            make_plain_call(module, op, "f");
        } else if let ("tf.CrossReplicaSum", true, [summand, _], 1) =
            (def.name, has_one_replica, &operands[..], module.results(op).len())
        {
            module.replace_op(op, &[*summand]);
        }
    }
    Driver::new(config.rewrites).with_constants(&CONST).without_folding().run(module, session)?;
    let left = module.all_ops().into_iter().map(|op| module.op(op));
    let left = left.filter(|op| ONLY_ON_TPUS.iter().any(|part| op.name().contains(part)));
    Error::collect(left.map(|op| op.error("runs only on a TPU").help("export the model again without it")))
}

fn run_in_turn(module: &mut Module, replicate: Op) -> Result<()> {
    let replicas = replica_operands(module.op(replicate))?.into_iter().enumerate();
    let results: Vec<_> =
        replicas.map(|(replica, operands)| copy_replica(module, replicate, replica, &operands).1).collect();
    module.replace_op(replicate, &interleave(&results));
    Ok(())
}

fn clear_placement(module: &mut Module, op: Op) {
    clear_marks(module, op);
    let is_on_tpu = device_of(module.op(op)).contains("TPU");
    module.attrs_mut(op).retain(|name, _| {
        let is_hint = ["_xla_outside_compilation", "_pivot_for_cluster", "_XlaSharding"].contains(&name);
        !(is_hint || name.starts_with("_tpu_") || is_on_tpu && name == "device")
    });
}

fn make_plain_call(module: &mut Module, op: Op, callee: &str) {
    *module.attrs_mut(op) =
        module.attrs(op).get(callee).map(|name| ("f", name.clone())).into_iter().collect();
    module.set_def(op, &STATEFUL_PARTITIONED_CALL);
}

fn drop_tpu_edge(ir: &mut Rewriter, op: Op) -> Match {
    let operands = ir.operands(op).to_vec();
    require(operands.len() == ir.results(op).len(), "it belongs to several replicas")?;
    ir.replace_op(op, &operands);
    Ok(())
}

/// Where every core has the whole tensor, one copy serves for all.
fn drop_partitioning(ir: &mut Rewriter, op: Op) -> Match {
    require(ir.op(op).ints("partition_dims")?.iter().all(|&parts| parts == 1), "each core has only a part")?;
    let [whole] = ir.inputs(op)?;
    let results = vec![whole; ir.results(op).len()];
    ir.replace_op(op, &results);
    Ok(())
}

fn assume_compiled(ir: &mut Rewriter, op: Op) -> Match {
    let status = ir.make_constant(compiled_well()?);
    ir.replace_op(op, &[status]);
    Ok(())
}

/// In a graph it is a node that may be fetched, so it stays even when no call uses it.
fn select_first_core(ir: &mut Rewriter, op: Op) -> Match {
    let core = ir.make_i32s(&[0])?;
    ir.replace_op(op, &[core]);
    Ok(())
}

/// An input is often transposed on the host to the layout that transfers best, and back on the TPU.
fn cancel_transposes(ir: &mut Rewriter, op: Op) -> Match {
    let [inner, second] = ir.inputs(op)?;
    let [source, first] = ir.inputs(ir.producer(inner, &TRANSPOSE)?)?;
    let (first, second) = (ir.ints(first)?, ir.ints(second)?);
    let both: Option<Vec<i64>> = second.iter().map(|&axis| first.get(axis as usize).copied()).collect();
    expect(both.or_skip()?.into_iter().eq(0..first.len() as i64))?;
    ir.replace(op, source)
}
