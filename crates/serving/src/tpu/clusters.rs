//! Gathering the ops that are marked alike into a `tf_device.cluster`.

use litesmith_ir::def::AttrSpec;
use litesmith_ir::{Attrs, Block, Error, Module, Op, Pass, Place, Result, Value};
use litesmith_tf::dialects::device::{CLUSTER, CLUSTER_FUNC, MAX_REPLICAS, RETURN};
use litesmith_tf::dialects::executor::ISLAND;
use litesmith_tf::ops::{CONST, TPU_REPLICATE_METADATA};
use rustc_hash::{FxHashMap, FxHashSet};

use super::marks::{self, clear_marks, cluster_of, device_type};
use super::replicate;
use crate::effects::{Between, Effects};
use crate::walk::{all_of, device_of, is_within, reachable, sort, with_nested};

pub static FORM_CLUSTERS: Pass =
    Pass::new("Gather the ops of each TPU cluster into one op, and replicate it", |module, _, _| {
        form_all(module)?;
        // A cluster's result may know less of its sizes than the op that passed it on.
        module.functions().into_iter().for_each(|function| module.sync_function_type(function));
        Ok(())
    });

struct Group {
    name: String,
    block: Block,
    members: Vec<Op>,
}

fn form_all(module: &mut Module) -> Result<()> {
    Error::collect(module.all_ops().into_iter().filter_map(|op| marks::check(module.op(op)).err()))?;
    // A constant serves any number of clusters, and is copied into them later.
    all_of(module, &CONST).into_iter().for_each(|constant| clear_marks(module, constant));
    let effects = Effects::of(module);
    let (groups, metadata) = (groups(module, &effects)?, metadata(module)?);
    let mut formed = Vec::new();
    for mut group in groups {
        // Making room for other clusters may have moved some of its ops.
        sort(module, &mut group.members);
        let first = module.op(group.members[0]);
        let own = metadata
            .get(&(group.block, group.name.clone()))
            .ok_or_else(|| missing_metadata(module, &group))?;
        let replicas = module.op(*own).int("num_replicas")?;
        if !(1..=MAX_REPLICAS).contains(&replicas) {
            return Err(first.error(format!(
                "is in the cluster `{}`, whose metadata asks for {replicas} replicas",
                group.name
            )));
        }
        formed.push((form(module, &group, *own, &effects)?, replicas as usize));
    }
    // Replicas have handles of their own, which the analysis does not know.
    formed.into_iter().try_for_each(|(cluster, replicas)| replicate::replicate(module, cluster, replicas))?;
    metadata.into_values().for_each(|op| module.erase(op));
    replicate::forward_the_rest(module)
}

/// In the order of their first ops. What a marked op holds or calls is part of its cluster already.
fn groups(module: &Module, effects: &Effects) -> Result<Vec<Group>> {
    let is_marked = |op| cluster_of(module.op(op)).is_some();
    let marked: Vec<Op> = module.all_ops().into_iter().filter(|&op| is_marked(op)).collect();
    let callees: FxHashSet<Op> = reachable(module, &effects.symbols, marked.clone()).into_iter().collect();
    let (mut groups, mut numbers, mut kinds) = (Vec::new(), FxHashMap::default(), FxHashMap::default());
    let is_outermost =
        |&op: &Op| !module.ancestors(op).skip(1).any(|outer| is_marked(outer) || callees.contains(&outer));
    for op in marked.into_iter().filter(is_outermost).map(|op| module.op(op)) {
        let (Some(block), Some(name), Some(kind)) = (module.block_of(op.id), cluster_of(op), device_type(op))
        else {
            continue;
        };
        if [&TPU_REPLICATE_METADATA, &CLUSTER, &CLUSTER_FUNC].contains(&op.def()) {
            continue;
        }
        let other = *kinds.entry(block).or_insert(kind);
        if let Some(owner) = module.owner_of(block).filter(|_| other != kind) {
            return Err(module.op(owner).error(format!("holds clusters for both {other} and {kind}")));
        }
        if kind == "TPU" {
            let number = *numbers.entry((block, name)).or_insert_with(|| {
                groups.push(Group { name: name.into(), block, members: Vec::new() });
                groups.len() - 1
            });
            groups[number].members.push(op.id);
        }
    }
    Ok(groups)
}

fn metadata(module: &Module) -> Result<FxHashMap<(Block, String), Op>> {
    let mut found = FxHashMap::default();
    for op in all_of(module, &TPU_REPLICATE_METADATA).into_iter().map(|op| module.op(op)) {
        let key = module
            .block_of(op.id)
            .zip(cluster_of(op))
            .ok_or_else(|| op.error("does not name its cluster"))?;
        if found.insert((key.0, key.1.to_owned()), op.id).is_some() {
            return Err(op.error(format!("is a second set of metadata for the cluster `{}`", key.1)));
        }
    }
    Ok(found)
}

fn missing_metadata(module: &Module, group: &Group) -> Error {
    let error = module
        .op(group.members[0])
        .error(format!("is in the cluster `{}`, which has no `TPUReplicateMetadata` beside it", group.name));
    match module.owner_of(group.block).is_some_and(|owner| module.is(owner, &ISLAND)) {
        true => error.note("in a graph, `-tf-executor-tpu-v1-island-coarsening` must come first"),
        false => error,
    }
}

fn form(module: &mut Module, group: &Group, metadata: Op, effects: &Effects) -> Result<Op> {
    let between = Between::of(module, &group.members, Some(effects));
    if let Some(&op) = between.trapped.first() {
        return Err(module
            .op(op)
            .error(format!(
                "is not in the cluster `{}`, but must run after one of its ops and before another",
                group.name
            ))
            .help("move it into the TPU computation, or cut the computation in two"));
    }
    let last = group.members[group.members.len() - 1];
    between.make_room(module, last);
    let location = module.location(last).clone();
    let cluster =
        module.create(&CLUSTER, &[], &[], cluster_attrs(module, metadata, &group.name), location.clone());
    module.insert(cluster, Place::After(last));
    let body = module.add_body(cluster, &[]);
    group.members.iter().for_each(|&op| module.insert(op, Place::End(body)));

    let is_outside = |module: &Module, user| !is_within(module, user, cluster);
    let mut returned: Vec<Value> = group.members.iter().flat_map(|&op| module.results(op)).copied().collect();
    returned.retain(|&value| module.users(value).any(|user| is_outside(module, user)));
    for &value in &returned {
        let result = module.add_result(cluster, module.ty(value));
        module.replace_uses_if(value, result, |module, used| is_outside(module, used.op));
    }
    let end = module.create(&RETURN, &returned, &[], Attrs::new(), location);
    module.insert(end, Place::End(body));
    for op in group.members.iter().flat_map(|&op| with_nested(module, op)).collect::<Vec<_>>() {
        clear_marks(module, op);
        if !device_of(module.op(op)).contains("TPU_REPLICATED_CORE") {
            module.attrs_mut(op).remove("device");
        }
    }
    Ok(cluster)
}

/// Those of the metadata, with its defaults spelled out.
fn cluster_attrs(module: &Module, metadata: Op, name: &str) -> Attrs {
    let default = |spec: &AttrSpec| Some((spec.name, spec.default_attr()?));
    let mut attrs: Attrs = TPU_REPLICATE_METADATA.attrs.iter().filter_map(default).collect();
    attrs.extend(module.attrs(metadata).clone());
    attrs.retain(|name, _| !["name", "num_replicas"].contains(&name));
    marks::mark(&mut attrs, name);
    attrs
}
