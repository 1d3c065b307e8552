//! What the TPU compiler is told about a cluster: a `TPUCompileMetadataProto`.

use litesmith_ir::{Attr, OpRef, Pass, Result, Type, ensure, error};
use litesmith_tensor::Bytes;
use litesmith_tf::dialects::device::CLUSTER_FUNC;
use litesmith_tf::import::values::type_code;
use litesmith_tf::ops::is_handle;
use litesmith_tf::proto;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};

use super::devices::Placement;
use crate::walk::all_of;

const INPUT_SHARDINGS: &str = "input_sharding_configuration";
const OUTPUT_SHARDINGS: &str = "output_sharding_configuration";
/// By their numbers.
const SHARDING_KINDS: [&str; 2] = ["REPLICATED", "MAXIMAL"];
const STEP_MARKERS: [&str; 4] = [
    "STEP_MARK_AT_ENTRY",
    "STEP_MARK_AT_TOP_LEVEL_WHILE_LOOP",
    "STEP_MARK_NONE",
    "STEP_MARK_AT_SECOND_LEVEL_WHILE_LOOP",
];

pub static IDENTIFY_SHARDING: Pass =
    Pass::new("Put the inputs and outputs of each cluster on its one core", |module, _, _| {
        let whole = Sharding { kind: 1, dimensions: vec![1], devices: vec![0] };
        let whole = Attr::Str(whole.encode_to_vec().into());
        for op in all_of(module, &CLUSTER_FUNC) {
            check_one_core(module.op(op)).map_err(|error| module.op(op).blame(error))?;
            module.set_attr(op, INPUT_SHARDINGS, Attr::array(vec![whole.clone(); module.operands(op).len()]));
            module.set_attr(op, OUTPUT_SHARDINGS, Attr::array(vec![whole.clone(); module.results(op).len()]));
        }
        Ok(())
    });

/// XLA's `OpSharding`.
#[derive(Clone, PartialEq, Message)]
struct Sharding {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(int64, repeated, tag = "3")]
    dimensions: Vec<i64>,
    #[prost(int64, repeated, tag = "4")]
    devices: Vec<i64>,
}

/// One field of a message, with what both its binary form and its text need.
pub struct Field {
    name: &'static str,
    tag: u32,
    content: Content,
}

enum Content {
    /// A number, and how the text spells it.
    Number(i64, String),
    Message(Vec<Field>),
}

fn named(name: &'static str, tag: u32, number: i64, spelling: impl ToString) -> Field {
    Field { name, tag, content: Content::Number(number, spelling.to_string()) }
}

fn number(name: &'static str, tag: u32, number: i64) -> Field {
    named(name, tag, number, number)
}

fn flag(name: &'static str, tag: u32, is_set: bool) -> Option<Field> {
    is_set.then(|| named(name, tag, 1, true))
}

fn message(name: &'static str, tag: u32, fields: impl IntoIterator<Item = Field>) -> Field {
    Field { name, tag, content: Content::Message(fields.into_iter().collect()) }
}

pub fn to_binary(fields: &[Field]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for field in fields {
        let (wire_type, head, rest) = match &field.content {
            Content::Number(number, _) => (WireType::Varint, *number as u64, Vec::new()),
            Content::Message(inner) => {
                let inner = to_binary(inner);
                (WireType::LengthDelimited, inner.len() as u64, inner)
            }
        };
        encode_key(field.tag, wire_type, &mut bytes);
        encode_varint(head, &mut bytes);
        bytes.extend(rest);
    }
    bytes
}

pub fn to_text(fields: &[Field], indent: &str) -> String {
    let line = |Field { name, content, .. }: &Field| match content {
        Content::Number(_, spelling) => format!("{indent}{name}: {spelling}\n"),
        Content::Message(inner) => {
            format!("{indent}{name} {{\n{}{indent}}}\n", to_text(inner, &format!("{indent}  ")))
        }
    };
    fields.iter().map(line).collect()
}

pub fn check_one_core(cluster: OpRef) -> Result<()> {
    match cluster.int("num_cores_per_replica")? {
        1 => Ok(()),
        cores => Err(error!(
            "each replica is spread over {cores} cores, and litesmith does not partition a computation"
        )
        .help("use `num_cores_per_replica = 1`")),
    }
}

