//! Which device compiles a cluster, and which one runs each replica.

use std::collections::BTreeMap;

use litesmith_ir::{Attr, Module, OpRef, Result, ensure, error};
use litesmith_tf::proto;
use prost::Message;

const MAX_LOCAL_CORES: usize = 1 << 12;
/// A core has three coordinates for its chip, and one on it.
const RANK: usize = 4;

#[derive(Clone, PartialEq, Message)]
struct Topology {
    #[prost(int32, repeated, tag = "1")]
    mesh_shape: Vec<i32>,
    #[prost(int32, tag = "2")]
    num_tasks: i32,
    #[prost(int32, tag = "3")]
    num_tpu_devices_per_task: i32,
    #[prost(int32, repeated, tag = "4")]
    device_coordinates: Vec<i32>,
}

struct Host {
    /// As in `/job:worker/replica:0/task:0`.
    prefix: String,
    cores: Vec<u32>,
}

/// The hosts that have TPUs, in the order of their tasks.
pub struct Hosts(Vec<Host>);

pub struct Placement {
    pub compiler: String,
    /// For each replica: its TPU core, and that one's host.
    pub replicas: Vec<[String; 2]>,
    /// For each replica: its number in the mesh, if the cluster names a topology.
    pub mesh_ids: Option<Vec<i64>>,
}

impl Hosts {
    /// With `cores`, there is one local host that has so many.
    pub fn of(module: &Module, cores: usize) -> Result<Self> {
        ensure!(cores <= MAX_LOCAL_CORES, "no host has {cores} TPU cores");
        if cores > 0 {
            let prefix = "/job:localhost/replica:0/task:0".into();
            return Ok(Self(vec![Host { prefix, cores: (0..cores as u32).collect() }]));
        }
        let names: Vec<&str> = match module.attrs(module.root()).get("tf.devices") {
            Some(Attr::Dict(described)) => described.iter().map(|(name, _)| name).collect(),
            listed => {
                listed.and_then(Attr::as_array).unwrap_or_default().iter().filter_map(Attr::as_str).collect()
            }
        };
        let devices: Vec<_> = names.into_iter().filter_map(parse_device).collect();
        let mut hosts = BTreeMap::new();
        for &(prefix, ..) in devices.iter().filter(|(_, kind, _)| *kind == "TPU_SYSTEM") {
            let numbers: Vec<u32> = prefix.split([':', '/']).filter_map(|word| word.parse().ok()).collect();
            let own = devices.iter().filter(|(other, kind, _)| (*other, *kind) == (prefix, "TPU"));
            let mut cores: Vec<u32> = own.map(|&(.., number)| number).collect();
            cores.sort_unstable();
            hosts.insert((numbers, prefix), Host { prefix: prefix.into(), cores });
        }
        Ok(Self(hosts.into_values().collect()))
    }

    pub fn place(&self, cluster: OpRef, replicas: usize) -> Result<Placement> {
        let first = self.0.first().ok_or_else(|| {
            error!("the module's `tf.devices` lists no TPU_SYSTEM").help("add the option `local-tpu-cores=N`")
        })?;
        let topology = cluster.attr("topology").and_then(Attr::as_bytes);
        let topology = topology.ok_or_else(|| error!("the attribute `topology` must be a string"))?;
        let assignment = cluster.ints("device_assignment")?;
        let cores: Vec<_> =
            self.0.iter().flat_map(|host| host.cores.iter().map(move |core| (host, core))).collect();
        let (chosen, mesh_ids) = if topology.is_empty() {
            ensure!(assignment.is_empty(), "it has a device assignment, but no topology");
            let fits = replicas == cores.len() || replicas == 1 && !cores.is_empty();
            ensure!(
                fits,
                "without a topology it needs one replica, or one for each of the {} cores, but has {replicas}",
                cores.len()
            );
            ((0..replicas).collect(), None)
        } else {
            let topology: Topology = proto::decode(topology.clone(), "its topology")?;
            let (chosen, ids) = self.look_up(&topology, &assignment, replicas)?;
            (chosen, Some(ids))
        };
        let cpu = |host: &Host| format!("{}/device:CPU:0", host.prefix);
        let devices = |index: usize| {
            let (host, core) = cores[index];
            [format!("{}/device:TPU:{core}", host.prefix), cpu(host)]
        };
        Ok(Placement { compiler: cpu(first), replicas: chosen.into_iter().map(devices).collect(), mesh_ids })
    }

    /// For each replica: its position among the cores of all hosts, and its number in the mesh.
    fn look_up(
        &self,
        topology: &Topology,
        assignment: &[i64],
        replicas: usize,
    ) -> Result<(Vec<usize>, Vec<i64>)> {
        let (tasks, per_task) = (topology.num_tasks as usize, topology.num_tpu_devices_per_task as usize);
        ensure!(
            self.0.len() == tasks && self.0.iter().all(|host| host.cores.len() == per_task),
            "its topology has {tasks} hosts of {per_task} cores, which the module's devices do not"
        );
        let mesh = topology.mesh_shape.first_chunk::<RANK>().filter(|_| topology.mesh_shape.len() == RANK);
        let mesh = mesh.filter(|_| topology.device_coordinates.len() == tasks * per_task * RANK);
        let [width, height, _, depth] = mesh
            .ok_or_else(|| error!("its topology does not give each core {RANK} coordinates"))?
            .map(i64::from);
        ensure!(
            assignment.len() == replicas * RANK,
            "its device assignment must hold {} numbers",
            replicas * RANK
        );
        let coordinates: Vec<i64> = topology.device_coordinates.iter().map(|&number| number.into()).collect();
        let mut free: BTreeMap<&[i64], usize> = coordinates.chunks(RANK).zip(0..).collect();
        let find = |at: &[i64]| {
            let position = free
                .remove(at)
                .ok_or_else(|| error!("the core {at:?} is not in its topology, or is assigned twice"))?;
            let chip = (at[1] + height * at[2]).saturating_mul(width).saturating_add(at[0]);
            Ok((position, chip.saturating_mul(depth).saturating_add(at[3])))
        };
        assignment.chunks(RANK).map(find).collect()
    }
}

/// The host, the kind and the number in `/job:worker/task:0/device:TPU:1`.
fn parse_device(name: &str) -> Option<(&str, &str, u32)> {
    let (prefix, device) = name.split_once("/device:")?;
    let (kind, number) = device.split_once(':')?;
    Some((prefix, kind, number.parse().ok()?))
}
