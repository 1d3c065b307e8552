//! Correcting a sweep's estimates by runs in which whole groups of ops round.
//!
//! A sweep errs in two ways that are alike for many ops. Its error drifts with the depth, and it misjudges ops whose
//! noise has a pattern of its own, as that of an attention's values is the same for all tokens. So the ops are grouped
//! once by place and once by role, and the estimates are scaled until they add up to what each group measures
//! (iterative proportional fitting).

use std::cmp::Reverse;

use litesmith_ir::{Module, Op, Result};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::bench::{Bench, Finding};
use super::rounding::Suspect;
use super::sweep::MAX_NOISE;

/// The groups of neighbouring ops.
const STRETCHES: usize = 6;
/// The groups of ops with one role. The rarest roles share the last.
const MAX_ROLES: usize = 12;
/// A role is the kind of an op and of this many that follow it, which tells a query from a key and a value.
const FOLLOWERS_IN_A_ROLE: usize = 4;
/// The groups' figures never quite agree, and more rounds would only chase their differences.
const FITTING_ROUNDS: usize = 2;
/// Noise adds up only on average. If the measured members leave less than this share of a group's, what they leave
/// is mostly chance, and the share only bounds the others.
const MIN_TELLING_SHARE: f64 = 0.3;

/// The kinds of an op and of its followers, each with the position of the operand that leads to it.
type Role = Vec<(&'static str, usize)>;

pub(super) struct Groups(Vec<Group>);

struct Group {
    /// Positions among the suspects.
    members: Vec<usize>,
    /// That of a run in which all members round.
    noise: f64,
}

impl Groups {
    /// Groups and measures the suspects at `positions`.
    pub fn measure(bench: &Bench, suspects: &[Suspect], positions: &[usize]) -> Result<Self> {
        let stretches = positions.chunks(positions.len().div_ceil(STRETCHES));
        let mut groups: Vec<Vec<usize>> = stretches.map(<[usize]>::to_vec).collect();
        groups.extend(by_role(bench.module, suspects, positions));
        let measure = |members: Vec<usize>| {
            let noise = bench.noise_of(&Vec::from_iter(members.iter().map(|&index| suspects[index])))?;
            Ok(Group { members, noise: noise.min(MAX_NOISE) })
        };
        groups.into_par_iter().map(measure).collect::<Result<_>>().map(Self)
    }

    /// Sets the estimates among `findings` anew from the `swept` ones. Both have one for each suspect.
    pub fn fit(&self, swept: &[f64], findings: &mut [Finding]) {
        for (finding, &noise) in findings.iter_mut().zip(swept).filter(|(finding, _)| finding.is_estimate) {
            finding.noise = noise;
        }
        for _ in 0..FITTING_ROUNDS {
            self.0.iter().for_each(|group| group.fit(findings));
        }
    }
}

impl Group {
    fn fit(&self, findings: &mut [Finding]) {
        let (open, measured): (Vec<usize>, Vec<usize>) =
            self.members.iter().partition(|&&index| findings[index].is_estimate);
        let sum = |members: &[usize]| members.iter().map(|&index| findings[index].noise).sum::<f64>();
        let (estimated, unexplained) = (sum(&open), self.noise - sum(&measured));
        let bound = MIN_TELLING_SHARE * self.noise;
        let left = if unexplained > bound { unexplained } else { estimated.min(bound) };
        for &index in &open {
            let share =
                if estimated > 0.0 { findings[index].noise / estimated } else { 1.0 / open.len() as f64 };
            findings[index].noise = share * left;
        }
    }
}

/// `positions` in groups, each of which keeps their order.
fn by_role(module: &Module, suspects: &[Suspect], positions: &[usize]) -> Vec<Vec<usize>> {
    let mut roles: FxHashMap<Role, Vec<usize>> = FxHashMap::default();
    for &index in positions {
        roles.entry(role(module, suspects[index].op)).or_default().push(index);
    }
    let mut groups: Vec<Vec<usize>> = roles.into_values().collect();
    groups.sort_by_key(|group| (Reverse(group.len()), group[0]));
    if groups.len() > MAX_ROLES {
        let mut rare = groups.split_off(MAX_ROLES - 1).concat();
        rare.sort_unstable();
        groups.push(rare);
    }
    groups
}

fn role(module: &Module, op: Op) -> Role {
    let follower = |&(op, _): &(Op, usize)| {
        let &result = module.results(op).first()?;
        let user = module.users(result).min()?;
        Some((user, module.operands(user).iter().position(|&operand| operand == result)?))
    };
    let chain = std::iter::successors(Some((op, 0)), follower).take(1 + FOLLOWERS_IN_A_ROLE);
    chain.map(|(op, position)| (module.def(op).name, position)).collect()
}