/// `function` is the cluster's.
pub fn describe(cluster: OpRef, function: OpRef, placement: &Placement) -> Result<Vec<Field>> {
    let mut fields = Vec::new();
    for (index, sharding) in
        shardings(cluster, INPUT_SHARDINGS, 4, cluster.operands().len())?.into_iter().enumerate()
    {
        let attr = |name| function.attr("arg_attrs")?.as_array()?.get(index)?.as_dict()?.get(name)?.as_bool();
        let is_same =
            flag("is_same_data_across_replicas", 5, attr("mhlo.is_same_data_across_replicas") == Some(true));
        let own = argument(cluster.operand_type(index))
            .map_err(|error| error.context(format!("operand {index}")))?;
        fields.push(message("args", 1, own.into_iter().chain([sharding]).chain(is_same)));
    }
    let results = shardings(cluster, OUTPUT_SHARDINGS, 1, cluster.results().len())?;
    fields.extend(results.into_iter().map(|sharding| message("retvals", 2, [sharding])));
    let replicas = placement.replicas.len() as i64;
    fields.extend([number("num_replicas", 3, replicas), number("num_cores_per_replica", 4, 1)]);
    if let Some(ids) = &placement.mesh_ids {
        let devices =
            message("computation_devices", 3, ids.iter().map(|&id| number("replica_device_ids", 1, id)));
        let counts = [number("replica_count", 1, replicas), number("computation_count", 2, 1)];
        fields.push(message("device_assignment", 8, counts.into_iter().chain([devices])));
    }
    let marker = cluster.str("step_marker_location")?;
    let position = STEP_MARKERS.iter().position(|&own| own == marker || marker.is_empty());
    let position =
        position.ok_or_else(|| error!("there is no step marker `{marker}`").suggest(marker, STEP_MARKERS))?;
    fields.extend((position > 0).then(|| named("step_marker_location", 12, position as i64, marker)));
    fields.extend(flag(
        "use_spmd_for_xla_partitioning",
        15,
        cluster.bool("use_spmd_for_xla_partitioning").unwrap_or(false),
    ));
    Ok(fields)
}

fn argument(ty: Type) -> Result<[Field; 3]> {
    let code = type_code(ty)?;
    let name = proto::data_type_name(code as usize).unwrap_or_default();
    let shape = match ty.shape() {
        Some(sizes) => {
            message("shape", 2, sizes.iter().map(|&size| message("dim", 2, [number("size", 1, size)])))
        }
        None => message("shape", 2, flag("unknown_rank", 3, true)),
    };
    let kind = if is_handle(ty) { named("kind", 3, 2, "VARIABLE") } else { named("kind", 3, 1, "PARAMETER") };
    Ok([named("dtype", 1, code.into(), name), shape, kind])
}

fn shardings(cluster: OpRef, name: &str, tag: u32, count: usize) -> Result<Vec<Field>> {
    let listed = cluster.attr(name).and_then(Attr::as_array).filter(|listed| listed.len() == count);
    let listed: Option<Vec<&Bytes>> = listed.and_then(|listed| listed.iter().map(Attr::as_bytes).collect());
    let field = |bytes: &Bytes| {
        let sharding: Sharding = proto::decode(bytes.clone(), "a sharding")?;
        let kind = SHARDING_KINDS
            .get(sharding.kind as usize)
            .filter(|_| sharding.devices.iter().all(|&core| core == 0));
        ensure!(kind.is_some(), "a sharding in `{name}` needs more than one core");
        let kind = kind.map(|kind| named("type", 1, sharding.kind.into(), kind));
        let dimensions =
            sharding.dimensions.iter().map(|&size| number("tile_assignment_dimensions", 3, size));
        let devices = sharding.devices.iter().map(|&core| number("tile_assignment_devices", 4, core));
        Ok(message("sharding", tag, kind.into_iter().chain(dimensions).chain(devices)))
    };
    listed
        .ok_or_else(|| error!("the attribute `{name}` must list {count} strings"))?
        .into_iter()
        .map(field)
        .collect()
}
